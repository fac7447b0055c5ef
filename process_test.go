package reins_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/guard"
)

// The test binary plays a role, in place of running tests, when this is set.
const roleVariable = "REINS_TEST_ROLE"

// process is a real process of this test binary, with the lines that it prints.
type process struct {
	*exec.Cmd
	lines <-chan string
	stdin io.Writer
}

// spawn starts a process, and returns when it has opened the journal.
func spawn(t *testing.T, role, target string, args ...string) *process {
	t.Helper()
	cmd := exec.Command(os.Args[0], append([]string{target}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1"), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := make(chan string, 10_000)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	p := &process{cmd, lines, stdin}
	t.Cleanup(p.kill)
	p.expect(t, "ready")
	return p
}

// kill is kill -9. Its errors say only that the process has ended.
func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// expect returns the rest of the next line that starts with prefix.
func (p *process) expect(t *testing.T, prefix string) string {
	t.Helper()
	for {
		line := receive(t, p.lines)
		require.NotEmpty(t, line, "the process ended before it said %q", prefix)
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			return strings.TrimSpace(rest)
		}
	}
}

// release lets one call of pause in the process return.
func (p *process) release(t *testing.T) {
	_, err := fmt.Fprintln(p.stdin)
	require.NoError(t, err)
}

var released = make(chan struct{}, 100)

// pause says where a process has got to, and waits for the test to release it.
func pause(ctx context.Context, where string) error {
	fmt.Println(where)
	select {
	case <-released:
		return nil
	case <-ctx.Done():
		fmt.Println("interrupted", where)
		return ctx.Err()
	}
}

func playRole(role, target string, args []string) int {
	go func() { // a process must not outlive its test
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			released <- struct{}{}
		}
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	options := []reins.Option{reins.WithLogger(slog.New(slog.DiscardHandler))}
	if role != "owner" {
		options = append(options, reins.WithoutGuardConsumer())
	}
	j, err := reins.Open(ctx, target, options...)
	if err == nil {
		defer j.Close()
		err = play(ctx, j, role, args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, role+":", err)
		return 1
	}
	return 0
}

func play(ctx context.Context, j *reins.Journal, role string, args []string) error {
	switch role {
	case "guard":
		consumer, err := guard.Start(j.Store(), guard.Options{})
		if err != nil {
			return err
		}
		defer consumer.Stop()
	case "worker": // of the agents named in args, or of all
		w := &reins.Worker{}
		for name, agent := range processAgents {
			if len(args) == 0 || strings.Contains(args[0], name) {
				reins.Register(w, name, agent)
			}
		}
		reins.Register(w, "member-"+strconv.Itoa(os.Getpid()), processAgents["swarm"])
		fmt.Println("ready")
		return w.Run(ctx, j)
	case "run", "owner": // args are a run's id, its agent and its input
		fmt.Println("ready")
		_, err := reins.Run(ctx, j, args[0], reins.Policy{}, func(ctx context.Context) (string, error) { return processAgents[args[1]](ctx, args[2]) })
		return err
	}
	fmt.Println("ready")
	<-ctx.Done()
	return nil
}

// outside is a record of effects that Reins knows nothing of: a file with a line for each.
type outside string

func newOutside(t *testing.T) outside { return outside(filepath.Join(t.TempDir(), "effects")) }

func (o outside) add(line string) error {
	f, err := os.OpenFile(string(o), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line)
	return errors.Join(err, f.Close())
}

func (o outside) lines() []string {
	data, _ := os.ReadFile(string(o)) // there is no file before the first effect
	return strings.Fields(string(data))
}

// refundOnce pays, and in its first process waits there to be killed.
func refundOnce(ctx context.Context, bank outside, options ...reins.StepOption) (string, error) {
	return reins.Step(ctx, "refund", 2500, func(ctx context.Context, _ int) (string, error) {
		if err := bank.add(reins.IdempotencyKey(ctx)); err != nil || len(bank.lines()) > 1 {
			return "paid again", err
		}
		return "paid", pause(ctx, "paid")
	}, options...)
}

// cycle repeats n calls with fixed results, with a model's turn before each. It
// calls midway after the fourth.
func cycle(ctx context.Context, n int, midway func(context.Context) error) (string, error) {
	for i := 0; ; i++ {
		_, err := reins.Model(ctx, "think", i, func(context.Context, int) (string, error) { return prose(i, 60), nil })
		if err != nil {
			return "", err
		}
		_, err = reins.Step(ctx, "tool-"+strconv.Itoa(i%n), prose(i%n, 20), func(ctx context.Context, _ string) (string, error) {
			if i == 3 {
				if err := midway(ctx); err != nil {
					return "", err
				}
			}
			return prose(100+i%n, 200), nil
		}, reins.Read)
		if _, forModel := reins.ForModel(err); err != nil && !forModel {
			return "", err
		}
	}
}

var processAgents = map[string]func(context.Context, string) (string, error){
	// swarm takes steps until it is stopped, and records each outside.
	"swarm": func(ctx context.Context, file string) (string, error) {
		fmt.Println("child")
		for n := 0; ; n++ {
			if _, err := reins.Step(ctx, "work", prose(n, 30), func(context.Context, string) (string, error) {
				return prose(-n-1, 80), outside(file).add(strconv.Itoa(os.Getpid()))
			}, reins.Read); err != nil {
				return "", err
			}
		}
	},
	"hold": func(ctx context.Context, _ string) (string, error) {
		_, err := reins.Parallel(ctx, upTo(50), func(ctx context.Context, n int) (int, error) {
			return reins.Step(ctx, "slow", n, func(ctx context.Context, n int) (int, error) { return n, pause(ctx, "holding") }, reins.Read, reins.Estimate(cents(1)))
		})
		return "", err
	},
	"block": func(ctx context.Context, _ string) (string, error) {
		return reins.Step(ctx, "slow", "", func(ctx context.Context, _ string) (string, error) { return "released", pause(ctx, "blocked") }, reins.Read)
	},
	// breeder starts grandchildren as fast as it can.
	"breeder": func(ctx context.Context, _ string) (string, error) {
		first := sync.OnceFunc(func() { fmt.Println("breeding") })
		for n := 0; ; n++ {
			if _, err := reins.Child(ctx, "grandchild", func(ctx context.Context) (string, error) {
				defer first()
				return "", work(ctx, n, reins.Usage{})
			}); err != nil {
				return "", err
			}
		}
	},
	"cycle": func(ctx context.Context, n string) (string, error) {
		return cycle(ctx, int(n[0]-'0'), func(ctx context.Context) error { return pause(ctx, "midway") })
	},
	"refund-write": func(ctx context.Context, bank string) (string, error) { return refundOnce(ctx, outside(bank)) },
	"refund-idempotent": func(ctx context.Context, bank string) (string, error) {
		return refundOnce(ctx, outside(bank), reins.Idempotent)
	},
	"refund-readback": func(ctx context.Context, bank string) (string, error) {
		return refundOnce(ctx, outside(bank), reins.ReadBack(func(context.Context, int) (string, bool, error) {
			return "found paid", len(outside(bank).lines()) > 0, nil
		}))
	},
	// two-writes pauses in its first write, unless that has been made before.
	"two-writes": func(ctx context.Context, file string) (string, error) {
		for _, name := range []string{"first", "second"} {
			if _, err := reins.Step(ctx, name, name, func(ctx context.Context, name string) (string, error) {
				again := len(outside(file).lines()) > 0
				if err := outside(file).add(name + "@" + strconv.Itoa(os.Getpid())); err != nil || again {
					return name, err
				}
				return name, pause(context.WithoutCancel(ctx), "writing")
			}, reins.Idempotent); err != nil {
				fmt.Println("stopped")
				return "", err
			}
		}
		return "both", nil
	},
	"poison": func(ctx context.Context, _ string) (string, error) {
		return reins.Step(ctx, "explode", "", func(context.Context, string) (string, error) {
			fmt.Println("dying")
			time.Sleep(50 * time.Millisecond)
			os.Exit(9)
			return "", nil
		}, reins.Read)
	},
}
