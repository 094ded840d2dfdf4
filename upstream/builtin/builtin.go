// Package builtin holds what the servers inside the gateway share.
package builtin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Server is a built-in. Handle is called only once List has succeeded, and for nothing but
// tools/call, prompts/get and resources/read. Its context ends at the server's timeout.
type Server interface {
	wire.Handler
	// List looks at what is behind the server, and returns what it offers now. Calls do not overlap.
	// After an error the last offer stands.
	List(ctx context.Context) (*Offer, error)
	// Close is called when no call runs.
	Close()
}

// Offer is what a built-in lists. It never changes.
type Offer struct {
	wire.Listing
	// Warnings tells the operator what was left out, and why.
	Warnings []string
	// Versions, unless it is nil, says that resources can be subscribed to. It has for each URI what changes with its content.
	Versions map[string]uint64
}

// Add lists an item.
func (o *Offer) Add(kind wire.Kind, members ...wire.Member) {
	o.Items[kind] = append(o.Items[kind], wire.Object(members).Value())
}

// Warn adds a warning.
func (o *Offer) Warn(format string, args ...any) {
	o.Warnings = append(o.Warnings, fmt.Sprintf(format, args...))
}

// Env is what the gateway gives a built-in.
type Env struct {
	*config.Server
	DataDir string
	Store   *database.DB // nil where nothing is served
	Limits  func() *config.Limits
	// UserDir returns the folder that ${userDir} stands for.
	UserDir func(user wire.Owner) string
	// Send makes a request, and follows redirects within its origin. Its errors are fit for Handle to return.
	Send func(ctx context.Context, r Request) (*Response, error)
}

// Request is an HTTP request to what a built-in stands for.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Trusted has the server's headers and credential go with it.
	Trusted bool
	// Query has the parameters of the URL that are kept through a redirect. They are the same in each request that has any.
	Query  url.Values
	Caller *wire.Caller // nil for a request of the gateway's own
}

// Response is the answer to one.
type Response struct {
	*http.Response
	// Secrets has the server's, and the token that went with the request.
	Secrets []string
}

// Path is the gateway as one request's caller may use it. The [wire.Peer] that Handle gets is one.
type Path interface {
	// MayRead returns a test of whether the caller may read a resource of this server.
	MayRead() func(uri string) bool
	// CallTool takes a call along the one path, as a part of this one. name is the one that the caller sees.
	CallTool(ctx context.Context, name string, arguments wire.Value) (wire.Result, error)
}

// Mistake is an error that is the caller's to mend. A model gets to read it.
type Mistake string

func (m Mistake) Error() string { return string(m) }

// Mistakef returns one.
func Mistakef(format string, args ...any) error { return Mistake(fmt.Sprintf(format, args...)) }

// Forbidden returns the refusal of what the server's config does not allow.
func Forbidden(format string, args ...any) error {
	return wire.Failuref(wire.OutcomeDenied, format, args...)
}

// NotFound is the error for a resource that is not there.
func NotFound(uri string) error {
	return wire.Errorf(wire.CodeResourceNotFound, "there is no resource %.300q", uri)
}

// Outage is a failure of what is behind a built-in. Only the operator is told its cause.
type Outage struct {
	Cause error
	// Begun says that the call may have had its effect.
	Begun bool
}

func (o Outage) Error() string { return o.Cause.Error() }
func (o Outage) Unwrap() error { return o.Cause }

// Folder returns the path of a configured folder for a user. One that is theirs alone is made if need be.
func (e *Env) Folder(configured string, user wire.Owner) (string, error) {
	if !config.HasUserDir(configured) {
		return configured, nil
	}
	folder := config.WithUserDir(configured, e.UserDir(user))
	return folder, os.MkdirAll(folder, 0o700)
}
