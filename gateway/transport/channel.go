package transport

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// channel is a session whose client gets all its messages on one stream, as over stdio, at the
// replica that is its home. HTTP+SSE, WebSocket and long-polling only carry its messages.
type channel struct {
	*session.Channel
	server  *Server
	session *session.Session
	// ctx ends with the session, or when another replica has taken it.
	ctx      context.Context
	readers  atomic.Int32
	lastRead atomic.Int64 // in Unix nanoseconds

	mu           sync.Mutex
	running      int       // the messages that are not answered yet
	lastCall     time.Time // zero until it winds down; it takes no request after that
	left         bool
	standing     context.Context
	stopStanding context.CancelFunc
	listener     *listener
	unread       *time.Timer
}

// channelSlot has requests that come together share one takeover.
type channelSlot struct {
	filling sync.Mutex
	channel atomic.Pointer[channel]
}

func (s *channelSlot) get() *channel {
	if s == nil {
		return nil
	}
	return s.channel.Load()
}

// openChannel starts a session for the caller. Unless it is lasting, it cannot be resumed.
func (in *inbound) openChannel(lasting bool) (_ *channel, id string, _ *refusal) {
	server := in.server
	s, id, err := server.sessions.CreateChannel(in.req.Caller.User())
	if err != nil {
		return nil, "", refusalOf(err)
	}
	in.req.Session = s.Owner.Session
	c, err := server.holdChannel(s, func() (*session.Channel, error) { return s.NewChannel(in.req.Caller, lasting), nil })
	if err != nil {
		_ = server.sessions.Delete(s) // or else it expires
		return nil, "", refusalOf(err)
	}
	return c, id, nil
}

// localChannel returns a session's channel if this replica has it.
func (s *Server) localChannel(owner wire.Owner) *channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.channels[owner].get(); c != nil && c.ctx.Err() == nil {
		return c
	}
	return nil
}

// channelHere returns the channel of a request's session, which it takes over if need be, for the request's
// caller. It fails unless this replica is the session's home.
func (s *Server) channelHere(req *wire.Request) (*channel, error) {
	c := s.localChannel(req.Owner())
	if c == nil {
		of, err := s.sessions.Get(req.Owner())
		if err != nil {
			return nil, err
		}
		c, err = s.holdChannel(of, func() (*session.Channel, error) {
			taken, err := of.TakeOverChannel()
			if err == nil && of.Client().Version != "" {
				announceLists(taken.Stream) // no one has listened meanwhile
			}
			return taken, err
		})
		if err != nil {
			return nil, err
		}
	}
	return c, c.admit(req)
}

// admit comes before each use of the channel.
func (c *channel) admit(req *wire.Request) error {
	displaced, err := c.Admit(req.Caller)
	if displaced {
		c.endStanding()
	}
	if err == nil {
		c.listen(req)
	}
	return err
}

// holdChannel has this replica serve the channel that open returns, unless it has one for the session.
func (s *Server) holdChannel(of *session.Session, open func() (*session.Channel, error)) (*channel, error) {
	home, err := of.AtHome()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	slot := s.channels[of.Owner]
	if old := slot.get(); slot == nil || old != nil && old.ctx.Err() != nil {
		slot = new(channelSlot)
		s.channels[of.Owner] = slot
		context.AfterFunc(home, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.channels[of.Owner] == slot {
				delete(s.channels, of.Owner)
			}
		})
	}
	s.mu.Unlock()
	slot.filling.Lock()
	defer slot.filling.Unlock()
	if c := slot.get(); c != nil {
		return c, nil
	}
	stream, err := open()
	if err != nil {
		return nil, err
	}
	c := &channel{Channel: stream, server: s, session: of, ctx: home}
	c.attend()()
	s.unfinished.Add(1)
	slot.channel.Store(c)
	stop := context.AfterFunc(s.open, func() { c.windDown(s.site.Load().Shutdown.Timeout / 2) })
	c.endUnread()
	context.AfterFunc(home, func() {
		if stop(); of.Context().Err() == nil { // its client must read on at the new home
			c.Abandon()
		}
		c.windDown(0)
	})
	return c, nil
}

