package testnats

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// The cluster that a test binary's tests share has an account for each of them.
const accounts = 200

var shared struct {
	start   sync.Once
	dir     string
	cluster *Cluster
	err     error
	used    atomic.Int32
}

const minParallel = 6

// Main runs a package's tests, and then stops the cluster that replicated started. Call it from TestMain.
func Main(m *testing.M) int {
	// These tests mostly wait, so more of them can run at once than there are cores.
	if parallel := flag.Lookup("test.parallel"); parallel != nil && runtime.GOMAXPROCS(0) < minParallel {
		_ = parallel.Value.Set(strconv.Itoa(minParallel)) // a number always parses; the command line still overrides it
	}
	status := m.Run()
	if shared.cluster != nil {
		shared.cluster.Stop()
	}
	if shared.dir != "" && os.RemoveAll(shared.dir) != nil {
		return 1
	}
	return status
}

// replicated returns the URLs of an empty account on a three-node cluster with fsync on.
func replicated(t testing.TB) string {
	t.Helper()
	shared.start.Do(func() {
		config := Fsync + "accounts {\n"
		for i := range accounts {
			config += fmt.Sprintf("a%d { jetstream: enabled, users: [{user: u%[1]d, password: u%[1]d}] }\n", i)
		}
		if shared.dir, shared.err = os.MkdirTemp("", "reins-cluster-"); shared.err == nil {
			shared.cluster, shared.err = Start(shared.dir, 3, config+"}")
		}
	})
	require.NoError(t, shared.err)
	url := shared.cluster.URL(fmt.Sprintf("u%d", shared.used.Add(1)%accounts))
	t.Cleanup(func() { require.NoError(t, deleteStreams(url)) })
	return url
}

// deleteStreams frees the account, and spares the other tests its Raft groups.
func deleteStreams(url string) error {
	nc, err := nats.Connect(url, nats.Timeout(Patience))
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for name := range js.StreamNames(ctx).Name() {
		_ = js.DeleteStream(ctx, name) // at worst it lives until the cluster stops
	}
	return nil
}

// OnOneAndThree runs a test twice, in parallel, each time with the target of an
// empty journal: a directory, and a three-node cluster.
func OnOneAndThree(t *testing.T, test func(t *testing.T, target string)) {
	t.Helper()
	t.Parallel()
	t.Run("one replica", func(t *testing.T) {
		t.Parallel()
		test(t, t.TempDir())
	})
	t.Run("three replicas", func(t *testing.T) {
		t.Parallel()
		test(t, replicated(t))
	})
}
