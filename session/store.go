// Package session keeps the sessions of legacy clients, and the event streams that
// such a client can resume.
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Store holds sessions in memory. It is safe for concurrent use.
type Store struct {
	limits config.Limits
	ended  func(wire.Owner)

	ctx      context.Context
	stop     context.CancelCauseFunc
	janitor  sync.WaitGroup
	buffered atomic.Int64  // the bytes in all stored streams
	full     chan struct{} // tells the janitor that they are too many

	mu       sync.RWMutex
	sessions map[string]*Session
	ofUser   map[wire.Owner][]*Session
}

// NewStore returns an empty store. It calls ended with the owner of each session that ends.
func NewStore(limits config.Limits, ended func(wire.Owner)) *Store {
	s := &Store{limits: limits, ended: ended, full: make(chan struct{}, 1), sessions: map[string]*Session{}, ofUser: map[wire.Owner][]*Session{}}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.janitor.Go(s.tidy)
	return s
}

// Close cancels all that sessions have running.
func (s *Store) Close(cause error) {
	s.stop(cause)
	s.janitor.Wait()
}

// Digest returns what stands for a session id in records. The id itself is a credential.
func Digest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:8])
}

// Create starts a session. Clients rarely end theirs, so at a limit the user's
// longest unused one makes room, unless they are all at work.
func (s *Store) Create(user wire.Owner, client wire.Client) (*Session, error) {
	client.Capabilities.Object = client.Capabilities.Clone()
	created := &Session{ID: rand.Text(), Owner: user, Client: client, store: s}
	created.Owner.Session = Digest(created.ID)
	created.touch()

	s.mu.Lock()
	var evicted *Session
	if mine := s.ofUser[user]; len(mine) >= s.limits.SessionsPerUser || len(s.sessions) >= s.limits.Sessions {
		if evicted = leastUsed(mine); evicted == nil {
			s.mu.Unlock()
			if len(mine) >= s.limits.SessionsPerUser {
				return nil, wire.Limited("you have %d sessions in use, which is the limit (limits.sessionsPerUser): end one", len(mine))
			}
			return nil, wire.Limited("the gateway has %d sessions, which is the limit (limits.sessions): try again later", s.limits.Sessions)
		}
		s.remove(evicted)
	}
	created.ctx, created.end = context.WithCancelCause(s.ctx)
	s.sessions[created.ID], s.ofUser[user] = created, append(s.ofUser[user], created)
	s.mu.Unlock()
	if evicted != nil {
		evicted.close()
	}
	return created, nil
}

// evictAfter is how long a session must have been unused before it gives way.
const evictAfter = time.Minute

func leastUsed(sessions []*Session) (least *Session) {
	longest := evictAfter
	for _, s := range sessions {
		if idle := s.idle(); idle >= longest {
			least, longest = s, idle
		}
	}
	return least
}

// Get returns the user's session with this id, or nil. Another user's looks like none.
func (s *Store) Get(id string, user wire.Owner) *Session {
	s.mu.RLock()
	found := s.sessions[id]
	s.mu.RUnlock()
	if found == nil || found.Owner.User() != user || found.idle() > s.limits.SessionIdle {
		return nil
	}
	found.touch()
	return found
}

// Delete ends a session, and all that it has running.
func (s *Store) Delete(session *Session) {
	s.mu.Lock()
	present := s.sessions[session.ID] == session
	if present {
		s.remove(session)
	}
	s.mu.Unlock()
	if present {
		session.close()
	}
}

func (s *Store) remove(session *Session) {
	user := session.Owner.User()
	delete(s.sessions, session.ID)
	if s.ofUser[user] = slices.DeleteFunc(s.ofUser[user], func(other *Session) bool { return other == session }); len(s.ofUser[user]) == 0 {
		delete(s.ofUser, user)
	}
}