// whileStanding returns a context for what would never end by itself. It also ends with endStanding.
func (c *channel) whileStanding() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.standing == nil || c.standing.Err() != nil && c.lastCall.IsZero() {
		c.standing, c.stopStanding = context.WithCancel(c.ctx)
	}
	if !c.lastCall.IsZero() {
		c.stopStanding()
	}
	return c.standing
}

func (c *channel) endStanding() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.standing != nil {
		c.stopStanding()
	}
}

// attend notes that the client reads the channel, until done is called.
func (c *channel) attend() (done func()) {
	c.readers.Add(1)
	rest := c.session.Use()
	return func() {
		c.lastRead.Store(time.Now().UnixNano())
		c.readers.Add(-1)
		rest()
	}
}

// endUnread ends the session once its client has not read it for the replay time.
func (c *channel) endUnread() {
	left := session.ReplayTime
	if c.readers.Load() == 0 {
		left -= time.Since(time.Unix(0, c.lastRead.Load()))
	}
	if left > 0 || c.server.sessions.Delete(c.session) != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.left {
			c.unread = time.AfterFunc(max(left, time.Second), c.endUnread)
		}
	}
}

// windDown has this replica leave the channel as soon as nothing runs on it. It takes new requests
// only for so long, or else a busy client would keep it for ever.
func (c *channel) windDown(grace time.Duration) {
	c.mu.Lock()
	if lastCall := time.Now().Add(grace); c.lastCall.IsZero() || lastCall.Before(c.lastCall) {
		c.lastCall = lastCall
	}
	if c.running++; c.listener != nil {
		c.listener.cancel()
	}
	c.mu.Unlock()
	c.endStanding()
	c.finish()
}

// begin counts a message that is to be answered.
func (c *channel) begin(request bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch limit := c.server.site.Load().Limits.RequestsPerUser; {
	case c.left || request && !c.lastCall.IsZero() && !time.Now().Before(c.lastCall):
		return cluster.ErrMoved
	case request && c.running >= limit:
		return wire.Limited("the session has %d requests open, which is the limit (limits.requestsPerUser)", limit)
	}
	c.running++
	return nil
}

func (c *channel) finish() {
	c.mu.Lock()
	c.running--
	leaving := c.running == 0 && !c.lastCall.IsZero() && !c.left
	if c.left = c.left || leaving; leaving && c.unread != nil {
		c.unread.Stop()
	}
	c.mu.Unlock()
	if leaving {
		c.Leave()
		c.server.unfinished.Add(-1)
	}
}

// listen has a legacy client told of what happens outside its calls, by the roles of req's caller.
func (c *channel) listen(req *wire.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	client := c.session.Client()
	if l := c.listener; client.Version == "" || !c.lastCall.IsZero() || l != nil && l.ctx.Err() == nil && slices.Equal(l.roles, req.Caller.Roles) {
		return
	}
	own := wire.Request{
		Caller: req.Caller, Client: client, Address: req.Address, Session: c.session.Owner.Session, Began: time.Now(), Profile: req.Profile, AllowedTools: req.AllowedTools,
	}
	l, _, err := c.server.holdListener(&own) // until it ends
	if err != nil {
		return // the next request tries again
	}
	if c.listener != nil && !slices.Equal(c.listener.roles, l.roles) {
		announceLists(c.Stream)
	}
	c.listener = l
	context.AfterFunc(l.ctx, func() {
		// A reload has given the same token other roles.
		again := own
		if again.Caller = c.server.gateway.View(&own).Caller; c.isListening(l) && !slices.Equal(again.Caller.Roles, l.roles) {
			c.listen(&again)
		}
	})
}

func (c *channel) isListening(l *listener) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listener == l
}
