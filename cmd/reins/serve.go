package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/internal/web"
	"github.com/reins/reins/journal"
)

// serveFlags are the settings of reins serve.
type serveFlags struct {
	judge    judgeFlags
	listener server.Options
	webhooks hookFlags
	prices   pricesFlag
}

func (f *serveFlags) add(flags *pflag.FlagSet) {
	f.webhooks.add(flags)
	f.prices.add(flags)
	f.judge.add(flags)
	flags.StringVar(&f.listener.Address, "listen", cmp.Or(os.Getenv("REINS_LISTEN"), server.DefaultAddress), "`HOST:PORT` to listen on, also $REINS_LISTEN; any but loopback needs --https-cert")
	flags.StringVar(&f.listener.CertFile, "https-cert", "", "certificate `FILE` with which to serve HTTPS")
	flags.StringVar(&f.listener.KeyFile, "https-key", "", "key `FILE` of that certificate")
	flags.StringVar(&f.listener.URL, "url", "", "the `URL` at which clients reach the server, if behind a proxy or a balancer")
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the web page and the HTTP API, and run the guard consumer",
		Long: `Serve the web page and the HTTP API, and run the guard consumer.

The guard consumer enforces the deadlines of hung and dead workers, expires
approvals, finds orphans and keeps the run index. Several may run at once.

On loopback it prints a link that signs you in for as long as it runs.
Everyone else needs a token from 'reins tokens add'.`,
		Example: `  reins serve --journal ./data
  reins serve --journal nats://nats-1,nats://nats-2,nats://nats-3 \
    --listen :7346 --https-cert tls.crt --https-key tls.key --url https://reins.example.com`,
		Args: cobra.NoArgs,
		RunE: a.operate(create, func(ctx context.Context, op operator.Operator, _ []string) error { return a.serve(ctx, op, flags) }),
	}
	flags.add(cmd.Flags())
	a.log.add(cmd.Flags())
	cmd.MarkFlagsRequiredTogether("https-cert", "https-key")
	a.addSystemFlag(cmd)
	return everyTenant(cmd)
}

// service is what a part of reins serve has to work with.
type service struct {
	*server.Server
	flags serveFlags
	store *journal.Store
	// tasks run beside the listener until their context ends. One that fails stops the server.
	tasks *errgroup.Group
}

// part mounts its handlers and starts its tasks. ctx ends once the last request has been answered.
type part func(ctx context.Context, s service) error

// parts lists all that reins serve does.
var parts = []part{runGuard, runWebhooks, mountWeb, serveAgents}

func mountWeb(ctx context.Context, s service) error {
	site := web.Mount(s.Server, s.store)
	s.tasks.Go(func() error {
		site.Run(ctx)
		return nil
	})
	return nil
}

func (a *app) serve(ctx context.Context, op operator.Operator, flags serveFlags, more ...part) error {
	keeper, err := tokens.Open(ctx, op.Store)
	if err != nil {
		return err
	}
	flags.listener.Tokens, flags.listener.Logger = keeper, op.Store.Logger
	listener, err := listen(flags.listener)
	if err != nil {
		return err
	}
	defer listener.Close()

	// The tasks outlive the signal, because the requests in flight need them.
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	tasks, working := errgroup.WithContext(working)
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	context.AfterFunc(working, stopServing)
	for _, start := range slices.Concat(parts, more) {
		if err == nil {
			err = start(working, service{listener, flags, op.Store, tasks})
		}
	}
	if err == nil {
		err = a.announce(listener, keeper, op.By())
	}
	if err == nil {
		err = listener.Serve(serving)
	}
	stopWork()
	if failed := tasks.Wait(); !errors.Is(failed, context.Canceled) {
		err = errors.Join(err, failed)
	}
	return err
}

func listen(o server.Options) (*server.Server, error) {
	listener, err := server.Listen(o)
	switch {
	case errors.As(err, new(server.OptionError)):
		err = usageError{err}
	case errors.Is(err, server.ErrNeedsTLS):
		err = usagef("%w: give --https-cert and --https-key, or listen on loopback behind an HTTPS proxy", err)
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("%w: choose another with --listen, where port 0 takes a free one", err)
	}
	return listener, err
}

// announce says where the server is. It prints a token only for a server that
// no other machine reaches, since output tends to end up in shared logs.
func (a *app) announce(listener *server.Server, keeper *tokens.Keeper, name string) error {
	target, _ := a.target() // the journal is open
	facts := map[string]string{"journal": journal.Redact(target), "url": listener.URL()}
	open := listener.URL() + " and sign in with a token from 'reins tokens add NAME'."
	if listener.Local() {
		facts["token"] = keeper.AddLocal(name)
		open = listener.URL() + "/#token=" + facts["token"]
	}
	if a.json {
		return printJSON(a.stdout, facts)
	}
	_, err := fmt.Fprintf(a.stdout, "Guarding the journal %s. Press Ctrl-C to stop.\nOpen %s\n", shellWord(facts["journal"]), open)
	return err
}
