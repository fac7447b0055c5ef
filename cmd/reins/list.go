package main

import (
	"fmt"

	"github.com/spf13/pflag"
)

// printList prints items as JSON Lines, or else with asText. If there are none, a person is told so on standard error.
func printList[T any](a *app, items []T, none string, asText func([]T) error) error {
	switch {
	case a.json:
		return printJSON(a.stdout, items...)
	case len(items) == 0:
		fmt.Fprintln(a.stderr, none)
		return nil
	}
	return asText(items)
}

// tableLimit is how many rows a table shows unless told otherwise.
const tableLimit = 50

// listLimit is the --limit of a list that is read newest first.
type listLimit struct {
	app   *app
	flags *pflag.FlagSet
	given uint
}

func (a *app) addListLimit(flags *pflag.FlagSet, things string) *listLimit {
	l := &listLimit{app: a, flags: flags}
	flags.UintVar(&l.given, "limit", 0, fmt.Sprintf("list at most `N` %s, or all for 0 (default %d; all with --json)", things, tableLimit))
	return l
}

func (l *listLimit) byDefault() bool { return !l.app.json && !l.flags.Changed("limit") }

// toRead returns how many items to read, or 0 for all. One more than a table holds shows that it is cut.
func (l *listLimit) toRead() int {
	if l.byDefault() {
		return tableLimit + 1
	}
	return int(l.given)
}

// show calls printFirst with how many of the items that were read are to be shown, and says if there are more.
func (l *listLimit) show(read int, printFirst func(n int) error) error {
	if l.byDefault() && read > tableLimit {
		defer fmt.Fprintf(l.app.stderr, "These are the newest %d. For all of them, add --limit 0.\n", tableLimit)
		read = tableLimit
	}
	return printFirst(read)
}
