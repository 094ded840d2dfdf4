package session

import (
	"errors"
	"slices"

	"github.com/mcpgateway/mcp-gateway/cluster"
)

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
	return &Channel{Stream: stream, session: s}, nil
}

// load fills a new stream from a channel's log, and reports whether that is whole.
func (s *Stream) load(entries []entry) bool {
	if len(entries) == 0 || entries[0].Ledger == nil {
		return false
	}
	head := entries[0]
	s.roles, s.ledger = head.Ledger.Roles, &ledger{debts: map[*Debt]bool{}, received: head.Ledger.Received, token: head.Ledger.Token}
	for i, e := range slices.DeleteFunc(entries, func(e entry) bool { return e.Ledger != nil }) {
		if i == 0 || e.From > s.end() { // what came before was dropped
			s.events, s.size, s.spare, s.first = nil, 0, 0, e.From
		} else if e.From != s.end() {
			return false
		}
		s.addLocked(e.Events, false, true)
	}
	if head.From > s.end() {
		return false
	}
	// An entry goes only when all its events have.
	s.dropUpTo(head.Ledger.First)
	s.sent, s.copied.doubtful = s.first, true // this replica may have written the log before
	s.shown = s.end()                         // a client with more has got it while Redis was failing
	for _, request := range head.Owed {
		s.Append(request.unanswered())
	}
	return true
}

// head returns the first entry of a channel's log.
func (s *Stream) head() *entry {
	e := &entry{From: s.end(), Ledger: &storedLedger{s.roles, s.ledger.token, s.ledger.received, s.first}}
	for debt := range s.ledger.debts {
		debt.noted, e.Owed = true, append(e.Owed, debt.requests...)
	}
	return e
}

// Leave ends the stream here, and lets another replica go on with it.
func (c *Channel) Leave() {
	if c.Stored() && c.backup != nil {
		_, _ = c.session.change(func(r *record) error { // or else the others wait until this replica is gone
			if r.Home != c.session.store.cluster.Self() {
				return errUnchanged
			}
			c.left.Store(true)
			r.Home, r.Former = "", r.Home
			return nil
		})
	}
	c.Abandon()
}

// Abandon ends the stream here, and leaves its log as it is.
func (c *Channel) Abandon() {
	c.mu.Lock()
	c.abandoned = c.abandoned || c.store != nil // or else its session has ended, and its log is being deleted
	c.mu.Unlock()
	c.forget()
	c.Close()
}
