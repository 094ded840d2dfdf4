package audit

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// Sink takes records from the database to somewhere else. It gets each at least once, when that has ended.
type Sink interface {
	// Name is what the database knows it by.
	Name() string
	// Deliver blocks until the records are taken or ctx ends. Calls do not overlap.
	Deliver(ctx context.Context, records []*Record) error
}

const (
	// One delivery has up to so many records, and about so many bytes of payloads.
	deliveryRecords, deliveryBytes = 500, 512 << 10
	deliveryTimeout                = 10 * time.Second
	// holdTime is how long the others leave a journal to the process that delivers it.
	holdTime = 3 * deliveryTimeout
	// othersInterval is how often a process looks for journals that nobody delivers, as those of commands.
	othersInterval     = 5 * time.Second
	checkpointInterval = 10 * time.Second
)

// courier keeps one sink up to date. How far that is stands in the database, so an outage of
// the sink or the death of a replica loses nothing. Each process sees to its own journal.
type courier struct {
	*Store
	name string
	own  JournalID
	// carry delivers the entries after one and up to a head, and tells reached how far it has come.
	carry func(ctx context.Context, journal JournalID, after int64, to head, reached func(int64) error) error

	delivered int64 // of own
	// When it last looked for stopped journals, how many there were, and when it last looked at all.
	looked, swept time.Time
	stopped       int
	// stuck has the open journals of others that waited at that time. One whose gateway runs has moved on by the next.
	stuck   []ID
	pause   time.Duration // after the last failure
	failed  time.Time
	problem atomic.Pointer[error]
}

func (s *Store) recordCourier(own JournalID, sink Sink) *courier {
	return &courier{Store: s, name: sink.Name(), own: own, carry: func(ctx context.Context, journal JournalID, after int64, to head, reached func(int64) error) error {
		var records []*Record
		size := 0
		deliver := func(through int64) error {
			ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
			defer cancel()
			if len(records) > 0 {
				if err := sink.Deliver(ctx, records); err != nil {
					return err
				}
			}
			records, size = nil, 0
			return reached(through)
		}
		for r, err := range s.ended(ctx, journal, after, to.seq) {
			if err != nil {
				return err
			}
			if records, size = append(records, r), size+len(r.Arguments)+len(r.Result); len(records) == deliveryRecords || size > deliveryBytes {
				if err := deliver(r.Chain.Seq); err != nil {
					return err
				}
			}
		}
		return deliver(to.seq)
	}}
}

// checkpointCourier has the log stream for its sink, which gets only the head of a journal.
func (s *Store) checkpointCourier(own JournalID, secrets seal.Secrets) *courier {
	key := secrets.Key(seal.Checkpoints)
	return &courier{Store: s, name: "checkpoints", own: own, carry: func(_ context.Context, journal JournalID, _ int64, to head, reached func(int64) error) error {
		line := slog.NewRecord(time.Now(), slog.LevelInfo, "audit checkpoint", 0)
		line.Add("checkpoint", newCheckpoint(key, journal, to).String())
		_ = slog.Default().Handler().Handle(context.Background(), line) // at any log level; the next one covers this one
		return reached(to.seq)
	}}
}

// enroll has a sink that is new to the database start with what comes from now on.
func (c *courier) enroll(ctx context.Context) error {
	return c.explain(c.db.Transact(ctx, func(tx *database.Tx) error {
		err := tx.QueryRowContext(ctx, `INSERT INTO audit_deliveries VALUES ($1, -1, 0, 0) ON CONFLICT DO NOTHING RETURNING seq`, c.name).Scan(new(int64))
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO audit_deliveries SELECT $1, id, last_seq, 0 FROM audit_journals WHERE id <> $2 ON CONFLICT DO NOTHING`, c.name, c.own)
		} else if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	}))
}

// run delivers the own journal if it is shipped further than that has come, and now and then those of others.
func (c *courier) run(ctx context.Context, shipped int64) (err error) {
	if time.Since(c.failed) < c.pause {
		return *c.problem.Load()
	}
	defer func() {
		if c.problem.Store(new(err)); err != nil {
			c.failed, c.pause = time.Now(), min(max(2*c.pause, time.Second/2), holdTime/2)
		} else {
			c.pause = 0
		}
	}()
	if shipped > c.delivered {
		if c.delivered, err = c.deliver(ctx, c.own, c.delivered, holdTime); err != nil {
			return err
		}
	}
	if time.Since(c.looked) < othersInterval {
		return nil
	}
	stopped, err := c.stoppedJournals(ctx)
	if c.looked = time.Now(); err != nil || stopped == c.stopped && time.Since(c.swept) < holdTime {
		return err
	}
	if err = c.deliverOthers(ctx); err == nil {
		c.stopped, c.swept = stopped, time.Now()
	} else {
		c.looked = time.Time{}
	}
	return err
}

func (c *courier) deliverOthers(ctx context.Context) error {
	var ids []JournalID
	var stuck []ID
	err := database.EachRow(ctx, c.db, func(rows *sql.Rows) error {
		var at ID
		var stopped bool
		err := rows.Scan(&at.Journal, &at.Seq, &stopped)
		if stopped || slices.Contains(c.stuck, at) {
			ids = append(ids, at.Journal)
		} else {
			stuck = append(stuck, at)
		}
		return err
	}, `SELECT id, coalesce(seq, 0), stopped FROM audit_journals LEFT JOIN audit_deliveries ON journal = id AND sink = $1
		WHERE id <> $2 AND last_seq > coalesce(seq, 0) AND coalesce(held_until, 0) < $3 AND (stopped OR seq IS NOT NULL)`, c.name, c.own, time.Now().UnixMilli())
	c.stuck = stuck
	for i := 0; i < len(ids) && err == nil; i++ {
		var after int64
		err = c.db.QueryRowContext(ctx, `
			INSERT INTO audit_deliveries VALUES ($1, $2, 0, $3)
			ON CONFLICT (sink, journal) DO UPDATE SET held_until = $3 WHERE audit_deliveries.held_until < $4
			RETURNING seq`, c.name, ids[i], time.Now().Add(holdTime).UnixMilli(), time.Now().UnixMilli()).Scan(&after)
		if errors.Is(err, sql.ErrNoRows) {
			err = nil // another has taken it
		} else if err == nil {
			if _, err := c.deliver(ctx, ids[i], after, -holdTime); err != nil {
				return err
			}
		}
	}
	return c.explain(err)
}

// deliver returns how far it has come. It then holds the journal for keep.
func (c *courier) deliver(ctx context.Context, journal JournalID, after int64, keep time.Duration) (int64, error) {
	saved := time.Now()
	save := func(hold time.Duration) error {
		// What was delivered must be noted, even if the process is stopping.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		saved = time.Now()
		_, err := c.db.ExecContext(ctx, `INSERT INTO audit_deliveries VALUES ($1, $2, $3, $4) ON CONFLICT (sink, journal) DO UPDATE SET seq = $3, held_until = $4`,
			c.name, journal, after, saved.Add(hold).UnixMilli())
		return c.explain(err)
	}
	to, _, err := c.shipped(ctx, journal)
	if err != nil {
		return after, err
	} else if to.seq > after {
		err = c.carry(ctx, journal, after, to, func(reached int64) error {
			if after = reached; time.Since(saved) > time.Second {
				return save(holdTime)
			}
			return nil
		})
	}
	return after, errors.Join(err, save(keep))
}
