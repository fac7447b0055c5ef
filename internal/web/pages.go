package web

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/internal/tokens"
)

//go:embed static templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(helpers).ParseFS(files, "templates/*.html"))

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types views"

func (s *Site) mountPages(on *server.Server) {
	shell := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		http.ServeFileFS(w, r, files, "static/shell.html")
	})
	for path, view := range map[string]http.Handler{
		"/{$}":   view(s, "fleet", s.fleetPage),
		"/runs":  view(s, "runs", s.runsPage),
		"/run":   view(s, "run", s.runPage),
		"/inbox": view(s, "inbox", s.inboxPage),
	} {
		on.Public("GET "+path, shell)
		on.Operator("GET /view"+path, view)
	}
	for _, file := range []string{"app.css", "app.js", "icon.svg"} {
		on.Public("GET /static/"+file, http.FileServerFS(files))
	}
}

// page is what every template has.
type page struct {
	Name    string
	Title   string
	Caller  tokens.Token
	Waiting waiting
	Now     time.Time // in the viewer's zone
	// Refresh is the seconds after which the script asks for the view again, or zero for never.
	Refresh int
	Problem string
	Body    template.HTML

	path  string
	query url.Values
}

// view serves a page's content, which the shell's script puts in place.
func view[T any](s *Site, name string, build func(*http.Request, *page) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		zone, err := time.LoadLocation(r.Header.Get("Reins-Zone"))
		if err != nil {
			zone = time.UTC // the page names its zone
		}
		p := &page{
			Name: name, Caller: server.Caller(r), Now: s.store.Now().In(zone), Refresh: 2,
			path: strings.TrimPrefix(r.URL.Path, "/view"), query: r.URL.Query(),
		}
		var model T
		var html string
		if p.Waiting, err = s.waiting(r.Context(), ""); err == nil {
			model, err = build(r, p)
		}
		if err == nil {
			if html, err = render(name, model); err != nil {
				server.Fail(w, http.StatusInternalServerError, err)
				return
			}
		}
		status := http.StatusOK
		if p.Body = template.HTML(html); err != nil {
			status, p.Problem = statusOf(err), display.Line(err.Error())
			p.Title = http.StatusText(status)
		}
		if html, err = render("frame", p); err != nil {
			server.Fail(w, http.StatusInternalServerError, err)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		// Done here, to the whole view, no template can forget it.
		for line := range strings.SplitSeq(html, "\n") {
			fmt.Fprintln(w, display.Escape(strings.ReplaceAll(line, "\t", "    ")))
		}
	})
}

func render[T any](name string, model T) (string, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, name, model)
	return out.String(), err
}

// Get returns a parameter of the page's address.
func (p *page) Get(name string) string { return p.query.Get(name) }

// With returns the page's address with some parameters changed. An empty value removes one.
func (p *page) With(namesAndValues ...any) string { return address(p.path, p.query, namesAndValues) }

// Clock writes a time in the viewer's zone.
func (p *page) Clock(t time.Time) string {
	return t.In(p.Now.Location()).Format("2006-01-02 15:04:05 MST")
}

// When shows a time as an age, with the exact time on hover.
func (p *page) When(t time.Time) template.HTML {
	age := "just now"
	if d := p.Now.Sub(t); d >= time.Minute {
		age = roughly(d) + " ago"
	} else if d <= -time.Minute {
		age = "in " + roughly(-d)
	}
	return template.HTML(fmt.Sprintf(`<time title="%s">%s</time>`, template.HTMLEscapeString(p.Clock(t)), age))
}

// pager leads to the pages before and after one window of a list.
type pager struct {
	First, Last, Total int // counted from 1
	Start, Prev        string
	Next, End          string
}

func (p *page) pager(param string, from, size, total int) pager {
	to := func(offset int) string { return p.With(param, offset, "open", "") }
	out := pager{First: min(from+1, total), Last: min(from+size, total), Total: total}
	if from > 0 {
		out.Start, out.Prev = to(0), to(max(min(from, total)-size, 0))
	}
	if from+size < total {
		out.Next, out.End = to(from+size), to((total-1)/size*size)
	}
	return out
}
