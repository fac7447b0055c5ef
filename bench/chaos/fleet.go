//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/bench/chaos/check"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
)

// The tenants of deploy/nats. The second has a ceiling that binds.
const amplyFunded, underCeiling = "acme", "globex"

// workerTenants gives each worker's tenant, or "" for one that serves both.
var workerTenants = []string{"", "", "", "", amplyFunded, amplyFunded, amplyFunded, underCeiling}

const guardConsumers = 2

// fleet is every process of a round. The servers run the files in deploy/nats.
type fleet struct {
	*testnats.Deployment
	servers, workers, guards []*process

	dir  string
	died func(error)
}

func (f *fleet) launch(group *[]*process, kind string, p *process) error {
	p.logFile, p.died = filepath.Join(f.dir, fmt.Sprintf("%s%d.log", kind, len(*group))), f.died
	*group = append(*group, p)
	return p.start()
}

func (f *fleet) startServers(program string) (err error) {
	f.Deployment, err = testnats.NewDeployment(f.dir)
	for node := 0; node < testnats.Nodes && err == nil; node++ {
		err = f.launch(&f.servers, "server", &process{args: []string{program, "-c", testnats.DeployedConfig()}, env: f.Env(node)})
	}
	return err
}

func (f *fleet) startMembers(program string, record check.Record) (err error) {
	for _, tenant := range workerTenants {
		err = errors.Join(err, f.startMember(&f.workers, "worker", program, member{Confined: tenant, Record: record}))
	}
	for range guardConsumers {
		err = errors.Join(err, f.startMember(&f.guards, "guard", program, member{Guard: true}))
	}
	return err
}

func (f *fleet) startMember(group *[]*process, kind, program string, m member) error {
	proxy, err := newProxy(f.Clients)
	if err != nil {
		return err
	}
	user := "operator"
	if m.Confined != "" {
		user = m.Confined
	}
	m.URL, m.CA = testnats.TLSURL(user, proxy.addresses), f.CA
	description, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return f.launch(group, kind, &process{args: []string{program}, env: []string{memberVariable + "=" + string(description)}, proxy: proxy})
}

// leader returns the number of the server that leads the journal's stream.
func leader(ctx context.Context, js jetstream.JetStream) (int, error) {
	stream, err := js.Stream(ctx, journal.Stream)
	if err != nil {
		return 0, err
	}
	for node := range testnats.Nodes {
		if c := stream.CachedInfo().Cluster; c != nil && c.Leader == testnats.NodeName(node) {
			return node, nil
		}
	}
	return 0, errors.New("the stream has no leader")
}

func (f *fleet) stop() {
	for _, p := range slices.Concat(f.workers, f.guards, f.servers) {
		_ = p.end(syscall.SIGKILL) // which cannot be outlasted
		if p.proxy != nil {
			p.proxy.close()
		}
	}
}
