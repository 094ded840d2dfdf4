package session

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Channel is the one stream of a session whose client gets all its messages in one order. The
// session's home writes it, and runs all its requests. If it is lasting, the next home goes
// on with it where the last has stopped.
type Channel struct {
	*Stream
	session *Session
}

// ledger is what a channel knows of its client's messages. It is guarded by the stream's lock.
type ledger struct {
	debts      map[*Debt]struct{}
	received   uint64 // the highest number that the client has given a message
	credential string // the id of the last that was admitted
	version    int    // grows with each change
}

// Debt is the requests of one message, until they are answered.
type Debt struct{ requests []Owed }

// keptEvents is how many of the events that it has sent a channel keeps, at the least.
const keptEvents = 8192

func (s *Session) channelLog(writer cluster.Replica) string {
	return logName(s.Owner, nil, channelStream+string(writer))
}

// NewChannel returns the channel of a session that [Store.CreateChannel] has made for a caller.
func (s *Session) NewChannel(caller *wire.Caller, lasting bool) *Channel {
	stream := NewStream(*s.store.limits.Load())
	stream.roles, stream.ledger = caller.Roles, &ledger{debts: map[*Debt]struct{}{}, credential: caller.CredentialID}
	if lasting {
		s.keepChannel(stream)
	}
	return &Channel{stream, s}
}

func (s *Session) keepChannel(stream *Stream) {
	stream.id = channelStream
	s.keepStream(stream, s.channelLog(s.store.cluster.Self()))
}

// TakeOverChannel returns the channel as the session's last home has left it. Requests that
// it never answered end with an unknown outcome. If nothing is left, the session ends.
func (s *Session) TakeOverChannel() (*Channel, error) {
	var entries []entry
	if former := s.record().Former; former != "" && s.store.backup != nil {
		var err error
		if entries, err = s.store.backup.logs.ReadAll(s.channelLog(former)); err != nil && !errors.Is(err, cluster.ErrNoEntry) {
			return nil, err
		}
	}
	stream := NewStream(*s.store.limits.Load())
	if !stream.load(entries) {
		_ = s.store.Delete(s) // or else it expires
		return nil, ErrUnknown
	}
	s.keepChannel(stream)
	return &Channel{stream, s}, nil
}

// load fills a new stream from a channel's log, and reports whether that is whole.
func (s *Stream) load(entries []entry) bool {
	if len(entries) == 0 || entries[0].Ledger == nil {
		return false
	}
	head := entries[0]
	s.roles, s.ledger = head.Ledger.Roles, &ledger{debts: map[*Debt]struct{}{}, received: head.Ledger.Received, credential: head.Ledger.Credential}
	for i, e := range entries[1:] {
		if i == 0 || e.From > s.end() { // what came before was dropped
			s.events, s.size, s.first = nil, 0, e.From
		} else if e.From != s.end() {
			return false
		}
		s.add(e.Events, false)
	}
	if head.From > s.end() {
		return false
	}
	// An entry goes only when all its events have.
	s.dropUpTo(head.Ledger.First)
	s.sent, s.copied.doubtful = s.first, true // this replica may have written the log before
	for _, request := range head.Owed {
		s.Append(request.unanswered())
	}
	return true
}

// head returns the first entry of a channel's log.
func (s *Stream) head() *entry {
	e := &entry{From: s.end(), Ledger: &storedLedger{s.roles, s.ledger.credential, s.ledger.received, s.first}}
	for debt := range s.ledger.debts {
		e.Owed = append(e.Owed, debt.requests...)
	}
	return e
}

// ErrOtherRoles keeps what was asked for under some roles from a credential that has others.
var ErrOtherRoles = wire.Errorf(wire.CodeConflict,
	"the session has requests or unread messages from a token with other roles: try again when they are done, or start a new session")

