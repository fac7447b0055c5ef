package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/internal/operator"
)

// logFiles expands the files and folders that the user named. Standard input, "-", comes last.
func logFiles(named []string) ([]string, error) {
	files, err := transcripts.Files(slices.DeleteFunc(slices.Clone(named), func(name string) bool { return name == "-" }))
	if err == nil && slices.Contains(named, "-") {
		files = append(files, "-")
	}
	return files, err
}

func (a *app) openFile(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(name)
}

// matters reports whether a file's error is worth telling. A folder may hold files that are not logs.
func matters(err error, file string, named []string) bool {
	return err != nil && (!errors.Is(err, transcripts.ErrNotLog) || slices.Contains(named, file))
}

// exportHead is how much of a file is looked at to tell an export from a transcript.
const exportHead = 256

func isExport(text *bufio.Reader) bool {
	head, _ := text.Peek(exportHead) // the reader meets any error again
	return operator.IsExport(head)
}
