package schemas

import (
	"fmt"
	"math/big"
	"regexp"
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
	c := Condition{Path: strings.Split(m[1], "."), Op: m[2], Number: ParseNumber(m[3]), Text: strings.Trim(m[3], `"'`)}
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
