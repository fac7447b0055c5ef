package transcripts

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A record is a line of a file, or a JSON value that spans lines.
type record struct {
	line int    // where data starts
	data []byte // valid until the next record is read
}

// A lineError places a cause in the file.
type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.cause) }
func (e *lineError) Unwrap() error { return e.cause }

// records splits text into lines or, if it is pretty-printed, into JSON values.
// Lines are not checked, so that a broken one spoils no other. An error ends
// the sequence.
func records(text *bufio.Reader, maxBytes int) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		lines := lineReader{text: text, maxBytes: maxBytes}
		first, err := lines.next()
		if err == nil && isUnfinished(first.data) {
			first.data = bytes.Clone(first.data)
			var second record
			second, err = lines.next()
			if err == nil && spansLines(first, second) {
				lines.document(first, second, yield)
				return
			}
			if !yield(first, nil) {
				return
			}
			first = second
		}
		for rec := first; !errors.Is(err, io.EOF); rec, err = lines.next() {
			if !yield(rec, err) || err != nil {
				return
			}
		}
	}
}

// isUnfinished reports whether a line opens a JSON value that the next may continue.
func isUnfinished(line []byte) bool {
	err := newDecoder(line).SkipValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// spansLines tells a pretty-printed file from a file of runs whose first line
// is cut short.
func spansLines(first, second record) bool {
	if string(bytes.TrimSpace(first.data)) == "[" {
		return true
	}
	format, _ := formatOf(second)
	return format != runsFormat
}

// lineReader reads lines that end in LF, CRLF or CR.
type lineReader struct {
	text     *bufio.Reader
	maxBytes int
	buf      []byte
	ended    int  // lines read to their end
	afterCR  bool // the last line ended in CR, so an LF may belong to it
}

// next returns the next line that is not blank, or io.EOF.
func (l *lineReader) next() (record, error) {
	for {
		line := l.ended + 1
		err := l.fill()
		if err != nil && !errors.Is(err, io.EOF) {
			return record{}, &lineError{line, err}
		}
		if len(bytes.TrimSpace(l.buf)) > 0 {
			return record{line, l.buf}, nil
		}
		if err != nil {
			return record{}, io.EOF
		}
	}
}

// fill reads a line, without its end, into buf.
func (l *lineReader) fill() error {
	l.buf = l.buf[:0]
	for {
		chunk, err := l.text.Peek(max(1, l.text.Buffered()))
		if errors.Is(err, io.EOF) {
			return io.EOF
		} else if err != nil {
			return readError(err)
		}
		start := 0
		if l.afterCR && chunk[0] == '\n' {
			start = 1
		}
		end := start + lineEnd(chunk[start:])
		if len(l.buf)+end-start > l.maxBytes {
			return tooLarge("line", l.maxBytes)
		}
		l.buf = appendDoubling(l.buf, chunk[start:end])
		l.afterCR = end < len(chunk) && chunk[end] == '\r'
		_, _ = l.text.Discard(min(end+1, len(chunk))) // cannot fail: it is buffered
		if end < len(chunk) {
			l.ended++
			return nil
		}
	}
}

// lineEnd returns the index of the first CR or LF, or else the length.
func lineEnd(chunk []byte) int {
	for _, end := range []byte{'\n', '\r'} {
		if i := bytes.IndexByte(chunk, end); i >= 0 {
			chunk = chunk[:i]
		}
	}
	return len(chunk)
}

// appendDoubling copies a huge line less often than append, which grows by a quarter.
func appendDoubling(buf, more []byte) []byte {
	if len(buf)+len(more) > cap(buf) {
		buf = slices.Grow(buf, len(buf)+len(more))
	}
	return append(buf, more...)
}

// document reads the rest of a pretty-printed file and yields its values.
func (l *lineReader) document(first, second record, yield func(record, error) bool) {
	whole, last := first, first.line
	var err error
	for rec := second; !errors.Is(err, io.EOF); rec, err = l.next() {
		if err == nil && len(whole.data)+rec.line-last+len(rec.data) > l.maxBytes {
			err = &lineError{first.line, tooLarge("pretty-printed file", l.maxBytes)}
		}
		if err != nil {
			yield(record{}, err)
			return
		}
		for ; last < rec.line; last++ {
			whole.data = append(whole.data, '\n')
		}
		whole.data = appendDoubling(whole.data, rec.data)
	}
	whole.values(newDecoder(whole.data))(yield)
}

// values yields the values that dec, a decoder of r.data, has left at its depth.
func (r record) values(dec *jsontext.Decoder) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		line, counted := r.line, 0
		for dec.StackDepth() == 0 || dec.PeekKind() != ']' {
			value, err := dec.ReadValue()
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				yield(record{}, r.explain(err))
				return
			}
			end := int(dec.InputOffset())
			start := end - len(value)
			line += bytes.Count(r.data[counted:start], []byte("\n"))
			counted = start
			if !yield(record{line, r.data[start:end]}, nil) {
				return
			}
		}
	}
}

func tooLarge(what string, maxBytes int) error {
	return fmt.Errorf("the %s is over the limit of %d MiB; the rest of the file was not read", what, maxBytes>>20)
}
