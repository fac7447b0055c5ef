package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/demo"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/server"
)

// addDemoServer gives reins demo its --serve.
func (a *app) addDemoServer(cmd *cobra.Command) {
	var serve bool
	var flags serveFlags
	cmd.Flags().BoolVar(&serve, "serve", false, "serve the web page over a small live fleet, in a temporary journal")
	cmd.Flags().StringVar(&flags.listener.Address, "listen", server.DefaultAddress, "with --serve, the loopback `HOST:PORT` to listen on")
	excludeLimits(cmd, "serve")
	play := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case !serve && cmd.Flags().Changed("listen"):
			return usagef("--listen goes with --serve")
		case !serve:
			return play(cmd, names)
		case len(names) > 0 || a.journal != "" || a.tenant != "":
			return usagef("--serve plays a fleet of its own in a temporary journal, so it takes no demo's name, --journal or --tenant")
		}
		dir, err := os.MkdirTemp("", "reins-demo-") // its made-up spend must not count against real ceilings
		if err != nil {
			return err
		}
		a.journal = dir
		err = a.operate(create, func(ctx context.Context, op operator.Operator, _ []string) error { return a.serveDemo(ctx, op, flags) })(cmd, nil)
		return errors.Join(err, os.RemoveAll(dir))
	}
}

func (a *app) serveDemo(ctx context.Context, op operator.Operator, flags serveFlags) error {
	open := func(ctx context.Context, options ...reins.Option) (*reins.Journal, error) {
		return reins.Open(ctx, a.journal, append(options, reins.WithLogger(a.logger()), reins.WithoutGuardConsumer())...)
	}
	fmt.Fprintln(a.stderr, "Playing a day of scripted agents...")
	if err := demo.PlayPast(ctx, op, open); err != nil {
		return err
	}
	j, err := open(ctx)
	if err != nil {
		return err
	}
	defer j.Close()
	return a.serve(ctx, op, flags, func(ctx context.Context, s service) error {
		s.tasks.Go(func() error { return demo.PlayFleet(ctx, j) })
		return nil
	})
}
