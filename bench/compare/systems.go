//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
)

// system is one column of the table.
type system struct {
	name   string
	peer   bool
	source string // the folder of its program, below bench/
	phases []phase
	// start starts its server, if it has one, and returns its program's arguments.
	start func(ctx context.Context, s *site) (args []string, err error)
}

const restateVersion = "1.8.1"

var systems = []system{
	{"reins", false, "compare/reins", []phase{startUp, throughput, cancelling, recovery}, func(_ context.Context, s *site) ([]string, error) {
		return []string{"-journal", s.data}, nil
	}},
	{"bare", false, "compare/bare", []phase{startUp, throughput, recovery}, func(_ context.Context, s *site) ([]string, error) {
		return []string{"-dir", s.data}, nil
	}},
	{"dbos", true, "peers/dbos", []phase{startUp, throughput, cancelling, recovery}, startPostgres},
	{"restate", true, "peers/restate", []phase{startUp, throughput, cancelling, recovery}, startRestate},
	{"goworkflows", true, "peers/goworkflows", []phase{startUp}, func(_ context.Context, s *site) ([]string, error) {
		return []string{"-db", filepath.Join(s.data, "workflows.db")}, nil
	}},
	{"cluster", false, "compare/reins", []phase{throughput, cancelling, recovery}, startCluster},
}

// startCluster runs three servers, with fsync, and a guard consumer, all in this process.
func startCluster(ctx context.Context, s *site) ([]string, error) {
	cluster, err := testnats.Start(s.data, 3, testnats.Fsync+"system_account: SYS\nno_auth_user: app\n"+
		"accounts { SYS { users: [{user: sys, password: sys}] }, APP { jetstream: enabled, users: [{user: app, password: app}] } }")
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, cluster.Stop)
	store, err := journal.Open(ctx, cluster.URL(""), journal.Options{System: cluster.URL("sys")})
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, store.Close)
	consumer, err := guard.Start(store, guard.Options{})
	if err == nil {
		s.stops = append(s.stops, consumer.Stop)
	}
	return []string{"-journal", cluster.URL("")}, err
}

const nobody = 65534

// startPostgres leaves the server on its defaults, under which a commit is fsynced.
func startPostgres(ctx context.Context, s *site) ([]string, error) {
	server, err := exec.LookPath("postgres")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); err != nil && len(debian) > 0 {
		server = debian[len(debian)-1]
	} else if err != nil {
		return nil, fmt.Errorf("DBOS needs PostgreSQL installed: %w", err)
	}
	if server, err = filepath.EvalSymlinks(server); err != nil { // its tools are beside it
		return nil, err
	}
	var user *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(s.data, nobody, nobody); err != nil {
			return nil, err
		}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(server), name), args...)
		cmd.Dir, cmd.SysProcAttr = s.data, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	if _, err := os.Stat(filepath.Join(s.data, "base")); err != nil {
		if out, err := command("initdb", "-D", s.data, "-U", "peers", "-A", "trust", "-E", "UTF8", "--no-locale").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("initdb: %w: %s", err, out)
		}
	}
	host, port, _ := net.SplitHostPort(s.addresses[0])
	err = s.serve(ctx, command("postgres", "-D", s.data, "-h", host, "-p", port, "-k", ""), func() bool {
		return exec.Command(filepath.Join(filepath.Dir(server), "pg_isready"), "-h", host, "-p", port, "-U", "peers", "-d", "postgres").Run() == nil
	})
	return []string{"-db", "postgres://peers@" + s.addresses[0] + "/postgres?sslmode=disable"}, err
}

// restateServer returns the path of Restate's server, which it fetches from npm the first time.
func restateServer(ctx context.Context, cache string) (string, error) {
	dir := filepath.Join(cache, "restate")
	pattern := filepath.Join(dir, "node_modules", "@restatedev", "restate-server-linux-*", "bin", "restate-server")
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return found[0], nil
	}
	// --ignore-scripts skips the package's install-time analytics.
	out, err := exec.CommandContext(ctx, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund",
		"--no-update-notifier", "@restatedev/restate-server@"+restateVersion).CombinedOutput()
	if found, _ := filepath.Glob(pattern); err == nil && len(found) > 0 {
		return found[0], nil
	}
	return "", errors.Join(fmt.Errorf("npm did not install Restate's server: %s", out), err)
}

func startRestate(ctx context.Context, s *site) ([]string, error) {
	server, err := restateServer(ctx, s.cache)
	if err != nil {
		return nil, err
	}
	ingress, admin, service := s.addresses[0], s.addresses[1], s.addresses[2]
	host, port, _ := net.SplitHostPort(s.addresses[3])
	cmd := exec.Command(server, "--no-logo", "--base-dir", s.data, "--listen-mode", "tcp", "--bind-ip", host, "--bind-port", port, "--advertised-host", host)
	cmd.Env = append(os.Environ(), "RESTATE_DISABLE_TELEMETRY=true", "RESTATE_ADMIN__DISABLE_WEB_UI=true",
		"RESTATE_INGRESS__BIND_ADDRESS="+ingress, "RESTATE_ADMIN__BIND_ADDRESS="+admin)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	err = s.serve(ctx, cmd, func() bool {
		return answers("http://"+admin+"/deployments") && answers("http://"+ingress+"/restate/health")
	})
	return []string{"-ingress", "http://" + ingress, "-admin", "http://" + admin, "-listen", service}, err
}

func answers(url string) bool {
	response, err := (&http.Client{Timeout: time.Second}).Get(url)
	if err != nil {
		return false
	}
	_ = response.Body.Close() // only the status matters
	return response.StatusCode == http.StatusOK
}
