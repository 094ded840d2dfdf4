package audit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Verified is what a check of the whole log has found.
type Verified struct {
	// Faults has the first of each journal, the earliest first. It is empty if the log is intact.
	Faults   []*Fault `json:"faults"`
	Records  int64    `json:"records"`
	Entries  int64    `json:"entries"`
	Journals int      `json:"journals"`
	// Open is how many of the journals have no last entry, so that only a checkpoint shows where they end.
	Open int `json:"open"`
	// Removed is how many entries retention has removed, and Horizon the time before which their records began.
	Removed int64     `json:"removedEntries"`
	Horizon time.Time `json:"horizon,omitzero"`
	// Keys has, for the id of each key, the time of the last entry that it has signed.
	Keys map[string]time.Time `json:"keys"`
	// Checkpoints is how many were compared, and Unsigned how many more no secret of the gateway's has signed.
	Checkpoints int `json:"checkpoints"`
	Unsigned    int `json:"unsignedCheckpoints"`
	// Covered has the time of the latest checkpoint of each replica that has any.
	Covered map[string]time.Time `json:"covered"`
}

// Verdict says in a line what was found, for the audit record of the check.
func (v *Verified) Verdict() string {
	if len(v.Faults) > 0 {
		return "the log is not as it was written: " + v.Faults[0].Message
	}
	return fmt.Sprintf("the log is intact (records: %d, checkpoints: %d)", v.Records, v.Checkpoints)
}

// maxFaults is how many a check reports.
const maxFaults = 100

// verification is one check of one snapshot of the database.
type verification struct {
	Verified
	store       *Store
	db          database.Querier // its snapshot
	keys        keyring
	journals    []JournalID // sorted
	checkpoints map[JournalID][]Checkpoint
	ledger      *ledger
	progress    func(float64)
	expected    int64 // entries
	signedTo    int64 // the latest horizon of the cuts that are found signed
}

// Verify checks each journal's chain, compares it with checkpoints, and checks that all which
// queries go by follows from the chains. progress may be nil. An error says that it could not tell.
func (s *Store) Verify(ctx context.Context, secrets seal.Secrets, checkpoints []Checkpoint, progress func(float64)) (Verified, error) {
	tx, err := s.db.Snapshot(ctx)
	if err != nil {
		return Verified{}, s.explain(err)
	}
	defer tx.Rollback() //nolint:errcheck // it has changed nothing
	v := &verification{store: s, db: tx, keys: newKeyring(secrets), checkpoints: map[JournalID][]Checkpoint{}, progress: progress}
	v.Keys, v.Covered = map[string]time.Time{}, map[string]time.Time{}
	if progress == nil {
		v.progress = func(float64) {}
	}
	for _, c := range checkpoints {
		if checkMark(v.keys.checkpoints, c.signed(), c.signature) {
			v.Checkpoints++
			v.checkpoints[c.journal] = append(v.checkpoints[c.journal], c)
		}
	}
	v.Unsigned = len(checkpoints) - v.Checkpoints
	if len(checkpoints) > 0 && v.Checkpoints == 0 {
		return v.Verified, errUnsigned
	}
	err = v.run(ctx)
	slices.SortStableFunc(v.Faults, func(a, b *Fault) int { return a.Time.Compare(b.Time) })
	v.Faults = v.Faults[:min(len(v.Faults), maxFaults)]
	return v.Verified, s.explain(err)
}

func (v *verification) run(ctx context.Context) error {
	horizon, err := horizonOf(ctx, v.db)
	if v.ledger = newLedger(horizon); horizon > 0 {
		v.Horizon = time.UnixMicro(min(horizon, time.Now().AddDate(1000, 0, 0).UnixMicro())).UTC()
	}
	if err == nil {
		v.journals, err = collect(ctx, v.db, scanOne[JournalID],
			`SELECT id FROM audit_journals UNION SELECT journal FROM audit_blocks UNION SELECT journal FROM audit_cuts ORDER BY 1`)
	}
	if err == nil {
		err = v.db.QueryRowContext(ctx, `SELECT CAST(coalesce(sum(last_seq - coalesce(seq, 0)), 0) AS bigint) FROM audit_journals LEFT JOIN audit_cuts ON journal = id`).Scan(&v.expected)
	}
	for i := 0; i < len(v.journals) && err == nil; i++ {
		err = v.note(v.checkJournal(ctx, v.journals[i]))
	}
	for _, id := range slices.Sorted(maps.Keys(v.checkpoints)) {
		if last := slices.MaxFunc(v.checkpoints[id], bySeq); !v.has(id) {
			v.Faults = append(v.Faults, &Fault{ID{id, 1}.String(), time.Unix(last.time, 0).UTC(),
				fmt.Sprintf("the journal %v is missing, and had %d entries at the checkpoint of %s", id, last.head.seq, last.when())})
		}
	}
	if err == nil && v.Faults == nil && horizon != v.signedTo {
		v.Faults = append(v.Faults, &Fault{Message: "the table audit_cuts hides the records before " + pastTime(horizon).Format(time.RFC3339) + ", and no signed cut says so"})
	}
	if err != nil || v.Faults != nil { // the rest cannot agree with a chain that is broken
		return err
	}
	return v.note(v.checkDerived(ctx))
}

