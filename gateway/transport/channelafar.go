package transport

import (
	"context"
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// channelsAfar is the way to channels on other replicas.
type channelsAfar struct {
	post   *cluster.Service[posting, posted]
	poll   *cluster.Service[reading, polled]
	stream *session.Relay[reading]
}

// carried is a request that another replica has let in.
type carried struct {
	Request *wire.Request
	Token   string // its caller's, for a server that takes one in exchange
}

func (in *inbound) carried() carried { return carried{&in.req, in.req.Caller.Token} }

func (c carried) request() *wire.Request {
	c.Request.Caller.Token = c.Token
	return c.Request
}

type posting struct {
	From   carried
	Text   []byte
	Number uint64
}

// posted is empty, or a refusal that has its record.
type posted struct {
	Status  int
	ID      wire.Value
	Refusal *wire.Error
}

// reading asks for a channel's messages from an offset on.
type reading struct {
	From   carried
	Offset int
	Wait   time.Duration
}

func newChannelsAfar(s *Server) channelsAfar {
	return channelsAfar{
		post: cluster.NewService(s.cluster, "channel.post", func(_ context.Context, _ cluster.Replica, p posting) (posted, error) {
			in := &inbound{server: s, site: s.site.Load(), req: *p.From.request()}
			c, err := s.channelHere(&in.req)
			if err != nil {
				return posted{}, err
			}
			switch refused := c.receive(in, p.Text, p.Number); {
			case refused == nil:
				return posted{}, nil
			case errors.Is(refused.err, cluster.ErrMoved):
				return posted{}, refused.err
			case refused == errInDoubt:
				return posted{refused.status, in.id, cluster.ErrLost}, nil
			default:
				return posted{refused.status, in.id, in.refused(refused.err).Error}, nil
			}
		}),
		poll: cluster.NewService(s.cluster, "channel.poll", func(ctx context.Context, _ cluster.Replica, r reading) (polled, error) {
			c, err := s.channelHere(r.From.request())
			if err != nil {
				return polled{}, err
			}
			return c.poll(ctx, r.From.Request.Caller, r.Offset, r.Wait)
		}),
		stream: session.NewRelay(s.cluster, "channel.stream", func(r reading) (*session.Reader, func(), error) {
			c, err := s.channelHere(r.From.request())
			if err != nil {
				return nil, nil, err
			}
			return c.read(r.From.Request.Caller, r.Offset)
		}),
	}
}

// read returns a reader from an offset on. The client counts as there until done is called.
func (c *channel) read(caller *wire.Caller, offset int) (_ *session.Reader, done func(), _ error) {
	reader, err := c.From(caller, offset)
	if err != nil {
		return nil, nil, err
	} else if reader.Finished() {
		reader.Close()
		return nil, nil, cluster.ErrMoved
	}
	return reader, c.attend(), nil
}

// atChannel runs here with the session's channel, or there with the other replica that has it. While one
// that is stopping finishes the channel's calls, it waits.
func (in *inbound) atChannel(ctx context.Context, s *session.Session, here func(*channel) error, there func(cluster.Replica) error) error {
	server := in.server
	do := func(home cluster.Replica, _ bool) error {
		if home != server.cluster.Self() {
			return there(home)
		}
		c, err := server.channelHere(&in.req)
		if err != nil {
			return err
		}
		return here(c)
	}
	if server.localChannel(s.Owner) != nil {
		if err := do(server.cluster.Self(), false); !errors.Is(err, cluster.ErrMoved) {
			return err
		}
	}
	for began := time.Now(); ; {
		err := server.atHome(ctx, s, false, do)
		if !errors.Is(err, cluster.ErrMoved) || server.open.Err() != nil || time.Since(began) > in.site.Shutdown.Timeout || !wire.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}
