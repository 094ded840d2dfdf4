package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

const (
	// connectWait is how long a call waits for its user to connect. Many clients give up on a call after a minute.
	connectWait = 50 * time.Second
	// maxOffers is how often one call sends its user to connect.
	maxOffers = 3
	// connectMark starts the requestState of a call whose user was sent to connect.
	connectMark = "connect."
)

// Broker returns what keeps the credentials for servers.
func (g *Gateway) Broker() *oauth.Broker { return g.broker }

func linkUser(key seal.Key, user wire.Owner) string {
	return key.Digest(wire.Strings([]string{user.Issuer, user.Subject}))
}

// connectLink returns the page of the console at which a user connects their account. It grants
// nothing, and tells only whom it is for: the console has them sign in.
// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#phishing
func (g *Gateway) connectLink(server string, user wire.Owner) string {
	key := g.secrets.Keys(seal.ConnectLinks)[g.cluster.Behind()]
	return g.now().BaseURL + "/admin/#/connect?" + url.Values{"server": {server}, "user": {linkUser(key, user)}}.Encode()
}

// LinkIsFor reports whether the user in a connect link is this one.
func (g *Gateway) LinkIsFor(named string, user wire.Owner) bool {
	return slices.ContainsFunc(g.secrets.Keys(seal.ConnectLinks), func(key seal.Key) bool { return linkUser(key, user) == named })
}

// Gather has the servers that a caller reaches as themselves listed for them, and waits a while for those that never were.
func (g *Gateway) Gather(ctx context.Context, req *wire.Request) {
	var patience <-chan time.Time
	for _, running := range g.startGathering(req) {
		if patience == nil {
			patience = time.After(startWait)
		}
		select {
		case <-running:
		case <-patience:
			return
		case <-ctx.Done():
		}
	}
}

func (g *Gateway) startGathering(req *wire.Request) (first []<-chan struct{}) {
	for _, s := range g.View(req).Accounts() {
		if running := g.pool.Server(s.Key).Gather(req.Caller, false); running != nil {
			first = append(first, running)
		}
	}
	return first
}

func (x *exchange) gather(ctx context.Context) {
	if x.g.now().personal {
		x.clock.Start(wire.ForServer)
		defer x.clock.Stop(wire.ForServer)
		x.g.Gather(ctx, x.req)
	}
}

// gathered waits for one server, and fails if that cannot be listed for the caller.
func (x *exchange) gathered(ctx context.Context, s *config.Server) error {
	x.clock.Start(wire.ForServer)
	defer x.clock.Stop(wire.ForServer)
	err := x.g.pool.Server(s.Key).Gathered(ctx, x.req.Caller)
	// A server may refuse a mistyped token in a way that cannot be told from an outage. One with OAuth
	// answers 401, and a link for any other failure would have its user connect again without end.
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Failure && s.Auth.Type == config.PersonalToken && !oauth.NeedsConnecting(err) {
		e = e.Because(e.Outcome, cmp.Or(e.Reason, e.Message))
		e.Message += ". If the user's token is the cause, have them open this link to connect again: " + x.g.connectLink(s.Key, x.req.Caller.User())
		return e
	}
	return err
}

// Try reports why a server lists nothing to a user who has just connected, if that comes out soon.
func (g *Gateway) Try(ctx context.Context, server string, caller *wire.Caller) (problem string) {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	if err := g.pool.Server(server).Gathered(ctx, caller); err != nil && ctx.Err() == nil {
		return wire.AsError(err).Message
	}
	return ""
}

// connectTool is the tool that stands for a server until it lists something.
func (x *exchange) connectTool(ctx context.Context) (wire.Result, error) {
	err := x.begin()
	if err == nil {
		err = x.gathered(ctx, x.route.Server)
	}
	if err != nil {
		return wire.Result{}, err
	}
	text := "The user's account at " + x.route.Server.Key + " is connected, and the tools that they may use there are now in the list of tools."
	return wire.NewResult(wire.Field("content", wire.TextContent(text))), nil
}

// offer is a connect link that a client was asked to open. In a requestState it is a stored format.
type offer struct {
	Call    string `json:"call"`
	Expires int64  `json:"expires"` // in Unix milliseconds
	Server  string `json:"server"`
	Before  string `json:"before,omitzero"` // the connection that the user had then
	Count   int    `json:"count"`           // with those before it in the call
}

