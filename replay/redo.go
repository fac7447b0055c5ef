package replay

import (
	"fmt"
	"slices"

	"github.com/reins/reins/schemas"
)

// maxWritten bounds the writes that a fork lists beyond the first of each tool.
const maxWritten = 1000

// Writes lists the tool calls of the tree, and of those it was forked from, that changed something or may have.
func (t *Tree) Writes() []schemas.Written {
	all := slices.Clone(t.Root.Start.Written)
	named := map[string]bool{}
	for _, r := range t.Runs {
		for _, s := range r.Steps {
			if !s.MayHaveChanged() {
				continue
			}
			if !named[s.Name] || len(all) < maxWritten {
				all = append(all, schemas.Written{Run: r.ID(), Step: s.Number, Name: s.Name, Digest: s.Digest, Unknown: s.Unknown})
			}
			named[s.Name] = true
		}
	}
	return all
}

// MayHaveChanged reports whether the step is a tool call that changed something, or may have.
func (s *Step) MayHaveChanged() bool {
	failure := s.Failure()
	made := s.State == Done && (failure == nil || failure.Kind == schemas.FailureInvalid)
	return s.Kind == schemas.KindTool && s.Effect != schemas.Read && !s.Copied && (made || s.Unknown || s.State == InFlight)
}

// Redo returns why a call in a fork needs approval whatever the policy says, or "".
// It goes by the tool's name: no rule can tell a reworded write from a new one.
// latest adds to the writes that the fork was made with.
func (t *Tree) Redo(req Request, latest []schemas.Written) string {
	if req.Kind != schemas.KindTool || req.Effect == schemas.Read {
		return ""
	}
	var twin *schemas.Written
	for _, w := range slices.Concat(latest, t.Root.Start.Written) {
		if w.Name == req.Name && (twin == nil || twin.Digest != req.Digest) {
			twin = &w
		}
	}
	if twin == nil {
		return ""
	}
	perhaps, arguments := "", "other"
	if twin.Unknown {
		perhaps = "perhaps "
	}
	if twin.Digest == req.Digest {
		arguments = "the same"
	}
	return fmt.Sprintf("this run is a fork, and the call was %salready done once, with %s arguments, at step %d of run %q", perhaps, arguments, twin.Step, twin.Run)
}
