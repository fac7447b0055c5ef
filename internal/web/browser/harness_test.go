// Package browser drives the web page of the real binary in headless Chromium.
// It is a module of its own, to keep chromedp out of the library's go.mod.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds every wait. It is long, because it only matters when a test fails.
const patience = 90 * time.Second

// fleet is a process of reins demo --serve.
type fleet struct {
	Journal, URL, Token string
	bin                 string
}

func startFleet(t *testing.T) fleet {
	f := fleet{bin: t.TempDir()}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", f.bin, "./cmd/reins", "./internal/web/testdata/hostile")
	build.Dir = "../../.."
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))

	server := exec.Command(filepath.Join(f.bin, "reins"), "demo", "--serve", "--listen", "127.0.0.1:0", "--json")
	server.Stderr = os.Stderr
	announcement, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		require.NoError(t, server.Process.Signal(os.Interrupt))
		assert.NoError(t, server.Wait())
		assert.NoDirExists(t, f.Journal)
	})
	require.NoError(t, json.NewDecoder(announcement).Decode(&f))
	return f
}

func (f fleet) command(t *testing.T, name string, args ...string) string {
	cmd := exec.Command(filepath.Join(f.bin, name), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "REINS_JOURNAL="+f.Journal), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

// call sends a request as an outside program would: a POST if it has a body.
func call(t *testing.T, url, token, body string) (status int, text string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	return answer.StatusCode, string(data)
}

func (f fleet) api(t *testing.T, path, body string) string {
	status, text := call(t, f.URL+"/api/v1/"+path, f.Token, body)
	require.Equal(t, http.StatusOK, status, text)
	return text
}

// startChromium finds the browser on the PATH, or in $CHROMIUM.
func startChromium(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], // as root it adds --no-sandbox
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if path := os.Getenv("CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	require.NoError(t, chromedp.Do(ctx))
	t.Cleanup(func() { assert.NoError(t, chromedp.Cancel(ctx)) })
	return ctx
}

// tab is a page. It fails its test on a script's error, or on a breach of the
// content policy, which allows nothing from outside.
type tab struct {
	*testing.T
	ctx context.Context
}

func (f fleet) open(browser context.Context, t *testing.T, address string) tab {
	ctx, stop := chromedp.NewContext(browser)
	console := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			assert.False(t, message.IsException() || message.Source == "security", message.Text)
		}
	})
	t.Cleanup(listener.Wait)
	t.Cleanup(stop)
	page := tab{t, ctx}
	page.do(chromedp.Navigate(f.URL + address))
	return page
}

func (p tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	require.NoError(p, chromedp.Do(ctx, actions...))
}

func (p tab) eval(format string, args ...any) string {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	require.NoError(p, err)
	return result
}

// await waits until a JavaScript expression is true.
func (p tab) await(format string, args ...any) {
	p.Helper()
	for began := time.Now(); p.eval("!!("+format+")", args...) != "true"; time.Sleep(25 * time.Millisecond) {
		if time.Since(began) > patience {
			require.FailNow(p, fmt.Sprintf(format, args...), p.eval("document.body.innerText"))
		}
	}
}

// see waits until an element shows some text.
func (p tab) see(selector, text string) {
	p.Helper()
	p.await(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.innerText.includes(%q))`, selector, text)
}

// press activates, by keyboard, the first visible element that shows some text.
func (p tab) press(selector, text string) {
	p.Helper()
	p.await(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.innerText.includes(%q) && (e.focus(), true))`, selector, text)
	p.keys("\r")
}

func (p tab) keys(keys string) {
	p.Helper()
	p.do(chromedp.KeyEvent(keys))
}

func (p tab) fill(selector, text string) {
	p.Helper()
	p.await(`(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))`, selector)
	p.keys(text)
}

// click clicks with the mouse, so it misses a button that something else covers.
func (p tab) click(selector string) {
	p.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}
