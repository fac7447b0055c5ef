package transcripts

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A runObject is a list of messages with what is known about the run: a line
// of a trajectories file, a request body, or a result from tau-bench.
type runObject struct {
	ID       text     `json:"id"`
	Source   text     `json:"source"`
	Task     text     `json:"task"`
	Model    text     `json:"model"`
	Success  *flag    `json:"success"`
	System   content  `json:"system"`
	Messages *builder `json:"messages"`

	// From tau-bench, where a reward of 1 is success.
	TaskID text     `json:"task_id"`
	Reward text     `json:"reward"`
	Traj   *builder `json:"traj"`
}

// decodeRun reads a run object or a bare list of messages.
func decodeRun(rec record) (*Transcript, error) {
	var o runObject
	var err error
	if jsontext.Value(rec.data).Kind() == '[' {
		err = decode(rec, &o.Messages)
	} else {
		err = decode(rec, &o)
	}
	if err != nil {
		return nil, err
	}
	b := cmp.Or(o.Messages, o.Traj)
	if b == nil {
		return nil, &lineError{rec.line, errors.New(`the run has no "messages"`)}
	}
	if len(o.System.texts) > 0 {
		b.turns = slices.Insert(b.turns, 0, &turn{Entry: Entry{Kind: System, At: b.start}, texts: o.System.texts})
	}
	id := string(o.ID)
	if strings.TrimSpace(id) == "" {
		id = messagesSource + "/" + newDigest().add(rec.data).String()
	}
	run := b.transcript(id, cmp.Or(string(o.Source), messagesSource), string(o.Model))
	run.label("task", string(cmp.Or(o.Task, o.TaskID)))
	if run.Success = o.success(); run.Success != nil {
		run.label("success", strconv.FormatBool(*run.Success))
	}
	return run, nil
}

func (o *runObject) success() *bool {
	if reward, err := strconv.ParseFloat(string(o.Reward), 64); err == nil && o.Success == nil && o.Traj != nil {
		return new(reward == 1)
	}
	return (*bool)(o.Success)
}
