package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

type alertsFlags struct {
	filter         alerts.Filter
	name           string
	follow         bool
	limit          *listLimit
	webhook, slack string
}

func (f *alertsFlags) add(flags *pflag.FlagSet) {
	flags.Func("as", "take the alerts that the subscriber `NAME` has not had", func(name string) error {
		f.name = name
		return alerts.CheckName(name)
	})
	flags.BoolVarP(&f.follow, "follow", "f", false, "wait for new alerts")
	flags.Func("kind", "only alerts of this `KIND`, such as halted or approval_needed (repeat, or use commas)", func(text string) error {
		return schemas.AddCodes(&f.filter.Kinds, "kind", text, schemas.AlertKinds)
	})
	flags.Func("since", "only alerts from this `TIME` on: a date, an RFC 3339 time, or an age such as 2h or 7d", momentInto(&f.filter.Since))
	flags.StringVar(&f.webhook, "webhook", "", "post the subscriber's alerts to this `URL`, signed with $"+secretVariable)
	flags.StringVar(&f.slack, "slack", "", "post the subscriber's alerts to this incoming webhook `URL` of Slack")
}

func (a *app) alertsCommand() *cobra.Command {
	var f alertsFlags
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "List alerts, or take them as a named subscriber",
		Long: `List alerts, newest first, or take them as a named subscriber.

With --as it prints the alerts that this subscriber has not had, oldest first,
and exits, or with --follow waits for more. A new subscriber starts with the
oldest alert, or at --since.`,
		Example: `  reins alerts --kind halted --since 24h
  reins alerts --follow --as pager --json
  REINS_WEBHOOK_SECRET=whsec_... reins alerts --follow --as oncall --webhook https://hooks.example.com/reins`,
		Args: cobra.NoArgs,
	}
	f.add(cmd.Flags())
	f.limit = a.addListLimit(cmd.Flags(), "alerts")
	cmd.MarkFlagsMutuallyExclusive("webhook", "slack")
	cmd.MarkFlagsMutuallyExclusive("limit", "as")
	cmd.MarkFlagsMutuallyExclusive("limit", "follow")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.filter.Tenant = a.tenant
		post, err := f.poster()
		if err != nil {
			return err
		}
		return a.operate(access(f.follow), func(ctx context.Context, op operator.Operator, _ []string) error {
			if f.name == "" && !f.follow {
				return a.listAlerts(ctx, op.Store, f)
			}
			return a.takeAlerts(ctx, op.Store, f, post)
		})(cmd, args)
	}
	cmd.AddCommand(a.subscribersCommand(), a.unsubscribeCommand())
	return cmd
}

// poster returns the Handler of the webhook that the flags name, or nil.
func (f *alertsFlags) poster() (alerts.Handler, error) {
	switch {
	case f.webhook+f.slack == "":
		return nil, nil
	case f.name == "":
		return nil, usagef("a webhook needs --as NAME, under which Reins remembers what it has had")
	}
	return hook{name: f.name, url: cmp.Or(f.webhook, f.slack), slack: f.slack != ""}.handler()
}

func (a *app) listAlerts(ctx context.Context, store *journal.Store, f alertsFlags) error {
	if err := alerts.CatchUp(ctx, store); err != nil {
		return err
	}
	found, err := alerts.Recent(ctx, store, f.filter, f.limit.toRead())
	if err != nil {
		return err
	}
	return f.limit.show(len(found), func(n int) error { return printList(a, found[:n], "No alerts match.", a.printAlerts) })
}

func (a *app) printAlerts(found []schemas.Alert) error {
	t := newTable(a.stdout, "TIME", "TENANT", "KIND", "MESSAGE")
	for _, alert := range found {
		t.row(alertCells(alert)...)
	}
	return t.flush()
}

func alertCells(alert schemas.Alert) []string {
	return []string{localTime(alert.At), cmp.Or(display.Line(alert.Tenant), "-"), string(alert.Kind), alert.Message}
}

func (a *app) takeAlerts(ctx context.Context, store *journal.Store, f alertsFlags, post alerts.Handler) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var unwritten error
	handle := func(ctx context.Context, alert schemas.Alert) error {
		if post != nil {
			if err := post(ctx, alert); err != nil {
				return err
			}
		}
		unwritten = printAnswer(a, alert, "%s", display.Escape(strings.Join(alertCells(alert), "  ")))
		if unwritten != nil {
			stop() // trying again would not mend the output
		}
		return unwritten
	}
	if f.name == "" {
		return cmp.Or(alerts.Tail(ctx, store, f.filter, handle), unwritten)
	}
	subscription, err := alerts.Subscribe(ctx, store, f.name, f.filter)
	if err != nil {
		return err
	}
	if !f.follow {
		return subscription.Drain(ctx, handle)
	}
	err = subscription.Follow(ctx, handle)
	return cmp.Or(err, unwritten)
}
