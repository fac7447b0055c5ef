package guards

import (
	"fmt"
	"strings"

	"github.com/reins/reins/schemas"
)

// Switch names something that an operator can disable.
type Switch struct {
	Target schemas.Target
	Name   string
}

// SwitchOf returns the switch of a name. Tools and agents match in any letter
// case, so that a slip during an incident does not leave one running.
func SwitchOf(target schemas.Target, name string) Switch {
	if target != schemas.TargetTenant {
		name = strings.ToLower(name)
	}
	return Switch{target, name}
}

// Fleet is what operators have set for every run. A Fleet is never changed
// once it is shared, and the zero Fleet restricts nothing.
type Fleet struct {
	Limits   schemas.Limits
	Disabled map[Switch]*schemas.SwitchSet
}

// Check halts a run whose agent or tenant is disabled, and refuses a call of a disabled tool.
func (f Fleet) Check(target schemas.Target, name string) Verdict {
	if len(f.Disabled) == 0 {
		return Verdict{}
	}
	set := f.Disabled[SwitchOf(target, name)]
	if set == nil {
		return Verdict{}
	}
	v := Verdict{Action: Halt, Guard: schemas.GuardSwitch, Reason: schemas.Disabled}
	v.Message = fmt.Sprintf("An operator disabled the %s %q", target, name)
	if set.Note != "" {
		v.Message += " (" + set.Note + ")"
	}
	v.Message += "."
	if target == schemas.TargetTool {
		v.Action, v.Reason = Refuse, ""
	}
	return v
}
