// Package session keeps the sessions of clients, and the event streams that
// they can resume. Any replica can serve any request of a session.
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Store holds the records of sessions in a cluster, and what this replica runs for them.
// It is safe for concurrent use. Its methods can fail with [cluster.ErrUnavailable].
type Store struct {
	cluster *cluster.Cluster
	limits  atomic.Pointer[config.Limits]
	ended   func(wire.Owner)

	records *cluster.Table[record]
	roster  *cluster.Roster
	// renewal is how old a record may be before its session's use is written to it.
	renewal time.Duration
	peers   peers
	backup  *backup // nil unless the cluster is shared

	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
	buffered   atomic.Int64 // the bytes in all stored streams
	full       wire.Signal  // tells the janitor that they are too many
	shaken     wire.Signal  // tells it that records may have changed unannounced

	mu     sync.RWMutex
	ofUser map[wire.Owner]map[string]*Session // those that this replica has served, by digest
}

// NewStore returns the store of a cluster that has not started. It calls ended, which must
// not block, with the owner of each session that ends.
func NewStore(c *cluster.Cluster, limits config.Limits, ended func(wire.Owner)) *Store {
	s := &Store{
		cluster: c, ended: ended, renewal: min(limits.SessionIdle/4, 10*time.Minute),
		full: wire.NewSignal(), shaken: wire.NewSignal(), ofUser: map[wire.Owner]map[string]*Session{},
	}
	s.Configure(limits)
	s.records, s.roster = cluster.NewTable[record](c, "session", s.lifetime()), cluster.NewRoster(c, "sessions", s.lifetime())
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.peers = newPeers(s)
	if c.Shared() {
		s.backup = newBackup(c)
	}
	c.Watch(s.shaken.Raise)
	s.background.Go(s.tidy)
	s.background.Go(s.keepSmall)
	return s
}

// Configure changes the limits, but for the time for which sessions last.
func (s *Store) Configure(limits config.Limits) { s.limits.Store(&limits) }

func (s *Store) lifetime() time.Duration { return s.limits.Load().SessionIdle + s.renewal }

// Cancel ends all that sessions have running here. The sessions go on elsewhere.
func (s *Store) Cancel(cause error) { s.stop(cause) }

// Close stores what streams still have, for other replicas to replay.
func (s *Store) Close() {
	s.stop(nil)
	s.background.Wait()
	s.backup.close()
}

// Digest returns what stands for a session id in records. The id itself is a credential.
func Digest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:8])
}

func nameOf(owner wire.Owner) string {
	return string(wire.Strings([]string{owner.Issuer, owner.Subject, owner.Session}))
}

// Create starts a session, and returns it with its id.
func (s *Store) Create(user wire.Owner, client wire.Client) (_ *Session, id string, err error) {
	client.Capabilities.Object = client.Capabilities.Clone()
	return s.create(user, &record{Client: client, Used: time.Now()})
}

// CreateChannel is Create for a session with a [Channel], whose home is this replica.
func (s *Store) CreateChannel(user wire.Owner) (_ *Session, id string, err error) {
	return s.create(user, &record{Channel: true, Home: s.cluster.Self(), Used: time.Now()})
}

func (s *Store) create(user wire.Owner, r *record) (_ *Session, id string, err error) {
	id, owner := rand.Text(), user
	owner.Session = Digest(id)
	row, _, err := s.records.Swap(nameOf(owner), cluster.Row[record]{}, r)
	if err != nil {
		return nil, "", err
	}
	created := s.local(owner, true)
	created.cached.Store(&row)
	if err := s.admit(owner); err != nil {
		_ = s.remove(owner) // or else it expires
		created.close(errEnded)
		return nil, "", err
	}
	return created, id, nil
}

// ErrUnknown says that the user has no such session. Another user's looks like none.
var ErrUnknown = wire.Errorf(wire.CodeInvalidRequest, "unknown or expired session: start a new one with initialize")

// Get returns an owner's session, and notes that it is in use.
func (s *Store) Get(owner wire.Owner) (*Session, error) {
	// It is listed before it is read, so that no change can pass it by.
	found := s.local(owner, true)
	found.touch()
	err := found.refresh()
	if err != nil && found.cached.Load() == nil {
		found.close(err)
	}
	switch {
	case err != nil:
		return nil, err
	case found.ctx.Err() == nil:
		return found, nil
	case errors.Is(context.Cause(found.ctx), errEnded):
		return nil, ErrUnknown
	}
	return nil, cluster.ErrUnavailable
}

// local returns what this replica has of a session. If that is nothing, create starts it.
func (s *Store) local(owner wire.Owner, create bool) *Session {
	s.mu.RLock()
	found := s.ofUser[owner.User()][owner.Session]
	s.mu.RUnlock()
	if found != nil || !create {
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ofUser[owner.User()] == nil {
		s.ofUser[owner.User()] = map[string]*Session{}
	}
	sessions := s.ofUser[owner.User()]
	if sessions[owner.Session] == nil {
		sessions[owner.Session] = newSession(s, owner)
	}
	return sessions[owner.Session]
}

// drop reverses local, and reports whether that was still to do.
func (s *Store) drop(session *Session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	sessions := s.ofUser[session.Owner.User()]
	if sessions[session.Owner.Session] != session {
		return false
	}
	if delete(sessions, session.Owner.Session); len(sessions) == 0 {
		delete(s.ofUser, session.Owner.User())
	}
	return true
}

func (s *Store) all() (all []*Session) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sessions := range s.ofUser {
		all = slices.AppendSeq(all, maps.Values(sessions))
	}
	return all
}

// Delete ends a session, and all that it has running on any replica.
func (s *Store) Delete(session *Session) error {
	if err := s.remove(session.Owner); err != nil {
		return err
	}
	s.cluster.Flush()
	return nil
}

func (s *Store) remove(owner wire.Owner) error {
	if err := s.records.Delete(nameOf(owner)); err != nil {
		return err
	}
	s.removed(owner)
	return nil
}

// removed does all that follows the deletion of a record.
func (s *Store) removed(owner wire.Owner) {
	s.peers.changed.Publish(change{Owner: owner})
	s.end(owner)
	s.dismiss(owner)
}

func (s *Store) end(owner wire.Owner) {
	if found := s.local(owner, false); found != nil {
		found.close(errEnded)
	} else {
		s.ended(owner)
	}
}
