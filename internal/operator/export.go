package operator

import (
	"context"
	"errors"
	"io"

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
