package guards_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

func TestAConditionGatesWhateverAToolMightRead(t *testing.T) {
	for _, c := range []struct {
		condition, args string
		gated           bool
	}{
		{"amount > 100", `{"amount":100}`, false},
		{"amount > 100", `{"amount":100.000000000000000001}`, true},
		{"amount > 100", `{"amount":1e3}`, true},
		{"amount > 100", `{"amount":"150"}`, true},
		{"amount > 100", `{"amount":"50"}`, false},
		{"amount > 100", `{"amount":"a lot"}`, true},
		{"amount > 100", `{"amount":1e999999999}`, true},
		{"amount > 100", `{"amount":{"value":1}}`, true},
		{"amount > 100", `{"Amount":150}`, true},
		{"amount > 100", `{"\u0061mount":150}`, true},
		{"amount > 100", `{"amount":1,"amount":150}`, true},
		{"amount > 100", `"{\"amount\":150}"`, true},
		{"amount > 100", `{"query":"x"}`, false},
		{"items.price >= 10", `{"items":[{"price":1},{"price":10}]}`, true},
		{"items.price >= 10", `{"items":[{"price":1}]}`, false},
		{"items.1.price >= 10", `{"items":[{"price":1},{"price":10}]}`, true},
		{"items.0.price >= 10", `{"items":[{"price":1},{"price":10}]}`, false},
		{`length == "6'"`, `{"length":"6'"}`, true},
		{"account != 9007199254740993", `{"account":9007199254740992}`, true},
		{`currency != "USD"`, `{"currency":"usd"}`, false},
		{`force == true`, `{"force":true}`, true},
	} {
		policy := &schemas.Policy{Approval: schemas.Approval{When: []string{c.condition}}}
		assert.Equal(t, c.gated, guards.Approval(policy, "refund", schemas.Write, []byte(c.args), schemas.Usage{}) != "", "%s on %s", c.condition, c.args)
	}
}

func TestAToolsOwnConditionGatesACallThatLacksTheArgument(t *testing.T) {
	policy := &schemas.Policy{Tools: map[string]schemas.ToolPolicy{"refund": {Approval: schemas.Waived, ApproveWhen: []string{"amount > 100"}}}}
	assert.Contains(t, guards.Approval(policy, "refund", schemas.Irreversible, []byte(`{"amount":null}`), schemas.Usage{}), "lacks")
	assert.Empty(t, guards.Approval(policy, "refund", schemas.Irreversible, []byte(`{"amount":5}`), schemas.Usage{}))
}

func FuzzConditions(f *testing.F) {
	f.Add("", "{}")
	f.Add("amount > 100", `{"amount":[1,"2e3"]}`)
	f.Add(`order.0.currency != "USD"`, `"{\"order\":[{\"currency\":1}]}"`)
	f.Fuzz(func(t *testing.T, condition, args string) {
		gated := func(args string) bool {
			policy := &schemas.Policy{Approval: schemas.Approval{When: []string{condition}}}
			return guards.Approval(policy, "refund", schemas.Write, []byte(args), schemas.Usage{}) != ""
		}
		c, err := schemas.ParseCondition(condition)
		if anyArgs := gated(args); err != nil {
			require.True(t, anyArgs, "a condition that cannot be read gates every call")
			return
		}
		// The constant itself, at the condition's path, meets just the comparisons that allow equality.
		constant, err := json.Marshal(c.Text)
		require.NoError(t, err)
		for _, name := range slices.Backward(c.Path) {
			constant = fmt.Appendf(nil, `{"%s":%s}`, name, constant)
		}
		if c.Text == strings.TrimSpace(c.Text) {
			require.Equal(t, c.Op == "==" || c.Op == ">=" || c.Op == "<=", gated(string(constant)), "%s", constant)
		}
	})
}
