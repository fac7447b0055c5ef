// Package nats_test runs Reins against the configuration in this folder.
package nats_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
)

var (
	scratch    string
	deployment *testnats.Deployment
	users      []*server.User // as accounts.conf has them
	quiet      = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	var cluster testnats.Cluster
	err := deploy(&cluster)
	if err == nil {
		m.Run()
	}
	cluster.Stop()
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		log.Fatal(err)
	}
}

// deploy starts the three nodes, and creates the journal as an operator would.
func deploy(cluster *testnats.Cluster) (err error) {
	if scratch, err = os.MkdirTemp("", "reins-deploy-"); err != nil {
		return err
	}
	if deployment, err = testnats.NewDeployment(scratch); err != nil {
		return err
	}
	for node := range testnats.Nodes {
		for _, variable := range deployment.Env(node) {
			name, value, _ := strings.Cut(variable, "=")
			err = errors.Join(err, os.Setenv(name, value))
		}
		if err = errors.Join(err, cluster.Add(testnats.DeployedConfig())); err != nil {
			return err
		}
	}
	options, err := server.ProcessConfigFile(testnats.DeployedConfig())
	if err = errors.Join(err, cluster.AwaitLeader()); err != nil {
		return err
	}
	users = options.Users
	j, err := reins.Open(context.Background(), urlOf("operator"), usualOptions()...)
	if err == nil {
		j.Close()
	}
	return err
}

func urlOf(user string) string { return testnats.TLSURL(user, deployment.Clients) }

func natsOptions() []nats.Option {
	return []nats.Option{nats.RootCAs(deployment.CA), nats.Timeout(testnats.Patience)}
}

func usualOptions(more ...reins.Option) []reins.Option {
	return append([]reins.Option{reins.WithNATS(natsOptions()...), reins.WithLogger(quiet), reins.WithTimeout(testnats.Patience)}, more...)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testnats.Patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, target string, options ...reins.Option) *reins.Journal {
	t.Helper()
	j, err := reins.Open(patient(t), target, usualOptions(options...)...)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	return j
}

func openStore(t *testing.T, user string) *journal.Store {
	t.Helper()
	store, err := journal.Open(patient(t), urlOf(user), journal.Options{NATS: natsOptions(), Logger: quiet, Timeout: testnats.Patience})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// unique returns an id that no other test, or repeat of this one, uses.
func unique(name string) string { return name + "-" + journal.Nonce() }

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-patient(t).Done():
		require.FailNow(t, "nothing came")
	}
	return value
}

func echo(ctx context.Context, text string) (string, error) {
	return reins.Step(ctx, "echo", text, func(_ context.Context, text string) (string, error) { return text, nil }, reins.Read)
}

// runOne completes a run of one step, and returns its id.
func runOne(t *testing.T, j *reins.Journal, options ...reins.RunOption) string {
	t.Helper()
	out, err := reins.Run(patient(t), j, unique("one"), reins.Policy{}, func(ctx context.Context) (string, error) { return echo(ctx, "hello") }, options...)
	require.NoError(t, err)
	require.NoError(t, out.Err())
	return out.ID
}

var buildCLI = sync.OnceValues(func() (string, error) {
	program := filepath.Join(scratch, "reins")
	if out, err := exec.Command("go", "build", "-o", program, "../../cmd/reins").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return program, nil
})

// cli runs the reins command with only the given environment.
func cli(t *testing.T, env []string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	program, err := buildCLI()
	require.NoError(t, err)
	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(patient(t), program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"HOME=" + scratch}, env...), &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}
