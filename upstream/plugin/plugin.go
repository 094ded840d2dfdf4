// Package plugin serves the tools of a WebAssembly module that is built for Extism. Each call gets
// a new instance of it, in a worker process.
package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// The functions that a module exports.
const listTools, callTool = "list_tools", "call_tool"

const maxModule, longestFailure = config.Size(128 << 20), 4 << 10

// setup is what each worker of a module is told first.
type setup struct {
	Module    []byte
	Cache     string // the folder for its machine code; empty for none
	Reach     config.Reach
	TLS       config.TLS
	Config    map[string]string
	MaxMemory config.Size
}

type task struct {
	Function  string
	Input     []byte
	Mounts    []mount
	Time      time.Duration
	MaxOutput config.Size
}

type mount struct {
	Folder, At string
	Writable   bool
}

type answer struct {
	Output []byte
	// Failure, unless it is empty, says why there is none. Outcome is empty if the module has said so itself.
	Failure string
	Outcome wire.Outcome
}

type server struct {
	*builtin.Env
	mask    func(string) string
	workers atomic.Pointer[sandbox.Pool]

	// Of the module in use.
	file  fs.FileInfo
	offer *builtin.Offer
	// Of one that was refused.
	refused   fs.FileInfo
	refusedAt time.Time
	refusal   error
}

// New returns the server of a module.
func New(env *builtin.Env) builtin.Server { return &server{Env: env, mask: redact.Known(env.Secrets)} }

func (s *server) Close() {
	if workers := s.workers.Load(); workers != nil {
		workers.Close()
	}
}

func (s *server) List(ctx context.Context) (*builtin.Offer, error) {
	file, err := os.Stat(s.Plugin.Module)
	switch {
	case err != nil:
		return nil, err
	case !file.Mode().IsRegular() || file.Size() > int64(maxModule):
		return nil, fmt.Errorf("%s is not a file of at most %v", s.Plugin.Module, maxModule)
	case s.offer != nil && builtin.Unchanged(s.file, file):
		return s.offer, nil
	case builtin.Unchanged(s.refused, file) && time.Since(s.refusedAt) < time.Minute: // compiling it takes seconds
		return nil, s.refusal
	}
	workers, err := s.load()
	var offer *builtin.Offer
	if err == nil {
		if offer, err = s.list(ctx, workers); err != nil {
			workers.Close()
		}
	}
	if err != nil {
		s.refused, s.refusedAt, s.refusal = file, time.Now(), fmt.Errorf("%s: %w", s.Plugin.Module, err)
		return nil, s.refusal
	}
	if old := s.workers.Swap(workers); old != nil {
		old.Close()
	}
	s.file, s.offer = file, offer
	return offer, nil
}

func (s *server) load() (*sandbox.Pool, error) {
	p := s.Plugin
	module, err := os.ReadFile(p.Module)
	if err != nil {
		return nil, builtin.Cause(err)
	}
	digest := hexDigest(module)
	if p.SHA256 != "" && p.SHA256 != digest {
		return nil, fmt.Errorf("its SHA-256 digest is %s, which is not that in the config", digest)
	}
	first := setup{Module: module, Reach: p.Reach, TLS: s.TLS, Config: p.Config, MaxMemory: p.MaxMemory}
	if s.Store != nil {
		own := filepath.Join(s.DataDir, "cache", "plugins", hexDigest([]byte(s.Key))[:16])
		if first.Cache = filepath.Join(own, hexDigest([]byte(digest + wire.BuildVersion()))[:16]); os.Chmod(first.Cache, 0o700) != nil {
			_ = os.RemoveAll(own) // what earlier modules have left
		}
	}
	// Extism has a memory of its own for input and output, and a memory is copied as it grows.
	return &sandbox.Pool{Job: Job, Memory: 3*int(p.MaxMemory) + len(module) + 64<<20, Setup: first}, nil
}

func hexDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (s *server) list(ctx context.Context, workers *sandbox.Pool) (*builtin.Offer, error) {
	output, err := s.ask(ctx, workers, task{Function: listTools, Input: []byte("{}"), Time: s.StartTimeout})
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return nil, errors.New(cmp.Or(e.Reason, e.Message))
	} else if err != nil {
		return nil, err
	}
	offer := &builtin.Offer{Listing: wire.Listing{Instructions: output.Text("instructions")}}
	if offer.Items[wire.Tool], _ = wire.ParseArray(output.Get("tools")); output.Get("tools").Kind() != '[' {
		return nil, errors.New(listTools + ` must return an object with an array "tools"`)
	}
	return offer, nil
}

// ask returns the object that a function of the module outputs.
func (s *server) ask(ctx context.Context, workers *sandbox.Pool, t task) (wire.Object, error) {
	var a answer
	t.MaxOutput = s.Limits().MessageSize
	err := workers.Run(ctx, func(conn *sandbox.Conn) error { return conn.Ask(t, &a) })
	output, _ := wire.ParseObject(a.Output)
	switch failure := wire.Clip(s.mask(a.Failure), longestFailure); {
	case errors.Is(err, sandbox.ErrMemory):
		return nil, errMemory(s.Plugin.MaxMemory)
	case err != nil:
		return nil, builtin.Outage{Cause: err, Begun: true}
	case a.Outcome != "":
		e := wire.Failuref(a.Outcome, "%s", failure)
		e.Quotes = true
		return nil, e
	case failure != "":
		return nil, builtin.Mistake(failure)
	case output == nil || !wire.Value(a.Output).IsValid():
		return nil, wire.Failuref(wire.OutcomeError, "the output of the plugin's %s is not a JSON object", t.Function)
	}
	return output, nil
}

func errMemory(limit config.Size) *wire.Error {
	return wire.Limited("the plugin was stopped for taking more than %v of memory (maxMemory)", limit)
}

func (s *server) Handle(ctx context.Context, req *wire.Request, _ wire.Peer) (wire.Result, error) {
	if req.Method != wire.CallTool {
		return wire.Result{}, builtin.NotFound(req.Params.Text("uri"))
	}
	arguments, err := builtin.ArgumentsOf(req)
	if err != nil {
		return wire.Result{}, err
	}
	c := req.Caller
	user := wire.Object{wire.Text("issuer", c.Issuer), wire.Text("subject", c.Subject), wire.Text("email", c.Email), wire.Field("roles", wire.Strings(c.Roles))}
	t := task{Function: callTool, Time: s.Timeout, Input: wire.Object{wire.Field("name", req.Params.Get("name")), wire.Field("arguments", arguments), wire.Field("user", user.Value())}.Value()}
	for _, at := range slices.Sorted(maps.Keys(s.Plugin.Folders)) {
		folder, err := s.Folder(s.Plugin.Folders[at], c.User())
		if t.Mounts = append(t.Mounts, mount{folder, at, slices.Contains(s.Plugin.Writable, at)}); err != nil {
			return wire.Result{}, builtin.Outage{Cause: err}
		}
	}
	output, err := s.ask(ctx, s.workers.Load(), t)
	if err != nil {
		return wire.Result{}, err
	} else if output.Get("content").Kind() != '[' {
		return wire.Result{}, wire.Failuref(wire.OutcomeError, `the output of the plugin's %s has no array "content"`, callTool)
	}
	// Other members could make it a task, or a request for another round.
	return wire.ParseResult(slices.DeleteFunc(output, func(m wire.Member) bool {
		return !slices.Contains([]string{"content", "structuredContent", "isError"}, m.Name)
	}).Value())
}
