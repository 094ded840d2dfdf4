package audit

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// Verified is how much of the log was found intact.
type Verified struct {
	Journals, Entries int64
}

// Verify checks the chain of every journal in the database. The error names the
// first entry that is not as it was written.
func (s *Store) Verify(ctx context.Context, secret string) (Verified, error) {
	ids, err := collect(ctx, s.db, scanOne[JournalID], `SELECT id FROM audit_journals UNION SELECT journal FROM audit_blocks ORDER BY 1`)
	var done Verified
	if err != nil {
		return done, err
	}
	verifiers := map[JournalID]*verifier{}
	for _, id := range ids {
		v := &verifier{signer: newSigner(secret), journals: ids, id: id, head: origin(id)}
		verifiers[id] = v
		if err := v.run(ctx, s); err != nil {
			return done, err
		}
		done.Journals, done.Entries = done.Journals+1, done.Entries+v.head.seq
	}
	// Queries go by the index, and would not show a record that it has lost.
	for p, err := range s.postings(ctx, &Filter{}) {
		if err != nil {
			return done, err
		} else if v := verifiers[p.Journal]; v != nil && p.Seq <= v.head.seq {
			v.unindexed--
		}
	}
	for _, id := range ids {
		if n := verifiers[id].unindexed; n != 0 {
			return done, fmt.Errorf("the index is damaged: it differs by %d records from the journal %v", max(n, -n), id)
		}
	}
	return done, nil
}

// verifier follows one journal's chain.
type verifier struct {
	*signer
	journals []JournalID
	id       JournalID
	head     head
	// unindexed counts its records, less those that the index has.
	unindexed int
}

func (v *verifier) broken(format string, args ...any) error {
	return fmt.Errorf("the chain is broken at entry %v: %s", ID{v.id, v.head.seq + 1}, fmt.Sprintf(format, args...))
}

func (v *verifier) run(ctx context.Context, s *Store) error {
	shipped, _, err := s.shipped(ctx, v.id)
	if err != nil {
		return err
	}
	var open openBlock
	for after := int64(-1 << 63); ; {
		blocks, err := collect(ctx, s.db, func(rows *sql.Rows) (b block, err error) {
			err = rows.Scan(&b.first, &b.entries)
			return b, err
		}, `SELECT first_seq, entries FROM audit_blocks WHERE journal = $1 AND first_seq > $2 ORDER BY first_seq LIMIT 64`, v.id, after)
		if err != nil {
			return err
		}
		if blocks == nil {
			break
		}
		for _, b := range blocks {
			if after = b.first; b.first != v.head.seq+1 {
				return v.broken("the next stored entry is number %d", b.first)
			}
			if err := open.unpack(b.entries); err != nil {
				return v.broken("its block cannot be unpacked: %v", err)
			}
			for _, line := range open.lines {
				if err := v.check(line); err != nil {
					return err
				}
			}
		}
	}
	if v.head.seq < shipped.seq {
		return v.broken("it is missing, and so is all up to number %d", shipped.seq)
	}
	return nil
}

func (v *verifier) check(line []byte) error {
	signed := line[:max(len(line)-macTrailer, 0)]
	next := v.sign(v.head, signed)
	intact := bytes.Equal(line[len(signed):], slices.Concat([]byte(macOpen), next.mac[:], []byte(macClose)))
	if !intact || next.seq == 1 {
		e, err := parseEntry(line)
		switch {
		case err != nil:
			return v.broken("it cannot be read: %v", err)
		case e.Seq != next.seq:
			return v.broken("entry number %d stands in its place", e.Seq)
		case e.KeyID != v.keyID:
			return v.broken("it is signed with the key %.20q, and this secret gives the key %q", e.KeyID, v.keyID)
		case !intact:
			return v.broken("it was changed after it was signed")
		case e.Start != nil:
			if after, ok := parseJournalID(e.Start.After); ok && !slices.Contains(v.journals, after) {
				return v.broken("the journal before it, %v, is missing", after)
			}
		}
	}
	if _, rest, _ := bytes.Cut(line, []byte(`",`)); bytes.HasPrefix(rest, []byte(`"call":`)) { // which follows the key id
		v.unindexed++
	}
	v.head = next
	return nil
}
