package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/schemas"
)

// pricesFlag names the file of the user's own prices.
type pricesFlag string

func (f *pricesFlag) add(flags *pflag.FlagSet) {
	flags.StringVar((*string)(f), "prices", "", "a `FILE` of prices that add to and replace the built-in ones (default $REINS_PRICES)")
}

func (f pricesFlag) load() (*prices.Table, error) {
	return prices.Load(cmp.Or(string(f), os.Getenv("REINS_PRICES")))
}

func (a *app) pricesCommand() *cobra.Command {
	var file pricesFlag
	var url string
	cmd := &cobra.Command{
		Use:   "prices MODEL",
		Short: "Show the price that applies to a model",
		Example: `  reins prices claude-sonnet-4-5
  reins prices openai/gpt-5 --base-url https://openrouter.ai/api/v1
  reins prices llama3.3 --prices prices.yaml`,
		Args: takes(1),
		RunE: func(_ *cobra.Command, args []string) error {
			table, err := file.load()
			if err != nil {
				return err
			}
			entry, err := table.Lookup(args[0], url, time.Now())
			if err != nil {
				return err
			}
			if a.json {
				entry.Rates = entry.Filled()
				return printJSON(a.stdout, entry)
			}
			return a.printPrice(entry)
		},
	}
	file.add(cmd.Flags())
	cmd.Flags().StringVar(&url, "base-url", "", "the `URL` of the API that serves the model, if not its maker's")
	return cmd
}

func (a *app) printPrice(e prices.Entry) error {
	name := e.Model
	if e.Provider != "" {
		name += " at " + e.Provider
	}
	fmt.Fprintf(a.stdout, "%s, from %s\n\n", display.Escape(name), display.Escape(e.Source))
	headings, columns := []string{"PER MILLION TOKENS", "PRICE"}, []prices.Rates{e.Filled()}
	for _, long := range e.LongContext {
		headings, columns = append(headings, fmt.Sprintf("ABOVE %d INPUT", long.Above)), append(columns, long.Filled())
	}
	t := newTable(a.stdout, headings...)
	for _, line := range []struct {
		name  string
		shown bool
		rate  func(prices.Rates) *schemas.Money
	}{
		{"input", true, func(r prices.Rates) *schemas.Money { return r.Input }},
		{"cache read", true, func(r prices.Rates) *schemas.Money { return r.CacheRead }},
		{"cache write", true, func(r prices.Rates) *schemas.Money { return r.CacheWrite }},
		{"cache write, 1 hour", e.CacheWrite1h != nil, func(r prices.Rates) *schemas.Money { return r.CacheWrite1h }},
		{"output", true, func(r prices.Rates) *schemas.Money { return r.Output }},
		{"audio input", e.AudioInput != nil, func(r prices.Rates) *schemas.Money { return r.AudioInput }},
		{"audio output", e.AudioOutput != nil, func(r prices.Rates) *schemas.Money { return r.AudioOutput }},
		{"image output", e.ImageOutput != nil, func(r prices.Rates) *schemas.Money { return r.ImageOutput }},
		{"1,000 web searches", e.Searches != nil, func(r prices.Rates) *schemas.Money { return cmp.Or(r.Searches, e.Searches) }},
		{"1,000 file searches", e.FileSearches != nil, func(r prices.Rates) *schemas.Money { return cmp.Or(r.FileSearches, e.FileSearches) }},
		{"1,000 requests", e.Requests != nil, func(r prices.Rates) *schemas.Money { return cmp.Or(r.Requests, e.Requests) }},
	} {
		if cells := []string{line.name}; line.shown {
			for _, rates := range columns {
				cells = append(cells, line.rate(rates).String())
			}
			t.row(cells...)
		}
	}
	for _, tier := range slices.Sorted(maps.Keys(e.ServiceTiers)) {
		t.row("service tier "+tier, fmt.Sprintf("x%g", e.ServiceTiers[tier]))
	}
	return t.flush()
}
