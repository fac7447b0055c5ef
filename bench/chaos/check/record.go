// Package check judges a chaos round. It compares the journal's raw messages
// with a record that tools, agents and operators kept outside the journal.
//
// It imports nothing of Reins, so that a fault in the product's fold cannot hide
// the same fault here.
package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// What says which kind of fact an Entry is.
type What string

// The kinds of entry.
const (
	Called  What = "called"  // a tool or a model did its work, at Cost
	Limited What = "limited" // Run is about to start, with limits on Steps and Cost
	Ceiling What = "ceiling" // Tenant's ceiling is about to be raised to Cost

	// Acknowledgements, written after Reins returned without an error.
	Submitted What = "submitted"
	Returned  What = "returned" // a step gave Value to its agent
	Cancelled What = "cancelled"
	Approved  What = "approved"
	Denied    What = "denied"
)

// Entry is one fact of the outside record.
type Entry struct {
	What   What
	At     time.Time
	PID    int
	Tenant string
	Tree   string `json:",omitzero"`
	Run    string `json:",omitzero"` // the path below the root
	Op     string `json:",omitzero"` // names a step within its tree, and is among its arguments
	Effect string `json:",omitzero"`
	Key    string `json:",omitzero"` // for idempotency
	Value  string `json:",omitzero"`
	Cost   int64  `json:",omitzero"` // in nano-dollars
	Steps  int64  `json:",omitzero"`
}

// Record is a directory with a file for each tree. An entry is one append, so it
// is there in full or not at all whenever its process is killed.
type Record string

func (r Record) file(tree string) string { return filepath.Join(string(r), tree+".jsonl") }

// Append adds an entry, with the time and this process's id.
func (r Record) Append(e Entry) error {
	e.At, e.PID = time.Now(), os.Getpid()
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(r.file(e.Tree), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}

// Calls returns the calls that were made in a tree: all of them, or those of one op.
func (r Record) Calls(tree, op string) ([]Entry, error) {
	return readEntries(r.file(tree), func(line []byte) bool {
		return bytes.Contains(line, []byte(`"What":"`+Called+`"`)) && (op == "" || bytes.Contains(line, []byte(`"Op":"`+op+`"`)))
	})
}

// All returns every entry.
func (r Record) All() (all []Entry, err error) {
	files, err := filepath.Glob(r.file("*"))
	for _, file := range files {
		entries, readErr := readEntries(file, func([]byte) bool { return true })
		all, err = append(all, entries...), errors.Join(err, readErr)
	}
	return all, err
}

func readEntries(file string, wanted func(line []byte) bool) (entries []Entry, err error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		// A line without its end is still being written.
		if bytes.HasSuffix(line, []byte("\n")) && wanted(line) {
			var e Entry
			if err := json.Unmarshal(line, &e); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}
