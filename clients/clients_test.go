package clients

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/internal/scripted"
)

// binary is the path of reins, built for these tests.
var binary string

func TestMain(m *testing.M) {
	if agent := goAgents[os.Args[len(os.Args)-1]]; agent != nil && os.Getenv("REINS_RUN_URL") != "" {
		os.Exit(runAsClient(agent))
	}
	dir, err := os.MkdirTemp("", "reins-clients")
	if err == nil {
		binary = filepath.Join(dir, "reins")
		build := exec.Command("go", "build", "-o", binary, "./cmd/reins")
		build.Dir, build.Stderr = "..", os.Stderr
		err = build.Run()
	}
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }() // what is left is only litter
	m.Run()
}

func runAsClient(agent goAgent) int {
	answer, err := agent(context.Background(), http.DefaultClient, func(args string) (string, error) {
		f, err := os.OpenFile("ran.txt", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err == nil {
			_, err = fmt.Fprintln(f, args)
			err = errors.Join(err, f.Close())
		}
		return "nothing to add", err
	})
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		answer = refusal.Message // its text has only the status
	}
	if fmt.Println(answer, err); err != nil {
		return 1
	}
	return 0
}

const finalAnswer = "All done."

// noteCalls are how each kind of client is made to append to ran.txt.
var noteCalls = []scripted.Call{
	{Name: "note", Args: `{"text":"milk"}`},
	{Name: "Bash", Args: `{"command":"echo milk >> ran.txt"}`},
	{Name: "exec_command", Args: `{"cmd":"echo milk >> ran.txt","login":false}`},
}

// model takes a note and then answers, or takes the same note for ever.
func model(loops bool) func(scripted.Request) scripted.Answer {
	return func(r scripted.Request) scripted.Answer {
		a := scripted.Answer{Thinking: "Hm.", Text: finalAnswer, Input: 100, Output: 20}
		for _, call := range noteCalls {
			if strings.Contains(r.Body.Get("tools").Raw, `"`+call.Name+`"`) && (loops || r.Results == nil) {
				a.Text, a.Calls = "Noting.", []scripted.Call{call}
				break
			}
		}
		return a
	}
}

func providerEnv(upstream string) map[string]string {
	const key = "dummy-key-for-a-scripted-provider"
	return map[string]string{
		"OPENAI_BASE_URL": upstream + "/v1", "ANTHROPIC_BASE_URL": upstream, "GOOGLE_GEMINI_BASE_URL": upstream,
		"OPENAI_API_KEY": key, "ANTHROPIC_API_KEY": key, "GEMINI_API_KEY": key,
	}
}

// codex is given its base URL as a provider of its own, in the shell that knows the variable.
const codex = `exec codex exec --skip-git-repo-check --sandbox danger-full-access -m gpt-5.5 -c model_provider=reins \
	-c "model_providers.reins={name=\"reins\",base_url=\"$OPENAI_BASE_URL\",env_key=\"OPENAI_API_KEY\",wire_api=\"responses\"}" \
	-c analytics.enabled=false -c check_for_update_on_startup=false -c features.plugins=false "$0"`

var claude = []string{"claude", "--model", "claude-sonnet-4-6", "--allowedTools", "Bash", "-p", task}

// commands returns how to start each client, and the PATH that they need.
func commands(t *testing.T) (map[string][]string, string) {
	all := map[string][]string{}
	for name := range goAgents {
		all[name] = []string{os.Args[0], name}
	}
	installed := os.Getenv("REINS_CLIENTS")
	if installed == "" {
		t.Log("only the Go SDKs are run; run.sh runs the other clients too")
		return all, os.Getenv("PATH")
	}
	python, err := filepath.Abs("agents/agent.py")
	require.NoError(t, err)
	for name, env := range map[string]string{"openai_chat": "py", "openai_responses": "py", "anthropic": "py", "openai_agents": "py", "langgraph": "langgraph"} {
		all["python-"+name] = []string{filepath.Join(installed, env, "bin", "python"), python, name}
	}
	source, err := os.ReadFile("agents/agent.mts")
	require.NoError(t, err)
	typescript := filepath.Join(installed, "node", "agent.mts") // beside its packages
	require.NoError(t, os.WriteFile(typescript, source, 0o600))
	for _, name := range []string{"openai", "anthropic", "vercel"} {
		all["typescript-"+name] = []string{"tsx", typescript, name}
	}
	all["claude-code"], all["codex"] = claude, []string{"sh", "-c", codex, task}
	native, _ := filepath.Glob(filepath.Join(installed, "node/node_modules/@anthropic-ai/claude-code-*"))
	return all, strings.Join(append(native, filepath.Join(installed, "node/node_modules/.bin"), os.Getenv("PATH")), ":")
}

// trial is one client's run, with a home and a journal of its own.
type trial struct {
	t        *testing.T
	dir      string
	env      []string
	provider *scripted.Provider
}

