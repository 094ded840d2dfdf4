package audit

import (
	"bufio"
	"context"
	"crypto/hmac"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A mark is a signed statement about a journal that stands outside its chain.

// signMark returns KEY-ID.SIGNATURE.
func signMark(key seal.Key, text string) string { return key.ID + "." + key.Digest([]byte(text)) }

func checkMark(keys seal.Keys, text, signature string) bool {
	id, _, _ := strings.Cut(signature, ".")
	key, known := keys.Find(id)
	return known && hmac.Equal([]byte(signature), []byte(signMark(key, text)))
}

// Checkpoint says how far a journal had come at some time. Kept away from the database,
// it shows what was removed from the end of a chain, which the chain cannot.
type Checkpoint struct {
	journal   JournalID
	head      head
	time      int64 // in seconds since 1970
	signature string
}

func newCheckpoint(key seal.Key, journal JournalID, h head) Checkpoint {
	c := Checkpoint{journal: journal, head: h, time: time.Now().Unix()}
	c.signature = signMark(key, c.signed())
	return c
}

func (c Checkpoint) signed() string {
	return fmt.Sprintf("mgc1.%v.%d.%s.%d", c.journal, c.head.seq, c.head.mac[:], c.time)
}

func (c Checkpoint) String() string { return c.signed() + "." + c.signature }

func (c Checkpoint) when() string { return time.Unix(c.time, 0).UTC().Format(time.RFC3339) }

var checkpointText = regexp.MustCompile(`mgc1\.([0-7][0-9a-f]{15})\.(\d{1,18})\.([0-9a-f]{32})\.(\d{1,12})\.([0-9a-f]{8}\.[0-9a-f]{32})`)

// ReadCheckpoints finds the checkpoints in any text, such as a log in any format.
func ReadCheckpoints(text io.Reader) (all []Checkpoint, _ error) {
	for lines := bufio.NewReader(text); ; {
		line, err := lines.ReadString('\n')
		for _, parts := range checkpointText.FindAllStringSubmatch(line, -1) {
			c := Checkpoint{signature: strings.Clone(parts[5])}
			c.journal, _ = parseJournalID(parts[1])
			c.head.seq, _ = strconv.ParseInt(parts[2], 10, 64)
			c.time, _ = strconv.ParseInt(parts[4], 10, 64)
			copy(c.head.mac[:], parts[3])
			all = append(all, c)
		}
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// cut says that retention has removed a journal's entries up to head, and where its chain goes on.
type cut struct {
	journal   JournalID
	head      head
	keyID     string // of the journal
	earlier   string // the journal that its first entry named
	horizon   int64  // every record that is gone began before it
	signature string // empty if nothing is removed
}

func (c cut) signed() string {
	return fmt.Sprintf("cut1.%v.%d.%s.%d.%s.%s", c.journal, c.head.seq, c.head.mac[:], c.horizon, c.keyID, c.earlier)
}

func cutOf(ctx context.Context, db database.Querier, journal JournalID) (c cut, found bool, _ error) {
	var mac string
	c.journal = journal
	err := db.QueryRowContext(ctx, `SELECT seq, mac, key_id, earlier, horizon, signature FROM audit_cuts WHERE journal = $1`, journal).
		Scan(&c.head.seq, &mac, &c.keyID, &c.earlier, &c.horizon, &c.signature)
	if errors.Is(err, sql.ErrNoRows) {
		return cut{journal: journal, head: origin(journal)}, false, nil
	}
	copy(c.head.mac[:], mac)
	return c, true, err
}

// horizonOf returns the time before which records are past their retention, in microseconds since 1970.
func horizonOf(ctx context.Context, db database.Querier) (horizon int64, err error) {
	err = db.QueryRowContext(ctx, `SELECT coalesce(max(horizon), 0) FROM audit_cuts`).Scan(&horizon)
	return min(max(horizon, 0), endOfTime), err
}

var errUnsigned = wire.Errorf(wire.CodeInvalidParams, "none of the checkpoints is signed with a secret of this gateway's")
