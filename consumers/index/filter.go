package index

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/schemas"
)

// Filter selects runs. Every field that is set must match.
type Filter struct {
	Status []schemas.Status // any of these
	Reason []schemas.Reason // any of these
	Tenant string
	Agent  string
	Labels map[string]string // all of these
	Since  time.Time         // started at or after
	Until  time.Time         // started before
	Roots  bool              // leave out children
	Limit  int               // the newest this many; zero for all
}

// Match reports whether the filter selects a run.
func (f *Filter) Match(s *schemas.Summary) bool {
	for key, value := range f.Labels {
		if has, ok := s.Labels[key]; !ok || has != value {
			return false
		}
	}
	return (len(f.Status) == 0 || slices.Contains(f.Status, s.Status)) &&
		(len(f.Reason) == 0 || slices.Contains(f.Reason, s.Reason)) &&
		(f.Tenant == "" || f.Tenant == s.Tenant) && (f.Agent == "" || f.Agent == s.Agent) &&
		!s.Started.Before(f.Since) && (f.Until.IsZero() || s.Started.Before(f.Until)) &&
		(!f.Roots || s.Parent == "")
}

// clues returns sets of text. The JSON of a summary that matches holds one of each set.
func (f *Filter) clues() (all [][][]byte) {
	add := func(oneOf [][]byte) {
		if len(oneOf) > 0 {
			all = append(all, oneOf)
		}
	}
	add(members("status", f.Status...))
	add(members("reason", f.Reason...))
	if f.Agent != "" {
		add(members("agent", f.Agent))
	}
	for key, value := range f.Labels {
		add(members(key, value))
	}
	return all
}

// members returns a name with each value, as they stand in a JSON object.
func members[T ~string](name string, values ...T) (all [][]byte) {
	for _, value := range values {
		object, _ := schemas.Marshal(map[string]T{name: value}) // strings always encode
		all = append(all, object[1:len(object)-1])
	}
	return all
}

// Set narrows the filter by a condition as people write it, in a flag or a URL.
// name is status, reason, tenant, agent, label, since or until.
func (f *Filter) Set(name, text string) (err error) {
	switch name {
	case "status":
		return schemas.AddCodes(&f.Status, name, text, schemas.Statuses)
	case "reason":
		return schemas.AddCodes(&f.Reason, name, text, schemas.Reasons)
	case "tenant":
		f.Tenant = text
	case "agent":
		f.Agent = text
	case "label":
		key, value, ok := strings.Cut(text, "=")
		if _, twice := f.Labels[key]; !ok || key == "" || twice {
			return errors.New("write KEY=VALUE, once for each key")
		}
		if f.Labels == nil {
			f.Labels = map[string]string{}
		}
		f.Labels[key] = value
	case "since":
		f.Since, err = ParseMoment(text)
	case "until":
		f.Until, err = ParseMoment(text)
	default:
		return fmt.Errorf("runs have no filter %q", name)
	}
	if text == "" {
		return errors.New("it is empty")
	}
	return err
}

// ParseMoment reads a date, a time or an age. A time without a zone is local.
func ParseMoment(text string) (time.Time, error) {
	if age, err := schemas.ParseDuration(text); err == nil {
		return time.Now().Add(-age), nil
	} else if _, lowerErr := schemas.ParseDuration(strings.ToLower(text)); lowerErr == nil {
		return time.Time{}, err // which says why the capital is ambiguous
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a date such as 2027-01-31, an RFC 3339 time, or an age such as 2h or 7d")
}
