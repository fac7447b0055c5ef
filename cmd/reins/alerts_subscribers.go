package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/internal/operator"
)

func (a *app) subscribersCommand() *cobra.Command {
	return everyTenant(&cobra.Command{
		Use:   "subscribers",
		Short: "List the subscribers, with what waits for each and why",
		Args:  cobra.NoArgs,
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
			if err := alerts.CatchUp(ctx, op.Store); err != nil {
				return err
			}
			all, err := alerts.Subscribers(ctx, op.Store)
			if err != nil {
				return err
			}
			return printList(a, all, "There are no subscribers. 'reins alerts --follow --as NAME' makes one.", a.printSubscribers)
		}),
	})
}

func (a *app) printSubscribers(all []alerts.Subscriber) error {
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

func (a *app) unsubscribeCommand() *cobra.Command {
	return everyTenant(&cobra.Command{
		Use:   "unsubscribe NAME",
		Short: "Forget a subscriber",
		Args:  takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			if err := alerts.Unsubscribe(ctx, op.Store, args[0]); err != nil {
				return err
			}
			return printAnswer(a, map[string]string{"unsubscribed": args[0]}, "The subscriber %s is forgotten.", args[0])
		}),
	})
}