// Admit fails unless a caller may use the channel. A credential with other roles than the last may when
// nothing is under way. It then displaces that: neither can read what is the other's.
func (c *Channel) Admit(caller *wire.Caller) (displaced bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sameRoles, sameCredential := slices.Equal(c.roles, caller.Roles), c.ledger.credential == caller.CredentialID
	if sameRoles && sameCredential {
		return false, nil
	}
	if displaced = !sameRoles && !sameCredential; displaced {
		for debt := range c.ledger.debts {
			if slices.ContainsFunc(debt.requests, func(r Owed) bool { return r.Method != wire.Listen }) {
				return false, ErrOtherRoles
			}
		}
		if c.shown < c.end() {
			return false, ErrOtherRoles
		}
		c.markSent(c.end())
		c.dropUpTo(c.end())
		c.reader.signal()
		c.reader = nil
	}
	c.roles, c.ledger.credential = caller.Roles, caller.CredentialID
	c.noteLedger()
	return displaced, nil
}

func (c *Channel) noteLedger() {
	c.ledger.version++
	c.changed()
}

// Owe notes a message of the client's, whose requests must be answered through [Channel.Pay]. Unless
// number is 0, it must be higher than any before: or else the message is one that was taken, and is not fresh.
func (c *Channel) Owe(number uint64, requests []Owed) (_ *Debt, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if number != 0 && number <= c.ledger.received {
		return nil, false
	}
	if c.ledger.received = max(c.ledger.received, number); len(requests) == 0 {
		return nil, true
	}
	debt := &Debt{requests}
	c.ledger.debts[debt] = struct{}{}
	c.noteLedger()
	return debt, true
}

// Stored blocks until the next home would know of all that was owed or sent so far, and
// reports whether it would. A request that runs only then is never run twice, and always answered.
func (c *Channel) Stored() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	version, end := c.ledger.version, c.end()
	stored := func() bool { return c.copied.begun && c.copied.version >= version && c.copied.end >= end }
	c.await(context.Background(), func() bool { return stored() || c.backup == nil || c.store == nil || c.backup.broken.Load() })
	return c.backup == nil || stored()
}

// Pay ends a debt with its answer, or with nil. So that large answers do not push each other
// out of the stream, it first waits for the client to take those before, until ctx ends.
func (c *Channel) Pay(ctx context.Context, debt *Debt, answer []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer != nil {
		c.await(ctx, func() bool { return c.hasRoom(len(answer)) })
		c.addLocked([][]byte{answer}, false)
	}
	if debt != nil {
		delete(c.ledger.debts, debt)
		c.noteLedger()
	}
}

func (s *Stream) hasRoom(size int) bool {
	room := s.limit - backlog - size
	if s.size <= room || s.sent >= s.end() {
		return true
	}
	for _, e := range s.events[max(s.sent-s.first, 0):] {
		room -= len(e.data) + eventOverhead
	}
	return room >= 0
}

// ErrNoSuchPlace says that a channel cannot be read from where its client wants to.
var ErrNoSuchPlace = wire.Errorf(wire.CodeInvalidRequest, "the session no longer has all its messages from this number on, or never had so many: start a new session")

// From returns a reader for the events from an offset on. The client has those before it.
func (c *Channel) From(offset int) (*Reader, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if offset < c.first || offset > c.end() {
		return nil, ErrNoSuchPlace
	}
	c.markSent(offset)
	return c.attach(offset), nil
}

// Leave ends the stream here, and lets another replica go on with it.
func (c *Channel) Leave() {
	if c.Stored() && c.backup != nil {
		_, _ = c.session.change(func(r *record) error { // or else the others wait until this replica is gone
			if r.Home != c.session.store.cluster.Self() {
				return errUnchanged
			}
			r.Home, r.Former = "", r.Home
			return nil
		})
	}
	c.mu.Lock()
	c.abandoned = c.store != nil // or else its session has ended, and its log is being deleted
	c.mu.Unlock()
	c.forget()
	c.Close()
}
