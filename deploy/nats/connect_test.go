package nats_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
)

func TestTLSWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	id := runOne(t, open(t, urlOf("operator")))
	for _, c := range []struct{ env, flags []string }{{flags: []string{"--tlsca", deployment.CA}}, {env: []string{"NATS_CA=" + deployment.CA}}} {
		out, complaints, err := cli(t, c.env, append(c.flags, "show", id, "--journal", urlOf("operator"))...)
		require.NoError(t, err, complaints)
		assert.Contains(t, out, "completed")
	}

	_, err := reins.Open(patient(t), urlOf("operator"), reins.WithNATS(nats.Timeout(testnats.Patience)))
	require.ErrorContains(t, err, "certificate")
	_, complaints, err := cli(t, nil, "runs", "--tlsca", deployment.CA, "--journal", "tls://operator:hunter2@"+deployment.Clients[0])
	require.Error(t, err)
	assert.Contains(t, strings.ToLower(complaints), "authorization")
	assert.NotContains(t, complaints, "hunter2")
}

// writeContext saves a context as the nats CLI does, below a folder of configuration.
func writeContext(t *testing.T, home, name string, settings map[string]string) {
	dir := filepath.Join(home, "nats", "context")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name+".json"), must(json.Marshal(settings)), 0o600))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestContexts(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	for _, user := range []string{"operator", "system", "acme"} {
		writeContext(t, home, user, map[string]string{"url": "tls://" + strings.Join(deployment.Clients, ",tls://"), "user": user, "password": user, "ca": deployment.CA})
	}
	j, err := reins.Open(patient(t), "context:acme", reins.ConfinedTo("acme"))
	require.NoError(t, err)
	defer j.Close()
	id, env := runOne(t, j), []string{"XDG_CONFIG_HOME=" + home, "REINS_JOURNAL=context:operator"}

	out, complaints, err := cli(t, env, "verify", id, "--system", "context:system")
	require.NoError(t, err, complaints)
	assert.Contains(t, out, "0 damaged")
	assert.Empty(t, complaints, "the deployed servers fsync")
	_, complaints, err = cli(t, env, "show", id)
	require.NoError(t, err)
	assert.Empty(t, complaints, "and the journal remembers that")

	_, complaints, err = cli(t, env, "verify", "--system", "context:operator")
	require.Error(t, err)
	assert.Contains(t, complaints, "not the system account")
	_, err = reins.Open(patient(t), "context:staging")
	require.ErrorContains(t, err, `unknown context "staging"`)
}

type jwtAccount struct {
	key      nkeys.KeyPair
	id, text string
}

func newAccount(issuer nkeys.KeyPair, limits jwt.JetStreamLimits) jwtAccount {
	key := must(nkeys.CreateAccount())
	claims := jwt.NewAccountClaims(must(key.PublicKey()))
	claims.Limits.JetStreamLimits = limits
	return jwtAccount{key, claims.Subject, must(claims.Encode(issuer))}
}

// writeCredentials gives a user the permissions that it has in accounts.conf, and returns its file.
func (a jwtAccount) writeCredentials(t *testing.T, name string) string {
	key := must(nkeys.CreateUser())
	claims := jwt.NewUserClaims(must(key.PublicKey()))
	for _, u := range users {
		if u.Username == name && u.Permissions != nil {
			claims.Pub.Allow, claims.Sub.Allow = u.Permissions.Publish.Allow, u.Permissions.Subscribe.Allow
		}
	}
	file := filepath.Join(t.TempDir(), name+".creds")
	require.NoError(t, os.WriteFile(file, must(jwt.FormatUserConfig(must(claims.Encode(a.key)), must(key.Seed()))), 0o600))
	return file
}

func TestCredentialsFiles(t *testing.T) {
	t.Parallel()
	issuer := must(nkeys.CreateOperator())
	system, account := newAccount(issuer, jwt.JetStreamLimits{}), newAccount(issuer, jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1})
	cluster, err := testnats.Start(t.TempDir(), 1, testnats.Fsync+fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload { %[2]q: %q, %q: %q }",
		must(jwt.NewOperatorClaims(must(issuer.PublicKey())).Encode(issuer)), system.id, system.text, account.id, account.text))
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	url, operator := cluster.URL(""), account.writeCredentials(t, "operator")
	with := func(file string, more ...reins.Option) *reins.Journal {
		j, err := reins.Open(patient(t), url, append(more, reins.WithLogger(quiet), reins.WithNATS(nats.UserCredentials(file)))...)
		require.NoError(t, err)
		t.Cleanup(j.Close)
		return j
	}
	with(operator)
	id := runOne(t, with(account.writeCredentials(t, "acme"), reins.ConfinedTo("acme")))

	out, complaints, err := cli(t, []string{"NATS_CREDS=" + operator}, "runs", "--journal", url)
	require.NoError(t, err, complaints)
	assert.Contains(t, out, id)
	_, _, err = cli(t, nil, "runs", "--journal", url)
	require.Error(t, err)

	home := t.TempDir()
	writeContext(t, home, "system", map[string]string{"url": url, "creds": system.writeCredentials(t, "system")})
	_, complaints, err = cli(t, []string{"XDG_CONFIG_HOME=" + home}, "verify", "--journal", url, "--creds", operator, "--system", "context:system")
	require.NoError(t, err, "the system account is asked with its own credentials: %s", complaints)
}

func TestAnOldServerIsRefused(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	go func() { // it speaks as much of the protocol as a connection needs
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			fmt.Fprint(conn, `INFO {"version":"2.12.2","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}`+"\r\n")
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
			_ = conn.Close()
		}
	}()
	const refusal = "nats-server 2.12.2 is too old: Reins needs 2.12.3 or later"
	_, err = reins.Open(patient(t), "nats://"+l.Addr().String())
	require.ErrorContains(t, err, refusal)
	_, complaints, err := cli(t, nil, "runs", "--journal", "nats://"+l.Addr().String())
	require.Error(t, err)
	assert.Contains(t, complaints, refusal)
}

func TestServersThatDoNotFsyncAreNamed(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, "jetstream { store_dir: $STORE }", "enabled")
	j, err := reins.Open(patient(t), cluster.URL("app"), reins.WithLogger(quiet), reins.WithTimeout(testnats.Patience))
	require.NoError(t, err)
	j.Close()
	for _, c := range []struct {
		args []string
		says string
	}{
		{[]string{"verify"}, "It is not known whether the NATS servers fsync"},
		{[]string{"verify", "--system", cluster.URL("sys")}, "do not fsync each write"},
		{[]string{"runs"}, "n0, n1, n2"},
	} {
		_, complaints, err := cli(t, nil, append(c.args, "--journal", cluster.URL("app"))...)
		require.NoError(t, err, complaints)
		assert.Contains(t, complaints, c.says)
	}
}

func startCluster(t *testing.T, jetStream, accountLimits string) *testnats.Cluster {
	cluster, err := testnats.Start(t.TempDir(), 3, jetStream+`
system_account: SYS
accounts { SYS { users: [{user: sys, password: sys}] }, APP { jetstream: `+accountLimits+`, users: [{user: app, password: app}] } }`)
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}
