package session

import (
	"context"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// peers is what the stores of replicas say to each other.
type peers struct {
	changed *cluster.Topic[change]
	cancel  *cluster.Topic[about[wire.Value]]
	late    *cluster.Topic[about[*wire.Message]]
	answer  *cluster.Service[about[*wire.Message], bool]
	idle    *cluster.Service[wire.Owner, map[string]time.Duration]
	list    *cluster.Service[Search, []Summary]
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
		cancel: cluster.NewTopic(c, "session.cancel", func(_ cluster.Replica, m about[wire.Value]) { s.cancelHere(m) }),
		late:   cluster.NewTopic(c, "session.late", func(_ cluster.Replica, m about[*wire.Message]) { s.answerHere(m) }),
		answer: cluster.NewService(c, "session.answer", func(_ context.Context, _ cluster.Replica, m about[*wire.Message]) (bool, error) {
			return s.answerHere(m), nil
		}),
		idle: cluster.NewService(c, "session.idle", func(_ context.Context, _ cluster.Replica, user wire.Owner) (map[string]time.Duration, error) {
			return s.idleTimes(user), nil
		}),
		list: cluster.NewService(c, "session.list", func(_ context.Context, _ cluster.Replica, search Search) ([]Summary, error) {
			return s.listHere(search), nil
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

// CancelRequest ends a session's running requests with this id, on whichever replica has
// any. Like Answer it needs no record, and so outlasts a short outage of Redis.
func (s *Store) CancelRequest(owner wire.Owner, id wire.Value) {
	if m := (about[wire.Value]{owner, id}); !s.cancelHere(m) {
		s.peers.cancel.Publish(m)
		s.cluster.Flush() // or it could meet a later request with that id
	}
}

func (s *Store) cancelHere(m about[wire.Value]) bool {
	session := s.local(m.Owner, false)
	return session != nil && session.cancel(m.Body)
}

// Answer hands on a client's response. It reports false if no question on any replica waits for it.
func (s *Store) Answer(owner wire.Owner, response *wire.Message) bool {
	m := about[*wire.Message]{owner, response}
	if s.answerHere(m) {
		return true
	}
	taken, whole := s.peers.answer.Each(m)
	if slices.Contains(taken, true) {
		return true
	} else if !whole {
		s.peers.late.Publish(m) // a replica that is out of touch gets it when it is back
	}
	return !whole
}

func (s *Store) answerHere(m about[*wire.Message]) bool {
	session := s.local(m.Owner, false)
	return session != nil && session.answer(m.Body)
}
