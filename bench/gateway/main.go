//go:build linux

// Command gateway measures what the gateway of a real reins serve, with fsync on,
// adds before the first byte, and its memory with many streams open.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/internal/scripted"
)

var (
	size    = flag.Int("size", 200_000, "bytes in a conversation")
	turns   = flag.Int("turns", 300, "calls to time, for each API")
	streams = flag.Int("streams", 1000, "streams to hold open, each in a run of its own")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "reins-gateway")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // what is left is only litter
	var holding atomic.Bool
	release := make(chan struct{})
	upstream := httptest.NewServer(&scripted.Provider{Forget: true, Script: func(r scripted.Request) scripted.Answer {
		return scripted.Answer{
			Text: "Let me edit that.", Input: 1000, Output: 20, Calls: []scripted.Call{{Name: "edit", Args: fmt.Sprintf(`{"line":%d}`, r.Number)}},
			Midway: func() bool {
				if holding.Load() {
					<-release
				}
				return true
			},
		}
	}})
	defer upstream.Close()
	s, err := startServer(dir, upstream.URL)
	if err != nil {
		return err
	}
	defer s.stop()

	fmt.Printf("Time to the first byte in ms, at the median. Each call brings a tool's result, and is answered with a tool call.\n")
	fmt.Printf("%-10s %-7s %7s %8s %6s\n", "API", "stream", "direct", "gateway", "added")
	for _, api := range []api{chat, anthropic} {
		for _, stream := range []bool{true, false} {
			if err := s.latency(api, stream, upstream.URL); err != nil {
				return err
			}
		}
	}
	holding.Store(true)
	return s.memory(release)
}

// api is enough of a wire format to carry on a conversation.
type api struct {
	name, direct, viaGateway, model string
	turn                            string // a call and its result, from an id and a text
	callID                          *regexp.Regexp
}

var (
	chat = api{
		"chat", "/v1/chat/completions", "/openai/v1/chat/completions", "gpt-4o",
		`{"role":"assistant","tool_calls":[{"id":%[1]q,"type":"function","function":{"name":"edit","arguments":"{}"}}]},{"role":"tool","tool_call_id":%[1]q,"content":%[2]q}`,
		regexp.MustCompile(`call_\d+_0`),
	}
	anthropic = api{
		"anthropic", "/v1/messages", "/anthropic/v1/messages", "claude-sonnet-4-6",
		`{"role":"assistant","content":[{"type":"tool_use","id":%[1]q,"name":"edit","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":%[1]q,"content":%[2]q}]}`,
		regexp.MustCompile(`toolu_\d+_0`),
	}
)

// output is 2 kB of what a tool might print. No two are alike.
func output() string {
	var text strings.Builder
	for text.Len() < 2000 {
		fmt.Fprintf(&text, "\tif err := check(%q, %d); err != nil {\n\t\treturn err\n\t}\n", strconv.FormatUint(rand.Uint64(), 36), rand.IntN(1000))
	}
	return text.String()
}

func (a api) conversation() (all []string) {
	for total := 0; total < *size; total += len(all[len(all)-1]) {
		all = append(all, fmt.Sprintf(a.turn, "old"+strconv.Itoa(len(all)), output()))
	}
	return all
}

func (a api) body(conversation []string, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":4096,"stream":%t,"tools":[{"name":"edit"}],"messages":[{"role":"user","content":"Edit."},%s]}`,
		a.model, stream, strings.Join(conversation, ","))
}

// call returns an answer whose first byte has come, and how long that took.
func call(url, body string) (*bufio.Reader, io.Closer, time.Duration, error) {
	began := time.Now()
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return nil, nil, 0, err
	}
	answer := bufio.NewReader(resp.Body)
	if _, err = answer.Peek(1); err != nil || resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(answer)
		return nil, nil, 0, errors.Join(fmt.Errorf("%s: %s", resp.Status, text), err, resp.Body.Close())
	}
	return answer, resp.Body, time.Since(began), nil
}

func (s *server) latency(a api, stream bool, upstream string) error {
	runURL, err := s.mint()
	if err != nil {
		return err
	}
	conversation := a.conversation()
	var times [2][]time.Duration
	for range *turns {
		body := a.body(conversation, stream)
		var text []byte
		for i, url := range []string{upstream + a.direct, runURL + a.viaGateway} {
			answer, closer, took, err := call(url, body)
			if err != nil {
				return err
			}
			text, err = io.ReadAll(answer)
			if err = errors.Join(err, closer.Close()); err != nil {
				return err
			}
			times[i] = append(times[i], took)
			time.Sleep(5 * time.Millisecond) // as a tool runs
		}
		conversation = append(conversation[1:], fmt.Sprintf(a.turn, a.callID.Find(text), output()))
	}
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	direct, through := median(times[0]), median(times[1])
	fmt.Printf("%-10s %-7t %7.2f %8.2f %6.2f\n", a.name, stream, direct, through, through-direct)
	return nil
}

func (s *server) memory(release chan struct{}) error {
	var opening, reading errgroup.Group
	opening.SetLimit(32)
	for range *streams {
		opening.Go(func() error {
			url, err := s.mint()
			if err != nil {
				return err
			}
			answer, closer, _, err := call(url+anthropic.viaGateway, anthropic.body(anthropic.conversation(), true))
			if err == nil {
				reading.Go(func() error {
					text, err := io.ReadAll(answer)
					if !anthropic.callID.Match(text) {
						err = errors.Join(err, fmt.Errorf("a stream ended without its tool call: %s", text))
					}
					return errors.Join(err, closer.Close())
				})
			}
			return err
		})
	}
	err := opening.Wait()
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	close(release)
	if err = errors.Join(err, statusErr, reading.Wait()); err != nil {
		return err
	}
	megabytes := func(field string) int {
		kibibytes, _ := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
		return kibibytes * 1024 / 1e6
	}
	fmt.Printf("With %d streams open, the server, its journal included, has %d MB resident, and had %d MB at most.\n", *streams, megabytes("VmRSS"), megabytes("VmHWM"))
	return nil
}

type server struct {
	cmd        *exec.Cmd
	URL, Token string
}

func startServer(dir, upstream string) (*server, error) {
	binary := filepath.Join(dir, "reins")
	build := exec.Command("go", "build", "-o", binary, "./cmd/reins")
	if build.Dir, build.Stderr = "..", os.Stderr; build.Run() != nil {
		return nil, errors.New("reins does not build: run this command from the folder bench")
	}
	s := &server{cmd: exec.Command(binary, "serve", "--json", "--listen", "127.0.0.1:0", "--journal", filepath.Join(dir, "journal"))}
	s.cmd.Env = []string{"OPENAI_BASE_URL=" + upstream + "/v1", "ANTHROPIC_BASE_URL=" + upstream, "GOOGLE_GEMINI_BASE_URL=" + upstream}
	s.cmd.Stderr = os.Stderr
	out, err := s.cmd.StdoutPipe()
	if err = cmp.Or(err, s.cmd.Start()); err != nil {
		return nil, err
	}
	if err := json.NewDecoder(out).Decode(s); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill() // its journal is thrown away
	_ = s.cmd.Wait()
}

func (s *server) mint() (string, error) {
	req, err := http.NewRequest(http.MethodPost, s.URL+"/api/v1/run-urls", strings.NewReader(`{"policy":"coding"}`))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+s.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var minted struct{ URL, Error string }
	if err := json.NewDecoder(resp.Body).Decode(&minted); err != nil || minted.Error != "" {
		return "", errors.Join(err, errors.New(minted.Error))
	}
	return minted.URL, nil
}
