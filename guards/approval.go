package guards

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/schemas"
)

// Approval returns why a tool call must wait for a person, or "" if it need not.
// An argument that a condition names but cannot read counts as meeting it.
func Approval(p *schemas.Policy, name string, effect schemas.Effect, args []byte, hold schemas.Usage) string {
	tool, a := p.Tool(name), &p.Approval
	switch {
	case tool.Approval == schemas.Required:
		return "the policy gates this tool"
	case tool.Approval != schemas.Waived && (effect == schemas.Irreversible || slices.Contains(a.Effects, effect)):
		return fmt.Sprintf("its effect is %s", effect)
	case a.CostAbove > 0 && hold.Cost > a.CostAbove:
		return fmt.Sprintf("its estimated cost of %s is above %s", hold.Cost, a.CostAbove)
	}
	conditions := slices.Concat(tool.ApproveWhen, a.When)
	if a.ConfidenceBelow > 0 {
		conditions = append(conditions, "confidence < "+strconv.FormatFloat(a.ConfidenceBelow, 'g', -1, 64))
	}
	if len(conditions) == 0 {
		return ""
	}
	parsed := gjson.ParseBytes(args)
	if parsed.Type == gjson.String { // a model's arguments, passed on as the text it wrote
		parsed = gjson.Parse(parsed.Str)
	}
	for i, text := range conditions {
		c, err := schemas.ParseCondition(text)
		if err != nil {
			return err.Error()
		}
		values := lookUp(parsed, c.Path, maxArrayNesting)
		if slices.ContainsFunc(values, func(v gjson.Result) bool { return meets(v, c) }) {
			return text
		}
		if len(values) == 0 && i < len(tool.ApproveWhen) {
			return fmt.Sprintf("it lacks the argument to check %s", text)
		}
	}
	return ""
}

// ApprovalMessage makes a sentence of what Approval returns.
func ApprovalMessage(name, why string) string {
	return fmt.Sprintf("The call of %q needs a person's approval: %s.", name, why)
}

const maxArrayNesting = 8

// lookUp returns every value that a tool might read at path. Decoders differ on
// letter case and on which duplicate key wins, so all of them count. So does every
// item of a list, unless the path picks one by its position.
func lookUp(v gjson.Result, path []string, arrays int) (found []gjson.Result) {
	switch {
	case v.Type == gjson.Null:
	case v.IsArray() && arrays > 0:
		for i, item := range v.Array() {
			found = append(found, lookUp(item, path, arrays-1)...)
			if len(path) > 0 && path[0] == strconv.Itoa(i) {
				found = append(found, lookUp(item, path[1:], arrays-1)...)
			}
		}
	case len(path) == 0 || v.IsArray():
		found = append(found, v)
	case v.IsObject():
		v.ForEach(func(key, value gjson.Result) bool {
			if strings.EqualFold(key.Str, path[0]) {
				found = append(found, lookUp(value, path[1:], arrays)...)
			}
			return true
		})
	}
	return found
}

func meets(v gjson.Result, c schemas.Condition) bool {
	text := v.Raw
	if v.Type == gjson.String {
		text = strings.TrimSpace(v.Str)
	}
	if c.Number == nil {
		return v.Type == gjson.JSON || strings.EqualFold(text, c.Text) == (c.Op == "==")
	}
	number := schemas.ParseNumber(text)
	if number == nil {
		return true
	}
	switch order := number.Cmp(c.Number); c.Op {
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	default:
		return (order == 0) == (c.Op == "==")
	}
}
