package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// retain removes what is past the retention, if there is one and it is time to look.
func (l *Log) retain(ctx context.Context) error {
	retention := time.Duration(l.settings.Load().Retention)
	pause := time.Hour
	if l.unpruned != nil {
		pause /= 12
	}
	if l.prepared() && (time.Since(l.pruned) >= pause || retention != l.retention) {
		l.pruned, l.retention, l.unpruned = time.Now(), retention, l.prune(ctx, retention)
	}
	return l.unpruned
}

func (l *Log) prune(ctx context.Context, retention time.Duration) error {
	p := &pruner{Store: l.shipper.store, keys: newKeyring(l.options.Secrets)}
	if err := p.signAnew(ctx); err != nil || retention == 0 {
		return err
	}
	horizon := time.Now().Add(-retention).UTC().Truncate(time.Second)
	for _, sink := range l.options.Sinks {
		p.sinks = append(p.sinks, sink.Name())
	}
	p.horizon = horizon.UnixMicro()
	err := p.run(ctx)
	if p.records > 0 {
		_, failed := l.Record(Call{Time: time.Now(), Issuer: config.OwnIssuer, Method: "audit/prune", Own: true}, End{
			Outcome: wire.OutcomeOK, Reason: fmt.Sprintf("%d records from before %s are removed (audit.retention)", p.records, horizon.Format(time.RFC3339)),
		})
		err = errors.Join(err, failed)
	}
	return err
}

// pruner removes the blocks at the start of each journal that hold only what is older than horizon.
// Any number of them can work at once.
type pruner struct {
	*Store
	keys    keyring
	horizon int64
	sinks   []string // what one of them does not have yet stays
	records int64    // how many it has removed
}

func (p *pruner) run(ctx context.Context) error {
	ids, err := collect(ctx, p.db, scanOne[JournalID], `SELECT id FROM audit_journals LEFT JOIN audit_cuts ON journal = id WHERE last_seq > coalesce(seq, 0)`)
	var faults []error
	for i := 0; i < len(ids) && err == nil; {
		var more bool
		if more, err = p.step(ctx, ids[i]); !more {
			i++
		} else if !wire.Sleep(ctx, 20*time.Millisecond) { // for others to write
			return context.Cause(ctx)
		}
		if _, broken := errors.AsType[*Fault](err); broken { // removing it would remove the evidence
			faults, err = append(faults, fmt.Errorf("a journal is kept past the retention: %w", err)), nil
		}
	}
	return errors.Join(append(faults, p.explain(err))...)
}

// removal is one transaction's share of a journal.
type removal struct {
	before, after cut
	keys          map[int64]bool
	newest        int64 // of its records
	records       int64
}

// step removes some of a journal's blocks, once their chain is found intact.
func (p *pruner) step(ctx context.Context, id JournalID) (more bool, _ error) {
	r, err := p.plan(ctx, id)
	// The first entry names the replica, and goes only with a record.
	if r == nil || r.after.head == r.before.head || r.records == 0 && r.before.signature == "" {
		return false, err
	}
	r.after.horizon = max(r.before.horizon, r.newest+1) // and not the clock's, which may have jumped
	r.after.signature = signMark(p.keys.cuts[0], r.after.signed())
	if failed := p.db.Transact(ctx, func(tx *database.Tx) error { return r.apply(ctx, tx) }); errors.Is(failed, errOvertaken) {
		return false, nil
	} else if failed != nil {
		return false, failed
	}
	p.records += r.records
	return true, nil
}

func (p *pruner) plan(ctx context.Context, id JournalID) (*removal, error) {
	const mostEntries = 5000
	tx, err := p.db.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it has changed nothing
	delivered := int64(math.MaxInt64)
	for _, sink := range p.sinks {
		var seq int64
		if err := tx.QueryRowContext(ctx, `SELECT seq FROM audit_deliveries WHERE sink = $1 AND journal = $2`, sink, id).Scan(&seq); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
		delivered = min(delivered, seq)
	}
	c, err := openChain(ctx, tx, p.keys, id)
	if err != nil {
		return nil, err
	}
	r := &removal{before: c.cut, after: c.cut, keys: map[int64]bool{}}
	for _, outcome := range wire.Outcomes { // which a later block may have for these records
		r.keys[term{FieldOutcome, string(outcome)}.key()] = true
	}
	return r, c.follow(ctx, tx, func(entries []*entry) (bool, error) {
		for _, e := range entries {
			if e.Call != nil && e.Call.Time.UnixMicro() >= p.horizon || e.Seq > delivered {
				return false, nil
			}
		}
		for _, e := range entries {
			if e.Call != nil {
				r.records, r.newest = r.records+1, max(r.newest, e.Call.Time.UnixMicro())
				for _, t := range terms(e.Call, "") {
					r.keys[t.key()] = true
				}
			}
		}
		r.after.head, r.after.keyID, r.after.earlier = c.head, c.keyID, c.earlier
		return c.head.seq-r.before.head.seq < mostEntries, nil
	})
}

func (r *removal) apply(ctx context.Context, tx *database.Tx) error {
	c := r.after
	// The lock keeps a shipper from joining an outcome to a call that is being removed, and two pruners from deadlock.
	if _, err := tx.ExecContext(ctx, `UPDATE audit_journals SET stopped = stopped WHERE id = $1 OR id = (SELECT min(id) FROM audit_journals)`, c.journal); err != nil {
		return err
	}
	err := tx.QueryRowContext(ctx, `
		INSERT INTO audit_cuts (journal, seq, mac, earlier, horizon, signature, key_id) VALUES ($1, $2, $3, $4, $5, $6, $8)
		ON CONFLICT (journal) DO UPDATE SET seq = $2, mac = $3, earlier = $4, horizon = $5, signature = $6 WHERE audit_cuts.seq = $7
		RETURNING journal`, c.journal, c.head.seq, string(c.head.mac[:]), c.earlier, c.horizon, c.signature, r.before.head.seq, c.keyID).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		return errOvertaken
	}
	run := func(statement string, rows ...[]any) {
		if err == nil {
			err = tx.Each(ctx, statement, rows, nil)
		}
	}
	var keys [][]any
	for key := range r.keys {
		keys = append(keys, []any{key, r.newest})
	}
	run(`DELETE FROM audit_blocks WHERE journal = $1 AND first_seq <= $2`, []any{c.journal, c.head.seq})
	run(`DELETE FROM audit_late WHERE journal = $1 AND seq <= $2`, []any{c.journal, c.head.seq})
	run(`DELETE FROM audit_counts WHERE minute <= $1 AND journal = $2`, []any{r.newest / minute, c.journal})
	run(`DELETE FROM audit_index WHERE key = $1 AND newest <= $2`, keys...)
	return err
}

// signAnew moves the cuts to the current secret, so that an earlier one is not needed once its records are gone.
func (p *pruner) signAnew(ctx context.Context) error {
	current := p.keys.cuts[0]
	if len(p.keys.cuts) == 1 {
		return nil
	}
	ids, err := collect(ctx, p.db, scanOne[JournalID], `SELECT journal FROM audit_cuts WHERE signature NOT LIKE $1`, current.ID+".%")
	for i := 0; i < len(ids) && err == nil; i++ {
		var c cut
		if c, _, err = cutOf(ctx, p.db, ids[i]); err == nil && checkMark(p.keys.cuts, c.signed(), c.signature) {
			_, err = p.db.ExecContext(ctx, `UPDATE audit_cuts SET signature = $1 WHERE journal = $2 AND signature = $3`, signMark(current, c.signed()), c.journal, c.signature)
		}
	}
	return p.explain(err)
}
