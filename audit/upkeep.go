package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// checkInterval is how often an idle log looks at its database, and for journals that were left behind.
	checkInterval = 10 * time.Second
	// lastTries is how long a log that is closing waits for its database to come back.
	lastTries = 4 * time.Second
)

// upkeep keeps the database up to date with a data folder.
type upkeep struct {
	// Owned by the goroutine that ships.
	fresh     []entry
	checked   time.Time
	committed time.Time
	enrolled  bool

	urgent atomic.Bool // someone waits for what is written

	mu      sync.Mutex
	shipped int64 // the last entry that the database has
	problem string
	moved   chan struct{} // closed at the end of the next shipping
}

// Backlog is what the database does not have yet.
type Backlog struct {
	Entries int64  // of this process's journal
	Problem string // why shipping fails, if it does
	// Undelivered says why a sink does not get its records, if one does not.
	Undelivered string
}

// Backlog returns how far the database is behind.
func (l *Log) Backlog() Backlog {
	l.upkeep.mu.Lock()
	defer l.upkeep.mu.Unlock()
	b := Backlog{Entries: l.journal.last() - l.upkeep.shipped, Problem: l.upkeep.problem}
	for _, c := range l.couriers {
		if err := c.problem.Load(); err != nil && *err != nil && b.Problem == "" {
			b.Undelivered = c.name + ": " + (*err).Error()
		}
	}
	return b
}

func (l *Log) progress() (shipped int64, failing bool, moved <-chan struct{}) {
	l.upkeep.mu.Lock()
	defer l.upkeep.mu.Unlock()
	return l.upkeep.shipped, l.upkeep.problem != "", l.upkeep.moved
}

// prepared reports whether the database is known to be one that may be written to.
func (l *Log) prepared() bool {
	shipped, _, _ := l.progress()
	return shipped > 0
}

// Flush waits briefly for the database to have all that this process has recorded.
func (l *Log) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for last := l.journal.last(); ctx.Err() == nil; {
		shipped, failing, moved := l.progress()
		if shipped >= last || failing {
			return
		}
		l.upkeep.urgent.Store(true)
		l.journal.rolled.Raise()
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
}

func (l *Log) deliver(ctx context.Context, c *courier) error {
	if shipped, _, _ := l.progress(); shipped > 0 {
		return c.run(ctx, shipped)
	}
	return nil
}

// deliverRest delivers the end of the journal, and leaves to other processes what it cannot.
func (l *Log) deliverRest(ctx context.Context) {
	var all sync.WaitGroup
	ctx, cancel := context.WithTimeout(ctx, lastTries/2)
	defer cancel()
	for _, c := range l.couriers {
		all.Go(func() {
			if _, err := c.deliver(ctx, c.own, c.delivered, -holdTime); err != nil {
				slog.Warn("the last audit records are left for the next gateway to deliver", "to", c.name, "error", err)
			}
		})
	}
	all.Wait()
}

// ship moves what is new to the database.
func (l *Log) ship(ctx context.Context) (err error) {
	u, last := &l.upkeep, l.journal.last()
	shipped := u.shipped
	defer func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.shipped, u.problem = shipped, ""; err != nil {
			u.problem, u.checked = err.Error(), time.Time{}
		}
		close(u.moved)
		u.moved = make(chan struct{})
	}()
	checking := time.Since(u.checked) >= checkInterval
	if checking {
		if err := l.prepare(ctx); err != nil {
			return err
		}
		u.checked, err = time.Now(), l.shipper.store.recover(ctx, l.options.DataDir, l.options.Secrets, false)
	}
	if last > shipped || checking {
		u.fresh = l.journal.takeFresh(u.fresh)
		defer clear(u.fresh)
		began := time.Now()
		l.shipper.fresh, l.shipper.gather = u.fresh, !u.urgent.Swap(false) && began.Sub(u.committed) < shipInterval*9/10
		defer func() { l.shipper.fresh, l.shipper.gather = nil, false }()
		if failed := l.shipper.ship(ctx); failed != nil {
			if errors.Is(failed, errForked) {
				l.forked.Raise()
			}
			return failed
		} else if l.shipper.gathered == nil {
			shipped, u.committed = last, began
		}
	}
	return err
}

// prepare makes sure that the database is one that may be written to.
func (l *Log) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	id, err := l.shipper.store.db.Prepare(ctx)
	if err == nil && l.options.Identified != nil {
		// What is shipped with a wrong secret can never be verified.
		if err = l.options.Identified(id); err != nil && wire.AsError(err).Code == wire.CodeUnavailable {
			signed, _ := l.shipper.store.SignedWith(ctx, l.options.Secrets)
			if err = nil; !signed {
				err = errors.New("it waits for Redis, to compare its secret and database with those of the other replicas")
			}
		}
	}
	if err == nil {
		err = l.shipper.store.markDestination(l.shipper.dir)
	}
	for i := 0; i < len(l.couriers) && err == nil && !l.upkeep.enrolled; i++ {
		err = l.couriers[i].enroll(ctx)
	}
	l.upkeep.enrolled = l.upkeep.enrolled || err == nil
	return err
}

// shipRest ends the journal, which is closed, and deletes it.
func (l *Log) shipRest(ctx context.Context) error {
	for began := time.Now(); ; {
		err := l.prepare(ctx)
		if err == nil {
			err = l.shipper.retire(ctx, l.options.Secrets.Key(seal.AuditChain), stop{})
		}
		if err == nil || errors.Is(err, errForked) {
			return err
		} else if !errors.Is(err, database.ErrUnreachable) || time.Since(began) > lastTries || !wire.Sleep(ctx, lastTries/16) {
			return fmt.Errorf("the audit journal is not wholly in the database: keep %s, and start again there or give it to gateway audit ship: %w", l.options.DataDir, err)
		}
	}
}
