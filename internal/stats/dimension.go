package stats

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// Dimension is something to group runs by.
type Dimension string

// The dimensions. See also Label.
const (
	Agent   Dimension = "agent" // a child that names none has its parent's
	Version Dimension = "version"
	Tenant  Dimension = "tenant"
	Labels  Dimension = "label" // all of a run's labels together
	Model   Dimension = "model"
	Tool    Dimension = "tool"
	Hour    Dimension = "hour" // periods go by when a tree's root started
	Day     Dimension = "day"
	Week    Dimension = "week"
	Month   Dimension = "month"
)

var dimensions = []Dimension{Agent, Version, Tenant, Labels, Model, Tool, Hour, Day, Week, Month}

// Label groups by the value of one label.
func Label(key string) Dimension { return Labels + ":" + Dimension(key) }

// ParseDimensions reads names such as "agent", "label:customer" and "month".
func ParseDimensions(names []string) ([]Dimension, error) {
	var by []Dimension
	for _, name := range names {
		name, key, keyed := strings.Cut(strings.Replace(name, "=", ":", 1), ":")
		if strings.EqualFold(strings.TrimSpace(name), "period") {
			return nil, errors.New("say which period: hour, day, week or month")
		}
		d, err := schemas.ParseCode("dimension", name, dimensions)
		if key = strings.TrimSpace(key); err != nil {
			return nil, fmt.Errorf("%w, or label:KEY", err)
		} else if keyed && (d != Labels || key == "") {
			return nil, errors.New("only a label has a key, as in label:customer")
		} else if keyed {
			d = Label(key)
		}
		if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	if slices.Contains(by, Model) && slices.Contains(by, Tool) {
		return nil, errors.New("a step calls a model or a tool, never both: group by one of them")
	}
	return by, nil
}

// of returns a run's value. Models and tools belong to steps, so for them it is empty.
func (d Dimension) of(s *schemas.Summary, zone *time.Location) string {
	switch d {
	case Agent:
		return s.Agent
	case Version:
		return s.Version
	case Tenant:
		return s.Tenant
	case Model, Tool:
		return ""
	case Hour:
		return s.Started.In(zone).Format("2006-01-02 15:00")
	case Day:
		return s.Started.In(zone).Format(time.DateOnly)
	case Week:
		year, week := s.Started.In(zone).ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	case Month:
		return s.Started.In(zone).Format("2006-01")
	case Labels:
		pairs := slices.Sorted(maps.Keys(s.Labels))
		for i, key := range pairs {
			pairs[i] += "=" + labelValue(s, key)
		}
		return strings.Join(pairs, ", ")
	}
	return labelValue(s, strings.TrimPrefix(string(d), string(Label(""))))
}

func labelValue(s *schemas.Summary, key string) string {
	if s.Labels[key] != "" && secrets.Named([]byte(key)) {
		return secrets.Mask
	}
	return s.Labels[key]
}
