package schemas_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

// chainOf encodes four commits, of which the third is a signal.
func chainOf(t testing.TB) (messages [][]byte) {
	var chain schemas.Chain
	for i, index := range []int{1, 2, 0, 4} {
		c := &schemas.Commit{Header: schemas.Header{Index: index, At: time.Unix(int64(100-i), 0).UTC()}, Events: []schemas.Event{
			&schemas.StepResult{Step: fmt.Sprint(i), Result: schemas.Payload{Size: 4, Data: []byte(`"ok"`)}},
		}}
		data, err := c.Encode(chain)
		require.NoError(t, err)
		require.NoError(t, chain.Extend(c))
		messages = append(messages, data)
	}
	return messages
}

func follow(messages [][]byte) (chain schemas.Chain, _ error) {
	for i, data := range messages {
		c, err := schemas.DecodeCommit(data, uint64(i+1), true)
		if err == nil {
			err = chain.Extend(c)
		}
		if err != nil {
			return chain, err
		}
	}
	return chain, nil
}

func TestAChainNoticesAnyChange(t *testing.T) {
	messages := chainOf(t)
	chain, err := follow(messages)
	require.NoError(t, err)
	assert.Equal(t, []int64{4, 100}, []int64{int64(chain.Index), chain.At.Unix()}, "time never runs backwards")

	for i := range messages {
		for at := range messages[i] {
			changed := slices.Clone(messages)
			changed[i] = bytes.Clone(messages[i])
			changed[i][at] ^= 1
			_, err := follow(changed)
			require.Error(t, err, "a bit flipped in byte %d of commit %d", at, i+1)
		}
	}
	for i := range 3 {
		_, err = follow(slices.Delete(slices.Clone(messages), i, i+1))
		assert.ErrorContains(t, err, "missing")
	}
	_, err = follow([][]byte{bytes.Replace(messages[0], []byte(`"v":1`), []byte(`"v":7`), 1)})
	assert.ErrorContains(t, err, "format version 7")
}

func FuzzDecodeCommit(f *testing.F) {
	for _, data := range chainOf(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := schemas.DecodeCommit(data, 1, true); err == nil {
			assert.Len(t, c.Events, c.Lines)
		}
	})
}

func TestPayloadsSurvivePackingAndShareTheirPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]byte, 600_000)
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	pieces := map[string][]byte{}
	store := func(data []byte) (added int) {
		p, parts := schemas.Pack(data)
		for _, part := range parts {
			if pieces[part.Digest] == nil {
				pieces[part.Digest], added = part.Text.Data, added+part.Text.Size
			}
		}
		got, err := schemas.Unpack(p, schemas.MaxPayload, func(digest string) ([]byte, error) { return pieces[digest], nil })
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
		return added
	}
	store(text[:500_000])
	for name, variant := range map[string][]byte{
		"longer":          text[:501_000],
		"trimmed":         text[100_000:500_000],
		"a new beginning": slices.Concat([]byte("system"), text[:500_000]),
		"an edit":         slices.Concat(text[:250_000], []byte("edit"), text[250_100:500_000]),
		"all one letter":  bytes.Repeat([]byte("a"), 5<<20),
	} {
		assert.Less(t, store(variant), 25_000, name)
	}
	p, _ := schemas.Pack(text)
	_, err := schemas.Unpack(p, schemas.MaxPayload, func(string) ([]byte, error) { return []byte("other"), nil })
	assert.ErrorContains(t, err, "damaged")
}

// fill gives every field a value of its own, so that one that is lost shows.
func fill(v reflect.Value, n *int64) {
	switch *n++; v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Type != reflect.TypeFor[schemas.Payload]() {
				fill(value, n)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case reflect.String:
		v.SetString(fmt.Sprintf("\"%d\"\n\\ <é\u2028😀", *n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(1 / float64(*n))
	default:
		v.SetInt(*n << 20)
	}
}

func TestBothDecodersReadEveryFieldOfAStep(t *testing.T) {
	c := &schemas.Commit{Header: schemas.Header{Index: 1, At: time.UnixMicro(1_800_000_000_123_456).UTC(), Nonce: "n"}}
	for _, e := range []schemas.Event{&schemas.StepIntent{}, &schemas.StepResult{}, &schemas.Piece{}} {
		fill(reflect.ValueOf(e).Elem(), new(int64))
		*e.Payload() = schemas.Payload{Size: 9, Root: "r", Depth: 2}
		c.Events = append(c.Events, e)

		line, err := schemas.AppendEvent(nil, e)
		require.NoError(t, err)
		exported, err := schemas.DecodeEvent(schemas.TypeOf(e), line)
		require.NoError(t, err)
		assert.Equal(t, e, exported)
	}
	data, err := c.Encode(schemas.Chain{})
	require.NoError(t, err)
	for _, payloads := range []bool{false, true} {
		stored, err := schemas.DecodeCommit(data, 1, payloads)
		require.NoError(t, err)
		assert.Equal(t, c.Header, stored.Header)
		assert.Equal(t, c.Events, stored.Events)
	}
}

func TestACommitOfEndlessNestingIsRefused(t *testing.T) {
	head, _, _ := bytes.Cut(chainOf(t)[0], []byte(`"step":`))
	_, err := schemas.DecodeCommit(append(head, `"x":`+strings.Repeat("[", 1<<20)...), 1, false)
	assert.Error(t, err)
}
