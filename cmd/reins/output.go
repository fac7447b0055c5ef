package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

// printJSON writes each value on a line. Characters that a terminal would act on are escaped.
func printJSON[T any](w io.Writer, values ...T) error {
	out := bufio.NewWriter(w)
	for _, v := range values {
		data, err := schemas.Marshal(v)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, display.Escape(string(data)))
	}
	return out.Flush()
}

func printSummaries(w io.Writer, runs ...schemas.Summary) error {
	for i := range runs {
		runs[i] = display.Summary(runs[i])
	}
	return printJSON(w, runs...)
}

// table aligns columns. Cells are escaped, so none can break a row.
type table struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
}

func newTable(w io.Writer, headings ...string) table {
	out := bufio.NewWriter(w)
	t := table{out, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = display.Escape(cell)
	}
	fmt.Fprintln(t.columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (t table) flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./][\w@%+=:,./-]*$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if display.Escape(text) != text { // only these quotes turn an escape back into its character
		return "$'" + display.Escape(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// standing reads "finished (budget_cost)".
func standing(s schemas.Summary) string {
	if s.Reason == "" {
		return string(s.Status)
	}
	return fmt.Sprintf("%s (%s)", s.Status, s.Reason)
}

// acted reports an action on a run: as a sentence, or with --json as the run's summary.
func (a *app) acted(ctx context.Context, op operator.Operator, id, sentence string) error {
	s, err := op.Summary(ctx, id)
	if err != nil {
		return err
	}
	if a.json {
		return printSummaries(a.stdout, s)
	}
	_, err = fmt.Fprintf(a.stdout, "%s Run %s is %s.\n", sentence, display.Escape(id), standing(s))
	return err
}
