package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// formatVersion is the version of a journal entry.
const formatVersion = 1

// entry is one line of a journal.
type entry struct {
	Link
	content
}

// content is what an entry says. A call with no end is an intent, and the entry
// that ends it names it in Of.
type content struct {
	Start *start `json:"start,omitzero"`
	Call  *Call  `json:"call,omitzero"`
	Of    int64  `json:"of,omitzero"`
	End   *End   `json:"end,omitzero"`
	Stop  *stop  `json:"stop,omitzero"`
	// Probe is written to see whether a journal that failed works again.
	Probe bool `json:"probe,omitzero"`
}

// time returns when the entry says that it was, which one with only an outcome does not.
func (c *content) time() time.Time {
	switch {
	case c.Call != nil:
		return c.Call.Time
	case c.Start != nil:
		return c.Start.Time
	case c.Stop != nil:
		return c.Stop.Time
	}
	return time.Time{}
}

// start is a journal's first entry.
type start struct {
	Time    time.Time `json:"time"`
	Replica string    `json:"replica"`
	// After is the journal that was started before it in the same folder, so that
	// the removal of a whole journal shows.
	After string `json:"after,omitzero"`
}

// stop is a journal's last entry.
type stop struct {
	Time time.Time `json:"time"`
	// Recovered says that another process wrote it, since the journal's own had died.
	Recovered bool `json:"recovered,omitzero"`
}

// JSONOptions reads and writes records. Arguments keep the keys that they came
// with, and two of those can be the same once they are cut or masked.
var JSONOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var entryOptions = json.JoinOptions(JSONOptions, json.OmitZeroStructFields(true))

var errNewerFormat, errDamaged = errors.New("run a newer gateway"), errors.New("it is damaged")

func parseEntry(line []byte) (*entry, error) {
	e := new(entry)
	err := json.Unmarshal(line, e, JSONOptions)
	switch {
	case e.Version > formatVersion:
		return nil, fmt.Errorf("an entry is in format %d, and this gateway reads only up to %d: %w", e.Version, formatVersion, errNewerFormat)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	case e.Seq < 1 || len(e.MAC) != macLength:
		return nil, fmt.Errorf("%w: it has no number or no signature", errDamaged)
	}
	return e, nil
}

var linePrefix = `{"v":` + strconv.Itoa(formatVersion) + `,"seq":`

// seqOf returns a line's number without parsing the rest, or 0 if it cannot.
func seqOf(line []byte) int64 {
	rest, _ := bytes.CutPrefix(line, []byte(linePrefix))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, _ := strconv.ParseInt(string(digits), 10, 64)
	return seq
}

// A line ends with its signature, which covers all that comes before.
const (
	macLength  = 32 // hexadecimal digits
	macOpen    = `,"mac":"`
	macClose   = "\"}\n"
	macTrailer = len(macOpen) + macLength + len(macClose)
)

// head is the end of a chain.
type head struct {
	seq int64
	mac [macLength]byte
}

// origin returns the head of a journal with no entries. Starting from the id ties
// every entry to its journal.
func origin(id JournalID) (h head) {
	copy(h.mac[:], id.String()+id.String())
	return h
}

// signer extends chains. It is not safe for concurrent use.
type signer struct {
	keyID string
	hash  hash.Hash
	sum   [sha256.Size]byte
	link  [macLength]byte
}

func newSigner(key seal.Key) *signer {
	return &signer{keyID: key.ID, hash: hmac.New(sha256.New, key.Bytes)}
}

// sign returns the head that follows previous, for a line without its trailer.
func (s *signer) sign(previous head, signed []byte) head {
	s.link = previous.mac
	s.hash.Reset()
	s.hash.Write(s.link[:])
	s.hash.Write(signed)
	next := head{seq: previous.seq + 1}
	hex.Encode(next.mac[:], s.hash.Sum(s.sum[:0])[:macLength/2])
	return next
}

// appendLine appends the entry that follows previous. object is its content.
func (s *signer) appendLine(lines []byte, previous head, object []byte) ([]byte, head) {
	b := strconv.AppendInt(append(lines, linePrefix...), previous.seq+1, 10)
	b = append(append(append(b, `,"key":"`...), s.keyID...), `",`...)
	b = append(b, object[1:len(object)-1]...)
	next := s.sign(previous, b[len(lines):])
	return append(append(append(b, macOpen...), next.mac[:]...), macClose...), next
}
