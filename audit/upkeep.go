package audit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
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

	mu      sync.Mutex
	shipped int64 // the last entry that the database has
	problem string
}

// Backlog is what the database does not have yet.
type Backlog struct {
	Entries int64  // of this process's journal
	Problem string // why shipping fails, if it does
}

// Backlog returns how far the database is behind.
func (l *Log) Backlog() Backlog {
	l.upkeep.mu.Lock()
	defer l.upkeep.mu.Unlock()
	return Backlog{l.journal.last() - l.upkeep.shipped, l.upkeep.problem}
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
	}()
	checking := time.Since(u.checked) >= checkInterval
	if checking {
		if err := l.prepare(ctx); err != nil {
			return err
		}
		u.checked, err = time.Now(), l.shipper.store.recover(ctx, l.options.DataDir, l.options.Secret, false)
	}
	if last > shipped || checking {
		u.fresh = l.journal.takeFresh(u.fresh)
		defer clear(u.fresh)
		began := time.Now()
		l.shipper.fresh, l.shipper.gather = u.fresh, began.Sub(u.committed) < shipInterval*9/10
		defer func() { l.shipper.fresh, l.shipper.gather = nil, false }()
		if failed := l.shipper.ship(ctx); failed != nil {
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
			if err = nil; !l.shipper.store.hasKey(ctx, l.journal.signer.keyID) {
				err = errors.New("it waits for Redis, to compare its secret and database with those of the other replicas")
			}
		}
	}
	if err == nil {
		err = l.shipper.store.markDestination(l.shipper.dir)
	}
	return err
}

// shipRest ends the journal, which is closed, and deletes it.
func (l *Log) shipRest(ctx context.Context) error {
	for began := time.Now(); ; {
		err := l.prepare(ctx)
		if err == nil {
			err = l.shipper.retire(ctx, l.options.Secret, stop{})
		}
		if err == nil {
			return nil
		} else if !errors.Is(err, database.ErrUnreachable) || time.Since(began) > lastTries || !wire.Sleep(ctx, lastTries/16) {
			return fmt.Errorf("the audit journal is not wholly in the database: keep %s, and start again there or give it to gateway audit ship: %w", l.options.DataDir, err)
		}
	}
}
