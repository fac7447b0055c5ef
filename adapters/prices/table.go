package prices

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/schemas"
)

// Table is the built-in prices and the user's own. The zero Table has only the
// built-in ones. It is safe for concurrent use.
type Table struct {
	own    map[string]Price // by name in lower case
	origin string
	found  sync.Map     // of match by query
	kept   atomic.Int64 // in found
}

// New returns a table with the user's own prices, by model name. A name replaces
// the built-in price of that model. A name that ends in * stands for every model
// that begins so and has no other price.
func New(own map[string]Price) (*Table, error) {
	t := &Table{own: map[string]Price{}, origin: "your own prices"}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		err := own[name].validate()
		if _, twice := t.own[normalise(name)]; twice {
			err = errors.New("it is listed twice")
		}
		if err != nil {
			return nil, fmt.Errorf("the price of %q: %w", name, err)
		}
		t.own[normalise(name)] = own[name]
	}
	return t, nil
}

// Load is New for a YAML or JSON file. With an empty path it returns the built-in table.
func Load(path string) (*Table, error) {
	if path == "" {
		return &Table{}, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("prices: %w", err)
	}
	defer f.Close()
	var t *Table
	data, err := io.ReadAll(io.LimitReader(f, schemas.MaxPolicyFile+1))
	if err == nil {
		t, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t.origin = path
	return t, nil
}

func parse(data []byte) (*Table, error) {
	var own map[string]Price
	if err := schemas.ParseSettings(data, "price list", &own); err != nil {
		return nil, err
	}
	return New(own)
}

func normalise(name string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "models/")
}

// Entry is the price that applies to a model, and where it comes from.
type Entry struct {
	Model    string `json:"model"`
	Provider string `json:"provider,omitzero"`
	Source   string `json:"source"`
	Price
}

// UnknownError means that a model has no known price.
type UnknownError struct{ Model string }

func (e *UnknownError) Error() string {
	return fmt.Sprintf("No price is known for the model %[1]q, so a limit on money cannot be kept. "+
		"Add a line such as `%[1]q: {input: 3, output: 15}` (dollars per million tokens; 0 for a local model) to a file, "+
		"and name it with --prices or REINS_PRICES, or in Go with prices.Load.", schemas.Clip(e.Model, 100))
}

type query struct{ name, url string }

type match struct {
	provider  *provider
	model     *model
	maxOutput schemas.Count
}

// Lookup returns a model's price at a time, or an *UnknownError. url is the
// address of the API that serves it; if that is empty or not a known provider's,
// the price is that of the model's maker.
func (t *Table) Lookup(model, url string, at time.Time) (Entry, error) {
	if len(model) > longestName {
		return Entry{}, &UnknownError{model}
	}
	name := normalise(model)
	m := t.match(query{name, url})
	entry := Entry{Model: name}
	if c := builtin(); m.model != nil {
		entry = Entry{m.model.ID, m.provider.ID, c.Source + " " + c.Version + " of " + c.Date, m.model.priceAt(at)}
		entry.MaxOutput = m.maxOutput
	}
	if name, price, ok := t.ownPrice(name, entry.Model, m.model == nil); ok {
		price.MaxOutput = cmp.Or(price.MaxOutput, entry.MaxOutput)
		return Entry{Model: name, Source: t.origin, Price: price}, nil
	}
	if m.model == nil {
		return Entry{}, &UnknownError{model}
	}
	return entry, nil
}

// ownPrice finds the user's price for a name or for its id in the built-in table.
// One given for a name also covers its dated snapshots, which is what responses name.
func (t *Table) ownPrice(name, id string, unknown bool) (listedAs string, _ Price, ok bool) {
	if len(t.own) == 0 {
		return "", Price{}, false
	}
	names := []string{name, versionSuffix.ReplaceAllString(name, ""), normalise(id)}
	for i := len(name); i >= 0 && unknown; i-- {
		names = append(names, name[:i]+"*")
	}
	for _, name := range names {
		if price, ok := t.own[name]; ok {
			return name, price, true
		}
	}
	return "", Price{}, false
}

// Clients choose a query's name and a part of its address, so what is kept of them is bounded.
const longestName, longestKeptURL, maxKept = 512, 1024, 4096

func (t *Table) match(q query) (found match) {
	if m, ok := t.found.Load(q); ok {
		return m.(match)
	}
	for _, p := range builtin().providersFor(q.url) {
		if m := p.find(q.name); m != nil {
			found = match{p, m, outputLimit(q.name, m.ID)}
			break
		}
	}
	if t.kept.Add(1) > maxKept {
		t.found.Clear()
		t.kept.Store(0)
	}
	if len(q.url) <= longestKeptURL {
		t.found.Store(query{strings.Clone(q.name), q.url}, found)
	}
	return found
}

// Cost prices tokens at the rates of the model's maker. It makes a Table fit reins.WithPrices.
func (t *Table) Cost(model string, tokens schemas.Tokens, at time.Time) (schemas.Money, error) {
	entry, err := t.Lookup(model, "", at)
	if err != nil {
		return 0, err
	}
	cost, _ := entry.Cost(Use{Tokens: tokens})
	return cost, nil
}