// note keeps a fault, and returns any other error.
func (v *verification) note(err error) error {
	if fault, ok := errors.AsType[*Fault](err); ok {
		v.Faults = append(v.Faults, fault)
		return nil
	}
	return err
}

func (v *verification) has(id JournalID) bool {
	_, found := slices.BinarySearch(v.journals, id)
	return found
}

func bySeq(a, b Checkpoint) int { return cmp.Compare(a.head.seq, b.head.seq) }

// The chains are about this much of the work.
const chainsShare = 0.7

func (v *verification) checkJournal(ctx context.Context, id JournalID) error {
	c, err := openChain(ctx, v.db, v.keys, id)
	if v.Journals++; err != nil {
		return err
	}
	v.signedTo, v.Removed = max(v.signedTo, c.cut.horizon), v.Removed+c.cut.head.seq
	checkpoints := slices.SortedFunc(slices.Values(v.checkpoints[id]), bySeq)
	compare := func(e *entry) error {
		for ; len(checkpoints) > 0 && checkpoints[0].head.seq <= e.Seq; checkpoints = checkpoints[1:] {
			if first := checkpoints[0]; first.head.seq == e.Seq && string(first.head.mac[:]) != e.MAC {
				return &Fault{ID{id, e.Seq}.String(), c.time, fmt.Sprintf(
					"the chain is not the one of the checkpoint of %s: entry %v, or one since the checkpoint before, was written anew by a holder of the secret", first.when(), ID{id, e.Seq})}
			}
		}
		return nil
	}
	if err := compare(&entry{Seq: c.head.seq, MAC: string(c.head.mac[:])}); err != nil {
		return err
	}
	records := v.ledger.journal(v.db, id)
	err = c.follow(ctx, v.db, func(entries []*entry) (bool, error) {
		for _, e := range entries {
			if err := cmp.Or(compare(e), records.take(ctx, e)); err != nil {
				return false, err
			} else if v.Entries++; e.Call != nil && e.Call.Time.UnixMicro() >= v.ledger.horizon {
				v.Records++
			}
		}
		v.progress(chainsShare * min(float64(v.Entries)/float64(max(v.expected, 1)), 1))
		return true, nil
	})
	for _, checkpoint := range v.checkpoints[id] {
		if at := time.Unix(checkpoint.time, 0).UTC(); c.replica != "" && at.After(v.Covered[c.replica]) {
			v.Covered[c.replica] = at
		}
	}
	if c.signer != nil && c.time.After(v.Keys[c.signer.keyID]) {
		v.Keys[c.signer.keyID] = c.time
	}
	if err != nil {
		return err
	} else if len(checkpoints) > 0 {
		last := checkpoints[len(checkpoints)-1]
		return c.broken("it is missing, and so is all up to number %d, which the checkpoint of %s has", last.head.seq, last.when())
	}
	return cmp.Or(v.checkEnds(ctx, c), records.close(ctx))
}

// checkEnds compares a chain with what the database says of its end, and looks for the journal before it.
func (v *verification) checkEnds(ctx context.Context, c *chain) error {
	var last int64
	var mac string
	var stopped bool
	err := v.db.QueryRowContext(ctx, `SELECT last_seq, last_mac, stopped FROM audit_journals WHERE id = $1`, c.cut.journal).Scan(&last, &mac, &stopped)
	if !stopped {
		v.Open++
	}
	switch earlier, named := parseJournalID(c.earlier); {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return err
	case last > c.head.seq:
		return c.broken("it is missing, and so is all up to number %d", last)
	case stopped && !c.stopped && c.signer != nil:
		return c.broken("it is missing, and so is all up to the journal's last")
	case last != c.head.seq || mac != string(c.head.mac[:]) || c.stopped && !stopped:
		return &Fault{ID{c.cut.journal, c.head.seq}.String(), c.time, fmt.Sprintf("the journal %v ends with entry number %d, and its row in the table audit_journals is missing or says otherwise", c.cut.journal, c.head.seq)}
	case named && !v.has(earlier) && !v.comes(ctx, earlier, c.time):
		return &Fault{ID{earlier, 1}.String(), c.time, fmt.Sprintf("the journal %v is missing, which the journal %v names as the one before it", earlier, c.cut.journal)}
	}
	return nil
}

// comes reports whether a journal is only not shipped yet: two that start together can be shipped in either order.
func (v *verification) comes(ctx context.Context, id JournalID, named time.Time) bool {
	for try := 0; try < 20 && time.Since(named) < time.Minute && wire.Sleep(ctx, 100*time.Millisecond); try++ {
		if h, _, err := v.store.shipped(ctx, id); err == nil && h.seq > 0 {
			return true
		}
	}
	return false
}
