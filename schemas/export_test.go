package schemas_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

func FuzzDecodeExported(f *testing.F) {
	place := schemas.Place{Log: "log", Commit: 1, Event: 1, At: time.Unix(1e9, 0).UTC()}
	payload := schemas.Payload{Size: 7, Data: []byte(`{"a":1}`)}
	for _, e := range []schemas.Event{
		&schemas.RunStarted{ID: "r", Policy: &schemas.Policy{Limits: schemas.Limits{Time: time.Hour, Cost: schemas.Cent}}, Input: payload},
		&schemas.StepIntent{Call: schemas.Call{Step: "1", Kind: schemas.KindTool, Name: "a"}, Effect: schemas.Read, Args: payload},
		&schemas.StepResult{Step: "1", Usage: schemas.Usage{Cost: schemas.Cent}, Score: new(0.5)},
		&schemas.WaitBegan{},
	} {
		line, err := schemas.AppendExported(nil, place, e)
		require.NoError(f, err)
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		export := func(line []byte) ([]byte, error) {
			place, e, err := schemas.DecodeExported(line)
			if err != nil {
				return nil, err
			}
			line, err = schemas.AppendExported(nil, place, e)
			require.NoError(t, err)
			return line, nil
		}
		if once, err := export(line); err == nil {
			twice, err := export(once)
			require.NoError(t, err)
			require.Equal(t, string(once), string(twice))
		}
	})
}
