package operator

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// headSize is how much of a file is looked at to tell whether it is an export.
const headSize = 64 << 10

// openingEvents are those with which a log can begin.
var openingEvents = []string{
	"run_started", "tree_removed", "lease_granted", "ceiling_set", "ceiling_reached", "ledger_carried", "switch_set", "fleet_limits_set", "quota_taken",
}

func headOf(text *bufio.Reader) []byte {
	head, _ := text.Peek(headSize) // the next read meets any error again
	return bytes.TrimSpace(head)
}

// IsExport reports whether text is an export, even one that has been reformatted. It consumes nothing.
func IsExport(text *bufio.Reader) bool {
	// A large payload can push either sign out of the head: the place comes last as written, and the type once keys are sorted.
	first := gjson.GetManyBytes(bytes.TrimLeft(headOf(text), "["), "type", "commit", "event", "at")
	return slices.Contains(openingEvents, first[0].Str) ||
		(first[1].Type == gjson.Number && first[2].Type == gjson.Number && first[3].Type == gjson.String)
}

// errReformatted refuses an export that would restore, but whose arguments would no longer match their digests.
var errReformatted = errors.New("this export has been reformatted, which spoils the payloads in it: use the file as reins export wrote it")

// maxExportLine has room for the largest payload and its event.
const maxExportLine = schemas.MaxPayload + 2<<20

// Restore reads an export, and calls done after each log in it. A log that is
// incomplete or does not replay is left out whole, with an error that names the line.
func (o Operator) Restore(ctx context.Context, name string, r io.Reader, done func(place schemas.Place, added bool, err error)) error {
	install := func(b *journal.Builder) (bool, error) { return o.Store.Install(ctx, b) }
	reader := exportReader[*journal.Builder]{name: name, begin: journal.NewBuilder, end: install, done: done}
	return reader.read(ctx, r)
}

// Recordings reads the run trees of an export, with no journal. It calls each with a tree, or with why one is left out.
func Recordings(ctx context.Context, name string, r io.Reader, each func(*replay.Recording, error)) error {
	begin := func(subject string) (*treeReader, error) {
		_, isTree := journal.ParseTreeSubject(subject)
		return &treeReader{isTree: isTree}, nil
	}
	end := func(t *treeReader) (bool, error) {
		if t.isTree {
			each(&t.rec, nil)
		}
		return t.isTree, nil
	}
	done := func(_ schemas.Place, _ bool, err error) {
		if err != nil {
			each(nil, err)
		}
	}
	reader := exportReader[*treeReader]{name: name, begin: begin, end: end, done: done}
	return reader.read(ctx, r)
}

// treeReader records a tree's log, and passes over any other.
type treeReader struct {
	rec    replay.Recording
	isTree bool
}

func (t *treeReader) Add(at time.Time, e schemas.Event) error {
	if !t.isTree {
		return nil
	}
	return t.rec.Add(at, e)
}

// logBuilder takes the events of one log.
type logBuilder interface {
	Add(time.Time, schemas.Event) error
}

// exportReader feeds each log to a builder from begin, passes a complete one to end, and tells done of the outcome.
type exportReader[B logBuilder] struct {
	name  string
	begin func(subject string) (B, error)
	end   func(B) (added bool, _ error)
	done  func(place schemas.Place, added bool, err error)

	line     int
	before   schemas.Place // of the last event that was taken
	builder  B
	building bool // false between logs
	skipping bool // from an error until the next log starts
}

func (x *exportReader[B]) read(ctx context.Context, r io.Reader) error {
	text := bufio.NewReaderSize(r, headSize)
	if IsExport(text) && !bytes.HasPrefix(headOf(text), []byte(`{"type":"`)) {
		return fmt.Errorf("%s: %w", x.name, errReformatted)
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxExportLine)
	for lines.Scan() && ctx.Err() == nil {
		if x.line++; len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := x.take(lines.Bytes()); err != nil {
			x.fail(err)
		}
	}
	if err := errors.Join(lines.Err(), context.Cause(ctx)); err != nil {
		return fmt.Errorf("%s:%d: %w", x.name, x.line+1, err)
	}
	x.failUnfinished()
	return nil
}

func (x *exportReader[B]) take(line []byte) error {
	place, e, err := schemas.DecodeExported(line)
	switch {
	case err != nil:
		return err
	case place.Event == 1:
		x.failUnfinished()
		if x.builder, err = x.begin(place.Log); err != nil {
			return err
		}
		x.building, x.skipping = true, false
	case x.skipping:
		return nil
	case !x.building || place.Log != x.before.Log || place.Event != x.before.Event+1:
		return fmt.Errorf("event %d of %s does not follow the line before", place.Event, place.Log)
	}
	x.before = place
	if err := x.builder.Add(place.At, e); err != nil || !place.Last {
		return err
	}
	added, err := x.end(x.builder)
	if err == nil {
		x.building = false
		x.done(place, added, nil)
	}
	return err
}

func (x *exportReader[B]) fail(err error) {
	x.building, x.skipping = false, true
	x.done(x.before, false, fmt.Errorf("%s:%d: %w", x.name, x.line, err))
}

func (x *exportReader[B]) failUnfinished() {
	if x.building {
		x.fail(fmt.Errorf("the log %s is cut short after event %d", x.before.Log, x.before.Event))
	}
}
