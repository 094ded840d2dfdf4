package audit

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Field is a field of a record that has an index. The index stores a hash of this
// string, so it must not change.
type Field string

// The fields with an index.
const (
	FieldTrace   Field = "traceId"
	FieldCall    Field = "callId" // only of the records that are part of another's call
	FieldSession Field = "session"
	FieldEmail   Field = "email"
	FieldSubject Field = "subject"
	FieldName    Field = "name"
	FieldAddress Field = "address"
	FieldClient  Field = "client"
	FieldProfile Field = "profile"
	FieldServer  Field = "server"
	FieldOutcome Field = "outcome"
	FieldMethod  Field = "method"
)

// term is a value in a field. The zero term is the one that every record has.
type term struct {
	field Field
	value string
}

func newTerm(field Field, value string) term {
	if field == FieldEmail || field == FieldTrace {
		value = strings.ToLower(value)
	}
	return term{field, value}
}

// activity is the term of each record but the routine that was known to have gone well when it was shipped.
var activity = term{"view", "activity"}

const termCount, outcomePlace = 15, 2

// terms returns what a record is indexed by, without an outcome while it runs. One with a field and
// no value does not count. Verify works them out again, so they must not change.
func terms(c *Call, outcome wire.Outcome) [termCount]term {
	all := [...]term{
		activity, {}, {FieldOutcome, string(outcome)}, {FieldTrace, c.TraceID}, {FieldCall, c.CallID}, {FieldSession, c.Session}, newTerm(FieldEmail, c.Email),
		{FieldSubject, c.Subject}, {FieldName, c.Name}, {FieldAddress, c.Address}, {FieldClient, c.Client}, {FieldClient, product(c.Client)},
		{FieldProfile, c.Profile}, {FieldServer, c.Server}, {FieldMethod, c.Method},
	}
	if c.Routine && outcome == wire.OutcomeOK {
		all[0].value = ""
	}
	return all
}

func (t term) counts() bool { return t.value != "" || t.field == "" }

// product returns a client's name without its version, or nothing if it has none.
func product(client string) string {
	i := strings.LastIndexByte(client, ' ')
	if version := strings.TrimPrefix(client[i+1:], "v"); i > 0 && version != "" && '0' <= version[0] && version[0] <= '9' {
		return client[:i]
	}
	return ""
}

// key is the term as the database has it. Two terms can share one, so a query
// checks each record that the index leads to.
func (t term) key() int64 {
	sum := sha256.Sum256([]byte(string(t.field) + "\x00" + t.value))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// posting leads to one record.
type posting struct {
	time int64 // when it began, in microseconds since 1970
	ID
	end int64 // the entry with its outcome; 0 if it was shipped while it ran
}

func comparePostings(a, b posting) int {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.Journal, b.Journal), cmp.Compare(a.Seq, b.Seq))
}

// A row of the index holds many postings, so that a batch of records costs one
// insert for each distinct value, not one for each record and field.
const (
	maxRowPostings = 512
	// maxRowSpan is how much older than the row's newest a posting can be. Queries
	// rely on it to know which rows may still hold an earlier record.
	maxRowSpan = int64(2 * time.Second / time.Microsecond)
)

// indexRow is a row of audit_index, without its key.
type indexRow struct {
	newest   posting
	postings []byte
}

// packRows turns postings of one journal into rows. Inside a row their order does not
// matter, and they come nearly in order, so they are not sorted.
func packRows(postings []posting) (rows []indexRow) {
	for len(postings) > 0 {
		newest, oldest, n := postings[0], postings[0].time, 1
		for ; n < min(len(postings), maxRowPostings); n++ {
			p := postings[n]
			if max(newest.time, p.time)-min(oldest, p.time) > maxRowSpan {
				break
			}
			if oldest = min(oldest, p.time); p.time > newest.time {
				newest = p
			}
		}
		row, previous := indexRow{newest, make([]byte, 0, 4*n)}, newest
		for _, p := range postings[:n] {
			row.postings = binary.AppendVarint(row.postings, previous.time-p.time)
			row.postings = binary.AppendVarint(row.postings, previous.Seq-p.Seq)
			row.postings = binary.AppendVarint(row.postings, max(p.end-p.Seq, -1))
			previous = p
		}
		rows, postings = append(rows, row), postings[n:]
	}
	return rows
}

// unpack appends the row's postings to all.
func (row indexRow) unpack(all []posting) ([]posting, error) {
	p := row.newest
	for data := row.postings; len(data) > 0; {
		var deltas [3]int64
		for i := range deltas {
			value, n := binary.Varint(data)
			if n <= 0 {
				return nil, errors.New("a row of the audit index is damaged")
			}
			deltas[i], data = value, data[n:]
		}
		p.time, p.Seq, p.end = p.time-deltas[0], p.Seq-deltas[1], 0
		if deltas[2] >= 0 {
			p.end = p.Seq + deltas[2]
		}
		all = append(all, p)
	}
	return all, nil
}
