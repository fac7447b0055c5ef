package guards

import (
	"fmt"

	"github.com/reins/reins/schemas"
)

// Day is a tenant's day, leaving out the lease that is being asked for.
type Day struct {
	Tenant  string
	Ceiling schemas.Spend
	Spent   schemas.Spend
	Leased  schemas.Spend // set aside for other trees, and not known to be spent
	Leases  int           // how many trees hold one
}

// A lease has room to spare, so that most steps need no write to the ledger.
const (
	spareCost   = 10 * schemas.Cent
	spareTokens = 100_000
)

// Lease decides on a lease of at least need, of which the tree's steps in flight
// hold held. It halts if the day's spend leaves no room, and waits if only those
// holds or other leases are in the way. The spare part grows
// with the tree's use, and shrinks as the ceiling nears and as trees multiply.
func Lease(d Day, need, held schemas.Spend) (schemas.Spend, Verdict) {
	room := d.Ceiling.Minus(d.Spent)
	if !room.Covers(need.Minus(held)) {
		used := fmt.Sprintf("%s of its %s", d.Spent.Cost, d.Ceiling.Cost)
		switch {
		case need.Runs > room.Runs:
			used = fmt.Sprintf("%s of its %s runs", d.Spent.Runs, d.Ceiling.Runs)
		case need.Tokens > room.Tokens:
			used = fmt.Sprintf("%s of its %s tokens", d.Spent.Tokens, d.Ceiling.Tokens)
		}
		return schemas.Spend{}, Verdict{
			Action: Halt, Guard: schemas.GuardBudget, Reason: schemas.BudgetTenant,
			Message: fmt.Sprintf("The tenant %q has no room for this run today: its other runs used %s.", d.Tenant, used),
		}
	}
	free := room.Minus(d.Leased).Minus(need)
	if free.Cost < 0 || free.Tokens < 0 {
		return schemas.Spend{}, Verdict{Action: Wait, Guard: schemas.GuardBudget}
	}
	shares := int64(4 * (d.Leases + 16))
	need.Cost += min(free.Cost/schemas.Money(shares), max(need.Cost, spareCost))
	need.Tokens += min(free.Tokens/schemas.Count(shares), max(need.Tokens, spareTokens))
	return need, Verdict{}
}