func newTrial(t *testing.T, path string, script func(scripted.Request) scripted.Answer) *trial {
	tr := &trial{t: t, dir: t.TempDir(), provider: &scripted.Provider{Script: script}}
	upstream := httptest.NewServer(tr.provider)
	t.Cleanup(upstream.Close)
	// Whatever else a client tries to reach, it meets this proxy.
	wall := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(wall.Close)
	tr.env = []string{
		"PATH=" + path, "HOME=" + t.TempDir(), "REINS_JOURNAL=" + t.TempDir(), "HTTPS_PROXY=" + wall.URL, "HTTP_PROXY=" + wall.URL,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false", "GORACE=atexit_sleep_ms=0",
	}
	for name, value := range providerEnv(upstream.URL) {
		tr.env = append(tr.env, name+"="+value)
	}
	policy := `approval: {when: ["text == milk", "command == 'echo milk >> ran.txt'", "cmd == 'echo milk >> ran.txt'"]}`
	require.NoError(t, os.WriteFile(filepath.Join(tr.dir, "gated.yaml"), []byte(policy), 0o600))
	return tr
}

func (tr *trial) reins(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(tr.t.Context(), 3*time.Minute)
	tr.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = tr.dir, tr.env, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

func (tr *trial) ran() int {
	text, _ := os.ReadFile(filepath.Join(tr.dir, "ran.txt")) // it is absent until the tool has run
	return bytes.Count(text, []byte("\n"))
}

// decide runs a client under a policy that gates its tool, and answers the request after hold.
func (tr *trial) decide(command []string, hold time.Duration, verb string) (stdout string) {
	cmd := tr.reins(append([]string{"run", "--policy", "gated.yaml", "--"}, command...)...)
	var out, log bytes.Buffer
	cmd.Stdout = &out
	stderr, err := cmd.StderrPipe()
	require.NoError(tr.t, err)
	require.NoError(tr.t, cmd.Start())
	asked := 0
	for lines := bufio.NewScanner(io.TeeReader(stderr, &log)); lines.Scan(); {
		if words := strings.Fields(lines.Text()); strings.Contains(lines.Text(), "waits for approval") {
			asked++
			time.Sleep(hold)
			assert.Zero(tr.t, tr.ran(), "the tool ran before it was approved")
			said, err := tr.reins(verb, words[len(words)-1], "--note", "from the test").CombinedOutput()
			require.NoError(tr.t, err, "%s", said)
		}
	}
	require.NoError(tr.t, cmd.Wait(), "%s%s", &out, &log)
	assert.Equal(tr.t, 1, asked)
	return out.String()
}

// pastKeepAlive is long enough for a held answer to get a keep-alive.
const pastKeepAlive = 6 * time.Second

func TestClients(t *testing.T) {
	all, path := commands(t)
	for name, command := range all {
		t.Run(name+"/loops", func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, path, model(true))
			// With a grace longer than the test waits, the client must stop by itself.
			cmd := tr.reins(append([]string{"run", "--grace", "1h", "--"}, command...)...)
			out, _ := cmd.CombinedOutput()
			require.Equal(t, 3, cmd.ProcessState.ExitCode(), "%s", out)
			assert.Regexp(t, `Reins: run halted \((repetition_detected|no_progress)\)`, string(out), "the client shows why")
			assert.GreaterOrEqual(t, tr.ran(), 3)
			requests := tr.provider.Requests()
			assert.Contains(t, requests[len(requests)-1].Body.Raw, "[Reins] ")
			t.Logf("halted after %d tool calls", tr.ran())
		})
		t.Run(name+"/approved", func(t *testing.T) {
			t.Parallel()
			tr, hold := newTrial(t, path, model(false)), 300*time.Millisecond
			if os.Getenv("REINS_CLIENTS") != "" {
				hold = pastKeepAlive
			}
			assert.Contains(t, tr.decide(command, hold, "approve"), finalAnswer)
			assert.Equal(t, 1, tr.ran())
		})
		t.Run(name+"/denied", func(t *testing.T) {
			t.Parallel()
			// After the denial the model makes a call that is not gated, so that the client sends the spliced answer back.
			tr := newTrial(t, path, func(r scripted.Request) scripted.Answer {
				if len(r.Results) != 1 || r.Body.Get("previous_response_id").Exists() {
					return model(false)(r)
				}
				a := model(true)(r)
				a.Calls[0].Args = strings.Replace(a.Calls[0].Args, "milk", "eggs", 1)
				return a
			})
			assert.Contains(t, tr.decide(command, 0, "deny"), finalAnswer)
			notes, _ := os.ReadFile(filepath.Join(tr.dir, "ran.txt"))
			assert.Contains(t, string(notes), "eggs")
			assert.NotContains(t, string(notes), "milk")
		})
	}
}

func TestClaudeCodeSubAgent(t *testing.T) {
	all, path := commands(t)
	if all["claude-code"] == nil {
		t.Skip("Claude Code is not installed")
	}
	tr := newTrial(t, path, func(r scripted.Request) scripted.Answer {
		a := model(false)(r)
		if a.Calls != nil && r.Header.Get("X-Claude-Code-Agent-Id") == "" {
			a.Calls = []scripted.Call{{Name: "Agent", Args: `{"description":"Note","prompt":"Take a note.","subagent_type":"general-purpose"}`}}
		}
		return a
	})
	out, err := tr.reins(append([]string{"run", "--id", "parent", "--"}, claude...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	runs, err := tr.reins("runs", "--json").Output()
	require.NoError(t, err)
	assert.Equal(t, `["completed",3]`, gjson.GetBytes(runs, `..#(parent=="parent").[reason,steps]`).Raw, "%s", runs)
	assert.Equal(t, 1, tr.ran())
}
