package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// answer is what came of one call of a model.
type answer struct {
	status int // zero if no response came
	header http.Header
	body   []byte
	stream bool
	reply  *providers.Reply
	held   []providers.Event // the end of a stream, which the client has not had
	err    error             // why it is not whole
	sent   bool              // the provider may have seen the request
	took   time.Duration
}

const maxFailure = 1 << 10

func (a *answer) failure() *schemas.Failure {
	f := &schemas.Failure{Kind: schemas.FailureTransient, Code: schemas.Clip(a.reply.Error, 100)}
	switch {
	case a.err != nil:
		if f.Message = a.err.Error(); errors.Is(a.err, context.DeadlineExceeded) {
			f.Kind = schemas.FailureTimeout
		} else if errors.As(a.err, new(interrupted)) {
			f.Kind = schemas.FailureInterrupted
		}
	case a.reply.Cut:
		f.Message = "the stream ended early"
	case a.status != http.StatusOK || a.reply.Error != "":
		f.Message = fmt.Sprintf("the provider answered %d: %s", a.status, cmp.Or(a.reply.Message, a.reply.Error, http.StatusText(a.status)))
		if a.status < http.StatusInternalServerError && a.status != http.StatusTooManyRequests && a.status != http.StatusRequestTimeout {
			f.Kind = schemas.FailureError
		}
	default:
		return nil
	}
	f.Message = schemas.Clip(f.Message, maxFailure)
	return f
}

// interrupted is an end that the provider did not cause.
type interrupted struct{ cause error }

func (e interrupted) Error() string { return "interrupted: " + e.cause.Error() }
func (e interrupted) Unwrap() error { return e.cause }

// calls returns the tool calls of an answer that is whole.
func (a *answer) calls() []providers.ToolCall {
	if a.failure() != nil || a.reply.Pending {
		return nil
	}
	return a.reply.Calls
}

// recording is the result of a model's step. Text and Calls are for people; Body is what replays.
type recording struct {
	Text   string         `json:"text,omitzero"`
	Calls  []recordedCall `json:"tool_calls,omitempty"`
	Status int            `json:"status,omitzero"`
	Type   string         `json:"content_type,omitzero"`
	Cut    string         `json:"cut,omitzero"`
	Body   string         `json:"body,omitzero"`
}

type recordedCall struct {
	Name string         `json:"name"`
	Args jsontext.Value `json:"arguments"`
}

// record returns the answer as it is stored.
func (a *answer) record() ([]byte, error) {
	r := recording{Text: schemas.Clip(a.reply.Text, 64<<10), Status: a.status, Type: a.header.Get("Content-Type"), Body: string(a.body)}
	for _, call := range a.reply.Calls {
		r.Calls = append(r.Calls, recordedCall{call.Name, secrets.MaskFields(call.Args)})
	}
	if a.err != nil {
		r.Cut = a.err.Error()
	}
	return schemas.Marshal(r)
}

// recorded returns a stored answer as the provider gave it.
func recorded(data []byte) (*http.Response, error) {
	var r recording
	if err := schemas.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("the recorded answer cannot be read: %w", err)
	}
	if r.Status == 0 {
		return nil, upstreamProblem(cmp.Or(r.Cut, "none is recorded"))
	}
	var body io.Reader = strings.NewReader(r.Body)
	if r.Cut != "" {
		body = io.MultiReader(body, failingReader{errors.New(r.Cut)})
	}
	header := http.Header{"Content-Type": {r.Type}, "Retry-After-Ms": {"1"}}
	return &http.Response{StatusCode: r.Status, Header: header, Body: io.NopCloser(body), ContentLength: int64(len(r.Body))}, nil
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
