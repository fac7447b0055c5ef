package gateway

import (
	"cmp"
	"net/http"
	"sort"
	"time"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// Guesses that make up a hold. No count of input is certain before the call,
// so they are generous; a call that passes its hold is still charged in full.
const (
	bytesPerToken = 3
	hostedInput   = 20_000  // tokens that a tool run by the provider may add
	stateInput    = 30_000  // tokens that the provider may hold, before any call has shown how many
	longestAnswer = 128_000 // of a model whose own limit is not known
	safeCap       = 16_384  // the highest cap to give such a model, since one above its limit is an error
	// capFloor is the lowest cap that is worth paying a request's input for.
	capFloor = 256
	// unseenRate is the tokens a second that a model may have spent on reasoning, in a stream that was cut.
	unseenRate = 50
)

// meter holds and settles one model call.
type meter struct {
	table *prices.Table
	url   string
	now   time.Time
	req   *providers.Request

	price    prices.Price
	unpriced error
	input    int64 // guessed from the request
	use      prices.Use
	advisors schemas.Usage

	// What fit last decided.
	fitted engine.Fit
}

func newMeter(table *prices.Table, url string, now time.Time, req *providers.Request) *meter {
	size := req.Size()
	m := &meter{table: table, url: url, now: now, req: req, input: int64(size.Text/bytesPerToken) + size.Hidden + req.HostedTools*hostedInput}
	m.use = prices.Use{Searches: req.Searches, Tier: req.Tier, Regional: req.Regional}
	if req.Tier == "flex" { // it may be served in the ordinary tier
		m.use.Tier = ""
	}
	if size.HourCache {
		m.use.CacheWrite1h = 1
	}
	m.price = m.lookUp(req.Model)
	for _, advisor := range req.Advisors { // it reads the conversation, and then the model reads it again
		tokens := schemas.Tokens{InputUncached: m.input, Output: advisor.OutputCap}
		m.advisors = m.advisors.Plus(schemas.Usage{Tokens: tokens, Cost: m.lookUp(advisor.Model).Worst(prices.Use{Tokens: tokens})})
	}
	return m
}

// lookUp returns a price of nothing for an unknown model, and notes that.
func (m *meter) lookUp(model string) prices.Price {
	entry, err := m.table.Lookup(model, m.url, m.now)
	if err != nil {
		m.unpriced = err
		return prices.Price{Rates: prices.Rates{Input: new(schemas.Money), Output: new(schemas.Money)}}
	}
	return entry.Price
}

// fit holds the most that the call can cost. If that is more than the run has
// left it lowers the cap on output, and at the floor lets the budget halt the run.
func (m *meter) fit(room engine.Room) engine.Fit {
	if m.unpriced != nil && room.MoneyLimit {
		return engine.Fit{Refusal: m.unpriced.Error()}
	}
	req, input := m.req, m.input
	if req.State != "" {
		input += cmp.Or(room.Largest.Tokens.Total(), stateInput)
	} else if room.Exceeded {
		input = max(input, room.Largest.Tokens.Input())
	}
	hold := func(outputCap int64) schemas.Usage {
		use := m.use
		use.Tokens = schemas.Tokens{InputUncached: input, Output: min(outputCap*req.Choices, 1e9)}
		return schemas.Usage{Tokens: use.Tokens, Cost: m.price.Worst(use)}.Plus(m.advisors)
	}
	tooHigh := func(outputCap int64) bool {
		h := hold(outputCap)
		return h.Cost > room.Cost || h.Tokens.Output > room.Output || h.Tokens.Total() > room.Tokens
	}
	asked, highest := req.OutputCap, req.OutputCap
	if asked == providers.NoCap {
		asked, highest = cmp.Or(int64(m.price.MaxOutput), longestAnswer), cmp.Or(int64(m.price.MaxOutput), safeCap)
	}
	floor := max(capFloor, req.LeastCap)
	if m.fitted = (engine.Fit{Hold: hold(asked)}); tooHigh(asked) && asked > floor && !req.FixedOutput {
		lowered := max(int64(sort.Search(int(highest), func(n int) bool { return tooHigh(int64(n) + 1) })), floor)
		m.fitted = engine.Fit{Hold: hold(lowered), OutputCap: lowered}
	}
	return m.fitted
}

// request returns what is sent to the provider, once the call is admitted.
func (m *meter) request() *providers.Request {
	req := m.req.WithUsage()
	if m.fitted.OutputCap > 0 {
		req = req.WithCap(m.fitted.OutputCap)
	}
	return req
}

// settle says what an answer cost, and how the call ended.
func (m *meter) settle(a *answer) engine.Report {
	reply, hold := a.reply, m.fitted.Hold
	report := engine.Report{Model: reply.Model, Usage: &schemas.Usage{}, Failure: a.failure(), Final: true}
	switch cut := a.err != nil || reply.Cut; {
	case reply.Uses != nil && !cut && (reply.Error == "" || !a.stream):
		*report.Usage, report.Estimated = m.cost(reply.Uses)
		if reply.Unbilled {
			report.Usage.Cost = 0
		}
	case !a.sent || (a.status != 0 && a.status != http.StatusOK):
		// Nothing was done, so nothing is billed.
	case reply.Pending || (cut && !a.stream):
		// The provider works on, out of sight.
		report.Usage, report.Estimated, report.Unknown = &hold, true, reply.Pending
	case reply.Uses != nil && !cut && m.req.API != providers.Messages:
		*report.Usage, report.Estimated = m.cost(reply.Uses) // it came with the error
	default:
		uses := reply.Uses
		if uses == nil {
			uses = []prices.Use{{Model: reply.Model, Tier: m.req.Tier, Tokens: schemas.Tokens{InputUncached: hold.Tokens.Input()}}}
		}
		output := schemas.EstimateTokens(reply.Written())
		if cut {
			output = max(output, int64(a.took.Seconds()*unseenRate))
		}
		uses[0].Tokens.Output = max(uses[0].Tokens.Output, min(output, hold.Tokens.Output))
		*report.Usage, _ = m.cost(uses)
		report.Estimated = true
	}
	return report
}

// cost prices each use by the model that the answer names, or else by the one that was asked for.
func (m *meter) cost(uses []prices.Use) (sum schemas.Usage, estimated bool) {
	for i, use := range uses {
		price := m.price
		if entry, err := m.table.Lookup(use.Model, m.url, m.now); err == nil && !m.ownPrice(use, uses[0]) {
			price = entry.Price
		} else {
			estimated = estimated || m.unpriced != nil || (i > 0 && use.Model != uses[0].Model)
		}
		cost, exact := price.Cost(use)
		sum, estimated = sum.Plus(schemas.Usage{Tokens: use.Tokens, Cost: cost}), estimated || !exact
	}
	return sum, estimated
}

// ownPrice reports whether the user has priced the name that was asked for, such
// as a deployment or a local alias. That stands, whatever the answer calls the model.
func (m *meter) ownPrice(use, first prices.Use) bool {
	asked, err := m.table.Lookup(m.req.Model, m.url, m.now)
	return use.Model == first.Model && err == nil && asked.Provider == ""
}
