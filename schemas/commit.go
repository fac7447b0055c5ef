package schemas

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	fastjson "github.com/segmentio/encoding/json"
)

// FormatVersion is the newest format of commits that this build reads, and the one it writes.
const FormatVersion = 1

// Header is the first line of a commit.
type Header struct {
	Sum     string    `json:"sum" jsonschema:"xxhash64, in hex, of the chain's sum so far and of every byte after this field."`
	Version int       `json:"v" jsonschema:"The format version."`
	Index   int       `json:"n,omitzero" jsonschema:"The commit's place in its log, from 1. A signal has none until it is read."`
	Base    bool      `json:"base,omitzero" jsonschema:"The commit restates the whole log, and starts a new chain."`
	At      time.Time `json:"at"`
	Nonce   string    `json:"nonce" jsonschema:"Lets a writer know its own commit after a time-out."`
	Lines   int       `json:"events" jsonschema:"How many lines of events follow. Lines of payloads come after them."`
}

// Commit is one message of a log: events that are stored together or not at all.
type Commit struct {
	Header
	Events []Event
	Seq    uint64 // where the store keeps it; zero until stored

	body  []byte // of a decoded commit, what Sum covers
	after uint64 // of an encoded one, the sum of the chain that it follows
}

// Signal reports whether the commit was appended without compare-and-set.
func (c *Commit) Signal() bool { return c.Index == 0 }

const (
	sumPrefix = `{"sum":"`
	sumEnd    = len(sumPrefix) + 16
)

// Encode returns the commit's bytes, chained to after. It moves the data of
// each payload out of its event and onto a line of its own.
func (c *Commit) Encode(after Chain) ([]byte, error) {
	c.Version, c.Lines, c.Sum = FormatVersion, len(c.Events), "0000000000000000"
	head, err := json.Marshal(&c.Header, plainOptions)
	if err != nil {
		return nil, err
	}
	size := len(head)
	for _, e := range c.Events {
		size += EventSize(e)
	}
	data := append(make([]byte, 0, size), head...)
	payloads := make([][]byte, 0, 4)
	for _, e := range c.Events {
		if p := e.Payload(); p != nil && p.Data != nil {
			payloads = append(payloads, p.Data)
			p.Line, p.Data = len(payloads), nil
		}
		if data, err = AppendEvent(append(data, '\n'), e); err != nil {
			return nil, err
		}
	}
	for _, line := range payloads {
		data = append(append(data, '\n'), line...)
	}
	c.after = c.seed(after)
	c.Sum = string(appendSum(data[:len(sumPrefix)], c.after, data[sumEnd:])[len(sumPrefix):])
	return data, nil
}

// EventSize guesses how many bytes an event adds to a commit.
func EventSize(e Event) int {
	size := 300 + textSize(e)
	if p := e.Payload(); p != nil {
		size += len(p.Data)
	}
	return size
}

// seed returns what the commit's checksum starts from, as the next of a chain.
func (c *Commit) seed(chain Chain) uint64 {
	if c.Signal() || c.Base {
		return 0
	}
	return chain.sum
}

func appendSum(dst []byte, seed uint64, body []byte) []byte {
	var h xxhash.Digest
	h.ResetWithSeed(seed)
	_, _ = h.Write(body) // never fails
	return hex.AppendEncode(dst, binary.BigEndian.AppendUint64(make([]byte, 0, 8), h.Sum64()))
}

// follows reports whether the commit's checksum is that of the chain's next.
func (c *Commit) follows(chain Chain) bool {
	if c.body == nil {
		return c.after == c.seed(chain)
	}
	return string(appendSum(make([]byte, 0, 16), c.seed(chain), c.body)) == c.Sum
}

// VersionError reports a commit that a later release wrote.
type VersionError struct{ Version int }

func (e *VersionError) Error() string {
	return fmt.Sprintf("it is in format version %d, and this build of Reins reads up to version %d: upgrade Reins", e.Version, FormatVersion)
}

