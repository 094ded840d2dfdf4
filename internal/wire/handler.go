// Package wire holds what every part of the gateway shares: JSON-RPC messages
// kept as bytes, the MCP vocabulary, and the Handler and Peer interfaces.
package wire

import (
	"context"
	"encoding/json/jsontext"
	"strings"
	"time"
)

// Handler answers requests. An exchange has no protocol generation here: the
// edges that face clients and servers add and remove what theirs needs.
type Handler interface {
	// Handle blocks until the request is answered or ctx ends. It does not
	// change req.
	Handle(ctx context.Context, req *Request, peer Peer) (Result, error)
}

// Peer is the way back to whoever made a request. It is safe for concurrent use.
type Peer interface {
	// Notify queues a notification and never waits for the client. Once the
	// request is answered it does nothing.
	Notify(n Notification)
	// Ask puts one round of questions to the client, and blocks until each has
	// an answer or ctx ends. Questions that were sent outlast the request.
	Ask(ctx context.Context, questions Questions) (Answers, error)
}

// ErrNoClient is the error of an Ask whose questions reached nobody.
var ErrNoClient = Errorf(CodeInternal, "no client is there to answer")

// NoPeer is the peer of a request whose maker can be told and asked nothing.
type NoPeer struct{}

// Notify implements [Peer].
func (NoPeer) Notify(Notification) {}

// Ask implements [Peer].
func (NoPeer) Ask(context.Context, Questions) (Answers, error) { return nil, ErrNoClient }

// Notification is a message that expects no answer.
type Notification struct {
	Method string
	Params Object
}

// Request is one client request, with all that is known of who sent it.
type Request struct {
	Method string
	Params Object // without _meta
	Meta   Object // _meta, without the keys that describe one hop

	Caller  *Caller // nil when authentication failed
	Client  Client
	Address string // the client's IP address
	Session string // a digest of the session id; empty for a client without one
	Trace   Trace
	Began   time.Time
	CallID  string // the audit record of the call that this request is a part of

	Profile string `cbor:",omitzero"`
	// AllowedTools, unless it is nil, names the only tools that the client wants.
	AllowedTools []string

	// Via names the profile's own tool that makes this call for the client, if one does, or is [Script].
	Via string `cbor:",omitzero"`

	// LogLevel is the least severe level of log messages that the client asked for.
	LogLevel LogLevel

	// Header looks up an HTTP header. It is set only for clients that must
	// mirror tool arguments into headers, so that the two can be compared.
	Header func(name string) []string `cbor:"-"`
	// Mirrors holds the arguments that the tool wants repeated as headers.
	Mirrors []Mirror
	// NeedsTask says that the tool runs only as a task of the legacy generation.
	NeedsTask bool
	// Replica is the one that started the task or the rounds which the request goes on with.
	Replica string
	// Clock, unless it is nil, is told when the request waits for its server.
	Clock *Clock `cbor:"-"`
	// Hold takes the room for its result, until that is written to the client.
	Hold *Hold `cbor:"-"`
}

// Script is the Via of a call that a script makes.
const Script = "a script"

// Caller is an authenticated user. It is shared between requests and never changed.
type Caller struct {
	Issuer       string
	Subject      string
	Email        string
	Roles        []string // sorted
	CredentialID string
	Expires      time.Time // zero if the credential never does

	Groups  []string `cbor:",omitzero"`
	Carried []string `cbor:",omitzero"` // the roles that the credential itself has
	Claims  Object   `cbor:",omitzero"`
	// Profile is set for a token that is good at this profile alone.
	Profile string `cbor:",omitzero"`
	// Remark says why the caller may have fewer roles than they expect.
	Remark string `cbor:",omitzero"`
	// Delegated says that the token was issued to an MCP client, and is for nothing but MCP.
	Delegated bool `cbor:",omitzero"`
	// Token is the credential itself, if a provider has issued it. Only a token exchange reads it.
	Token string `cbor:"-" json:"-"`
	// Policy tells which of this process's policies has given Roles.
	Policy int64 `cbor:"-"`
}

// User returns the caller's lasting identity.
func (c *Caller) User() Owner { return Owner{Issuer: c.Issuer, Subject: c.Subject} }

// Owner says whose something is: a user's, one session's of a user, or, as the
// zero value, everyone's.
type Owner struct {
	Issuer, Subject, Session string
}

// User returns the owner without its session.
func (o Owner) User() Owner { return Owner{Issuer: o.Issuer, Subject: o.Subject} }

// Account returns the owner of what a server lists to the user's own credential, whatever links they have.
func (o Owner) Account() Owner {
	return Owner{Issuer: o.Issuer, Subject: o.Subject, Session: "account"}
}

// Owner returns the request's session, or its user if it has none.
func (r *Request) Owner() Owner {
	return Owner{Issuer: r.Caller.Issuer, Subject: r.Caller.Subject, Session: r.Session}
}

// Client is the program that a caller uses, as it describes itself.
type Client struct {
	Name         string // name and version
	Version      string // the protocol revision that it speaks
	Capabilities Capabilities
}

// Modern reports whether the client speaks the stateless generation.
func (c *Client) Modern() bool { return IsModern(c.Version) }

// ClientName turns an MCP clientInfo object into one short label.
func ClientName(info jsontext.Value) string {
	const longest = 200
	o, _ := ParseObject(info)
	name := strings.TrimSpace(o.Text("name") + " " + o.Text("version"))
	if len(name) > longest {
		return strings.Clone(strings.ToValidUTF8(name[:longest], ""))
	}
	return name
}

// AgentName is [ClientName] for a User-Agent header.
func AgentName(header string) string {
	product, _, _ := strings.Cut(header, " ")
	return ClientName(Object{Text("name", strings.Replace(product, "/", " ", 1))}.Value())
}
