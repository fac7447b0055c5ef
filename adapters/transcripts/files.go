package transcripts

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferSize = 64 << 10

// Files expands folders, recursively, to the log files in them: those named
// .json, .jsonl or .ndjson, with or without .gz. A path that is not a folder
// is kept whatever its name. The result is sorted and has no path twice.
// A missing path and a folder without logs are errors.
func Files(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}
		found, err := logsIn(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

func logsIn(folder string) ([]string, error) {
	var files []string
	// The separator makes WalkDir enter a folder that is named by a link.
	err := filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !isLogName(entry.Name()) {
			return err
		}
		info, err := os.Stat(path) // follows links; opening a pipe would hang
		if err == nil && info.Mode().IsRegular() {
			files = append(files, path)
		}
		return err
	})
	if err == nil && len(files) == 0 {
		err = errors.New("the folder has no .json, .jsonl or .ndjson file, gzipped or not")
	}
	return files, err
}

// isLogName leaves out hidden files and the indexes that Claude Code keeps
// beside its transcripts.
func isLogName(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".gz")
	if strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".meta.json") || name == "sessions-index.json" {
		return false
	}
	return slices.Contains([]string{".json", ".jsonl", ".ndjson"}, filepath.Ext(name))
}

// Text returns r as UTF-8 text: unzipped if it is gzipped, and decoded as its
// byte-order mark says, if it has one. Applying it twice is harmless.
func Text(r io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(r, bufferSize)
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, readError(err)
	}
	r = raw
	if string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, readError(err)
		}
	}
	return bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), bufferSize), nil
}

func readError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the gzip data is cut short: %w", err)
	}
	return fmt.Errorf("cannot read on: %w", err)
}
