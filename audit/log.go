package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	syncInterval = 100 * time.Millisecond
	shipInterval = time.Second
	// crowd is how many calls must be open for entries to be likely to share a write.
	crowd = 8
)

// Options configures a Log.
type Options struct {
	config.Audit
	DataDir string
	Secrets seal.Secrets
	Replica string // the name of this gateway among others
	// Identified, if set, gets the database's id before anything is shipped, and can forbid that.
	Identified func(id string) error
	// Daemon has the log write checkpoints, keep to the retention, and deliver to Sinks.
	Daemon bool
	Sinks  []Sink
}

// Log writes records. It is safe for concurrent use, and never waits for the database.
type Log struct {
	options  Options
	settings atomic.Pointer[settings] // in place of those in options
	journal  *journal
	lock     *flock.Flock
	shipper  *shipper
	upkeep   upkeep
	flood    *flood
	couriers []*courier
	failing  atomic.Bool
	forked   wire.Signal
	open     atomic.Int64 // the calls that have begun and not finished

	// Owned by the goroutine that prunes: when it last did, by what, and why that failed.
	pruned    time.Time
	retention time.Duration
	unpruned  error

	stop       context.CancelFunc
	background sync.WaitGroup
}

type settings struct {
	config.Audit
	redact *redact.Rules
}

// Open starts a journal, and ships it and any that dead processes left behind.
func Open(store *Store, options Options) (*Log, error) {
	j, id, lock, err := store.startJournal(options)
	if err != nil {
		return nil, fmt.Errorf("starting the audit journal: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Log{
		options: options, journal: j, lock: lock, flood: newFlood(), stop: stop, forked: wire.NewSignal(),
		shipper: &shipper{store: store, id: id, dir: j.dir, owner: true, open: true},
	}
	l.Configure(options.Audit)
	l.upkeep.moved = make(chan struct{})
	if options.Daemon {
		deliver := func(c *courier, interval time.Duration, what string) {
			l.couriers = append(l.couriers, c)
			l.every(ctx, interval, nil, what, func() error { return l.deliver(ctx, c) })
		}
		for _, sink := range options.Sinks {
			deliver(store.recordCourier(id, sink), shipInterval/2, "delivering audit records to "+sink.Name())
		}
		deliver(store.checkpointCourier(id, options.Secrets), checkpointInterval, "writing an audit checkpoint")
		l.every(ctx, time.Second, nil, "removing old audit records", func() error { return l.retain(ctx) })
	}
	l.every(ctx, syncInterval, nil, "flushing the audit journal", func() error { return j.sync(j.last()) })
	l.every(ctx, summaryInterval, nil, "recording refusals", l.summarize)
	l.every(ctx, shipInterval, j.rolled, "shipping the audit journal", func() error { return l.ship(ctx) })
	return l, nil
}

// Configure changes what records hold, and when they reach the disk.
func (l *Log) Configure(c config.Audit) {
	l.settings.Store(&settings{c, redact.NewRules(c.Redact.Keys, c.Redact.Patterns)})
}

// Verify is [Store.Verify] with the log's secrets.
func (l *Log) Verify(ctx context.Context, checkpoints []Checkpoint, progress func(float64)) (Verified, error) {
	return l.Store().Verify(ctx, l.options.Secrets, checkpoints, progress)
}

// Store returns where the log is shipped to.
func (l *Log) Store() *Store { return l.shipper.store }

// every runs job until ctx ends, at an interval and whenever sooner says so. It logs
// when job starts and stops failing.
func (l *Log) every(ctx context.Context, interval time.Duration, sooner <-chan struct{}, what string, job func() error) {
	l.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for failing := false; ; {
			err := job()
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && !failing:
				slog.Error(what+" failed, and is being retried", "error", err)
			case err == nil && failing:
				slog.Info(what + " works again")
			}
			failing = err != nil
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			case <-sooner:
			}
		}
	})
}

