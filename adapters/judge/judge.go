// Package judge asks a model for the guard consumer, through any endpoint that
// speaks OpenAI's Chat Completions.
package judge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// Config describes the model that judges.
type Config struct {
	// URL is the API's base, such as https://api.openai.com/v1. There is no default.
	URL   string
	Model string
	// Key is sent as a bearer token, if set. It is never stored or logged.
	Key string
	// Prices must know the model. The default is the built-in table.
	Prices *prices.Table
	// MaxOutput caps an answer in tokens, reasoning included. The default is 1,024.
	MaxOutput int64
	// Transport replaces http.DefaultTransport.
	Transport http.RoundTripper
}

const (
	defaultMaxOutput = 1024
	// framing is room for the tokens that a chat template puts around one message.
	framing  = 128
	maxReply = 1 << 20
)

// Client is a judge for reins.WithJudge. It is safe for concurrent use.
type Client struct {
	config   Config
	endpoint string
	http     *http.Client
	newCap   atomic.Bool // the endpoint wants max_completion_tokens
}

// New checks the configuration. It makes no call.
func New(c Config) (*Client, error) {
	base, err := url.Parse(c.URL)
	switch {
	case err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https"):
		return nil, errors.New("judge: the URL must be the base of an OpenAI-compatible API, such as https://api.openai.com/v1")
	case strings.TrimSpace(c.Model) == "":
		return nil, errors.New("judge: name a model")
	case c.MaxOutput < 0:
		return nil, errors.New("judge: the cap on output must not be negative")
	}
	c.Key, c.Prices, c.MaxOutput = strings.TrimSpace(c.Key), cmp.Or(c.Prices, &prices.Table{}), cmp.Or(c.MaxOutput, defaultMaxOutput)
	if _, err := c.Prices.Lookup(c.Model, c.URL, time.Now()); err != nil {
		return nil, fmt.Errorf("judge: %w", err)
	}
	base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/chat/completions") + "/chat/completions"
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the prompt goes to one place only
	return &Client{config: c, endpoint: base.String(), http: &http.Client{Transport: c.Transport, CheckRedirect: stay}}, nil
}

func (c *Client) priceNow() prices.Price {
	entry, _ := c.config.Prices.Lookup(c.config.Model, c.config.URL, time.Now()) // New has found it
	return entry.Price
}

// Most implements guard.Judge. No token of plain text is shorter than a byte.
func (c *Client) Most(prompt string) schemas.Usage {
	tokens := schemas.Tokens{InputUncached: int64(len(prompt)) + framing, Output: c.config.MaxOutput}
	return schemas.Usage{Tokens: tokens, Cost: c.priceNow().Worst(prices.Use{Tokens: tokens})}
}

// Ask implements guard.Judge. It caps the answer with max_tokens, which every
// compatible service honours, until the endpoint asks for the newer field.
func (c *Client) Ask(ctx context.Context, prompt string) (guard.Answer, error) {
	newCap := c.newCap.Load()
	answer, err := c.post(ctx, prompt, newCap)
	if refused, ok := errors.AsType[*statusError](err); ok && !newCap && refused.status == http.StatusBadRequest && strings.Contains(refused.message, "max_completion_tokens") {
		c.newCap.Store(true)
		answer, err = c.post(ctx, prompt, true)
	}
	if err != nil && c.config.Key != "" { // some services repeat a key that they reject
		err = errors.New(strings.ReplaceAll(err.Error(), c.config.Key, secrets.Mask))
	}
	return answer, err
}

type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the judge's endpoint answered %d: %s", e.status, e.message), ": ")
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type request struct {
	Model    string    `json:"model"`
	Messages []message `json:"messages"`
	OldCap   int64     `json:"max_tokens,omitzero"`
	NewCap   int64     `json:"max_completion_tokens,omitzero"`
}

func (c *Client) post(ctx context.Context, prompt string, newCap bool) (guard.Answer, error) {
	free := guard.Answer{Model: c.config.Model, Usage: &schemas.Usage{}}
	asked := request{Model: c.config.Model, Messages: []message{{"user", prompt}}, OldCap: c.config.MaxOutput}
	if newCap {
		asked.OldCap, asked.NewCap = 0, c.config.MaxOutput
	}
	body, err := schemas.Marshal(asked)
	if err != nil {
		return free, err
	}
	var connected atomic.Bool
	connected.Store(c.config.Transport != nil) // another transport may not say
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, bytes.NewReader(body))
	if err != nil {
		return free, err
	}
	if req.Header.Set("Content-Type", "application/json"); c.config.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.config.Key)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if connected.Load() {
			free.Usage = nil // it may have been served, and billed
		}
		return free, fmt.Errorf("the judge's endpoint did not answer: %w", cmp.Or(errors.Unwrap(err), err)) // without the URL, which may hold a key
	}
	defer resp.Body.Close()
	return c.read(resp)
}

func (c *Client) read(resp *http.Response) (guard.Answer, error) {
	body, readErr := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	reply, err := providers.ParseReply(providers.Chat, body)
	answer := guard.Answer{Text: reply.Text, Model: cmp.Or(reply.Model, c.config.Model)}
	if len(reply.Uses) > 0 {
		cost, _ := c.priceNow().Cost(reply.Uses[0])
		answer.Usage = &schemas.Usage{Tokens: reply.Tokens(), Cost: cost}
	}
	switch {
	case resp.StatusCode == http.StatusGatewayTimeout: // the model may have gone on, and been billed
		return answer, &statusError{resp.StatusCode, reply.Message}
	case resp.StatusCode != http.StatusOK:
		answer.Usage = cmp.Or(answer.Usage, &schemas.Usage{})
		return answer, &statusError{resp.StatusCode, reply.Message}
	case reply.Error != "":
		return answer, &statusError{resp.StatusCode, cmp.Or(reply.Message, reply.Error)}
	}
	return answer, cmp.Or(readErr, err)
}
