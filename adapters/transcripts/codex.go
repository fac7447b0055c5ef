package transcripts

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const codexSource = "codex"

// codexMarks start the texts that Codex writes in the user's role.
var codexMarks = []string{
	"<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>",
	"<user_shell_command>", "<skill>", "<subagent_notification>",
}

func isCodexType(t text) bool {
	return t == "session_meta" || t == "response_item" || t == "event_msg" || t == "turn_context"
}

// codexLine is a line whose payload is read as P.
type codexLine[P any] struct {
	Type      text   `json:"type"`
	Timestamp moment `json:"timestamp"`
	Payload   P      `json:"payload"`
}

// codexHeader is the part of a payload that is safe to read whatever its type.
type codexHeader struct {
	Type  text `json:"type"`
	ID    text `json:"id"`
	Model text `json:"model"`
}

type codexSession struct {
	Instructions text `json:"instructions"`
	Base         struct {
		Text text `json:"text"`
	} `json:"base_instructions"`
}

// A codexItem is an item of the Responses API.
type codexItem struct {
	function
	Type    text      `json:"type"`
	Role    text      `json:"role"`
	Content content   `json:"content"`
	CallID  text      `json:"call_id"`
	Action  arguments `json:"action"`
	Output  content   `json:"output"`
}

type codexTokenCount struct {
	Info *struct {
		Total counts `json:"total_token_usage"`
		Last  *usage `json:"last_token_usage"`
	} `json:"info"`
}

// codexLog reads a Codex rollout.
//
// A rollout does not mark where a model call starts or ends. Some releases
// write a call's usage before its items and some after, and all repeat it. So
// each change of the running total is one call, and goes with the items beside it.
type codexLog struct {
	builder
	session, model text
	content        digest // of the lines before the session is named
	total          counts

	open       *turn // the latest model call, until something ends it
	usageFirst bool  // open began with its usage, so the next usage ends it
	answered   bool  // a tool has answered open
}

func newCodexLog() *codexLog { return &codexLog{content: newDigest()} }

func (l *codexLog) add(rec record) error {
	var line codexLine[codexHeader]
	if err := decode(rec, &line); err != nil {
		return err
	}
	if l.session == "" {
		l.content.add(rec.data)
	}
	var err error
	switch {
	case line.Type == "":
		err = &lineError{rec.line, errors.New(`the line has no "type", as Codex's lines have`)}
	case line.Type == "session_meta" && l.session == "": // a fork repeats its parent's after its own
		l.session = line.Payload.ID
		err = withPayload(rec, l.addSession)
	case line.Type == "turn_context":
		l.model, l.open = cmp.Or(line.Payload.Model, l.model), nil
	case line.Type == "compacted":
		l.open = nil
	case line.Type == "response_item":
		err = withPayload(rec, l.addItem)
	case line.Type == "event_msg" && line.Payload.Type == "token_count":
		err = withPayload(rec, l.addUsage)
	}
	if err == nil && l.checkLength() != nil {
		err = &lineError{rec.line, errTooLong}
	}
	return err
}

func withPayload[P any](rec record, add func(time.Time, *P)) error {
	var line codexLine[P]
	err := decode(rec, &line)
	if err == nil {
		add(line.Timestamp.time, &line.Payload)
	}
	return err
}

func (l *codexLog) addSession(at time.Time, s *codexSession) {
	l.see(at)
	if instructions := cmp.Or(s.Base.Text, s.Instructions); instructions != "" {
		l.say(System, at, string(instructions))
	}
}

func (l *codexLog) addItem(at time.Time, item *codexItem) {
	switch item.Type {
	case "message":
		l.addMessage(at, item)
	case "reasoning", "web_search_call": // the provider runs the search
		l.answer(l.turnForItem(at), at, nil)
	case "function_call", "custom_tool_call":
		l.answer(l.turnForItem(at), at, nil, item.call(item.CallID))
	case "local_shell_call":
		l.answer(l.turnForItem(at), at, nil, call{string(item.CallID), "local_shell", item.Action})
	case "function_call_output", "custom_tool_call_output":
		output := item.Output.String()
		failed, took := codexOutcome(output)
		l.answered = true
		if entry := l.settle(at, result{id: string(item.CallID), text: output, failed: failed}); entry != nil {
			l.backdate(entry, took)
		}
	}
}

func (l *codexLog) addMessage(at time.Time, item *codexItem) {
	switch item.Role {
	case "assistant":
		l.answer(l.turnForItem(at), at, item.Content.texts)
	case "user":
		l.open = nil
		l.hear(at, &item.Content, codexMarks)
	default:
		l.say(System, at, item.Content.texts...)
	}
}

func (l *codexLog) turnForItem(at time.Time) *turn {
	if l.open == nil || !l.usageFirst && (l.answered || l.open.Tokens != nil) {
		l.begin(at, false)
	}
	return l.open
}

func (l *codexLog) begin(at time.Time, usageFirst bool) {
	l.open, l.usageFirst, l.answered = l.ask(string(l.model), at), usageFirst, false
	l.answer(l.open, at, nil)
}

func (l *codexLog) addUsage(at time.Time, event *codexTokenCount) {
	info := event.Info
	if info == nil || info.Total == l.total && l.total != (counts{}) {
		return
	}
	tokens := info.Last.tokens()
	if info.Last == nil {
		tokens = new(combine(info.Total.tokens(), l.total.tokens(), func(now, before int64) int64 { return max(now-before, 0) }))
	}
	l.total = info.Total
	if tokens == nil || tokens.Total() == 0 {
		return
	}
	if l.open == nil || l.open.Tokens != nil {
		l.begin(at, true)
	}
	l.open.use(tokens)
}

// backdate moves a command's time from the model call to the tool call, for
// releases that write both only when the command has ended.
func (l *codexLog) backdate(entry *Entry, took time.Duration) {
	if l.open != nil && l.usageFirst && took > entry.Latency {
		shift := min(took-entry.Latency, l.open.Latency)
		l.open.Latency -= shift
		entry.At, entry.Latency = entry.At.Add(-shift), took
	}
}

// codexExit matches the header that Codex puts before a failed command's output.
var codexExit = regexp.MustCompile(`\A(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) -?[1-9]`)

// codexOutcome reads what Codex itself wrote around a tool's output.
func codexOutcome(output string) (failed bool, took time.Duration) {
	var wrapped struct {
		Metadata struct {
			ExitCode float64 `json:"exit_code"`
			Seconds  float64 `json:"duration_seconds"`
		} `json:"metadata"`
	}
	if strings.HasPrefix(output, "{") && json.Unmarshal([]byte(output), &wrapped, lenient) == nil {
		const year = 365 * 24 * 3600
		return wrapped.Metadata.ExitCode != 0, time.Duration(min(max(wrapped.Metadata.Seconds, 0), year) * float64(time.Second))
	}
	return codexExit.MatchString(output) || strings.HasPrefix(output, "apply_patch verification failed"), 0
}

func (l *codexLog) transcripts() []*Transcript {
	if len(l.turns) == 0 {
		return nil
	}
	run := l.transcript(codexSource+"/"+cmp.Or(string(l.session), l.content.String()), codexSource, "")
	run.label("session", string(l.session))
	return []*Transcript{run}
}
