package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// Fault is a place at which the log is not as it was written.
type Fault struct {
	// Entry is where it is: a record's id, unless it is an entry that ends one, or starts or ends a journal.
	Entry string `json:"entry"`
	// Time is that of the record, or of the last one before it.
	Time    time.Time `json:"time,omitzero"`
	Message string    `json:"message"`
}

func (f *Fault) Error() string { return f.Message }

// keyring is the keys that check a log.
type keyring struct{ chain, checkpoints, cuts seal.Keys }

func newKeyring(secrets seal.Secrets) keyring {
	return keyring{secrets.Keys(seal.AuditChain), secrets.Keys(seal.Checkpoints), secrets.Keys(seal.AuditCuts)}
}

// chain follows the entries of one journal, from where retention has cut it.
type chain struct {
	keys    keyring
	cut     cut
	keyID   string  // of its first entry: a journal has one key, so that an old one cannot rewrite a newer journal's end
	signer  *signer // nil until an entry is read
	head    head
	earlier string    // the journal before it
	time    time.Time // the last that an entry had
	replica string
	stopped bool
}

func openChain(ctx context.Context, db database.Querier, keys keyring, journal JournalID) (*chain, error) {
	cut, found, err := cutOf(ctx, db, journal)
	c := &chain{keys: keys, cut: cut, head: cut.head, earlier: cut.earlier, keyID: cut.keyID}
	if err == nil && found && !checkMark(keys.cuts, cut.signed(), cut.signature) {
		c.head.seq = 0
		err = c.broken("it and all up to number %d are said to be removed by retention, and neither the secret nor a previous one has signed that. "+
			"A revoked one does not count: a gateway signs anew the cuts of those in previousSecrets when it starts", cut.head.seq)
	}
	return c, err
}

func (c *chain) broken(format string, args ...any) *Fault {
	id := ID{c.cut.journal, c.head.seq + 1}
	return &Fault{id.String(), c.time, fmt.Sprintf("the chain is broken at entry %v: %s", id, fmt.Sprintf(format, args...))}
}

// follow gives each block's entries to take, once they are found intact, for as long as take wants more.
func (c *chain) follow(ctx context.Context, db database.Querier, take func([]*entry) (more bool, _ error)) error {
	var b openBlock
	var entries []*entry
	for stored, err := range blocksOf(ctx, db, ID{c.cut.journal, math.MinInt64}) {
		switch {
		case errors.Is(err, errInexact):
			return c.broken("in one of the next blocks, %v", err)
		case err != nil:
			return err
		case stored.first <= c.head.seq:
			return c.broken("entries from number %d on are stored a second time", stored.first)
		case stored.first > c.head.seq+1:
			return c.broken("it is missing, and so is all up to number %d", stored.first-1)
		}
		if err := b.unpack(c.cut.journal, stored); err != nil {
			return c.broken("its block cannot be unpacked: %v", err)
		}
		entries = entries[:0]
		for _, line := range b.lines {
			e, err := c.check(line)
			if err != nil {
				return err
			}
			entries = append(entries, e)
		}
		if more, err := take(entries); err != nil || !more {
			return err
		}
	}
	return nil
}

func (c *chain) check(line []byte) (*entry, error) {
	e, err := parseEntry(line)
	if err != nil {
		return nil, c.broken("it cannot be read: %v", err)
	}
	key, known := c.keys.chain.Find(e.KeyID)
	switch {
	case e.Seq != c.head.seq+1:
		return nil, c.broken("entry number %d stands in its place", e.Seq)
	case c.keyID != "" && c.keyID != e.KeyID:
		return nil, c.broken("it is signed with another key than the entry before it")
	case !known:
		id := ID{c.cut.journal, e.Seq}
		return nil, &Fault{id.String(), e.time(), fmt.Sprintf("entry %v cannot be checked, since no secret of this config gives its key %+.20q: "+
			"an earlier secret belongs in previousSecrets or revokedSecrets, and during a rotation only a replica with the new one can verify", id, e.KeyID)}
	case c.signer == nil:
		c.keyID, c.signer = key.ID, newSigner(key)
	}
	signed := line[:max(len(line)-macTrailer, 0)]
	next := c.signer.sign(c.head, signed)
	if !bytes.Equal(line[len(signed):], slices.Concat([]byte(macOpen), next.mac[:], []byte(macClose))) {
		if e.Of != 0 {
			return nil, c.broken("it was changed or inserted after it was signed, and is the outcome of the record %v", ID{c.cut.journal, e.Of})
		}
		return nil, c.broken("it was changed or inserted after it was signed")
	}
	if c.head, c.stopped = next, e.Stop != nil; e.Start != nil {
		c.earlier, c.replica = e.Start.After, e.Start.Replica
	} else if e.Call != nil {
		c.replica = e.Call.Replica
	}
	if t := e.time(); !t.IsZero() {
		c.time = t
	}
	return e, nil
}
