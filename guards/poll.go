package guards

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// Poll halts a run whose poll has given one answer for longer than its time
// allowance, or while the run spent more than its cost allowance.
func Poll(name string, tool schemas.ToolPolicy, waited time.Duration, spent schemas.Money) Verdict {
	if waited < cmp.Or(tool.PollTime, schemas.DefaultPollTime) && spent < cmp.Or(tool.PollCost, schemas.DefaultPollCost) {
		return Verdict{}
	}
	return Verdict{
		Action: Halt, Guard: schemas.GuardProgress, Reason: schemas.NoProgress,
		Message: fmt.Sprintf("The poll %q gave the same answer for %s, at a cost of %s.",
			name, schemas.FormatDuration(waited.Round(time.Second)), spent),
	}
}