// Close ends the journal and ships the rest of it. What cannot be shipped stays on
// the disk for the next start.
func (l *Log) Close(ctx context.Context) error {
	l.stop()
	l.background.Wait()
	err := errors.Join(l.summarize(), l.journal.close())
	unshipped := l.shipRest(ctx)
	if unshipped == nil {
		l.deliverRest(ctx)
	}
	return errors.Join(err, unshipped, unlock(l.lock))
}

// Forked yields when another process has closed the journal. Nothing more of it can be shipped, and Close says so.
func (l *Log) Forked() <-chan struct{} { return l.forked }

// Journal returns the id of the journal that the log writes.
func (l *Log) Journal() string { return l.shipper.id.String() }

// Healthy reports whether the journal can be written.
func (l *Log) Healthy() bool {
	if l.failing.Load() {
		// An unready gateway is sent no requests, so nothing else would find out.
		_, _ = l.write(&content{Probe: true})
	}
	return !l.failing.Load()
}

// Begin records the intent to run a call. The call must not run if it fails.
func (l *Log) Begin(call Call) (ID, error) {
	id, err := l.write(&content{Call: l.safeCall(call)})
	if id.Seq != 0 {
		l.open.Add(1)
	}
	return id, err
}

// Finish records how a call that [Log.Begin] recorded has ended.
func (l *Log) Finish(id ID, end End) error {
	l.open.Add(-1)
	_, err := l.write(&content{Of: id.Seq, End: l.safeEnd(end)})
	return err
}

// Record records an exchange that reached no server.
func (l *Log) Record(call Call, end End) (ID, error) {
	return l.write(&content{Call: l.safeCall(call), End: l.safeEnd(end)})
}

func (l *Log) write(c *content) (ID, error) {
	seq, err := l.journal.append(c, l.open.Load() >= crowd)
	if err == nil && l.settings.Load().Sync == config.SyncAlways {
		err = l.journal.sync(seq)
	}
	if failing := err != nil; l.failing.Load() != failing && l.failing.CompareAndSwap(!failing, failing) {
		if failing {
			slog.Error("the audit journal cannot be written, so requests are refused", "error", err)
		} else {
			slog.Info("the audit journal can be written again")
		}
	}
	return ID{l.shipper.id, seq}, err
}

// Mask returns a text from a client or a server as a record would have it.
func (l *Log) Mask(text string) string { return l.settings.Load().redact.Clip(text, maxText) }

// The longest that text from a client or a server may be in a record.
const maxLabel, maxText = 200, 2000

// maxOwn is how much is kept of the arguments of the gateway's own events.
const maxOwn = 256 << 10

// safeCall returns a call as it may be stored: without secrets, and of bounded size.
func (l *Log) safeCall(c Call) *Call {
	c.Time, c.Replica = c.Time.UTC().Truncate(time.Microsecond), l.options.Replica
	settings := l.settings.Load()
	c.Method, c.Client = redact.Clip(c.Method, maxLabel), settings.redact.Clip(c.Client, maxLabel)
	c.Name = settings.redact.Clip(c.Name, maxText)
	// A record is indexed by what it holds here, and verified by what its JSON gives back.
	for _, text := range []*string{&c.Subject, &c.Email, &c.Server, &c.Profile, &c.Address, &c.CallID} {
		*text = strings.ToValidUTF8(*text, "\uFFFD")
	}
	size := int(settings.PayloadSize)
	if c.Own {
		size = max(size, maxOwn)
	}
	if settings.Payloads == config.NoPayloads && !c.Own {
		c.Arguments, c.ArgumentsCut = nil, len(c.Arguments) > len("{}")
	} else {
		c.Arguments, c.ArgumentsCut = settings.redact.JSON(c.Arguments, size)
	}
	return &c
}

func (l *Log) safeEnd(e End) *End {
	settings := l.settings.Load()
	e.Reason = settings.redact.Clip(e.Reason, maxText)
	e.Result, e.ResultCut = settings.redact.JSON(e.Result, int(settings.PayloadSize))
	return &e
}
