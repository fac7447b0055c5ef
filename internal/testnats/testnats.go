// Package testnats starts real NATS servers on loopback for tests.
package testnats

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Patience bounds every wait in a test. It is long, because it only matters when the test fails.
const Patience = 90 * time.Second

// Cluster is one or more servers in this process.
type Cluster struct{ Servers []*server.Server }

// Start starts n servers with JetStream in dir, clustered if there are several.
// config is added to each one's configuration file, and says whether they fsync.
func Start(dir string, n int, config string) (c *Cluster, err error) {
	for range 3 { // another process may take a port between its choice and its use
		if c, err = start(dir, n, config); err == nil {
			return c, nil
		}
		c.Stop()
	}
	return nil, err
}

func start(dir string, n int, config string) (*Cluster, error) {
	c := &Cluster{}
	routes, err := FreeAddresses(n)
	for i := 0; i < n && err == nil; i++ {
		text := fmt.Sprintf("server_name: n%d\nlisten: 127.0.0.1:-1\nSTORE: %q\n%s\n", i, filepath.Join(dir, fmt.Sprint(i)), config)
		if n > 1 {
			text += fmt.Sprintf("cluster { name: test, listen: %q, routes: [nats://%s] }\n", routes[i], strings.Join(routes, ", nats://"))
		}
		file := filepath.Join(dir, fmt.Sprintf("%d.conf", i))
		if err = os.WriteFile(file, []byte(text), 0o600); err == nil {
			err = c.Add(file)
		}
	}
	if err == nil && n > 1 {
		err = c.AwaitLeader()
	}
	return c, err
}

// AwaitLeader returns once the cluster has a leader that knows every server.
func (c *Cluster) AwaitLeader() error {
	for began := time.Now(); !c.ready(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > Patience {
			return errors.New("the cluster elected no leader")
		}
	}
	return nil
}

// Add starts one more server, from a configuration file.
func (c *Cluster) Add(file string) error {
	options, err := server.ProcessConfigFile(file)
	if err != nil {
		return err
	}
	options.NoSigs, options.NoLog = true, true
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	c.Servers = append(c.Servers, s)
	if s.Start(); !s.ReadyForConnections(10 * time.Second) {
		return errors.New("a server did not start")
	}
	return nil
}

func (c *Cluster) ready() bool {
	for _, s := range c.Servers {
		if s.JetStreamIsLeader() && len(s.JetStreamClusterPeers()) == len(c.Servers) {
			return true
		}
	}
	return false
}

// Fsync is the configuration of JetStream that Reins asks for.
const Fsync = "jetstream { store_dir: $STORE, sync_interval: always }\n"

// FreeAddresses returns n loopback addresses on which nothing listened a moment ago.
func FreeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses[i] = l.Addr().String()
	}
	return addresses, nil
}

// URL returns the servers' URLs, for a user whose password is its name, or for nobody.
func (c *Cluster) URL(user string) string {
	urls := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		if urls[i] = s.ClientURL(); user != "" {
			urls[i] = strings.Replace(urls[i], "://", "://"+user+":"+user+"@", 1)
		}
	}
	return strings.Join(urls, ",")
}

// Stop shuts every server down.
func (c *Cluster) Stop() {
	for _, s := range c.Servers {
		s.Shutdown()
		s.WaitForShutdown()
	}
}
