package prices

import (
	"bytes"
	_ "embed"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/schemas"
)

//go:embed table.jsonl
var tableText []byte

// catalogue is the first line of the table.
type catalogue struct {
	Source    string      `json:"source"`
	Version   string      `json:"version"`
	Date      string      `json:"date"`
	Providers []*provider `json:"providers"`
}

type provider struct {
	ID    string   `json:"id"`
	URL   string   `json:"url"`   // a pattern for its API's address
	Also  []string `json:"also"`  // providers whose models it serves at their prices
	Maker bool     `json:"maker"` // it makes models, so its prices stand for an unknown address

	serves func(url string) bool
	models func() []model
}

type model struct {
	ID       string   `json:"id"`
	Names    []string `json:"names"`
	Stems    []string `json:"stems"`
	Patterns []string `json:"patterns"`
	Periods  []period `json:"periods"`
}

type period struct {
	From string `json:"from"` // a date; empty for the first
	Price
}

// builtin decodes a provider's models only when they are first asked for.
var builtin = sync.OnceValue(func() *catalogue {
	head, _, _ := bytes.Cut(tableText, []byte("\n"))
	c := mustDecode[catalogue](head)
	for _, p := range c.Providers {
		p.serves = regexp.MustCompile("^" + p.URL).MatchString
		p.models = sync.OnceValue(func() (models []model) {
			prefix := []byte(`{"provider":"` + p.ID + `"`)
			for line := range bytes.Lines(tableText) {
				if bytes.HasPrefix(line, prefix) {
					models = append(models, mustDecode[model](line))
				}
			}
			return models
		})
	}
	return &c
})

func mustDecode[T any](line []byte) (v T) {
	if err := schemas.Unmarshal(line, &v); err != nil {
		panic("the embedded price table is damaged: " + err.Error())
	}
	return v
}

// providersFor returns whose prices apply at an address, in order.
func (c *catalogue) providersFor(url string) (found []*provider) {
	ids := []string{"openai", "anthropic", "google"}
	own := slices.IndexFunc(c.Providers, func(p *provider) bool { return p.serves(url) })
	if own >= 0 {
		ids = append([]string{c.Providers[own].ID}, c.Providers[own].Also...)
	}
	for _, id := range ids {
		found = append(found, c.Providers[slices.IndexFunc(c.Providers, func(p *provider) bool { return p.ID == id })])
	}
	for _, p := range c.Providers {
		if own < 0 && p.Maker && !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	return found
}

// versionSuffix is what may follow a stem and still name the same model.
var versionSuffix = regexp.MustCompile(`(-latest|[-@]\d{8}|-\d{4}-\d\d-\d\d|-\d\d-\d\d|-\d\d-\d{4}|-\d{4}|-0\d\d)?(-v\d:\d)?$`)

func (p *provider) find(name string) *model {
	models, stem := p.models(), versionSuffix.ReplaceAllString(name, "")
	for _, match := range []func(model) bool{
		func(m model) bool { return slices.Contains(m.Names, name) || slices.Contains(m.Stems, name) },
		func(m model) bool {
			return slices.ContainsFunc(m.Patterns, func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(name) })
		},
		func(m model) bool { return slices.Contains(m.Stems, stem) },
	} {
		if i := slices.IndexFunc(models, match); i >= 0 {
			return &models[i]
		}
	}
	return nil
}

func (m *model) priceAt(at time.Time) (price Price) {
	day := at.UTC().Format(time.DateOnly)
	for _, p := range m.Periods {
		if p.From <= day {
			price = p.Price
		}
	}
	return price
}