// DecodeCommit decodes a message stored at seq. With payloads, each Payload
// gets its Data, as a slice of data, which must then never change; without,
// those lines are not looked at. The checksum is left to Chain.Extend.
func DecodeCommit(data []byte, seq uint64, payloads bool) (*Commit, error) {
	line, rest, _ := bytes.Cut(data, newline)
	c := &Commit{Seq: seq}
	var flags fastjson.ParseFlags
	if payloads {
		flags = fastjson.DontCopyString // data is kept in any case
	}
	err := decodePlain(line, &c.Header, flags)
	switch {
	case c.Version > FormatVersion:
		return nil, &VersionError{c.Version}
	case err != nil || len(line) < sumEnd || c.Version < 1 || c.Lines < 0 || c.Lines > len(rest):
		return nil, errors.New("its first line is not a commit header")
	}
	c.body, c.Events = data[sumEnd:], make([]Event, c.Lines)
	for i := range c.Events {
		line, rest, _ = bytes.Cut(rest, newline)
		if c.Events[i], err = decodeStored(line, flags); err != nil {
			return nil, err
		}
	}
	if payloads {
		return c, c.attach(bytes.Split(rest, newline))
	}
	return c, nil
}

var newline = []byte{'\n'}

func (c *Commit) attach(lines [][]byte) error {
	for _, e := range c.Events {
		if p := e.Payload(); p != nil && p.Line != 0 {
			if p.Line < 0 || p.Line > len(lines) {
				return fmt.Errorf("it has no payload line %d", p.Line)
			}
			p.Data = lines[p.Line-1]
		}
	}
	return nil
}

// Chain is how far a log has been read and checked. The zero Chain is an empty log.
type Chain struct {
	Index int       // commits so far, signals included
	At    time.Time // the latest commit's time
	sum   uint64
}

// Extend checks that c is the log's next commit, and takes it in. A signal's
// time is moved up to the chain's, so that time never runs backwards.
func (ch *Chain) Extend(c *Commit) error {
	next := ch.Index + 1
	switch {
	case c.Base:
		next = c.Index
	case c.Index > next+1:
		return fmt.Errorf("commits %d to %d are missing", next, c.Index-1)
	case c.Index > next:
		return fmt.Errorf("commit %d is missing", next)
	case c.Index < next && !c.Signal():
		return fmt.Errorf("commit %d stands where commit %d should", c.Index, next)
	}
	if !c.follows(*ch) {
		return fmt.Errorf("commit %d does not match its checksum", next)
	}
	if c.Base {
		ch.sum = 0
	}
	ch.Index, ch.sum = next, ch.sum*0x9E3779B185EBCA87+xxhash.Sum64String(c.Sum)
	if c.At.Before(ch.At) {
		c.At = ch.At
	}
	ch.At = c.At
	for _, e := range c.Events {
		if p := e.Payload(); p != nil && p.Line != 0 && p.Seq != c.Seq { // a second fold only reads
			p.Seq = c.Seq
		}
	}
	return nil
}

// SumOf returns the checksum that an encoded commit claims, or "".
func SumOf(data []byte) string {
	if len(data) < sumEnd {
		return ""
	}
	return string(data[len(sumPrefix):sumEnd])
}

// IndexOf returns the place in its log that an encoded commit claims, or zero.
func IndexOf(data []byte) int {
	line, _, _ := bytes.Cut(data, newline)
	var h Header
	if decodePlain(line, &h, 0) != nil {
		return 0
	}
	return max(h.Index, 0)
}

// PayloadLines returns the payload lines of an encoded commit, or nil if it does not decode.
func PayloadLines(data []byte) [][]byte {
	lines := bytes.Split(data, newline)
	var h Header
	if Unmarshal(lines[0], &h) != nil || h.Lines < 0 || h.Lines >= len(lines) {
		return nil
	}
	return lines[1+h.Lines:]
}

// textSize counts the text of an event that users, models and tools can make long.
func textSize(e Event) (size int) {
	var notices []Notice
	if on, ok := e.(RunEvent); ok {
		size = len(on.RunPath())
	}
	switch e := e.(type) {
	case *RunStarted:
		size += len(e.Step) + len(e.Name) + len(e.Goal)
		for key, value := range e.Labels {
			size += len(key) + len(value)
		}
	case *StepIntent:
		size, notices = size+len(e.Step)+len(e.Name), e.Notices
	case *StepResult:
		if size, notices = size+len(e.Step), e.Notices; e.Error != nil {
			size += len(e.Error.Message)
		}
	case *StepRefused:
		size += len(e.Step) + len(e.Message)
	case *ApprovalRequested:
		size += len(e.Step) + len(e.Why)
	case *RunParked:
		size += len(e.Message)
	case *RunHalted:
		size += len(e.Message)
	case *RunFinished:
		size += len(e.Message)
	}
	for _, n := range notices {
		size += len(n.Message)
	}
	return size
}
