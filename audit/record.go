// Package audit records every exchange: first in a signed local journal, then in
// the database, where it can be searched. docs/audit.md describes the formats.
package audit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Call is what is known of an exchange before it runs.
type Call struct {
	Time         time.Time  `json:"time"`
	CallID       string     `json:"callId"` // the id of the record that this one is a part of, or its own
	Subject      string     `json:"subject"`
	Issuer       string     `json:"issuer"`
	Email        string     `json:"email"`
	Roles        []string   `json:"roles"`
	CredentialID string     `json:"credentialId"`
	Client       string     `json:"client"`
	Protocol     string     `json:"protocol"`
	Address      string     `json:"address"`
	Session      string     `json:"session"`
	Profile      string     `json:"profile"`
	Method       string     `json:"method"`
	Server       string     `json:"server"`
	Name         string     `json:"name"`
	Arguments    wire.Value `json:"arguments"`
	ArgumentsCut bool       `json:"argumentsCut,omitzero"`
	TraceID      string     `json:"traceId"`
	Replica      string     `json:"replica"`
	// Routine marks a handshake, a list, or a look at the admin API, which views for people hide if it went well.
	Routine bool `json:"routine,omitzero"`
	// Rule is the decision that let the call through. A [Record] has it in its Reason.
	Rule string `json:"rule,omitzero"`
	// Own marks a change to the gateway itself, whose arguments say what changed and are always kept.
	Own bool `json:"-"`
}

// End is how an exchange ended.
type End struct {
	Outcome      wire.Outcome `json:"outcome"`
	Reason       string       `json:"reason"`
	DurationMs   float64      `json:"durationMs"`
	ErrorCode    int          `json:"errorCode,omitzero"`
	Relayed      bool         `json:"relayed,omitzero"` // Reason has a server's own words after its first colon
	ResultBytes  int          `json:"resultBytes,omitzero"`
	ResultDigest string       `json:"resultDigest,omitzero"`
	Result       wire.Value   `json:"result,omitzero"`
	ResultCut    bool         `json:"resultCut,omitzero"`
	Count        int          `json:"count,omitzero"` // how many refusals a summary stands for
}

// Record is one exchange, as queries show it.
type Record struct {
	ID string `json:"id"`
	Call
	End
	// Withheld says that the reader may not see payloads, and that the record has some.
	Withheld bool `json:"payloadsWithheld,omitzero"`
	// Unreadable says that it is lost or damaged, and that this has only its id and its time.
	Unreadable bool `json:"unreadable,omitzero"`
	Chain      Link `json:"chain"`

	rule string // the end of Reason
}

func (r *Record) routine() bool {
	return r.Routine && (r.Outcome == wire.OutcomeOK || r.Outcome == wire.OutcomeRunning)
}

// Unquote takes a server's own words, which may repeat the arguments, out of the reason.
func (e *End) Unquote() {
	if e.Relayed {
		e.Reason, _, _ = strings.Cut(e.Reason, ": ")
		e.Relayed = false
	}
}

// Withhold takes out of the record all that a client or a server has said in it.
func (r *Record) Withhold() {
	r.Withheld = r.Arguments != nil || r.ResultDigest != "" || r.Relayed
	if r.Arguments, r.Result, r.ResultDigest = nil, nil, ""; r.Relayed {
		r.Reason = strings.TrimSuffix(r.Reason, "; "+r.rule)
		r.Unquote()
		r.Reason = strings.TrimSuffix(r.Reason+"; "+r.rule, "; ")
	}
}

// Link is the place of a record's last entry in its journal's chain.
type Link struct {
	Version int    `json:"v"`
	Seq     int64  `json:"seq"`
	KeyID   string `json:"key"`
	MAC     string `json:"mac"`
}

// JournalID identifies one run of one gateway process.
type JournalID int64

func (j JournalID) String() string { return fmt.Sprintf("%016x", int64(j)) }

func parseJournalID(text string) (JournalID, bool) {
	id, err := strconv.ParseInt(text, 16, 64)
	return JournalID(id), err == nil && JournalID(id).String() == text
}

// ID identifies a record by its journal and the number of its first entry there.
type ID struct {
	Journal JournalID
	Seq     int64
}

func (id ID) String() string { return id.Journal.String() + "-" + strconv.FormatInt(id.Seq, 10) }

// parseID returns the zero ID, which no record has, for text that is not one.
func parseID(text string) (id ID) {
	journal, seq, _ := strings.Cut(text, "-")
	id.Journal, _ = parseJournalID(journal)
	id.Seq, _ = strconv.ParseInt(seq, 10, 64)
	return id
}

// newRecord joins a call to its end. last is the call itself while it runs.
func newRecord(id ID, first, last *entry) *Record {
	r := &Record{ID: id.String(), Call: *first.Call, Outcome: wire.OutcomeRunning, Chain: last.Link}
	if last.End != nil {
		r.End = *last.End
	}
	if r.Reason != "" && r.Rule != "" {
		r.Reason += "; "
	}
	r.Reason, r.rule, r.Rule = r.Reason+r.Rule, r.Rule, ""
	r.CallID = cmp.Or(r.CallID, r.ID)
	return r
}