// offerLink ends an exchange whose user must first connect their account. A client that can open a link
// is asked to, and the call is then made again from its start. Any other gets the link in the error.
func (x *exchange) offerLink(ctx context.Context, cause *wire.Error) (wire.Result, error) {
	req, server := x.req, x.call.Server
	link, id := x.g.connectLink(server, req.Caller.User()), rand.Text()
	plain := cause.Because(cause.Outcome, cause.Message).WithData(wire.Object{wire.Text("url", link)})
	plain.Message += ". Have the user open this link to connect it, and then make the request again: " + link
	question := wire.Questions{"connect": {Method: wire.Elicit, Params: wire.Object{
		wire.Text("mode", "url"), wire.Text("url", link), wire.Text("elicitationId", id),
		wire.Text("message", "The "+cause.Message+". Connect your account in the gateway's console to go on."),
	}}}
	if !wire.Interactive(req.Method) || req.Params.Has("requestState") || req.Params.Has("task") || x.offers >= maxOffers || req.Client.Capabilities.Check(question) != nil {
		return x.finish(wire.Result{}, plain)
	} else if !x.admitted {
		if err := x.begin(); err != nil {
			return x.finish(wire.Result{}, err)
		}
	}
	o := offer{x.callID(), time.Now().Add(x.g.now().Limits.AnswerTime).UnixMilli(), server, x.g.pool.Server(server).ConnectionID(ctx, req.Caller.User()), x.offers + 1}
	if req.Client.Modern() {
		x.note = cause.Message
		state, err := x.g.offers.SealAsOf(x.g.cluster.Behind(), o, offerBinding(req))
		return x.finish(wire.NewResult(wire.Text("resultType", "input_required"), wire.Field("inputRequests", question.Value()), wire.Text("requestState", connectMark+state)), err)
	}

	asked := x.part(wire.Elicit, nil)
	defer asked.release()
	if _, failed := x.record(wire.Result{}, plain); failed != nil || asked.begin() != nil {
		return x.finish(wire.Result{}, plain)
	}
	answers, err := x.peer.Ask(ctx, question)
	if asked.recordAnswer(answers["connect"], err) != nil || !x.g.awaitConnection(ctx, req, o, answers["connect"]) {
		return x.finish(wire.Result{}, plain)
	}
	x.peer.Notify(wire.Notification{Method: wire.ElicitationComplete, Params: wire.Object{wire.Text("elicitationId", id)}})
	again := *req
	again.CallID, again.Began = o.Call, time.Now()
	return x.g.handle(ctx, x.permit.end, &again, x.peer, o.Count)
}

func offerBinding(req *wire.Request) []byte {
	sum := sha256.Sum256(wire.Strings([]string{req.Caller.Issuer, req.Caller.Subject, req.Profile, req.Method, req.Params.Text("name"), req.Params.Text("uri")}))
	return sum[:]
}

// takeOffer goes on with a modern client's call whose user was sent to connect, as with its first round.
func (x *exchange) takeOffer(ctx context.Context) error {
	state, offered := strings.CutPrefix(x.req.Params.Text("requestState"), connectMark)
	if !offered {
		return nil
	}
	o, err := x.g.offers.Open(state, offerBinding(x.req))
	if err != nil || time.Now().UnixMilli() > o.Expires {
		return errInvalidState
	}
	answer, first := x.req.Params.Child("inputResponses").Get("connect"), *x.req
	first.Params = first.Params.Without("requestState", "inputResponses")
	x.req, x.call.CallID, x.offers = &first, o.Call, o.Count
	if err := x.g.admit(first.Caller.User()); err != nil {
		return err
	}
	defer x.g.dismiss(first.Caller.User())
	x.clock.Start(wire.ForPerson)
	defer x.clock.Stop(wire.ForPerson)
	if !x.g.awaitConnection(ctx, &first, o, answer) {
		x.offers = maxOffers // so that the model gets the link
	}
	return nil
}

// awaitConnection reports whether the user has agreed to open the link, and has connected in time.
func (g *Gateway) awaitConnection(ctx context.Context, req *wire.Request, o offer, answer wire.Value) bool {
	if action, _ := wire.Unquote(wire.Lookup(answer, []string{"action"})); action != "accept" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, min(connectWait, g.now().Limits.AnswerTime))
	defer cancel()
	s := g.now().Servers[o.Server]
	return s != nil && g.broker.AwaitConnection(ctx, s, req.Caller.User(), o.Before)
}
