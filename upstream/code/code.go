// Package code runs JavaScript that calls its caller's other tools. A script runs in a worker process,
// in an engine that has no way to reach anything else.
package code

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// message starts a script, or goes on with it. The worker answers each with a step.
type message struct {
	Task  *task
	Reply reply
}

type task struct {
	Source string
	Limits config.Code
}

// step is what a script has done until it had to wait, or has ended.
type step struct {
	Calls []call
	Log   string
	Done  bool
	// Once it is done, one of these is set unless it has returned nothing.
	Output *string
	Thrown string
}

type call struct {
	ID        int
	Tool      string
	Arguments []byte
	Raw       bool // it wants the whole result
}

// reply ends a call.
type reply struct {
	ID     int
	Text   string
	IsJSON bool
	Failed bool
}

type server struct {
	*builtin.Tools
	env     *builtin.Env
	workers sandbox.Pool
}

const description = `Run JavaScript that calls your other tools, to chain, loop or filter in one step. The code is the body of an async function: ` +
	`"await tools.NAME(arguments)" or "await tools['NAME'](arguments)" gives a tool's result (parsed, if it is JSON) and throws if the tool fails or its result is cut short; ` +
	`"tools.NAME.raw(arguments)" gives the whole MCP result. ` +
	`Promise.all makes calls at once. What you return, and console.log, is the output. Integers beyond 2^53 are BigInts. ` +
	`There is no fetch, import, file or timer. A run can make %d calls and compute for %v.`

// New returns the server.
func New(env *builtin.Env) builtin.Server {
	s := &server{env: env, workers: sandbox.Pool{Job: Job, Memory: int(env.Code.MaxMemory)}}
	s.Tools = builtin.NewTools(builtin.NewTool("run", fmt.Sprintf(description, env.Code.MaxCalls, env.Code.CPUTime), builtin.Changes.Outside(), s.run))
	return s
}

func (s *server) Close() { s.workers.Close() }

// callsAtOnce bounds the results that the gateway holds for one script.
const callsAtOnce = 16

// run is one script, as the gateway sees it.
type run struct {
	builtin.Call
	limits  *config.Code
	last    step
	log     strings.Builder
	queued  []call
	begun   []string // the tools
	running int
	replies chan reply
	work    sync.WaitGroup
}

func (s *server) run(ctx context.Context, c builtin.Call, args struct {
	Code string `json:"code"`
},
) (wire.Result, error) {
	if len(args.Code) > int(s.env.Code.MaxBytes) {
		return wire.Result{}, wire.Limited("a script can have %v (maxBytes)", s.env.Code.MaxBytes)
	}
	r := &run{Call: c, limits: s.env.Code, replies: make(chan reply, callsAtOnce)}
	err := s.workers.Run(ctx, func(conn *sandbox.Conn) error { return r.converse(ctx, conn, task{args.Code, *r.limits}) })
	r.work.Wait() // a call that has begun is not cut off for its script's fault
	return r.result(err)
}

func (r *run) converse(ctx context.Context, conn *sandbox.Conn, first task) error {
	for m := (message{Task: &first}); ; {
		r.last = step{}
		err := conn.Ask(m, &r.last)
		if r.log.WriteString(r.last.Log); err != nil || r.last.Done {
			return err
		}
		for r.queued = append(r.queued, r.last.Calls...); len(r.queued) > 0 && r.running < callsAtOnce; r.queued = r.queued[1:] {
			next := r.queued[0]
			r.running, r.begun = r.running+1, append(r.begun, next.Tool)
			r.work.Go(func() {
				result, err := r.Path.CallTool(ctx, next.Tool, next.Arguments)
				r.replies <- replyTo(next, result, err)
			})
		}
		r.running--
		m = message{Reply: <-r.replies} // a script that is not done waits for one
	}
}

// replyTo gives a script the most useful form of a result.
func replyTo(c call, result wire.Result, err error) reply {
	if err != nil {
		return reply{ID: c.ID, Text: wire.AsError(err).Message, Failed: true}
	} else if c.Raw {
		return reply{ID: c.ID, Text: string(result.Fields.Value()), IsJSON: true}
	}
	blocks, _ := wire.ParseObjects(result.Fields.Get("content"))
	var texts []string
	others, failed := false, result.Fields.True("isError")
	for _, block := range blocks {
		switch remark, cut := builtin.IsRemark(block); {
		case cut && !failed:
			return reply{ID: c.ID, Text: "the result is not whole, so only .raw gives it: " + block.Text("text"), Failed: true}
		case block.Text("type") != "text":
			others = true
		case !remark || failed:
			texts = append(texts, block.Text("text"))
		}
	}
	switch all := strings.Join(texts, "\n"); {
	case failed:
		return reply{ID: c.ID, Text: all, Failed: true}
	case result.Fields.Has("structuredContent"):
		return reply{ID: c.ID, Text: string(result.Fields.Get("structuredContent")), IsJSON: true}
	case others:
		return reply{ID: c.ID, Text: string(result.Fields.Get("content")), IsJSON: true}
	case len(texts) > 1 && !slices.ContainsFunc(texts, func(text string) bool { return !isDocument(text) }):
		return reply{ID: c.ID, Text: "[" + strings.Join(texts, ",") + "]", IsJSON: true}
	default:
		return reply{ID: c.ID, Text: all, IsJSON: isDocument(all)}
	}
}

func isDocument(text string) bool {
	v := wire.Value(text)
	return (v.Kind() == '{' || v.Kind() == '[') && v.IsValid()
}

func (r *run) result(err error) (wire.Result, error) {
	var made string
	if r.begun != nil {
		made = fmt.Sprintf(". It had made %d calls, and what they did is not undone: %s", len(r.begun), wire.Clip(strings.Join(r.begun, ", "), 1000))
	}
	switch {
	case errors.Is(err, sandbox.ErrTime):
		return wire.Result{}, wire.Limited("the script was stopped after computing for %v (cpuTime)%s", r.limits.CPUTime, made)
	case errors.Is(err, sandbox.ErrMemory):
		return wire.Result{}, wire.Limited("the script was stopped for taking more than %v of memory (maxMemory)%s", r.limits.MaxMemory, made)
	case err != nil:
		return wire.Result{}, builtin.Outage{Cause: err, Begun: r.begun != nil}
	}
	var blocks []wire.Object
	if r.last.Thrown != "" {
		blocks = append(blocks, wire.TextBlock("The script has failed: "+r.last.Thrown+made))
	} else if r.last.Output != nil {
		blocks = append(blocks, wire.TextBlock(*r.last.Output))
	}
	if r.log.Len() > 0 {
		blocks = append(blocks, wire.TextBlock("Log:\n"+r.log.String()))
	} else if blocks == nil {
		return builtin.Text("The script has returned nothing: use return or console.log."), nil
	}
	result := builtin.Blocks(blocks...)
	if r.last.Thrown != "" {
		result.Fields = result.Fields.With("isError", wire.Value("true"))
	}
	return result, nil
}
