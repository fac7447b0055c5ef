package transcripts

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func collect(all iter.Seq2[*Transcript, error]) (runs []*Transcript, errs []string) {
	for run, err := range all {
		if err != nil {
			errs = append(errs, err.Error())
		} else {
			runs = append(runs, run)
		}
	}
	return runs, errs
}

func readAll(log string) ([]*Transcript, []string) {
	return collect(Read("log", strings.NewReader(log)))
}

func readOne(t *testing.T, log string) *Transcript {
	t.Helper()
	runs, errs := readAll(log)
	require.Empty(t, errs)
	require.Len(t, runs, 1)
	return runs[0]
}

func ids(runs []*Transcript) (all []string) {
	for _, run := range runs {
		all = append(all, run.ID)
	}
	return all
}

func lines(all ...string) string { return strings.Join(all, "\n") + "\n" }

// outline gives each entry as a line, without times.
func outline(run *Transcript) (all []string) {
	for _, e := range run.Entries {
		line := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s", e.Kind, e.Name, e.Args)), " ") + ": " + e.Text
		if e.Failed {
			line += " (failed)"
		}
		if e.Unanswered {
			line += "(unanswered)"
		}
		if e.Tokens != nil {
			line += fmt.Sprint(*e.Tokens)
		}
		all = append(all, line)
	}
	return all
}

func gzipped(t testing.TB, s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write([]byte(s))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}
