//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/internal/scripted"
)

// shop is a directory with a journal, and a scripted provider as every upstream.
type shop struct {
	t        *testing.T
	dir      string
	provider *scripted.Provider
	env      []string
}

// newShop's model calls the tool that the user names, once, or for ever if the user says "again".
func newShop(t *testing.T) *shop {
	t.Parallel()
	s := &shop{t: t, dir: t.TempDir(), provider: &scripted.Provider{Script: func(r scripted.Request) scripted.Answer {
		a := scripted.Answer{Text: "I looked.", Input: 30, Output: 10}
		if tool, again := strings.CutSuffix(r.Body.Get("messages.0.content").Str, " again"); tool != "hello" && (again || r.Results == nil) {
			a.Calls = []scripted.Call{{Name: tool, Args: `{"order":4711}`}}
		}
		return a
	}}}
	upstream := httptest.NewServer(s.provider)
	t.Cleanup(upstream.Close)
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "REINS_JOURNAL=" + filepath.Join(s.dir, "journal"),
		"OPENAI_BASE_URL=" + upstream.URL + "/v1", "ANTHROPIC_BASE_URL=" + upstream.URL, "GOOGLE_GEMINI_BASE_URL=" + upstream.URL, "UPSTREAM=" + upstream.URL,
	}
	return s
}

func (s *shop) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, 10*time.Second
	return cmd
}

// run returns all that a command printed, and checks its exit status.
func (s *shop) run(status int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(s.t, status, cmd.ProcessState.ExitCode(), "%s", out)
	return string(out)
}

// background starts a command, and returns its output.
func (s *shop) background(args ...string) (*exec.Cmd, *bufio.Reader) {
	cmd := s.command(args...)
	out, w, err := os.Pipe()
	require.NoError(s.t, err)
	cmd.Stdout, cmd.Stderr = w, w
	require.NoError(s.t, cmd.Start())
	w.Close()
	s.t.Cleanup(func() { out.Close() })
	return cmd, bufio.NewReader(out)
}

func lineWith(t *testing.T, out *bufio.Reader, text string) string {
	t.Helper()
	var seen string
	for {
		line, err := out.ReadString('\n')
		if seen += line; strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
		require.NoError(t, err, "no %q in: %s", text, seen)
	}
}

func exitOf(cmd *exec.Cmd) int {
	_ = cmd.Wait() // the status says it all
	return cmd.ProcessState.ExitCode()
}

func TestRunPassesThroughAndJournals(t *testing.T) {
	s := newShop(t)
	cmd := s.command("reins", "run", "--id", "one", "--", "sh", "-c", `read task; chat "$task"; exit 42`)
	cmd.Stdin = strings.NewReader("search\n")
	out, _ := cmd.Output()
	assert.Equal(t, "ran search\nanswer: I looked.\n", string(out))
	assert.Equal(t, 42, cmd.ProcessState.ExitCode())
	assert.Equal(t, `["sh","failed",3,0.00035]`, gjson.Get(s.run(0, "reins", "runs", "--json"), "[agent,reason,steps,cost_usd]").Raw)

	assert.Contains(t, s.run(0, "reins", "run", "true"), "made no call through the gateway")
	assert.Contains(t, s.run(1, "reins", "run", "--id", "one", "true"), "has already ended")
	assert.Contains(t, s.run(1, "reins", "run", "no-such-command"), "not found")
}

func TestRunEndsAHaltedCommandsWholeGroup(t *testing.T) {
	s := newShop(t)
	out := s.run(3, "reins", "run", "--id", "loop", "--grace", "200ms", "--",
		"sh", "-c", `(trap "" TERM; exec sleep 100) & echo $! > straggler; chat search again; sleep 100`)
	assert.Contains(t, out, "run loop was halted (repetition_detected)")
	assert.Regexp(t, `step 2, search: \S+2Jnothing`, out)
	assert.NotContains(t, out, "\x1b")
	assert.Contains(t, out, "the model last said: I looked.")
	text, err := os.ReadFile(filepath.Join(s.dir, "straggler"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // in a container, nobody may reap it
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(state), ") Z ")
	}, time.Minute, 20*time.Millisecond)

	assert.NotContains(t, s.run(3, "reins", "run", "--id", "loop", "echo", "STARTED"), "STARTED")
	s.run(0, "reins", "resume", "loop")
	assert.Equal(t, "completed", gjson.Get(s.run(0, "reins", "run", "--json", "--id", "loop", "sh", "-c", "chat hello >/dev/null"), "reason").Str)
	assert.Contains(t, s.run(3, "reins", "run", "--max-time", "1s", "--grace", "0s", "sleep", "100"), "budget_time")
}

