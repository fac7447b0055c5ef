package transcripts

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/cespare/xxhash/v2"
)

const (
	// maxRunBytes bounds a line, a pretty-printed file and a one-run file, unzipped.
	maxRunBytes = 256 << 20
	// maxEntries bounds the entries of a run, and each list in it.
	maxEntries = 1_000_000
	// maxStrays is how many records may come before one shows the format.
	maxStrays = 100
)

// ErrNotLog is in the error for a file that holds no run at all: it is empty,
// or is in no known format. Broken JSON, which may be a damaged log, does not give it.
var ErrNotLog = errors.New("not an agent log")

var errTooLong = fmt.Errorf("the run is over the limit of %d messages and calls", maxEntries)

// Read yields the runs in a file, holding one at a time. name is for messages.
//
// An error reads "name:line: cause". In a file with a run per line, a broken
// line gives an error and reading goes on. In a file that is one run, it gives
// an error and no run. Damaged gzip data, or input over 256 MiB a run, ends
// the file.
func Read(name string, r io.Reader) iter.Seq2[*Transcript, error] {
	return read(name, r, maxRunBytes)
}

func read(name string, r io.Reader, maxBytes int) iter.Seq2[*Transcript, error] {
	return func(yield func(*Transcript, error) bool) {
		f := file{name: name, maxBytes: maxBytes, yield: yield, seen: map[string]sighting{}}
		text, err := Text(r)
		if err != nil {
			f.fail(&lineError{1, err})
			return
		}
		for rec, err := range records(text, maxBytes) {
			if err != nil {
				f.fail(err)
				return
			}
			if !f.add(rec) {
				return
			}
		}
		f.finish()
	}
}

// A sessionLog gathers a file whose records make up one session.
type sessionLog interface {
	add(record) error
	transcripts() []*Transcript
}

// A file is the state of one Read. Its methods report whether to read on.
type file struct {
	name     string
	maxBytes int
	yield    func(*Transcript, error) bool

	opensJSON bool // the first record starts as an object or a list does
	format    format
	strays    []error // why each record so far did not show the format

	log       sessionLog // nil if each record is a run
	firstLine int
	size      int

	seen map[string]sighting // by run id
}

type sighting struct {
	line    int
	content uint64
}

// fail yields a *lineError.
func (f *file) fail(err error) bool { return f.yield(nil, fmt.Errorf("%s:%w", f.name, err)) }

func (f *file) deliver(run *Transcript, line int) bool {
	run.Place = fmt.Sprintf("%s:%d", f.name, line)
	return f.yield(run, nil)
}

func (f *file) add(rec record) bool {
	if f.format == unknownFormat {
		var err error
		if f.format, err = formatOf(rec); err != nil {
			f.opensJSON = f.opensJSON || len(f.strays) == 0 && isContainer(rec.data)
			if f.strays = append(f.strays, err); len(f.strays) > maxStrays {
				f.finish()
				return false
			}
			return true
		}
		if !f.begin(rec.line) {
			return false
		}
	}
	if listFormat(rec) == f.format {
		return f.addList(rec)
	}
	return f.addOne(rec)
}

// addList takes records that were gathered in a list instead of on lines.
func (f *file) addList(rec record) bool {
	if err := decode(rec, new(kind)); err != nil {
		return f.fail(err) && f.log == nil
	}
	dec := newDecoder(rec.data)
	_, _ = dec.ReadToken()
	for element := range rec.values(dec) { // no error: the list is valid
		if !f.addOne(element) {
			return false
		}
	}
	return true
}

func (f *file) addOne(rec record) bool {
	if f.log == nil {
		return f.addRun(rec)
	}
	if f.size += len(rec.data); f.size > f.maxBytes {
		f.fail(&lineError{rec.line, tooLarge("run", f.maxBytes)})
		return false
	}
	if err := f.log.add(rec); err != nil {
		f.fail(err)
		return false
	}
	return true
}

// begin judges the records before the one that showed the format.
func (f *file) begin(line int) bool {
	f.firstLine = line
	switch f.format {
	case messagesFormat:
		f.log = &messageLog{content: newDigest()}
	case claudeFormat:
		f.log = newClaudeLog()
	case codexFormat:
		f.log = newCodexLog()
	case runsFormat, unknownFormat:
	}
	for _, err := range f.strays {
		if errors.Is(err, errUnknownRecord) && (f.format == claudeFormat || f.format == codexFormat) {
			continue // each release adds kinds of bookkeeping
		}
		if !f.fail(err) || f.log != nil {
			return false
		}
	}
	return true
}

// addRun refuses a different run under an id in use, which an import would
// otherwise skip as already done.
func (f *file) addRun(rec record) bool {
	run, err := decodeRun(rec)
	if err != nil {
		return f.fail(err)
	}
	now := sighting{rec.line, fingerprint(run)}
	if before, ok := f.seen[run.ID]; !ok {
		f.seen[run.ID] = now
	} else if before.content != now.content {
		cause := fmt.Errorf("the id %s belongs to a different run, on line %d", quote(run.ID), before.line)
		return f.fail(&lineError{rec.line, cause})
	}
	return f.deliver(run, rec.line)
}

// fingerprint sums up what was said and done in a run.
func fingerprint(run *Transcript) uint64 {
	sum := xxhash.New()
	for _, e := range run.Entries {
		_, _ = sum.WriteString(e.Text) // a hash takes every write
		_, _ = sum.WriteString("\x00" + e.Name + "\x00")
		_, _ = sum.Write(e.Args)
	}
	return sum.Sum64()
}

func (f *file) finish() {
	switch {
	case f.format == unknownFormat && len(f.strays) == 0:
		f.fail(&lineError{1, fmt.Errorf("%w: the file is empty", ErrNotLog)})
	case f.format == unknownFormat && f.opensJSON && errors.Is(f.strays[0], errBrokenJSON):
		f.fail(f.strays[0]) // it may be a damaged log
	case f.format == unknownFormat:
		why, _ := errors.AsType[*lineError](f.strays[0])
		f.fail(&lineError{why.line, fmt.Errorf("%w: %w", ErrNotLog, why.cause)})
	case f.log != nil:
		runs := f.log.transcripts()
		if len(runs) == 0 {
			f.fail(&lineError{f.firstLine, fmt.Errorf("%w: the session has no messages", ErrNotLog)})
		}
		for _, run := range runs {
			if !f.deliver(run, f.firstLine) {
				return
			}
		}
	}
}
