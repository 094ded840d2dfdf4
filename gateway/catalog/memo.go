package catalog

import (
	"maps"
	"sync"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// What is kept for reuse is dropped past either bound.
const maxMemos, maxMemoBytes = 4096, 64 << 20

// memo is what takes work to find out about a view. Views with the same key share one.
type memo struct {
	lists        [len(wire.Kinds)][2]lazy[wire.Result] // legacy, then modern
	servers      lazy[[]*config.Server]
	instructions lazy[string]
	finder       lazy[finder]
	toolServers  lazy[[]omni.Server]
	unknownTools lazy[[]string]
}

// memoKey is all that a view's lists depend on.
type memoKey struct {
	common  *snapshot
	state   *registry.State
	user    wire.Owner // zero unless something is shown to them alone
	own     string     // which shelves those are
	roles   string
	claims  string // empty unless the roles read them
	profile string
	tools   string
}

type memos struct {
	mu    sync.Mutex
	all   map[memoKey]*memo
	lists map[string]wire.Result // by digest, since many who differ see the same
	bytes int
}

func (m *memos) get(key memoKey) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all[key] == nil {
		m.spend(len(key.claims) + len(key.tools))
		m.all[key] = new(memo)
	}
	return m.all[key]
}

func (m *memos) spend(bytes int) {
	if m.bytes += bytes; m.all == nil || len(m.all) >= maxMemos || m.bytes > maxMemoBytes {
		m.all, m.lists, m.bytes = map[memoKey]*memo{}, map[string]wire.Result{}, bytes
	}
}

// charge counts what a memo has come to hold.
func (m *memos) charge(bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spend(bytes)
}

// share returns the one copy of a list.
func (m *memos) share(list wire.Result) wire.Result {
	summary := list.Summary()
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, kept := m.lists[summary.Digest]; !kept {
		m.spend(summary.Bytes)
		m.lists[summary.Digest] = list
	}
	return m.lists[summary.Digest]
}

// forget frees what a change has outdated for one user, or for all.
func (m *memos) forget(user wire.Owner) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if user == (wire.Owner{}) {
		m.all, m.lists, m.bytes = nil, nil, 0
	}
	maps.DeleteFunc(m.all, func(key memoKey, _ *memo) bool { return key.user == user })
}

type lazy[T any] struct {
	once  sync.Once
	value T
}

func (l *lazy[T]) get(compute func() T) T {
	l.once.Do(func() { l.value = compute() })
	return l.value
}
