package schemas

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// Condition compares one argument of a tool call with a constant.
type Condition struct {
	Path   []string // the argument, and the fields below it
	Op     string   // one of > >= < <= == !=
	Number *big.Rat // the constant, or nil if it is text
	Text   string
}

var (
	conditionForm = regexp.MustCompile(`^\s*([\pL\pN_.-]+)\s*(>=|<=|==|!=|>|<)\s*("[^"]*"|'[^']*'|[^\s"'<>=]+)\s*$`)
	// The bounds keep a hostile exponent from costing time or memory.
	numberForm = regexp.MustCompile(`^[-+]?(\d{1,100}(\.\d{0,100})?|\.\d{1,100})([eE][-+]?\d{1,3})?$`)
)

// ParseCondition reads a condition such as `amount > 100` or `order.currency != "USD"`.
func ParseCondition(text string) (Condition, error) {
	m := conditionForm.FindStringSubmatch(text)
	if m == nil {
		return Condition{}, fmt.Errorf("condition %q: write an argument, a comparison and a value, such as amount > 100", text)
	}
	c := Condition{Path: strings.Split(m[1], "."), Op: m[2], Number: ParseNumber(m[3]), Text: m[3]}
	if quote := c.Text[0]; quote == '"' || quote == '\'' {
		c.Text = c.Text[1 : len(c.Text)-1]
	}
	if slices.Contains(c.Path, "") { // it would match nothing, and so gate nothing
		return Condition{}, fmt.Errorf("condition %q: a dot must stand between two names, as in order.amount", text)
	}
	if c.Number == nil && c.Op != "==" && c.Op != "!=" {
		return Condition{}, fmt.Errorf("condition %q: %s needs a plain number on its right", text, c.Op)
	}
	return c, nil
}

// ParseNumber reads a decimal number exactly, or returns nil.
func ParseNumber(text string) *big.Rat {
	if !numberForm.MatchString(text) {
		return nil
	}
	n, _ := new(big.Rat).SetString(text)
	return n
}