func TestRunForwardsSignals(t *testing.T) {
	s := newShop(t)
	cmd, out := s.background("reins", "run", "sh", "-c", `trap "echo heard" USR1; echo ready; while :; do sleep 0.05; done`)
	lineWith(t, out, "ready")
	require.NoError(t, cmd.Process.Signal(syscall.SIGUSR1))
	lineWith(t, out, "heard")
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, 128+int(syscall.SIGTERM), exitOf(cmd))
	assert.Equal(t, "cancelled", gjson.Get(s.run(0, "reins", "runs", "--json"), "reason").Str)
}

func TestRunHandsOverTheTerminal(t *testing.T) {
	s := newShop(t)
	shell := s.command("bash", "--norc", "-i")
	terminal, err := pty.Start(shell)
	require.NoError(t, err)
	defer terminal.Close()
	out := bufio.NewReader(terminal)
	expect := func(typed, shown string) {
		fmt.Fprint(terminal, typed)
		lineWith(t, out, shown)
	}
	expect(`reins run sh -c 'test -t 0 && echo tty$((1+1)); while read x; do echo "got $x"; done'`+"\n", "tty2")
	expect("one\n", "got one")
	expect("\x1a", "Stopped") // Ctrl-Z
	expect("fg\n", "while read")
	expect("two\n", "got two")
	expect("\x03", "made no call") // Ctrl-C
	expect("echo status $?\n", "status 130")
	fmt.Fprint(terminal, "exit\n")
	assert.Zero(t, exitOf(shell))
}

func TestANestedRunIsAChildOnTheSameBudget(t *testing.T) {
	s := newShop(t)
	out := s.run(3, "reins", "run", "--id", "outer", "--max-steps", "7", "sh", "-c", `
		OPENAI_BASE_URL=$UPSTREAM/own/v1 reins run --id a chat hello
		reins run --id b --max-steps 2 chat search again; echo "b exited $?"
		reins run --id c chat edit again`)
	assert.Contains(t, out, "b exited 3")
	assert.Contains(t, out, "run outer was halted (budget_steps)")
	assert.Equal(t, "/own/v1/chat/completions", s.provider.Requests()[0].Path)
	assert.Equal(t, "/v1/chat/completions", s.provider.Requests()[1].Path)
	var runs []string
	for line := range strings.Lines(s.run(0, "reins", "runs", "--json")) {
		runs = append(runs, gjson.Get(line, "[id,reason,steps]").Raw)
	}
	assert.ElementsMatch(t, []string{`["outer","budget_steps",7]`, `["outer/a","completed",1]`, `["outer/b","budget_steps",2]`, `["outer/c","budget_steps",4]`}, runs)
}

func TestRunWaitsForAnApprovalOrParks(t *testing.T) {
	s := newShop(t)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "policy.yaml"), []byte("tools: {refund: {effect: irreversible}}"), 0o600))
	cmd, out := s.background("reins", "run", "--id", "r", "--tenant", "acme", "--policy", "policy.yaml", "sh", "-c", "chat refund & echo $! > agent; wait")
	_, approve, _ := strings.Cut(lineWith(t, out, "waits for approval"), "then: ")
	s.run(0, "sh", "-c", "kill $(cat agent)") // it gives up waiting
	assert.Contains(t, lineWith(t, out, "go on with"), "reins run --id r --tenant acme -- COMMAND")
	assert.Equal(t, 4, exitOf(cmd))

	cmd, out = s.background("reins", "run", "--id", "r", "--tenant", "acme", "chat", "refund")
	assert.Contains(t, lineWith(t, out, "waits for approval"), approve)
	s.run(0, "sh", "-c", approve)
	lineWith(t, out, "ran refund")
	assert.Zero(t, exitOf(cmd))
	assert.Len(t, s.provider.Requests(), 2, "the second start joined the first one's approval")
}

