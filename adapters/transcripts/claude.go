package transcripts

import (
	"cmp"
	"errors"
	"strings"
	"time"
)

const claudeSource = "claude-code"

// claudeMarks start the texts that Claude Code writes in the user's role.
var claudeMarks = []string{
	"<system-reminder>", "<command-name>", "<command-message>", "<local-command-", "<bash-input>", "<bash-stdout>",
	"<bash-stderr>", "<ide_", "<task-notification>", "<user-prompt-submit-hook>", "[Request interrupted by user",
}

func isClaudeLine(s shape) bool {
	switch s.Type {
	case "user", "assistant":
		return s.Message == '{'
	case "summary", "file-history-snapshot", "queue-operation":
		return true
	}
	return false
}

// claudeHeader is the part of a line that is safe to read whatever its type.
type claudeHeader struct {
	Type      text `json:"type"`
	UUID      text `json:"uuid"`
	Parent    text `json:"parentUuid"`
	Session   text `json:"sessionId"`
	Agent     text `json:"agentId"`
	Sidechain flag `json:"isSidechain"`
	// ParentCall marks a sub-agent's line in the output of "claude -p".
	ParentCall text `json:"parent_tool_use_id"`
}

type claudeLine struct {
	claudeHeader
	Timestamp moment   `json:"timestamp"`
	Meta      flag     `json:"isMeta"`
	Summary   flag     `json:"isCompactSummary"`
	Message   *message `json:"message"`
}

func (h *claudeHeader) isMessage() bool { return h.Type == "user" || h.Type == "assistant" }

// claudeLog reads a Claude Code transcript. Each sub-agent in it is a run of its own.
type claudeLog struct {
	threads []*claudeThread
	byAgent map[text]*claudeThread
	agentOf map[text]text // by line uuid
	content digest        // of the lines that name no session
}

// A claudeThread is the conversation of the main agent or of a sub-agent.
type claudeThread struct {
	builder
	session, agent text
	replies        map[text]*turn // by message id
	command        *turn          // a slash command that the model may yet answer
}

func newClaudeLog() *claudeLog {
	return &claudeLog{byAgent: map[text]*claudeThread{}, agentOf: map[text]text{}, content: newDigest()}
}

func (l *claudeLog) add(rec record) error {
	var line claudeLine
	if err := decode(rec, &line); err != nil {
		// Other types of line may use the name "message" as they like.
		if line = (claudeLine{}); decode(rec, &line.claudeHeader) != nil || line.isMessage() {
			return err
		}
	}
	if line.Type == "" {
		return &lineError{rec.line, errors.New(`the line has no "type", as Claude Code's lines have`)}
	}
	agent := l.agent(&line)
	if line.UUID != "" {
		if _, again := l.agentOf[line.UUID]; again { // a resumed session repeats lines
			return nil
		}
		l.agentOf[line.UUID] = agent
	}
	if !line.isMessage() {
		return nil
	}
	if line.Session == "" {
		l.content.add(rec.data)
	}
	thread := l.thread(agent)
	if err := cmp.Or(thread.add(&line), thread.checkLength()); err != nil {
		return &lineError{rec.line, err}
	}
	return nil
}

// agent names a line's sub-agent. Releases without agent ids link its lines
// back to a first one, whose uuid serves.
func (l *claudeLog) agent(line *claudeLine) text {
	if !line.Sidechain {
		return line.ParentCall
	}
	return cmp.Or(line.Agent, l.agentOf[line.Parent], line.UUID, "sidechain")
}

func (l *claudeLog) thread(agent text) *claudeThread {
	t := l.byAgent[agent]
	if t == nil {
		t = &claudeThread{agent: agent, replies: map[text]*turn{}}
		l.byAgent[agent] = t
		l.threads = append(l.threads, t)
	}
	return t
}

func (t *claudeThread) add(line *claudeLine) error {
	// A resumed session starts with lines of the one before, so the last id is its own.
	t.session = cmp.Or(line.Session, t.session)
	m, at := line.Message, line.Timestamp.time
	switch {
	case m == nil:
		return errors.New(`the line has no "message"`)
	case line.Type == "user" && bool(line.Meta || line.Summary):
		t.hear(at, &m.Content, []string{""}) // every text has this mark
	case line.Type == "user":
		t.hearUser(at, &m.Content)
	case m.Model == "<synthetic>": // a notice from Claude Code; no model was called
		t.say(System, at, m.Content.texts...)
	default:
		return t.reply(t.turnFor(m, at), at, m)
	}
	return nil
}

func (t *claudeThread) hearUser(at time.Time, c *content) {
	t.hear(at, c, claudeMarks)
	t.command = nil
	if len(c.texts) == 1 && hasMark(c.texts[0], "<command-name>", "<command-message>") {
		t.command = t.turns[len(t.turns)-1]
	}
}

// turnFor returns the model call of a message, which has a line per content block.
func (t *claudeThread) turnFor(m *message, at time.Time) *turn {
	if t.command != nil { // the model answers it, so it was the user's prompt
		tags := t.command.texts[0]
		typed := strings.TrimSpace(between(tags, "command-name") + " " + between(tags, "command-args"))
		t.command.Kind, t.command.texts = User, []string{cmp.Or(typed, tags)}
		t.command = nil
	}
	reply := t.replies[m.ID]
	if reply == nil || m.ID == "" {
		reply = t.ask(string(m.Model), at)
		t.replies[m.ID] = reply
	}
	return reply
}

func between(s, tag string) string {
	_, s, _ = strings.Cut(s, "<"+tag+">")
	s, _, _ = strings.Cut(s, "</"+tag+">")
	return s
}

func (l *claudeLog) transcripts() []*Transcript {
	var runs []*Transcript
	for _, t := range l.threads {
		id := claudeSource + "/" + cmp.Or(string(t.session), l.content.String())
		if t.agent != "" {
			id += "/agent-" + string(t.agent)
		}
		run := t.transcript(id, claudeSource, "")
		run.label("session", string(t.session))
		run.label("subagent", string(t.agent))
		runs = append(runs, run)
	}
	return runs
}
