package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
)

// app holds what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	log logFlags

	journal string
	json    bool
	tenant  string
	by      string
	system  string
	creds   string
	tlsCA   string
	tlsCert string
	tlsKey  string
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.journal, "journal", "", "the journal: a `DIR`, a nats:// URL or context:NAME (default $REINS_JOURNAL, else your data folder)")
	flags.BoolVar(&a.json, "json", false, "print JSON; lists as JSON Lines")
	flags.StringVar(&a.tenant, "tenant", "", "the `NAME` of the tenant whose runs are meant")
	flags.StringVar(&a.by, "by", "", "the `NAME` that actions are journaled under (default $REINS_OPERATOR, else your user name)")
	flags.StringVar(&a.creds, "creds", "", "NATS credentials `FILE` (default $NATS_CREDS)")
	flags.StringVar(&a.tlsCA, "tlsca", "", "`FILE` of the authority that signed the NATS servers' certificates (default $NATS_CA)")
	flags.StringVar(&a.tlsCert, "tlscert", "", "client certificate `FILE` for NATS (default $NATS_CERT)")
	flags.StringVar(&a.tlsKey, "tlskey", "", "client key `FILE` for NATS (default $NATS_KEY)")
}

func (a *app) addSystemFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.system, "system", "", "`URL` or context:NAME of the NATS system account, to check that the servers fsync")
}

var errContainer = errors.New("no journal was named. In a container there is no default, as each replica would get a private " +
	"journal and a ceiling of its own: give --journal DIR|URL, or set REINS_JOURNAL")

// target returns the journal that the command is about.
func (a *app) target() (string, error) {
	if target := cmp.Or(a.journal, os.Getenv("REINS_JOURNAL")); target != "" {
		return target, nil
	}
	if inContainer() {
		return "", usageError{errContainer}
	}
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "reins"), nil
	}
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "reins"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share", "reins"), err
}

func inContainer() bool {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	return cmp.Or(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("container"), os.Getenv("ECS_CONTAINER_METADATA_URI_V4"), os.Getenv("K_SERVICE")) != "" ||
		slices.ContainsFunc([]string{"/.dockerenv", "/run/.containerenv"}, exists)
}

func (a *app) natsOptions() (options []nats.Option) {
	if creds := cmp.Or(a.creds, os.Getenv("NATS_CREDS")); creds != "" {
		options = append(options, nats.UserCredentials(creds))
	}
	if ca := cmp.Or(a.tlsCA, os.Getenv("NATS_CA")); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	if cert := cmp.Or(a.tlsCert, os.Getenv("NATS_CERT")); cert != "" {
		options = append(options, nats.ClientCert(cert, cmp.Or(a.tlsKey, os.Getenv("NATS_KEY"))))
	}
	return options
}

func (a *app) logger() *slog.Logger { return a.log.logger(a.stderr) }

// access says whether a command may create the journal.
type access bool

const existing, create access = false, true

func (a *app) openStore(ctx context.Context, mode access) (*journal.Store, error) {
	target, err := a.target()
	if err != nil {
		return nil, err
	}
	store, err := journal.Open(ctx, target, journal.Options{Logger: a.logger(), MustExist: mode == existing, NATS: a.natsOptions(), System: a.system})
	if errors.Is(err, journal.ErrNoJournal) {
		err = fmt.Errorf("%w: check --journal, or run 'reins demo' to start one", err)
	}
	return store, err
}

// openLibrary opens the journal as an agent's program does.
func (a *app) openLibrary(ctx context.Context, target string) (*reins.Journal, error) {
	return reins.Open(ctx, target, reins.WithLogger(a.logger()), reins.WithNATS(a.natsOptions()...))
}

// operate returns a command's RunE, which opens the journal for do.
func (a *app) operate(mode access, do func(context.Context, operator.Operator, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store, err := a.openStore(cmd.Context(), mode)
		if err != nil {
			return err
		}
		defer store.Close()
		return do(cmd.Context(), operator.Operator{Store: store, Name: cmp.Or(a.by, os.Getenv("REINS_OPERATOR")), Tenant: a.tenant}, args)
	}
}
