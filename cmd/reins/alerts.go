package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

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
	limit          uint
	webhook, slack string
}

func (a *app) alertsCommand() *cobra.Command {
	var f alertsFlags
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "List alerts, or take them as a named subscriber",
		Long: `List alerts, the latest first, or take them as a named subscriber.

With --as it prints the alerts that this subscriber has not had, oldest first,
and exits, or with --follow waits for more. A new subscriber starts with the
oldest alert, or at --since.`,
		Example: `  reins alerts --kind halted --since 24h
  reins alerts --follow --as pager --json
  REINS_WEBHOOK_SECRET=whsec_... reins alerts --follow --as oncall --webhook https://hooks.example.com/reins`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.Func("as", "take the alerts that the subscriber `NAME` has not had", func(name string) error {
		f.name = name
		return alerts.CheckName(name)
	})
	flags.BoolVarP(&f.follow, "follow", "f", false, "wait for new alerts")
	flags.Func("kind", "only alerts of this `KIND`, such as halted or approval_needed (repeat, or use commas)", func(text string) error {
		for part := range strings.SplitSeq(text, ",") {
			kind, err := schemas.ParseCode("kind", part, schemas.AlertKinds)
			if f.filter.Kinds = append(f.filter.Kinds, kind); err != nil {
				return err
			}
		}
		return nil
	})
	flags.Func("since", "only alerts from this `TIME` on: a date, an RFC 3339 time, or an age such as 2h or 7d", momentInto(&f.filter.Since))
	flags.UintVar(&f.limit, "limit", 0, "list at most `N` alerts, or all for 0 (default 50; all with --json)")
	flags.StringVar(&f.webhook, "webhook", "", "post the subscriber's alerts to this `URL`, signed with $"+secretVariable)
	flags.StringVar(&f.slack, "slack", "", "post the subscriber's alerts to this incoming webhook `URL` of Slack")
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
				return a.listAlerts(ctx, op.Store, f, !a.json && !flags.Changed("limit"))
			}
			return a.takeAlerts(ctx, op.Store, f, post)
		})(cmd, args)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "subscribers", Short: "List the subscribers, with what waits for each and why",
		Args: cobra.NoArgs, RunE: a.operate(existing, a.listSubscribers),
	}, &cobra.Command{
		Use: "unsubscribe NAME", Short: "Forget a subscriber",
		Args: takes(1), RunE: a.operate(existing, a.unsubscribe),
	})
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

func (a *app) listAlerts(ctx context.Context, store *journal.Store, f alertsFlags, cut bool) error {
	if err := alerts.CatchUp(ctx, store); err != nil {
		return err
	}
	if cut {
		f.limit = tableLimit + 1
	}
	found, err := alerts.Recent(ctx, store, f.filter, int(f.limit))
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.stdout, found...)
	case len(found) == 0:
		fmt.Fprintln(a.stderr, "No alerts match.")
		return nil
	case cut && len(found) > tableLimit:
		defer fmt.Fprintf(a.stderr, "These are the latest %d. For all of them, add --limit 0.\n", tableLimit)
		found = found[:tableLimit]
	}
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
		if a.json {
			unwritten = printJSON(a.stdout, alert)
		} else {
			_, unwritten = fmt.Fprintln(a.stdout, display.Escape(strings.Join(alertCells(alert), "  ")))
		}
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

func (a *app) listSubscribers(ctx context.Context, op operator.Operator, _ []string) error {
	if err := alerts.CatchUp(ctx, op.Store); err != nil {
		return err
	}
	all, err := alerts.Subscribers(ctx, op.Store)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.stdout, all...)
	case len(all) == 0:
		fmt.Fprintln(a.stderr, "There are no subscribers. 'reins alerts --follow --as NAME' makes one.")
		return nil
	}
	t := newTable(a.stdout, "NAME", "TAKES", "WAITING", "FAILING")
	for _, s := range all {
		var failing string
		if s.Tries > 0 {
			failing = fmt.Sprintf("try %d: %s", s.Tries, s.Error)
		}
		t.row(s.Name, strings.Join(s.Subjects, " "), strconv.FormatUint(s.Waiting, 10), failing)
	}
	return t.flush()
}

func (a *app) unsubscribe(ctx context.Context, op operator.Operator, args []string) error {
	if err := alerts.Unsubscribe(ctx, op.Store, args[0]); err != nil {
		return err
	}
	if a.json {
		return printJSON(a.stdout, map[string]string{"unsubscribed": args[0]})
	}
	_, err := fmt.Fprintf(a.stdout, "The subscriber %s is forgotten.\n", args[0])
	return err
}