func TestRunReplays(t *testing.T) {
	s := newShop(t)
	s.run(0, "reins", "run", "--id", "r", "sh", "-c", "chat hello; reins run chat search")
	replay := []string{"reins", "run", "--replay", "r", "sh", "-c", "chat hello; reins run chat search"}
	out := s.run(3, replay...)
	assert.Contains(t, out, "answer: I looked.")
	assert.Contains(t, out, "--run-tools")
	assert.NotContains(t, out, "ran search")
	out = s.run(0, append([]string{"reins", "run", "--run-tools"}, replay[2:]...)...)
	assert.Contains(t, out, "ran search")
	assert.Contains(t, out, "replayed 3 of 3 answers")
	assert.Len(t, s.provider.Requests(), 3)
}

func TestPricesCommand(t *testing.T) {
	s := newShop(t)
	assert.Regexp(t, `cache write, 1 hour +\$6.00 +\$12.00`, s.run(0, "reins", "prices", "claude-sonnet-4-5-20250929"))
	assert.Contains(t, s.run(1, "reins", "prices", "llama3.3"), "--prices")
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "own.yaml"), []byte("llama3.3: {input: 0, output: 0}"), 0o600))
	assert.Equal(t, `["own.yaml",0]`, gjson.Get(s.run(0, "reins", "prices", "llama3.3", "--prices", "own.yaml", "--json"), "[source,output]").Raw)
}

// serve starts reins serve, and mints the URL of the run "order".
func (s *shop) serve() (*exec.Cmd, gjson.Result) {
	cmd, out := s.background("reins", "serve", "--json", "--listen", "127.0.0.1:0")
	facts := gjson.Parse(lineWith(s.t, out, `"token"`))
	mint := func(token string) gjson.Result {
		req, _ := http.NewRequest(http.MethodPost, facts.Get("url").Str+"/api/v1/run-urls", strings.NewReader(`{"id":"order"}`))
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(s.t, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return gjson.ParseBytes(body)
	}
	minted := mint(facts.Get("token").Str)
	assert.Contains(s.t, mint(filepath.Base(minted.Get("url").Str)).Get("error").Str, "not an operator's token")
	return cmd, minted
}

func TestServeHasTheGateway(t *testing.T) {
	s := newShop(t)
	server, minted := s.serve()
	out := s.run(7, "env", "OPENAI_BASE_URL="+minted.Get("env.OPENAI_BASE_URL").Str, "chat", "search", "again")
	assert.Contains(t, out, "error: repetition_detected")
	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, exitOf(server))
}

func TestExamplesSurviveKill9(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	require.NoError(t, err)
	for program, file := range map[string]string{"python3": "python/refund.py", "tsx": "typescript/refund.mts"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(program + " is not installed")
			}
			s := newShop(t)
			server, minted := s.serve()
			example := func(settings ...string) *exec.Cmd {
				cmd := s.command(program, filepath.Join(examples, file))
				cmd.Env = append(append(settings, "PYTHONDONTWRITEBYTECODE=1", "REINS_RUN_URL="+minted.Get("url").Str), s.env...)
				return cmd
			}
			out, err := example("CRASH=1").CombinedOutput()
			require.Error(t, err)
			require.Equal(t, "looking up order 4711\n", string(out))
			require.NoError(t, server.Process.Kill())
			exitOf(server)

			token := filepath.Base(minted.Get("url").Str)
			server, minted = s.serve()
			assert.Equal(t, token, filepath.Base(minted.Get("url").Str))
			for range 2 {
				out, err = example().CombinedOutput()
				require.NoError(t, err, "%s", out)
				assert.Regexp(t, `^completed \{.paid.: ?40\}\n$`, string(out))
			}
			payments, err := os.ReadFile(filepath.Join(s.dir, "payments.txt"))
			require.NoError(t, err)
			assert.Equal(t, 1, strings.Count(string(payments), "\n"))
			require.NoError(t, server.Process.Signal(syscall.SIGTERM))
			exitOf(server)
		})
	}
}
