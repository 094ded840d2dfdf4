package audit

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Filter selects records. Its zero value selects all, oldest first.
type Filter struct {
	ID           string // of the one record
	Equal        map[Field]string
	Text         string    // in the arguments, in any case
	Since, Until time.Time // Since is included, Until is not
	NewestFirst  bool
	HideRoutine  bool
	// Progress, unless it is nil, is told now and then how much of the time is gone through, from 0 to 1.
	Progress func(float64)

	after *posting // where the page before has ended
}

// Fields lists those that a filter can name.
var Fields = []Field{
	FieldSubject, FieldEmail, FieldServer, FieldName, FieldMethod, FieldOutcome, FieldSession,
	FieldClient, FieldAddress, FieldTrace, FieldCall, FieldProfile,
}

// ParseFilter reads the parameters of a query, of which it leaves others to the caller. An empty one is not there.
func ParseFilter(query url.Values, others ...string) (f Filter, _ error) {
	f.Equal = map[Field]string{}
	known := append([]string{"q", "since", "until", "routine"}, others...)
	for _, field := range Fields {
		known = append(known, string(field))
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		var err error
		switch value := query.Get(name); {
		case !slices.Contains(known, name): // a misspelt filter would select everything
			err = errors.New("is not a parameter: " + config.Suggest(name, known))
		case len(query[name]) > 1:
			err = errors.New("is given twice, and takes one value")
		case value != "":
			err = f.set(name, value)
		}
		if err != nil {
			return f, wire.Errorf(wire.CodeInvalidParams, "%+.40q %v", name, err)
		}
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return f, wire.Errorf(wire.CodeInvalidParams, "since must be before until, which is not included: for one day, give the next as until")
	}
	return f, nil
}

func oneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("cannot be %+.40q: %s", value, config.Suggest(value, choices))
}

// outcomeGroups has the words that stand for several outcomes.
var outcomeGroups = map[string][]wire.Outcome{
	"refused": refusals,
	"failed":  {wire.OutcomeToolError, wire.OutcomeError, wire.OutcomeTimeout, wire.OutcomeUnknown},
}

func (f *Filter) set(name, value string) (err error) {
	switch name {
	case "id":
		f.ID = value
	case "q":
		f.Text = value
	case "since":
		f.Since, err = ParseTime(value)
	case "until":
		f.Until, err = ParseTime(value)
	case "routine":
		f.HideRoutine, err = value == "hide", oneOf(value, "show", "hide")
	case "order":
		f.NewestFirst, err = value == "newest", oneOf(value, "newest", "oldest")
	case "cursor":
		f.after, err = parseCursor(value)
	case string(FieldOutcome):
		names := slices.Sorted(maps.Keys(outcomeGroups))
		for _, outcome := range wire.Outcomes {
			names = append(names, string(outcome))
		}
		for one := range strings.SplitSeq(value, ",") {
			err = cmp.Or(err, oneOf(one, names...))
		}
	}
	if slices.Contains(Fields, Field(name)) {
		f.Equal[Field(name)] = value
	}
	return err
}

// ParseTime reads a point in time: how long ago, a date, or a timestamp.
func ParseTime(text string) (time.Time, error) {
	var ago config.Span
	if ago.UnmarshalText([]byte(text)) == nil {
		return time.Now().Add(-time.Duration(ago)), nil
	}
	if strings.Contains(text, "T") { // in a URL, the + of a zone arrives as a space
		text = strings.Replace(text, " ", "+", 1)
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("must be how long ago, such as 2h or 7d, a date in UTC such as 2027-01-31, or a time such as 2027-01-31T09:00:00+01:00")
}

const cursorVersion = 1

func (p posting) cursor() string {
	data, _ := binary.Append([]byte{cursorVersion}, binary.BigEndian, []int64{p.time, int64(p.Journal), p.Seq}) // which takes any numbers
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseCursor(text string) (*posting, error) {
	var numbers [3]int64
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil && len(data) == 1+binary.Size(numbers) && data[0] == cursorVersion {
		_, _ = binary.Decode(data[1:], binary.BigEndian, &numbers)
		if max(numbers[0], -numbers[0]) < endOfTime {
			return &posting{time: numbers[0], ID: ID{JournalID(numbers[1]), numbers[2]}}, nil
		}
	}
	return nil, errors.New("is not the nextCursor of an earlier page")
}

// terms returns sets of terms. A record is selected if it has one of each set, and cannot have two.
func (f *Filter) terms() (all [][]term) {
	for _, field := range Fields {
		if value := f.Equal[field]; value != "" && field != FieldOutcome {
			all = append(all, []term{newTerm(field, value)})
		}
	}
	var outcomes []term
	words := strings.Split(f.Equal[FieldOutcome], ",")
	for _, outcome := range wire.Outcomes {
		if slices.ContainsFunc(words, func(word string) bool {
			return word == string(outcome) || slices.Contains(outcomeGroups[word], outcome)
		}) {
			outcomes = append(outcomes, term{FieldOutcome, string(outcome)})
		}
	}
	if outcomes != nil {
		all = append(all, outcomes)
	}
	if f.HideRoutine {
		all = append(all, []term{activity})
	}
	return all
}

// matcher is a filter, prepared for many records.
type matcher struct {
	*Filter
	wanted  [][]term
	needles [][]byte // Text without the spaces of indented JSON, as it is, and as JSON has it inside a string
}

func (f *Filter) matcher() *matcher {
	m := &matcher{Filter: f, wanted: f.terms()}
	if text := strings.ToLower(f.Text); text != "" {
		quoted := wire.Quote(text)
		m.needles = slices.CompactFunc([][]byte{[]byte(strings.ReplaceAll(text, `": `, `":`)), []byte(text), quoted[1 : len(quoted)-1]}, bytes.Equal)
	}
	return m
}

func (m *matcher) hasText(json []byte) bool {
	if m.needles == nil {
		return true
	}
	json = bytes.ToLower(json)
	return slices.ContainsFunc(m.needles, func(needle []byte) bool { return bytes.Contains(json, needle) })
}

// mayMatch rules out most entries of a search without parsing them.
func (m *matcher) mayMatch(line []byte) bool {
	if m.needles == nil {
		return true
	}
	_, arguments, found := bytes.Cut(line, []byte(`"arguments":`))
	return found && m.hasText(arguments)
}

func (m *matcher) matches(r *Record) bool {
	has := terms(&r.Call, r.Outcome)
	for _, set := range m.wanted {
		if !slices.ContainsFunc(set, func(t term) bool { return slices.Contains(has[:], t) }) {
			return false
		}
	}
	return (!m.HideRoutine || !r.routine()) && (m.ID == "" || m.ID == r.ID) && m.hasText(r.Arguments)
}
