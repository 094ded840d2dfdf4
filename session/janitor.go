package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const sweepInterval = 30 * time.Second

// tidy keeps working sessions alive, lets go of those that have ended, and frees old events.
func (s *Store) tidy() {
	ticker := time.NewTicker(max(min(sweepInterval, s.renewal), time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		case <-s.shaken:
		}
		for _, session := range s.all() {
			// What fails is tried at the next sweep.
			switch row := session.cached.Load(); {
			case row == nil, s.ctx.Err() != nil:
			case session.idle() == 0 && time.Since(row.Value.Used) >= s.renewal:
				_ = session.refresh()
			case time.Since(row.Value.Used) >= s.lifetime(), s.cluster.Interrupted(row.Read) && session.idle() < ReplayTime:
				_ = session.Reload()
			}
			session.expireStreams(time.Now().Add(-ReplayTime))
		}
	}
}

// account notes that stored streams have grown or shrunk.
func (s *Store) account(bytes int) {
	if s.buffered.Add(int64(bytes)) > int64(s.limits.Load().ReplayBuffer) && bytes > 0 {
		s.full.Raise()
	}
}

func (s *Store) keepSmall() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.full:
			s.reclaim()
			time.Sleep(10 * time.Millisecond) // what is being sent cannot be freed, however often it is tried
		}
	}
}

// reclaim brings stored streams under their limit. It takes from the user who holds
// the most, and first what was already sent once.
func (s *Store) reclaim() {
	streams, bytes := map[wire.Owner][]*Stream{}, map[wire.Owner]int{}
	for _, session := range s.all() {
		for _, stream := range session.storedStreams() {
			user := session.Owner.User()
			streams[user], bytes[user] = append(streams[user], stream), bytes[user]+stream.bytes()
		}
	}
	for _, user := range slices.SortedFunc(maps.Keys(bytes), func(a, b wire.Owner) int { return cmp.Compare(bytes[b], bytes[a]) }) {
		for _, unsentToo := range []bool{false, true} {
			for _, stream := range streams[user] {
				if s.buffered.Load() <= int64(s.limits.Load().ReplayBuffer)/4*3 {
					return
				}
				stream.shed(unsentToo)
			}
		}
	}
}
