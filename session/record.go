package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// record is what all replicas know of a session. It is a stored format. Each replica keeps
// a copy, which never changes, and is told of each new version.
type record struct {
	Version       int
	Client        wire.Client
	Used          time.Time       // not long before its last use
	LogLevel      wire.LogLevel   `cbor:",omitzero"`
	Subscriptions []string        `cbor:",omitzero"` // sorted
	Tasks         []string        `cbor:",omitzero"`
	TasksDropped  int             `cbor:",omitzero"`
	Listened      bool            `cbor:",omitzero"` // the client has opened the session's own stream
	Home          cluster.Replica `cbor:",omitzero"` // where that stream is written
	Channel       bool            `cbor:",omitzero"` // that stream has all its messages
	Presumed      bool            `cbor:",omitzero"` // Client is not from initialize
	Former        cluster.Replica `cbor:",omitzero"` // the home that had the channel last
}

func (s *Session) record() *record { return &s.cached.Load().Value }

// current reports whether the copy of the record can be used as it is.
func (s *Session) current() bool {
	row := s.cached.Load()
	return row != nil && s.store.cluster.Trusts(row.Read) && time.Since(row.Value.Used) < s.store.renewal
}

// refresh makes the copy current, and the record last.
func (s *Session) refresh() error {
	if s.current() {
		return nil
	}
	renewed := false
	_, err := s.change(func(r *record) error {
		if renewed = time.Since(r.Used) >= s.store.renewal; !renewed {
			return errUnchanged
		}
		r.Used = time.Now()
		return nil
	})
	if err == nil && renewed {
		_, _, err = s.store.count(s.Owner)
	}
	return err
}

// load reads the record, and ends the session if there is none.
func (s *Session) load() error {
	before := s.cached.Load()
	row, err := s.store.records.Get(nameOf(s.Owner))
	if err != nil {
		return err
	}
	return s.keep(row, before)
}

