package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// conn carries messages to and from one instance. It gives what the server sends
// unasked to [instance.receive], and releases all it holds when the instance ends.
type conn interface {
	// roundTrip sends a request and blocks until its response comes or ctx ends.
	roundTrip(ctx context.Context, c *call) (*wire.Message, error)
	// send sends a notification or a response.
	send(ctx context.Context, m *wire.Message) error
	// awaitReader blocks while the server is known not to have read its input yet.
	awaitReader(ctx context.Context)
	// initialized is called after a legacy handshake.
	initialized(ctx context.Context)
	// timedOut is called when a request has had no answer in time. It does not block.
	timedOut()
}

// instance is one process of a server, or one session with it.
type instance struct {
	link *link
	conn conn
	ctx  context.Context
	end  context.CancelCauseFunc
	// bound says that it is one process or one connection, on which all responses come.
	bound bool

	// Set by the handshake.
	greeting atomic.Pointer[greeting]

	token atomic.Pointer[string] // the last that its server was given, if that has auth

	// For a link among replicas.
	ticket    string      // its id
	adopted   bool        // another replica did the handshake
	shared    atomic.Bool // others may use the session
	listening atomic.Bool

	changed   wire.Signal // raised when the lists must be read again
	following sync.Once
	listed    [len(wire.Kinds)]atomic.Bool // which lists it has ever given

	tasks     taskTable
	answering atomic.Int32 // the server's requests whose answers have not been sent

	mu        sync.Mutex
	logLevel  wire.LogLevel
	questions map[string]context.CancelCauseFunc // by the server's id for them
}

// greeting is what a server says of itself.
type greeting struct {
	version      string
	capabilities wire.Object
	instructions string
	received     bool // false during the handshake, when only version may be set
}

func (in *instance) modern() bool { return wire.IsModern(in.greeting.Load().version) }

// stateless reports whether the server keeps nothing for this instance: it is modern, over Streamable HTTP.
func (in *instance) stateless() bool { return in.modern() && !in.bound }

func (in *instance) offers(capability string) wire.Object {
	return in.greeting.Load().capabilities.Child(capability)
}

// dialect is what has been found out about a server's generations.
type dialect struct{ modern, legacy bool }

// dialectOf reads a list of revisions.
func dialectOf(versions wire.Value) (d dialect) {
	values, _ := wire.ParseArray(versions)
	for _, v := range values {
		version, _ := wire.Unquote(v)
		d = dialect{d.modern || wire.IsModern(version), d.legacy || wire.IsLegacy(version)}
	}
	return d
}

// modernFor reports whether a link that this client opens speaks the modern generation.
func (d *dialect) modernFor(opener wire.Client) bool {
	return d.modern && (!d.legacy || !wire.IsLegacy(opener.Version))
}

// greet starts an instance and greets it in one generation. If the server does
// not speak that one, and the config leaves it open, it tries the other.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning
func (l *link) greet(ctx context.Context, transport string) (*instance, error) {
	s := l.server
	detect, known := s.config.Protocol == config.Detect, s.dialect.Load()
	// Asking again over Streamable HTTP costs little, so its catalog link does.
	modernFirst := s.config.Protocol == config.Modern || detect && (known == nil || known.modernFor(l.opener) || !l.private() && transport == config.StreamableHTTP)
	in, err := l.start(ctx, transport)
	if err != nil {
		return nil, err
	}
	if modernFirst {
		if err = in.discover(ctx, detect && (known == nil || !known.modern || l.failures > 0)); err == nil {
			return in, nil
		}
		if !detect || ctx.Err() != nil || asFault(err).unsent && !in.bound {
			in.end(err)
			return nil, err
		}
		if !refused(err) { // the probe may have killed it, or left it stuck
			in.end(err)
			if in, err = l.start(ctx, transport); err != nil {
				return nil, err
			}
		}
	}
	switch err = in.initialize(ctx); {
	case err == nil:
		if modernFirst || known == nil {
			s.dialect.Store(&dialect{legacy: true})
		}
	case !detect || !refused(err) || in.discover(ctx, false) != nil:
		in.end(err)
		return nil, err
	}
	return in, nil
}

