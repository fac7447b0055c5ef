package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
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

func printSummaries(w io.Writer, runs ...schemas.Summary) error { return printJSON(w, masked(runs)...) }

func masked(runs []schemas.Summary) []schemas.Summary {
	shown := make([]schemas.Summary, len(runs))
	for i := range runs {
		shown[i] = display.Summary(runs[i])
	}
	return shown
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

func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// standing reads "finished (budget_cost)".
func standing(s schemas.Summary) string {
	if s.Reason == "" {
		return string(s.Status)
	}
	return fmt.Sprintf("%s (%s)", s.Status, s.Reason)
}

// say writes a line of its own to standard error.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, "reins: "+display.Line(fmt.Sprintf(format, args...)))
}

// printAnswer prints a value as JSON, or else a sentence.
func printAnswer[T any](a *app, value T, format string, args ...any) error {
	if a.json {
		return printJSON(a.stdout, value)
	}
	_, err := fmt.Fprintf(a.stdout, format+"\n", args...)
	return err
}

// acted reports an action on a run: as a sentence, or with --json as the run's summary.
func (a *app) acted(ctx context.Context, op operator.Operator, id, sentence string) error {
	s, err := op.Summary(ctx, id)
	if err != nil {
		return err
	}
	return printAnswer(a, display.Summary(s), "%s Run %s is %s.", sentence, display.Escape(id), standing(s))
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func usageText(u schemas.Usage) string {
	return plural(u.Tokens.Total(), "token") + ", " + u.Cost.String()
}

func runTime(s schemas.Summary) string {
	return schemas.FormatDuration(time.Duration(s.RunTimeMS) * time.Millisecond)
}
