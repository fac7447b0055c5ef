package webhook

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/schemas"
)

// Slack returns a Handler that posts each alert to an incoming webhook of Slack, or of a service that takes the same.
func Slack(address string) (alerts.Handler, error) {
	to, err := newEndpoint(address)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, a schemas.Alert) error {
		body, err := schemas.Marshal(slackMessage{Text: slackText(a), Parse: "none"})
		if err != nil {
			return err
		}
		return to.post(ctx, http.Header{}, body)
	}, nil
}

// slackMessage has everything turned off that would make more of its text than text.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// slackEscaper escapes the three characters that Slack acts on. Its look-alikes
// also act on @channel and [text](url), so those get characters that only look the same.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "＠", "](", "］(")

func slackText(a schemas.Alert) string {
	const size = 100
	facts := []string{string(a.Kind)}
	if a.Tenant != "" {
		facts = append(facts, "tenant "+display.Short(a.Tenant, size))
	}
	if a.Agent != "" {
		facts = append(facts, "agent "+display.Short(a.Agent, size))
	}
	if a.Run != "" {
		facts = append(facts, fmt.Sprintf("steps %d", a.Steps), "cost "+a.Cost.String())
	}
	return slackEscaper.Replace(display.Line(a.Message) + "\n" + strings.Join(append(facts, display.Line(a.ID)), " · "))
}