// probeTimeout is how long a server that has read server/discover may stay silent
// before it is taken for a legacy one.
const probeTimeout = 3 * time.Second

var errSilent = errors.New("it did not answer server/discover")

func (in *instance) discover(ctx context.Context, probing bool) error {
	probe, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := in.link.server
	if probing {
		s.pool.spawn(func() {
			if in.conn.awaitReader(probe); wire.Sleep(probe, probeTimeout) {
				cancel(errSilent)
			}
		})
	}
	in.greeting.Store(&greeting{version: wire.ModernVersion})
	result, err := in.request(probe, wire.Discover, nil)
	if errorCode(err) == wire.CodeUnsupportedVersion && dialectOf(wire.Lookup(wire.AsError(err).Data, []string{"supported"})).modern {
		result, err = in.request(probe, wire.Discover, nil) // as when a rollout puts two versions behind one address
	}
	if err != nil {
		return err
	}
	found := dialectOf(result.Fields.Get("supportedVersions"))
	if !found.modern {
		return misbehaved(nil, "does not offer protocol revision %s", wire.ModernVersion)
	}
	in.greet(wire.ModernVersion, result)
	found.legacy = found.legacy && s.config.Protocol == config.Detect && s.config.Isolation != config.Shared
	if found.legacy && !in.bound {
		found.legacy = in.link.getsSessions(ctx)
	}
	s.dialect.Store(&found)
	return nil
}

// getsSessions finds out whether a remote server issues session ids. One that does
// not cannot ask a legacy client anything, and is always spoken to as a modern one.
func (l *link) getsSessions(ctx context.Context) bool {
	trial, _ := l.start(ctx, config.StreamableHTTP)
	defer trial.end(errClosed)
	_, err := trial.request(ctx, wire.Initialize, l.initializeParams())
	return err == nil && trial.conn.(*remote).sessionID() != ""
}

func (l *link) initializeParams() wire.Object {
	return wire.Object{
		wire.Text("protocolVersion", wire.LegacyVersion),
		wire.Field("capabilities", l.capabilities()),
		wire.Field("clientInfo", wire.Identity()),
	}
}

func (in *instance) initialize(ctx context.Context) error {
	in.greeting.Store(&greeting{})
	result, err := in.request(ctx, wire.Initialize, in.link.initializeParams())
	if err != nil {
		return err
	}
	version := result.Fields.Text("protocolVersion")
	if !wire.IsLegacy(version) {
		return misbehaved(fmt.Errorf("it chose %.40q", version), "speaks no protocol revision that the gateway does")
	}
	in.greet(version, result)
	if err := in.conn.send(ctx, &wire.Message{Method: wire.Initialized}); err != nil {
		return err
	}
	in.conn.initialized(ctx)
	return nil
}

func (in *instance) greet(version string, result wire.Result) {
	capabilities := result.Fields.Child("capabilities").Clone()
	in.greeting.Store(&greeting{version, capabilities, result.Fields.Text("instructions"), true})
}

// wantLogs has a legacy server send its log messages from this level up. The level
// only ever goes down, since the gateway filters for each client.
func (in *instance) wantLogs(ctx context.Context, level wire.LogLevel) {
	if in.link.owner.Session == "" || in.link.hasGuests() {
		level = min(level, wire.Debug) // another client or replica may expect all
	}
	in.mu.Lock()
	lower := level != 0 && (in.logLevel == 0 || level < in.logLevel)
	if lower {
		in.logLevel = level
	}
	in.mu.Unlock()
	if lower && in.offers("logging") != nil {
		// A server that refuses is called all the same.
		_, _ = in.request(ctx, wire.SetLogLevel, wire.Object{wire.Text("level", level.String())})
	}
}
