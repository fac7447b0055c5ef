package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the guard consumer, and for a directory the embedded server",
		Long: `Run the guard consumer, and for a directory the embedded server.

The guard consumer enforces the deadlines of hung and dead workers, expires
approvals, finds orphans and keeps the run index. Several may run at once.`,
		Example: "  reins serve --journal ./data\n  reins serve --journal nats://nats-1,nats://nats-2,nats://nats-3",
		Args:    cobra.NoArgs,
		RunE:    a.operate(create, a.serve),
	}
	a.addSystemFlag(cmd)
	return cmd
}

func (a *app) serve(ctx context.Context, op operator.Operator, _ []string) error {
	consumer, err := guard.Start(op.Store, guard.Options{})
	if err != nil {
		return err
	}
	defer consumer.Stop()
	target, _ := a.target() // the journal is open
	if a.json {
		err = printJSON(a.stdout, map[string]string{"journal": journal.Redact(target)})
	} else {
		_, err = fmt.Fprintf(a.stdout, "Guarding the journal %s. Press Ctrl-C to stop.\n", shellWord(journal.Redact(target)))
	}
	if err == nil {
		<-ctx.Done()
	}
	return err
}
