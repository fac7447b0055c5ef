package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/alerts/webhook"
)

const secretVariable = "REINS_WEBHOOK_SECRET"

// hook is a subscriber that posts its alerts.
type hook struct {
	name, url string
	slack     bool
}

func (h hook) handler() (post alerts.Handler, err error) {
	if secret := os.Getenv(secretVariable); h.slack {
		post, err = webhook.Slack(h.url)
	} else if secret == "" {
		return nil, usagef("a webhook is signed: set %s, for example to whsec_$(openssl rand -base64 32)", secretVariable)
	} else {
		post, err = webhook.Signed(h.url, secret)
	}
	if err != nil {
		return nil, usagef("%s: %w", h.name, err)
	}
	return post, nil
}

// hookFlags are the webhooks of reins serve. They are checked later, because a
// flag's error would print the URL, which is often a secret.
type hookFlags struct{ signed, slack []string }

func (f *hookFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.signed, "webhook", nil, "post alerts to `[NAME=]URL`, signed with $"+secretVariable+" (repeat for several; default $REINS_WEBHOOK_URL)")
	flags.StringArrayVar(&f.slack, "slack", nil, "post alerts to the incoming webhook `[NAME=]URL` of Slack (repeat for several; default $REINS_SLACK_URL)")
}

func (f *hookFlags) hooks() (hooks []hook) {
	add := func(given []string, variable, name string) {
		if len(given) == 0 {
			given = strings.Fields(os.Getenv(variable))
		}
		for _, text := range given {
			h := hook{name, text, name == "slack"}
			if before, after, ok := strings.Cut(text, "="); ok && !strings.Contains(before, "/") {
				h.name, h.url = before, after
			}
			hooks = append(hooks, h)
		}
	}
	add(f.signed, "REINS_WEBHOOK_URL", "webhook")
	add(f.slack, "REINS_SLACK_URL", "slack")
	return hooks
}

func runWebhooks(ctx context.Context, s service) error {
	hooks := s.flags.webhooks.hooks()
	posts := make([]alerts.Handler, len(hooks))
	for i, h := range hooks {
		if slices.ContainsFunc(hooks[:i], func(other hook) bool { return other.name == h.name }) {
			return usagef("two webhooks are named %s, so each would get only some alerts: write NAME=URL", h.name)
		}
		var err error
		if posts[i], err = h.handler(); err != nil {
			return err
		}
	}
	for i, h := range hooks {
		subscription, err := alerts.Subscribe(ctx, s.store, h.name, alerts.Filter{})
		if err != nil {
			return fmt.Errorf("webhook: %w", err)
		}
		s.store.Logger.Debug("A webhook is subscribed.", "subscriber", h.name)
		s.tasks.Go(func() error { return subscription.Follow(ctx, posts[i]) })
	}
	return nil
}
