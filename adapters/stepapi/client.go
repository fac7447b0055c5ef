package stepapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/reins/reins/schemas"
)

// Call makes one request of the API at a run's URL. An answer that is not 200 is an *Error.
func Call[Out, In any](ctx context.Context, runURL, operation string, in In) (out Out, err error) {
	body, err := schemas.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, runURL+"/"+operation, bytes.NewReader(body))
	var resp *http.Response
	if err == nil {
		resp, err = http.DefaultClient.Do(req)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL holds the token
	}
	if err != nil {
		return out, fmt.Errorf("%s the run: %w", operation, err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return out, fmt.Errorf("%s the run: %w", operation, err)
	}
	if resp.StatusCode == http.StatusOK {
		return out, schemas.Unmarshal(body, &out)
	}
	problem := &Error{Message: "the server answered " + resp.Status}
	_ = schemas.Unmarshal(body, problem) // a proxy's answer keeps the message above
	return out, problem
}
