package session

import (
	"cmp"
	"slices"
	"time"
)

// tidy ends idle sessions and frees stored events, until the store is closed.
func (s *Store) tidy() {
	ticker := time.NewTicker(min(30*time.Second, s.limits.SessionIdle))
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			for _, session := range slices.Concat(s.byUser()...) {
				if session.idle() > s.limits.SessionIdle {
					s.Delete(session)
				} else {
					session.expireStreams(time.Now().Add(-ReplayTime))
				}
			}
		case <-s.full:
			s.reclaim()
			time.Sleep(10 * time.Millisecond) // what is being sent cannot be freed, however often it is tried
		}
	}
}

func (s *Store) byUser() [][]*Session {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([][]*Session, 0, len(s.ofUser))
	for _, sessions := range s.ofUser {
		all = append(all, slices.Clone(sessions))
	}
	return all
}

// account notes that stored streams have grown or shrunk.
func (s *Store) account(bytes int) {
	if s.buffered.Add(int64(bytes)) > int64(s.limits.ReplayBuffer) && bytes > 0 {
		select {
		case s.full <- struct{}{}:
		default:
		}
	}
}

// reclaim brings stored streams under their limit. It takes from the user who holds
// the most, and first what was already sent once.
func (s *Store) reclaim() {
	type holding struct {
		streams []*Stream
		bytes   int
	}
	var users []holding
	for _, sessions := range s.byUser() {
		var h holding
		for _, session := range sessions {
			for _, stream := range session.storedStreams() {
				h.streams, h.bytes = append(h.streams, stream), h.bytes+stream.bytes()
			}
		}
		users = append(users, h)
	}
	slices.SortFunc(users, func(a, b holding) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range users {
		for _, unsentToo := range []bool{false, true} {
			for _, stream := range h.streams {
				if s.buffered.Load() <= int64(s.limits.ReplayBuffer)/4*3 {
					return
				}
				stream.shed(unsentToo)
			}
		}
	}
}