// keep takes a row for the copy, which was before when the store was asked.
func (s *Session) keep(row cluster.Row[record], before *cluster.Row[record]) error {
	if !row.Exists {
		s.close(errEnded)
		return ErrUnknown
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.cached.Load(); now != before && now.Value.Version > row.Value.Version {
		row.Value = now.Value
	}
	s.setCopy(&row)
	return nil
}

// learn takes a version that another replica has written.
func (s *Session) learn(r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var row cluster.Row[record]
	if now := s.cached.Load(); now != nil {
		row = *now
	}
	if r.Version >= row.Value.Version {
		row.Value = *r
		s.setCopy(&row)
	}
}

func (s *Session) setCopy(row *cluster.Row[record]) {
	if s.cached.Store(row); s.leaveHome != nil && row.Value.Home != s.store.cluster.Self() {
		s.leaveHome()
		s.home, s.leaveHome = nil, nil
	}
}

var errUnchanged = errors.New("the record needs no change")

// change writes what edit makes of the record, unless that fails. edit may run several
// times, and must not write to the record's slices.
func (s *Session) change(edit func(*record) error) (changed bool, _ error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if row := s.cached.Load(); row == nil || !s.store.cluster.Trusts(row.Read) {
		if err := s.load(); err != nil {
			return false, err
		}
	}
	for {
		before := s.cached.Load()
		next := before.Value
		if err := edit(&next); errors.Is(err, errUnchanged) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		next.Version++
		row, swapped, err := s.store.records.Swap(nameOf(s.Owner), *before, &next)
		if err == nil {
			err = s.keep(row, before)
		}
		if err != nil {
			return false, err
		} else if swapped {
			s.store.peers.changed.Publish(change{s.Owner, &next})
			return true, nil
		}
	}
}

// update is a change that the client's next request finds on any replica.
func (s *Session) update(edit func(*record) error) error {
	changed, err := s.change(edit)
	if changed {
		s.store.cluster.Flush()
	}
	return err
}

// Client returns the client as it introduced itself.
func (s *Session) Client() wire.Client { return s.record().Client }

// SetClient stores the client of a channel's session, which has begun without one.
func (s *Session) SetClient(client wire.Client) error {
	client.Capabilities.Object = client.Capabilities.Clone()
	return s.update(func(r *record) error {
		if r.Client.Version != "" && !r.Presumed {
			return wire.Errorf(wire.CodeInvalidRequest, "the session has been initialized already")
		}
		r.Client, r.Presumed = client, false
		return nil
	})
}

// PresumeClient stores one that holds unless the client introduces itself.
func (s *Session) PresumeClient(client wire.Client) error {
	return s.update(func(r *record) error {
		r.Client, r.Presumed = client, true
		return nil
	})
}

// HasChannel reports whether the session's client gets all its messages on a [Channel].
func (s *Session) HasChannel() bool { return s.record().Channel }

// LogLevel returns the level that the client last set.
func (s *Session) LogLevel() wire.LogLevel { return s.record().LogLevel }

// SetLogLevel stores the client's level.
func (s *Session) SetLogLevel(level wire.LogLevel) error {
	return s.update(func(r *record) error {
		r.LogLevel = level
		return nil
	})
}

// Subscriptions returns the URIs that the client has subscribed to.
func (s *Session) Subscriptions() []string { return s.record().Subscriptions }

// These bound a record, which is written whole.
const longestURI, allURIs = 8 << 10, 256 << 10

// SetSubscribed adds a URI to the subscriptions, or removes it.
func (s *Session) SetSubscribed(uri string, subscribed bool) error {
	return s.update(func(r *record) error {
		size := len(uri)
		for _, other := range r.Subscriptions {
			size += len(other)
		}
		switch i, found := slices.BinarySearch(r.Subscriptions, uri); {
		case found == subscribed:
			return errUnchanged
		case found:
			r.Subscriptions = slices.Concat(r.Subscriptions[:i], r.Subscriptions[i+1:])
		case len(r.Subscriptions) >= s.store.limits.Load().Subscriptions:
			return wire.Limited("a session can have %d subscriptions (limits.subscriptions)", len(r.Subscriptions))
		case len(uri) > longestURI || size > allURIs:
			return wire.Limited("a URI to subscribe to can have %d bytes, and all of a session's %d", longestURI, allURIs)
		default:
			r.Subscriptions = slices.Concat(r.Subscriptions[:i], []string{uri}, r.Subscriptions[i:])
		}
		return nil
	})
}

// keptTasks is how many of its newest tasks a session can list.
const keptTasks = 200

// AddTask notes the id of a task that the client has started.
func (s *Session) AddTask(id string) error {
	return s.update(func(r *record) error {
		if r.Tasks = append(slices.Clip(r.Tasks), id); len(r.Tasks) > keptTasks {
			r.Tasks, r.TasksDropped = r.Tasks[1:], r.TasksDropped+1
		}
		return nil
	})
}

// Tasks returns those ids, oldest first, and how many came before them.
func (s *Session) Tasks() (ids []string, first int) {
	r := s.record()
	return r.Tasks, r.TasksDropped
}

// Home returns the replica that last listened for the session outside its calls, if any has.
func (s *Session) Home() cluster.Replica { return s.record().Home }

// FindHome returns the session's home, which becomes this replica if no other is. With
// listening it notes that the client opens its own stream, and reports whether it never had.
func (s *Session) FindHome(listening bool) (home cluster.Replica, first bool, err error) {
	c := s.store.cluster
	err = s.update(func(r *record) error {
		vacant, err := c.Vacant(r.Home)
		if vacant && r.Channel && r.Home != "" { // a retired replica keeps one until its calls have ended
			vacant, err = c.Gone(r.Home)
			r.Former = r.Home
		}
		if first = listening && !r.Listened; vacant {
			r.Home = c.Self()
		}
		switch home, r.Listened = r.Home, r.Listened || listening; {
		case err == nil && home == c.Self() && c.Serving().Err() != nil:
			return cluster.ErrMoved
		case err == nil && !vacant && !first:
			return errUnchanged
		}
		return err
	})
	return home, first, err
}

// AtHome returns a context that lasts while this replica is the session's home. If it is
// not, it fails with [cluster.ErrMoved].
func (s *Session) AtHome() (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.store.cluster; s.Home() != c.Self() || c.Serving().Err() != nil {
		return nil, cluster.ErrMoved
	} else if s.home == nil {
		s.home, s.leaveHome = context.WithCancel(s.ctx)
	}
	return s.home, nil
}

// Reload reads the record again, after another replica has disagreed with it.
func (s *Session) Reload() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.load()
}
