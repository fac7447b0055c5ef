package browser

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The ids are those of the demo's opening runs.
func TestPage(t *testing.T) {
	f, browser := startFleet(t), startChromium(t)
	signedIn := func(t *testing.T, address string) tab { return f.open(browser, t, address+"#token="+f.Token) }

	t.Run("follows a live run, and looks back", func(t *testing.T) {
		p := signedIn(t, "/run?id=research-4716/terms")
		p.see("output", "Live")
		assert.Empty(t, p.eval("location.hash"), "the token is out of the address")
		p.press("#step-0 a", "think")
		p.see("#opened", "Next I will read")
		p.await(`window.kept = document.querySelector("#step-0 a")`)
		p.await(`document.querySelectorAll(".entry").length >= %s + 2`, p.eval(`document.querySelectorAll(".entry").length`))
		assert.Equal(t, "true", p.eval("document.activeElement === kept"), "updates leave the focus where it was")
		p.see("#shared", "held")

		p.keys("t" + kb.Home + kb.ArrowRight + kb.ArrowRight)
		p.see("output", "after step 2")
		assert.Equal(t, "2", p.eval(`document.querySelectorAll(".entry").length`))
		p.press("a", "Back to now")
		p.see("output", "Live")
		p.keys("t" + kb.Home)
		p.see("output", "at the start")
		p.keys(kb.End)
		p.await(`(({value, max}) => value === max && Number(max) > %s + 1)(document.querySelector("[type=range]"))`, p.eval(`document.querySelector("[type=range]").max`))
	})

	t.Run("cancels a tree", func(t *testing.T) {
		p := signedIn(t, "/run?id=research-4716")
		p.see("#tree", "reviews")
		p.click(".heading button.risky")
		p.fill("dialog [name=note]", "wrong tender")
		p.click("dialog .danger")
		p.see("#why", "wrong tender")
		p.await(`[...document.querySelectorAll("#tree .badge")].map((e) => e.innerText).join() === "cancelled,cancelled,cancelled,cancelled"`)
	})

	t.Run("approves a call on a phone, under a named token", func(t *testing.T) {
		token := f.command(t, "reins", "tokens", "add", "ana")
		p := signedIn(t, "/inbox")
		p.do(chromedp.EmulateViewport(375, 700))
		p.press("summary", "")
		p.press("button", "Sign out")
		p.fill("#sign-in [name=token]", "wrong\r")
		p.see("#sign-in", "not accepted")
		p.fill("#sign-in [name=token]", token+"\r")
		p.see("#approvals pre", `"amount": 349`)
		assert.Equal(t, "true", p.eval("document.documentElement.scrollWidth <= innerWidth"))
		p.press("#approvals button", "Approve")
		p.see("dialog pre", `"amount": 349`)
		p.click("dialog .primary")
		p.await(`!document.querySelector("#approvals")`)

		p.keys("/")
		p.fill("[type=search]", "espresso")
		p.see("h1", "Runs 1")
		p.await(`document.querySelectorAll("tbody tr").length === 1`)
		p.keys(kb.Escape + "j\r")
		p.see("h1", "completed")
		p.see("#timeline", "approved by ana")

		f.command(t, "reins", "tokens", "revoke", "ana")
		p.keys("f")
		p.see("#sign-in", "not accepted")
	})

	t.Run("resolves a doubt with an exact result", func(t *testing.T) {
		p := signedIn(t, "/inbox")
		p.press("#doubts button", "It took effect")
		p.fill("dialog textarea", `{"refund":9007199254740993`)
		p.click("dialog .primary")
		p.see("dialog [role=alert]", "must be JSON")
		p.fill("dialog textarea", "}")
		p.click("dialog .primary")
		p.await(`!document.querySelector("#doubts")`)
		assert.Contains(t, f.api(t, "run?id=refunds-4712", ""), `{"refund":9007199254740993}`)
	})

	t.Run("resumes a run with a raised limit, and disables its tool", func(t *testing.T) {
		p := signedIn(t, "/run?id=support-4715")
		p.press("#why a", "step 4")
		p.see(".evidence #opened", "refund policy")
		p.press("#opened button", "Disable tool")
		p.click("dialog .danger")
		p.see("#toast", "disabled")
		p.press(".heading button", "Resume")
		p.fill("dialog [name='limits.cost']", "3.50\r")
		p.see("#budget", "of $3.50")
		p.see("#timeline", "refused")
		p.keys("f")
		p.press("#switches button", "Enable")
		p.click("dialog .primary")
		p.see("#switches", "No tool, agent or tenant is disabled")
	})

	t.Run("approves a call that its agent cannot", func(t *testing.T) {
		var minted struct{ URL string }
		require.NoError(t, json.Unmarshal([]byte(f.api(t, "run-urls", `{"id":"remote"}`)), &minted))
		token := path.Base(minted.URL)
		call(t, minted.URL+"/start", "", `{"session":"s"}`)
		begin := `{"session":"s","key":"1","wait":"10ms","name":"pay","effect":"irreversible","args":"` + minted.URL + `"}`
		_, verdict := call(t, minted.URL+"/begin", "", begin)
		require.Contains(t, verdict, `"verdict":"wait"`)

		var list struct{ Approvals []struct{ ID string } }
		require.NoError(t, json.Unmarshal([]byte(f.api(t, "approvals?run=remote", "")), &list))
		status, _ := call(t, f.URL+"/api/v1/approve", token, `{"id":"`+list.Approvals[0].ID+`"}`)
		assert.Equal(t, http.StatusUnauthorized, status)

		p := signedIn(t, "/run?id=remote")
		p.see(".item pre", "[secret]")
		assert.NotContains(t, p.eval("document.body.innerHTML"), token)
		p.press(".item a", "Reveal")
		p.see(".item pre", token)
		p.press(".item button", "Approve")
		p.click("dialog .primary")
		p.see("#toast", "Approved")
		_, verdict = call(t, minted.URL+"/begin", "", begin)
		assert.Contains(t, verdict, `"verdict":"run"`)
	})

	t.Run("keeps hostile text as text", func(t *testing.T) {
		const hostile = `"'><img src=x onerror=window.pwned=1><script>window.pwned=1<` + "\u202e"
		shown := strings.Replace(hostile, "\u202e", `\u202e`, 1)
		f.command(t, "hostile", f.Journal, hostile)
		for _, address := range []string{"/", "/runs", "/run?open=0&id=" + url.QueryEscape(hostile), "/inbox"} {
			p := signedIn(t, address)
			p.see("main", shown)
			if address == "/inbox" {
				p.press("#approvals button", "Approve")
				p.see("dialog", shown)
			}
			assert.Equal(t, "undefined,0,false", p.eval(`[typeof pwned, document.querySelectorAll(":is(main, dialog) :is(img, script)").length, document.body.innerText.includes("\u202e")]`))
			if address == "/inbox" { // the odd id and tenant must come back intact
				p.click("dialog .primary")
				p.see("#toast", "Approved")
			}
		}
	})
}
