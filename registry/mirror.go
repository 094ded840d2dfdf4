package registry

import (
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// pollInterval is how often the database is asked whether anything has changed.
	pollInterval = 400 * time.Millisecond
	// Timeout bounds one use of the database while the gateway serves.
	Timeout = 5 * time.Second
)

// Mirror keeps the [State] in memory, so that no request waits for the database. While that
// cannot be read it goes by the other replicas, or by its copy in the data folder.
type Mirror struct {
	*Store
	path    string
	peers   *cluster.Service[int64, *contents] // takes a version, and gives what is newer
	changed func()
	urgent  wire.Signal
	users   sightings

	taking   sync.Mutex
	state    atomic.Pointer[State]
	contents atomic.Pointer[contents]
	polled   atomic.Pointer[chan struct{}] // closed at the end of the next poll to begin
	moved    atomic.Pointer[chan struct{}] // closed at the next change of the version

	stop       context.CancelFunc
	background sync.WaitGroup
}

// NewMirror returns a mirror of the store, for a cluster that has not started.
func NewMirror(store *Store, replicas *cluster.Cluster, dataDir string) *Mirror {
	m := &Mirror{Store: store, path: filepath.Join(dataDir, "registry"), urgent: wire.NewSignal(), stop: func() {}}
	store.behind = replicas.Behind
	m.polled.Store(new(make(chan struct{})))
	m.moved.Store(new(make(chan struct{})))
	m.peers = cluster.NewService(replicas, "registry", func(_ context.Context, _ cluster.Replica, version int64) (*contents, error) {
		if c := m.contents.Load(); c != nil && c.Version > version {
			return c, nil
		}
		return nil, nil
	})
	return m
}

// Start reads the state, and keeps it current. It calls changed after each change, from one
// goroutine at a time. The cluster must have started.
func (m *Mirror) Start(changed func()) {
	ctx, stop := context.WithCancel(context.Background())
	m.changed, m.stop = changed, stop
	if m.db.ID() == "" || m.read(ctx) != nil {
		m.readCopy()
		m.askPeers()
	}
	m.background.Go(func() { m.poll(ctx) })
	m.background.Go(func() { m.upkeep(ctx) })
}

// Close stores the last sightings of users.
func (m *Mirror) Close() {
	m.stop()
	m.background.Wait()
}

// ErrUnknown refuses a request of a gateway that has no state yet.
var ErrUnknown = wire.Errorf(wire.CodeUnavailable, "the gateway has not been able to read its keys and blocks from the database yet: try again shortly")

// Current returns the state, or [ErrUnknown].
func (m *Mirror) Current() (*State, error) {
	if s := m.state.Load(); s != nil {
		return s, nil
	}
	return nil, ErrUnknown
}

// Refresh waits briefly for the state to be read anew. However many ask, the database is read 20 times a second at most.
func (m *Mirror) Refresh() {
	polled := *m.polled.Load()
	m.urgent.Raise()
	select {
	case <-polled:
	case <-time.After(cluster.Briefly):
	}
}

// Moved returns a channel that is closed when anything in the registry next changes.
func (m *Mirror) Moved() <-chan struct{} { return *m.moved.Load() }

func (m *Mirror) poll(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for failing := false; wire.Sleep(ctx, pollInterval/8); {
		polled := m.polled.Swap(new(make(chan struct{})))
		// A database that hangs must not hold up what the other replicas know.
		slow := make(chan error, 1)
		go func() { slow <- m.read(ctx) }()
		var err error
		for done := false; !done; {
			select {
			case err = <-slow:
				done = true
			case <-time.After(pollInterval):
			}
			if !done || err != nil {
				m.askPeers()
			}
			m.take(nil, nil)
		}
		close(*polled)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Error("keys, blocks and pins cannot be read, so those last known stay in force", "error", err)
		} else if err == nil && failing {
			slog.Info("keys, blocks and pins can be read again")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-m.urgent:
		}
	}
}

func (m *Mirror) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if m.db.ID() == "" {
		if _, err := m.db.Prepare(ctx); err != nil {
			return err
		}
	}
	known := m.contents.Load()
	version, err := m.version(ctx)
	if err != nil || known != nil && known.Version == version {
		return err
	}
	c, err := m.Store.contents(ctx)
	if err == nil {
		m.take(c, known)
	}
	return err
}

func (m *Mirror) askPeers() {
	version := int64(-1)
	if known := m.contents.Load(); known != nil {
		version = known.Version
	}
	answers, _ := m.peers.Each(version)
	for _, c := range answers {
		if c != nil {
			m.take(c, nil)
		}
	}
}

// take puts new contents in force, or with nil the old ones without the blocks that are over.
// A lower version, as a restored database has, replaces only outdated.
func (m *Mirror) take(c, outdated *contents) {
	m.taking.Lock()
	defer m.taking.Unlock()
	if known := m.contents.Load(); c == nil {
		if known == nil || !slices.ContainsFunc(known.Blocks, (*Block).over) {
			return
		}
		c = new(*known)
		c.Blocks = slices.DeleteFunc(slices.Clone(c.Blocks), (*Block).over)
	} else if known != outdated && c.Version <= known.Version {
		return
	}
	m.contents.Store(c)
	if s := c.state(); !reflect.DeepEqual(s, m.state.Load()) {
		m.state.Store(s)
		m.changed()
	}
	close(*m.moved.Swap(new(make(chan struct{}))))
	if err := m.writeCopy(c); err != nil {
		slog.Warn("the copy of keys, blocks and pins in the data folder is out of date", "error", err)
	}
}

func (m *Mirror) writeCopy(c *contents) error {
	if m.db.Local() {
		return nil
	}
	plain, err := json.Marshal(c, jsonOptions)
	draft := m.path + "." + newID()
	defer os.Remove(draft)
	if err = errors.Join(err, os.WriteFile(draft, m.cipher.Seal(plain, []byte(m.db.Place)), 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, m.path)
}

func (m *Mirror) readCopy() {
	sealed, _ := os.ReadFile(m.path) // there is none at the first start
	if plain, err := m.cipher.Open(sealed, []byte(m.db.Place)); err == nil {
		if c := new(contents); json.Unmarshal(plain, c, jsonOptions) == nil {
			m.take(c, nil)
		}
	}
}
