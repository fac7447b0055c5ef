package schemas

import (
	"errors"
	"time"
)

// Place is what an export adds to each event, to say where it stood.
type Place struct {
	Version int       `json:"v,omitzero" jsonschema:"In an export: the format version."`
	Log     string    `json:"log,omitzero" jsonschema:"In an export: the subject of the event's log."`
	Root    string    `json:"root,omitzero" jsonschema:"In an export: the id of the root run."`
	Commit  int       `json:"commit,omitzero" jsonschema:"In an export: which of its log's commits held it."`
	Event   int       `json:"event,omitzero" jsonschema:"In an export: its place among its log's events, from 1."`
	At      time.Time `json:"at,omitzero" jsonschema:"In an export: the commit's time."`
	Last    bool      `json:"last,omitzero" jsonschema:"In an export: the last event of its log."`
}

// AppendExported appends one line of an export. The event's payload must have its Data.
func AppendExported(dst []byte, place Place, e Event) ([]byte, error) {
	place.Version = FormatVersion
	fields, err := Marshal(place)
	if err == nil {
		dst, err = AppendEvent(dst, e)
	}
	if err != nil {
		return nil, err
	}
	dst[len(dst)-1] = ','
	return append(append(dst, fields[1:]...), '\n'), nil
}

// DecodeExported decodes one line of an export.
func DecodeExported(line []byte) (Place, Event, error) {
	var head struct {
		Type string `json:"type"`
		Place
	}
	switch err := Unmarshal(line, &head); {
	case head.Version > FormatVersion:
		return head.Place, nil, &VersionError{head.Version}
	case err != nil:
		return head.Place, nil, err
	case head.Version < 1 || head.Log == "" || head.At.IsZero():
		return head.Place, nil, errors.New("it is not a line of a Reins export")
	}
	e, err := DecodeEvent(head.Type, line)
	if err == nil {
		err = checkStepCodes(e)
	}
	return head.Place, e, err
}

// checkStepCodes refuses a step that the fold would not count. An export has no checksum to show an edit.
func checkStepCodes(e Event) error {
	intent, ok := e.(*StepIntent)
	if !ok {
		return nil
	}
	return errors.Join(check(intent.Kind != "", "the step has no kind"),
		checkCode("kind", intent.Kind, Kinds), checkCode("effect", intent.Effect, Effects), checkCode("role", intent.Role, Roles))
}
