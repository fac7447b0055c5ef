package loops

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

const (
	advice = " Try a different approach, or call the `abort` tool if the task cannot be done."

	maxListedSteps = 8
	maxListedNames = 5
)

func nudge(guard schemas.Guard, evidence []int, format string, args ...any) guards.Verdict {
	return guards.Verdict{Action: guards.Nudge, Guard: guard, Evidence: evidence, Message: fmt.Sprintf(format, args...) + advice}
}

// listSteps gives "step 3" or "steps 3, 5 and 7". A long list loses its middle.
func listSteps(steps []int) string {
	words := make([]string, len(steps))
	for i, step := range steps {
		words[i] = strconv.Itoa(step)
	}
	if len(words) == 1 {
		return "step " + words[0]
	}
	if len(words) > maxListedSteps {
		words = slices.Replace(words, maxListedSteps/2, len(words)-maxListedSteps/2+1, "…")
	}
	return "steps " + joinWords(words)
}

// listNames quotes each distinct name once.
func listNames(names []string) string {
	var words []string
	for _, name := range names {
		if quoted := strconv.Quote(name); !slices.Contains(words, quoted) {
			words = append(words, quoted)
		}
	}
	if len(words) > maxListedNames {
		words = append(words[:maxListedNames-1], "other tools")
	}
	return joinWords(words)
}

func joinWords(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

// cited is the steps that a verdict rests on, and the tool of each.
type cited struct {
	steps []int
	names []string
}

// add appends a step, and keeps no more than the latest limit.
func (c *cited) add(step int, name string, limit int) {
	if len(c.steps) >= limit {
		c.steps, c.names = slices.Delete(c.steps, 0, 1), slices.Delete(c.names, 0, 1)
	}
	c.steps, c.names = append(c.steps, step), append(c.names, name)
}

func (c *cited) clone() cited { return cited{slices.Clone(c.steps), slices.Clone(c.names)} }

func (c *cited) clear() { c.steps, c.names = c.steps[:0], c.names[:0] }

// String gives, for example: "search" at steps 3, 5 and 7.
func (c *cited) String() string { return listNames(c.names) + " at " + listSteps(c.steps) }
