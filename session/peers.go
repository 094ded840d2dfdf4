package session

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// peers is what the stores of replicas say to each other.
type peers struct {
	changed *cluster.Topic[change]
	cancel  *cluster.Topic[about[wire.Value]]
	answer  *cluster.Service[about[*wire.Message], bool]
	idle    *cluster.Service[wire.Owner, map[string]time.Duration]
	resume  *Relay[about[resumption]]
}

// change is a session's new record, or with none its end.
type change struct {
	Owner  wire.Owner
	Record *record
}

type about[T any] struct {
	Owner wire.Owner
	Body  T
}

type resumption struct {
	EventID string
	Roles   []string
}

func newPeers(s *Store) peers {
	c := s.cluster
	return peers{
		changed: cluster.NewTopic(c, "session.changed", func(_ cluster.Replica, m change) {
			if m.Record == nil {
				s.end(m.Owner)
			} else if session := s.local(m.Owner, false); session != nil {
				session.learn(m.Record)
			}
		}),
		cancel: cluster.NewTopic(c, "session.cancel", func(_ cluster.Replica, m about[wire.Value]) {
			if session := s.local(m.Owner, false); session != nil {
				session.cancelHere(m.Body)
			}
		}),
		answer: cluster.NewService(c, "session.answer", func(_ context.Context, _ cluster.Replica, m about[*wire.Message]) (bool, error) {
			session := s.local(m.Owner, false)
			return session != nil && session.answerHere(m.Body), nil
		}),
		idle: cluster.NewService(c, "session.idle", func(_ context.Context, _ cluster.Replica, user wire.Owner) (map[string]time.Duration, error) {
			return s.idleTimes(user), nil
		}),
		resume: NewRelay(c, "session.resume", func(m about[resumption]) (*Reader, func(), error) {
			session := s.local(m.Owner, false)
			if session == nil {
				return nil, nil, ErrGone
			}
			reader, err := session.resumeHere(m.Body)
			return reader, func() {}, err
		}),
	}
}
