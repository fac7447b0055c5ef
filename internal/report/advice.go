package report

import (
	"fmt"
	"slices"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

var adviceByReason = map[schemas.Reason]string{
	schemas.BudgetSteps:            "The guards saw no loop. If the task needs this many, raise the limit on steps; reins whatif --suggest fits limits to the runs that completed.",
	schemas.BudgetTokens:           "The guards saw no loop. If the task needs this much, raise the limit on tokens; reins whatif --suggest fits limits to the runs that completed.",
	schemas.BudgetCost:             "The guards saw no loop. If the task is worth it, raise the limit on cost; reins whatif --suggest fits limits to the runs that completed.",
	schemas.BudgetTime:             "If the task needs this long, raise the limit on time. Waiting for the user counts as run time unless it goes through Listen.",
	schemas.BudgetTenant:           "The tenant's daily ceiling was used up: see reins tenants, and raise it or resume the run tomorrow.",
	schemas.AbortedByModel:         "The model gave up. Supply what it lacked, then resume the run.",
	schemas.ToolErrorUnrecoverable: "Fix the tool, or give its error to the model (ForModel) rather than returning it. Mark an error that may pass as Transient.",
	schemas.ProviderError:          "Check the provider's status and credentials, then resume the run. Errors marked Transient are retried.",
	schemas.Failed:                 "The agent's own code failed. Export the run and replay it in a test to reproduce that.",
	schemas.Disabled:               "Lift the switch or rule that stopped it, then resume the run.",
	schemas.NeedsApproval:          "Approve or deny the call: see reins approvals.",
	schemas.InDoubt:                "Find out whether the call took effect, and say so with reins resolve. A ReadBack or an idempotency key lets the run settle this by itself.",
	schemas.Diverged:               "Put the code back, or resume with --accept-divergence. Take times and random values through Value, and check a deploy with Worker.CheckParked.",
	schemas.Escalated:              "Look at the steps above, then resume or cancel the run.",
	schemas.CrashLoop:              "Its worker died three times at the same place. Look in the worker's logs for a crash or a lack of memory, then resume the run.",
}

// advise says what to change: first for the cause, then for whatever else stands out.
func advise(r *replay.Run, c *cause) (advice []string) {
	switch {
	case c == nil:
	case c.guard == schemas.GuardJudge:
		advice = append(advice, "Read the judge's answers in reins show. If the run was on course, give it a clearer goal or lower judge.below.")
	case c.reason == schemas.RepetitionDetected || c.reason == schemas.NoProgress:
		advice = loopAdvice(c)
	case adviceByReason[c.reason] != "":
		advice = append(advice, adviceByReason[c.reason])
	}
	for _, hint := range []func(*replay.Run) string{growthAdvice, judgeAdvice, doubtAdvice} {
		if line := hint(r); line != "" {
			advice = append(advice, line)
		}
	}
	return advice
}

func loopAdvice(c *cause) (advice []string) {
	if c.unheeded {
		advice = append(advice, fmt.Sprintf("Run it with the %s guard in its default mode, halt.", c.guard))
	}
	var s *replay.Step
	if len(c.evidence) > 0 {
		s, _ = c.run.Numbered(slices.Max(c.evidence))
	}
	switch {
	case s == nil || s.Kind != schemas.KindTool:
	case s.Last() != nil && s.Last().Intent.Poll:
		return append(advice, fmt.Sprintf("Find out why the answer of %q never changed. If it only needs longer, raise its poll_time or poll_cost.", s.Name))
	case s.Failure() != nil || s.Refusal != nil || (s.Result != nil && s.Result.Print.Shape == schemas.ShapeError):
		advice = append(advice, fmt.Sprintf("%q kept failing. Fix the cause, or make its error say what to do instead.", s.Name))
	default:
		advice = append(advice, fmt.Sprintf("Make the answer of %q say what to try next. If it is meant to be called until that changes, declare it a poll.", s.Name))
	}
	if c.run.Nudges > 0 {
		advice = append(advice, "It was nudged and carried on. Check that the agent passes Notices to the model, and offers it the abort tool.")
	}
	return advice
}

// A conversation is worth a word once it has grown this many times over, and to this many tokens.
const notableGrowth, notableInput = 4, 20_000

func growthAdvice(r *replay.Run) string {
	var first, last, largest *replay.Step
	for _, s := range r.Steps {
		switch {
		case s.Kind == schemas.KindModel && s.Role == "" && s.Charged().Tokens.Input() > 0:
			if last = s; first == nil {
				first = s
			}
		case s.Kind == schemas.KindTool && s.Output() != nil && (largest == nil || s.Output().Size > largest.Output().Size):
			largest = s
		}
	}
	if first == nil {
		return ""
	}
	from, to := first.Charged().Tokens.Input(), last.Charged().Tokens.Input()
	if to < notableGrowth*from || to < notableInput {
		return ""
	}
	line := fmt.Sprintf("The model's input grew from %d to %d tokens a call: trim or summarise the conversation.", from, to)
	if largest != nil {
		line += fmt.Sprintf(" The largest result was that of %s, at %d bytes.", largest.Label(), largest.Output().Size)
	}
	return line
}

func judgeAdvice(r *replay.Run) string {
	for _, s := range slices.Backward(r.Steps) {
		if s.Role == schemas.RoleJudge && s.Failure() != nil {
			return "The judge's last turn gave no score: " + s.Failure().Message
		} else if s.Role == schemas.RoleJudge {
			return ""
		}
	}
	if judge := r.Tree.Policy.Judge; judge.Every > 0 && judge.Mode != schemas.ModeOff && r.Calls > judge.Every && r.Finish != nil {
		return "Its policy asks for a judge, and it was never scored. Check that a guard consumer with a judge is running."
	}
	return ""
}

func doubtAdvice(r *replay.Run) string {
	for m := range r.Family() {
		if i := slices.IndexFunc(m.Steps, (*replay.Step).Doubtful); i >= 0 && r.Finish != nil {
			return fmt.Sprintf("Nobody knows whether %s of run %q took effect: check that.", m.Steps[i].Label(), m.ID())
		}
	}
	return ""
}
