package registry

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// SavedWithin is how long a sighting of a user takes to reach a database that works.
const SavedWithin = 500 * time.Millisecond

// maxUnsaved bounds the sightings of users that wait for the database.
const maxUnsaved = 20_000

// sightings holds the users that the database does not have yet.
type sightings struct {
	mu      sync.Mutex
	unsaved map[string]*User
}

// Saw notes a caller's claims.
func (m *Mirror) Saw(c *wire.Caller) {
	id := UserID(c.Issuer, c.Subject, c.CredentialID)
	m.users.mu.Lock()
	defer m.users.mu.Unlock()
	if m.users.unsaved == nil {
		m.users.unsaved = map[string]*User{}
	}
	if len(m.users.unsaved) < maxUnsaved {
		m.users.unsaved[id] = &User{c.Issuer, c.Subject, c.Email, c.CredentialID, c.Claims.Value(), time.Now().UTC()}
	}
}

// upkeep saves sightings, and deletes what has expired. What fails is tried again.
func (m *Mirror) upkeep(ctx context.Context) {
	for swept, running := time.Now(), true; running; {
		running = wire.Sleep(ctx, pollInterval)
		m.users.mu.Lock()
		batch := maps.Clone(m.users.unsaved)
		m.users.mu.Unlock()
		within, cancel := context.WithTimeout(ctx, Timeout)
		if !running {
			cancel()
			within, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		}
		if len(batch) > 0 && m.putUsers(within, batch) == nil {
			m.users.mu.Lock()
			maps.DeleteFunc(m.users.unsaved, func(id string, u *User) bool { return batch[id] == u })
			m.users.mu.Unlock()
		}
		if running && time.Since(swept) > time.Minute {
			swept, _, _ = time.Now(), m.dropExpiredApprovals(within), m.sweepVault(within)
		}
		cancel()
	}
}
