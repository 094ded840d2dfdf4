package session

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Channel is the one stream of a session whose client gets all its messages in one order. The
// session's home writes it, and runs all its requests. If it is lasting, the next home goes
// on with it where the last has stopped.
type Channel struct {
	*Stream
	session *Session
	left    atomic.Bool // all of it was stored before this replica let go
}

// ledger is what a channel knows of its client's messages. It is guarded by the stream's lock.
type ledger struct {
	debts    map[*Debt]bool
	received uint64 // the highest number that the client has given a message
	token    token  // the last that was admitted
	version  int    // grows with each change
}

// Debt is the requests of one message, until they are answered.
type Debt struct {
	requests []Owed
	noted    bool // the log has it, or is about to
}

func (d *Debt) endless() bool {
	return !slices.ContainsFunc(d.requests, func(r Owed) bool { return r.Method != wire.Listen })
}

type token struct {
	ID      string
	Expires int64
}

// keptEvents is how many of the events that it has sent a channel keeps, at the least.
const keptEvents = 8192

func (s *Session) channelLog(writer cluster.Replica) string {
	return logName(s.Owner, nil, channelStream+string(writer))
}

// NewChannel returns the channel of a session that [Store.CreateChannel] has made for a caller.
func (s *Session) NewChannel(caller *wire.Caller, lasting bool) *Channel {
	stream := NewStream(*s.store.limits.Load())
	stream.roles, stream.ledger = caller.Roles, &ledger{debts: map[*Debt]bool{}, token: tokenOf(caller)}
	s.mu.Lock()
	s.lastQuestion = rand.Int64N(1 << 45) // so that an answer which is meant for the client's last session fits none
	s.mu.Unlock()
	if lasting {
		s.keepChannel(stream)
	}
	return &Channel{Stream: stream, session: s}
}

func (s *Session) keepChannel(stream *Stream) {
	stream.id = channelStream
	s.keepStream(stream, s.channelLog(s.store.cluster.Self()))
}

// ErrOtherRoles keeps what was asked for under some roles from a credential that has others.
var ErrOtherRoles = wire.Errorf(wire.CodeConflict,
	"the session has requests or unread messages from a token with other roles: try again when they are done, or start a new session")

// tokenOf tells a caller's tokens apart. Those of one sign-in have the same id.
func tokenOf(caller *wire.Caller) token { return token{caller.CredentialID, caller.Expires.Unix()} }

// Admit fails unless a caller may use the channel. When the roles change, what was shown cannot be read again.
// Another token may change them only when nothing is under way, and then displaces the last.
func (c *Channel) Admit(caller *wire.Caller) (displaced bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sameRoles, sameToken := slices.Equal(c.roles, caller.Roles), c.ledger.token == tokenOf(caller)
	if sameRoles && sameToken {
		return false, nil
	}
	if displaced = !sameRoles && !sameToken; displaced {
		for debt := range c.ledger.debts {
			if !debt.endless() {
				return false, ErrOtherRoles
			}
		}
		if c.shown < c.end() {
			return false, ErrOtherRoles
		}
		c.reader.signal()
		c.reader = nil
	}
	if !sameRoles {
		c.markSent(max(c.shown, c.sent))
		c.dropUpTo(c.shown)
	}
	c.roles, c.ledger.token = caller.Roles, tokenOf(caller)
	c.noteLedger()
	return displaced, nil
}

func (c *Channel) noteLedger() {
	c.ledger.version++
	c.changed()
}

// ErrRepeated says that a message was taken before.
var ErrRepeated = errors.New("the message's number is not above the last")

// Owe notes a message from a caller who was admitted, whose requests must be answered through [Channel.Pay].
// number is 0 if it has none.
func (c *Channel) Owe(caller *wire.Caller, number uint64, requests []Owed) (*Debt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.roles, caller.Roles) {
		return nil, ErrOtherRoles
	} else if number != 0 && number <= c.ledger.received {
		return nil, ErrRepeated
	}
	if c.ledger.received = max(c.ledger.received, number); len(requests) == 0 {
		return nil, nil
	}
	debt := &Debt{requests, number != 0}
	if c.ledger.debts[debt] = true; debt.noted {
		c.noteLedger()
	}
	return debt, nil
}

// Stored blocks until the next home would know of all that was owed or sent so far, and reports whether it would.
func (c *Channel) Stored() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	version, end := c.ledger.version, c.end()
	stored := func() bool { return c.copied.begun && c.copied.version >= version && c.copied.end >= end }
	c.await(context.Background(), func() bool { return stored() || c.backup == nil || c.store == nil || c.backup.broken.Load() })
	return c.backup == nil || stored()
}

// Secure blocks until the requests of a message can run, and fails if they must not. One with a number may
// come again, so the next home must know of it first, and there must have been no such home yet.
func (c *Channel) Secure(number uint64) error {
	if c.backup == nil {
		return nil
	} else if number != 0 && !c.Stored() {
		return cluster.ErrUnavailable
	}
	return c.checkHome()
}

// checkHome fails unless this replica is still the home. One that is not writes nothing more, which the next could yet read.
func (c *Channel) checkHome() error {
	if err := c.session.refresh(); err != nil {
		return err
	} else if c.session.Home() != c.session.store.cluster.Self() {
		c.Abandon()
		return cluster.ErrMoved
	}
	return nil
}

// Promise blocks until a debt whose requests run would be answered whichever replica dies. If
// that is quick, its answer is all that needs to be stored. It fails if another replica has taken over meanwhile.
func (c *Channel) Promise(debt *Debt) error {
	if c.backup == nil {
		return nil
	}
	const quick = 10 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), quick)
	defer cancel()
	c.mu.Lock()
	if c.await(ctx, func() bool { return !c.ledger.debts[debt] }); c.ledger.debts[debt] {
		debt.noted = true
		c.noteLedger()
	}
	c.mu.Unlock()
	if c.Stored(); errors.Is(c.checkHome(), cluster.ErrMoved) && !c.left.Load() { // or else only Redis is failing
		return cluster.ErrLost
	}
	return nil
}

// Pay ends a debt with its answer, or with nil. Answers do not push each other out of
// the stream, but like all its events they are bounded by the store's replay buffer.
func (c *Channel) Pay(debt *Debt, answer []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer != nil {
		c.addLocked([][]byte{answer}, false, true)
	}
	if delete(c.ledger.debts, debt); debt != nil && debt.noted {
		c.noteLedger()
	}
	c.move()
}

// AwaitAnswers blocks until the requests that are open now and have an end are answered, and that was sent.
func (c *Channel) AwaitAnswers(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, debt := range slices.Collect(maps.Keys(c.ledger.debts)) {
		c.await(ctx, func() bool { return !c.ledger.debts[debt] || debt.endless() })
	}
	end := c.end()
	c.await(ctx, func() bool { return c.sent >= end })
}

// ErrNoSuchPlace says that a channel cannot be read from where its client wants to.
var ErrNoSuchPlace = wire.Errorf(wire.CodeInvalidRequest, "the session no longer has all its messages from this number on, or never had so many: start a new session")

// From returns a reader for the events from an offset on, for a caller who was admitted and has those before it.
func (c *Channel) From(caller *wire.Caller, offset int) (*Reader, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.roles, caller.Roles) {
		return nil, ErrOtherRoles
	} else if offset < c.first || offset > c.shown {
		return nil, ErrNoSuchPlace
	}
	c.markSent(offset)
	return c.attach(offset), nil
}
