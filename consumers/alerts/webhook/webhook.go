// Package webhook posts alerts over HTTP: signed as Standard Webhooks, or as Slack messages.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/schemas"
)

const (
	timeout = 15 * time.Second
	// maxAnswer is how much of an answer is read, so that the connection can be used again.
	maxAnswer = 64 << 10
)

// event is the body that Standard Webhooks recommends.
type event struct {
	Type      string        `json:"type"`
	Timestamp time.Time     `json:"timestamp"`
	Data      schemas.Alert `json:"data"`
}

// Signed returns a Handler that posts each alert to address, signed with a secret such as "whsec_BASE64".
func Signed(address, secret string) (alerts.Handler, error) {
	signer, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
	if err != nil {
		return nil, errors.New("a webhook's secret is whsec_ and then base64, such as that from: openssl rand -base64 32")
	}
	to, err := newEndpoint(address)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, a schemas.Alert) error {
		body, err := schemas.Marshal(event{"alert." + string(a.Kind), a.At, a})
		if err != nil {
			return err
		}
		now := time.Now()
		signature, err := signer.Sign(a.ID, now, body)
		if err != nil {
			return err
		}
		header := http.Header{}
		header.Set(standardwebhooks.HeaderWebhookID, a.ID)
		header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
		return to.post(ctx, header, body)
	}, nil
}

// endpoint never shows more of its URL than the host, since the rest is often a secret.
type endpoint struct {
	url    *url.URL
	client *http.Client
}

func newEndpoint(address string) (endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return endpoint{}, errors.New("a webhook's URL starts with https:// or http://, and a host")
	}
	// A redirect would turn the POST into a GET, whose success would lose the alert.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return endpoint{u, &http.Client{Timeout: timeout, CheckRedirect: stay}}, nil
}

func (e endpoint) post(ctx context.Context, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "reins")
	answer, err := e.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("post to %s: %w", e.url.Host, withURL.Err)
	} else if err != nil {
		return err
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswer) // the status says it all
	if answer.StatusCode/100 == 2 {
		return nil
	}
	return &alerts.RetryAfterError{
		Err:   fmt.Errorf("%s answered %d %s", e.url.Host, answer.StatusCode, http.StatusText(answer.StatusCode)),
		After: retryAfter(answer.Header.Get("Retry-After")),
	}
}

func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return time.Until(at)
	}
	return 0
}
