package session

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// evictAfter is how long a session must have been unused before it gives way.
const evictAfter = time.Minute

// count enters a session in its user's set and in that of all, and returns their sizes.
func (s *Store) count(owner wire.Owner) (mine, all int, err error) {
	if mine, err = s.roster.Enter(nameOf(owner.User()), owner.Session); err == nil {
		all, err = s.roster.Enter("", owner.Session)
	}
	return mine, all, err
}

// Total returns how many sessions there are, on all replicas.
func (s *Store) Total() (int, error) { return s.roster.Size("") }

// dismiss reverses count. What it cannot remove expires.
func (s *Store) dismiss(owner wire.Owner) {
	_ = errors.Join(s.roster.Exit("", owner.Session), s.roster.Exit(nameOf(owner.User()), owner.Session))
}

// admit counts a new session. Clients rarely end theirs, so at a limit the user's
// longest unused one makes room, unless they are all at work.
func (s *Store) admit(owner wire.Owner) error {
	limits := s.limits.Load()
	mine, all, err := s.count(owner)
	if err != nil || mine <= limits.SessionsPerUser && all <= limits.Sessions {
		return err
	}
	switch made, err := s.makeRoom(owner.User(), mine); {
	case made || err != nil:
		return err
	case mine > limits.SessionsPerUser:
		return wire.Limited("you have %d sessions in use, which is the limit (limits.sessionsPerUser): end one", limits.SessionsPerUser)
	}
	return wire.Limited("the gateway has %d sessions, which is the limit (limits.sessions): try again later", limits.Sessions)
}

func (s *Store) makeRoom(user wire.Owner, sessions int) (made bool, err error) {
	digests, err := s.roster.Oldest(nameOf(user), sessions)
	if err != nil {
		return false, err
	}
	others, _ := s.peers.idle.Each(user) // what a silent replica knows is lost with it
	idle := s.idleTimes(user)
	for _, times := range others {
		for digest, unused := range times {
			if shortest, known := idle[digest]; !known || unused < shortest {
				idle[digest] = unused
			}
		}
	}
	for _, digest := range digests {
		if _, known := idle[digest]; !known {
			idle[digest] = s.lifetime()
		}
	}
	slices.SortStableFunc(digests, func(a, b string) int { return cmp.Compare(idle[b], idle[a]) })
	for _, digest := range digests {
		if idle[digest] < evictAfter {
			break
		}
		owner := user
		owner.Session = digest
		row, err := s.records.Get(nameOf(owner))
		switch {
		case err != nil:
			return false, err
		case !row.Exists:
			s.dismiss(owner)
			made = true
		case time.Since(row.Value.Used) >= evictAfter:
			// Two requests that need room must not both take the same.
			if _, deleted, err := s.records.Swap(nameOf(owner), row, nil); err != nil {
				return false, err
			} else if deleted {
				s.removed(owner)
				return true, nil
			}
		}
	}
	return made, nil
}

// idleTimes returns how long each of a user's sessions has been unused on this replica, by digest.
func (s *Store) idleTimes(user wire.Owner) map[string]time.Duration {
	s.mu.RLock()
	defer s.mu.RUnlock()
	times := map[string]time.Duration{}
	for digest, session := range s.ofUser[user] {
		times[digest] = session.idle()
	}
	return times
}
