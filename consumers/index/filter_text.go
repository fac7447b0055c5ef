package index

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reins/reins/schemas"
)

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
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a date such as 2027-01-31, an RFC 3339 time, or an age such as 2h or 7d")
}
