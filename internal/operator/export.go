package operator

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Export writes the log at subject as JSON Lines: an event a line, with its
// payload in full and unmasked. It returns the sequence number that it reached.
// Of a damaged log it writes what comes before the damage, with no last line.
func (o Operator) Export(ctx context.Context, w io.Writer, subject string) (uint64, error) {
	log, err := journal.NewLog(subject)
	if err != nil {
		return 0, err
	}
	var places []schemas.Place
	var events []schemas.Event
	err = journal.Fold(ctx, o.Store, subject, log, true, func(c *schemas.Commit) {
		if c.Base {
			places, events = nil, nil
		}
		for _, e := range c.Events {
			if _, isPiece := e.(*schemas.Piece); !isPiece {
				events = append(events, e)
				places = append(places, schemas.Place{Log: subject, Commit: log.Chain.Index, Event: len(events), At: c.At})
			}
		}
	})
	tree, _ := log.State.(*replay.Tree)
	var line []byte
	for i := 0; i < len(events) && err == nil; i++ {
		places[i].Last = i == len(events)-1 && log.Err == nil
		if line, err = appendExported(line[:0], tree, places[i], events[i]); err == nil {
			_, err = w.Write(line)
		}
	}
	return log.Seq, errors.Join(err, log.Err)
}

func appendExported(dst []byte, tree *replay.Tree, place schemas.Place, e schemas.Event) ([]byte, error) {
	if tree != nil {
		place.Root = tree.ID
	}
	if p := e.Payload(); p != nil && tree != nil {
		text, err := tree.Text(p)
		if err != nil {
			return nil, err
		}
		*p = schemas.Payload{Size: p.Size, Data: text}
		defer func() { p.Data = nil }() // a conversation is large each time that it is written out
	}
	return schemas.AppendExported(dst, place, e)
}

// IsExport reports whether a file, of which head is the start, is an export.
func IsExport(head []byte) bool {
	line := bytes.TrimSpace(head)
	for _, first := range []string{"run_started", "tree_removed", "lease_granted", "ceiling_set", "ceiling_reached", "ledger_carried", "switch_set", "fleet_limits_set", "quota_taken"} {
		if bytes.HasPrefix(line, []byte(`{"type":"`+first+`"`)) {
			return true
		}
	}
	return false
}

// maxExportLine has room for the largest payload and its event.
const maxExportLine = schemas.MaxPayload + 2<<20

// Restore reads an export, and calls done after each log in it. A log that is
// incomplete or does not replay is left out whole, with an error that names the line.
func (o Operator) Restore(ctx context.Context, name string, r io.Reader, done func(place schemas.Place, added bool, err error)) error {
	return readExport(ctx, name, r, journal.NewBuilder, func(b *journal.Builder) (bool, error) { return o.Store.Install(ctx, b) }, done)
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
	return readExport(ctx, name, r, begin, end, func(_ schemas.Place, _ bool, err error) {
		if err != nil {
			each(nil, err)
		}
	})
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

// readExport feeds each log to a builder from begin, and passes a complete one to end.
func readExport[B logBuilder](ctx context.Context, name string, r io.Reader,
	begin func(subject string) (B, error), end func(B) (bool, error), done func(schemas.Place, bool, error),
) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxExportLine)
	var builder logBuilder // nil between logs, and after an error until the next log starts
	var before schemas.Place
	number := 0
	fail := func(err error) {
		done(before, false, fmt.Errorf("%s:%d: %w", name, number, err))
		builder = nil
	}
	for skipping := false; lines.Scan() && ctx.Err() == nil; {
		if number++; len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		place, e, err := schemas.DecodeExported(lines.Bytes())
		switch {
		case err != nil:
		case place.Event == 1:
			if builder != nil {
				fail(errCutShort(before))
			}
			builder, err = begin(place.Log)
		case skipping:
			continue
		case builder == nil || place.Log != before.Log || place.Event != before.Event+1:
			err = fmt.Errorf("event %d of %s does not follow the line before", place.Event, place.Log)
		}
		if err == nil {
			before, err = place, builder.Add(place.At, e)
		}
		var added bool
		if err == nil && place.Last {
			added, err = end(builder.(B))
		}
		if skipping = err != nil; skipping {
			fail(err)
		} else if place.Last {
			done(place, added, nil)
			builder = nil
		}
	}
	if err := errors.Join(lines.Err(), context.Cause(ctx)); err != nil {
		return fmt.Errorf("%s:%d: %w", name, number+1, err)
	}
	if builder != nil {
		fail(errCutShort(before))
	}
	return nil
}

func errCutShort(last schemas.Place) error {
	return fmt.Errorf("the log %s is cut short after event %d", last.Log, last.Event)
}
