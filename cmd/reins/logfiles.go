package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/internal/operator"
)

const stdinName = "-"

// logFile is a file of recorded runs, or an export.
type logFile struct {
	name  string
	named bool // by the user; a file that was found in a folder need not be a log
}

// logFiles expands the files and folders that the user named. Standard input comes last.
func logFiles(named []string) (files []logFile, _ error) {
	names, err := transcripts.Files(slices.DeleteFunc(slices.Clone(named), func(name string) bool { return name == stdinName }))
	if err != nil {
		return nil, err
	}
	if slices.Contains(named, stdinName) {
		names = append(names, stdinName)
	}
	for _, name := range names {
		files = append(files, logFile{name, slices.Contains(named, name)})
	}
	return files, nil
}

// logReader tells exports from transcripts, and hands each on. It calls its functions one at a time.
type logReader struct {
	stdin      io.Reader
	progress   io.Writer // is given every byte that is read
	export     func(name string, text io.Reader) error
	transcript func(*transcripts.Transcript)
	// fail is told of each file or run that cannot be read. The others still are.
	fail func(error)
}

// read goes through the files, until ctx ends.
func (r logReader) read(ctx context.Context, files []logFile) {
	for _, file := range files {
		err := r.readFile(ctx, file.name)
		if ctx.Err() != nil {
			return
		}
		if err != nil && (file.named || !errors.Is(err, transcripts.ErrNotLog)) {
			r.fail(err)
		}
	}
}

func (r logReader) readFile(ctx context.Context, name string) error {
	file, err := r.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // a pipe may never say more
	text, err := transcripts.Text(io.TeeReader(file, r.progress))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if operator.IsExport(text) {
		return r.export(name, text)
	}
	for t, err := range transcripts.Read(name, text) {
		switch {
		case ctx.Err() != nil || errors.Is(err, transcripts.ErrNotLog):
			return err
		case err != nil:
			r.fail(err)
		default:
			r.transcript(t)
		}
	}
	return nil
}

// open returns a file whose Close ends a Read that waits.
func (r logReader) open(name string) (io.ReadCloser, error) {
	if name != stdinName {
		return os.Open(name)
	}
	out, in := io.Pipe()
	go func() { // nothing interrupts a read of standard input, so this may last until the process exits
		_, err := io.Copy(in, r.stdin)
		in.CloseWithError(err)
	}()
	return out, nil
}
