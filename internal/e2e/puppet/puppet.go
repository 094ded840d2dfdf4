// Package puppet is an MCP server for tests. Each of its tools does what its
// arguments say, however wrong, and reports what it received. It shares no code
// with the gateway.
package puppet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// The two generations, and a server that speaks both.
const (
	Legacy = "2025-11-25"
	Modern = "2026-07-28"
	Dual   = "dual"
)

// Options describes a server.
type Options struct {
	Era          string            // Legacy if empty
	Tools        []string          // beside "run"
	RawTools     []json.RawMessage // listed as they are
	Prompts      []string
	Resources    []string
	Templates    []string
	Instructions string
	PageSize     int
	RepeatCursor bool
	Refuse       []string // methods that it does not know
	Tasks        bool     // offers the tools of the conformance suite's tasks scenarios
	Calls        string   // a file that gets a line with Say at each call

	// For a child process alone.
	OnDiscover   string // "exit", "silent", "stuck" or "invalid"
	StartDelayMs int
	Noisy        bool   // banners, blank lines and log JSON, CRLF, and one byte at a time
	Starts       string // a file that gets a line with its pid at each start
}

// Message is a JSON-RPC message.
type Message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// Params holds the members of all requests.
type Params struct {
	Name           string                     `json:"name"`
	URI            string                     `json:"uri"`
	Cursor         string                     `json:"cursor"`
	Level          string                     `json:"level"`
	TaskID         string                     `json:"taskId"`
	RequestID      json.RawMessage            `json:"requestId"`
	Arguments      json.RawMessage            `json:"arguments"`
	Capabilities   json.RawMessage            `json:"capabilities"`
	Ref            json.RawMessage            `json:"ref"`
	RequestState   string                     `json:"requestState"`
	InputResponses map[string]json.RawMessage `json:"inputResponses"`
	Notifications  json.RawMessage            `json:"notifications"`
	Meta           struct {
		ProgressToken json.RawMessage `json:"progressToken"`
		Version       string          `json:"io.modelcontextprotocol/protocolVersion"`
		Capabilities  json.RawMessage `json:"io.modelcontextprotocol/clientCapabilities"`
		LogLevel      string          `json:"io.modelcontextprotocol/logLevel"`
	} `json:"_meta"`
}

// Server is safe for concurrent use.
type Server struct {
	options   Options
	stateless *session

	mu       sync.Mutex
	sessions map[string]*session
	events   []string
	added    []string // tools that every session has gained
	tasks    map[string]*task
}

// session is what a server keeps for one client. Its fields are guarded by the server's lock.
type session struct {
	id           string
	state        string
	capabilities json.RawMessage
	added        []string
	subscribed   map[string]bool
	push         func([]byte)            // outside any request; may be nil
	listens      map[*request]bool       // modern streams
	running      map[string]func()       // cancels a request, by id
	waiting      map[string]chan Message // takes an answer, by id
	asked        int
	hangUp       func() // ends its connection, if it has only one
}

func newSession(id string) *session {
	return &session{id: id, subscribed: map[string]bool{}, listens: map[*request]bool{}, running: map[string]func(){}, waiting: map[string]chan Message{}}
}

// request is one that is being served.
type request struct {
	Message
	params  Params
	session *session
	header  http.Header
	send    func([]byte) // on its own stream
}

func (r *request) modern() bool { return r.params.Meta.Version == Modern }

// New returns a server.
func New(options Options) *Server {
	options.Era = cmp.Or(options.Era, Legacy)
	return &Server{options: options, stateless: newSession(""), sessions: map[string]*session{}, tasks: map[string]*task{}}
}

// Events returns what the server has seen, such as "initialize" or "subscribe URI".
func (s *Server) Events() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events)
}

func (s *Server) note(format string, args ...any) {
	s.locked(func() { s.events = append(s.events, fmt.Sprintf(format, args...)) })
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// JSON returns a value as JSON, with nothing escaped that need not be.
func JSON(value any) json.RawMessage {
	var text textBuffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return json.RawMessage(text[:len(text)-1])
}

type textBuffer []byte

func (t *textBuffer) Write(b []byte) (int, error) {
	*t = append(*t, b...)
	return len(b), nil
}

// object is JSON whose shape each test chooses.
type object = map[string]any

func notification(method string, params any) []byte {
	return JSON(Message{JSONRPC: "2.0", Method: method, Params: JSON(params)})
}

func (r *request) result(fields object) []byte {
	if _, typed := fields["resultType"]; r.modern() && !typed {
		fields["resultType"] = "complete"
	}
	return r.raw("result", JSON(fields))
}

func (r *request) fail(code int, message string, data any) []byte {
	return r.raw("error", JSON(object{"code": code, "message": message, "data": data}))
}

func (r *request) raw(member string, body []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:%s}`, r.ID, member, body)
}

// serve returns the response to a message, or nil.
func (s *Server) serve(ctx context.Context, r *request) []byte {
	switch {
	case r.Method == "":
		s.note("answer %s%s", string(r.Result), string(r.Error))
		s.locked(func() {
			if waiting := r.session.waiting[string(r.ID)]; waiting != nil {
				waiting <- r.Message
			}
		})
		return nil
	case r.ID == nil:
		s.note("%s", r.Method)
		s.locked(func() {
			if cancel := r.session.running[string(r.params.RequestID)]; cancel != nil {
				cancel()
			}
		})
		return nil
	case s.options.Era == Modern && !r.modern():
		return r.fail(-32022, "Unsupported protocol version", object{"supported": []string{Modern}})
	case s.options.Era == Legacy && r.modern(), slices.Contains(s.options.Refuse, r.Method):
		return r.fail(-32601, "Method not found", nil)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.locked(func() { r.session.running[string(r.ID)] = cancel })
	defer s.locked(func() { delete(r.session.running, string(r.ID)) })
	return s.dispatch(ctx, r)
}

func (s *Server) dispatch(ctx context.Context, r *request) []byte {
	o, p, changing := &s.options, &r.params, object{"listChanged": true}
	capabilities := object{"tools": changing, "prompts": changing, "resources": object{"subscribe": true, "listChanged": true}, "logging": object{}, "completions": object{}}
	switch r.Method {
	case "initialize":
		s.note("initialize")
		s.locked(func() { r.session.capabilities = p.Capabilities })
		return r.result(object{"protocolVersion": Legacy, "capabilities": capabilities, "instructions": o.Instructions, "serverInfo": object{"name": "puppet", "version": "1"}})
	case "server/discover":
		versions := map[string][]string{Modern: {Modern}, Dual: {Modern, Legacy}}[o.Era]
		if o.Tasks {
			capabilities["extensions"] = object{tasksExtension: object{}}
		}
		return r.result(object{"supportedVersions": versions, "capabilities": capabilities, "instructions": o.Instructions, "ttlMs": 0, "cacheScope": "public"})
	case "tools/list":
		s.note("tools/list")
		return s.page(r, "tools", s.tools(r.session))
	case "prompts/list":
		return s.page(r, "prompts", items("name", o.Prompts))
	case "resources/list":
		return s.page(r, "resources", items("uri", o.Resources))
	case "resources/templates/list":
		return s.page(r, "resourceTemplates", items("uriTemplate", o.Templates))
	case "tools/call":
		if o.Tasks && p.Name != "run" {
			return s.callTaskTool(r)
		}
		return s.run(ctx, r)
	case "prompts/get":
		link := object{"type": "resource", "resource": object{"uri": "memo:" + p.Name, "text": string(p.Arguments)}}
		return r.result(object{"description": p.Name, "messages": []object{{"role": "user", "content": link}}})
	case "resources/read":
		if s.note("read %s", p.URI); p.URI == "memo:missing" {
			return r.fail(map[bool]int{true: -32602, false: -32002}[r.modern()], "Resource not found", object{"uri": p.URI})
		}
		return r.result(object{"contents": []object{{"uri": p.URI, "text": o.Instructions + " " + p.URI}}})
	case "completion/complete":
		s.note("complete %s", p.Ref)
		return r.result(object{"completion": object{"values": []string{"public", "secret"}, "total": 2}})
	case "resources/subscribe", "resources/unsubscribe":
		s.locked(func() { r.session.subscribed[p.URI] = r.Method == "resources/subscribe" })
		s.note("%s %s", r.Method, p.URI)
	case "logging/setLevel":
		s.note("level %s", p.Level)
	case "subscriptions/listen":
		s.listen(ctx, r)
		return nil
	case "tasks/get", "tasks/update", "tasks/cancel":
		return s.serveTask(r)
	case "ping":
	default:
		return r.fail(-32601, "Method not found", nil)
	}
	return r.result(object{})
}

func items(key string, names []string) (all []json.RawMessage) {
	for _, name := range names {
		all = append(all, JSON(object{"name": name, key: name}))
	}
	return all
}

func (s *Server) tools(of *session) (all []json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Concat([]string{"run"}, s.options.Tools, s.added, of.added)
	if s.options.Tasks {
		names = append(names, taskTools...)
	}
	for _, name := range names {
		all = append(all, JSON(object{"name": name, "description": "A test tool.", "inputSchema": object{"type": "object"}}))
	}
	return append(all, s.options.RawTools...)
}

func (s *Server) page(r *request, field string, all []json.RawMessage) []byte {
	start, _ := strconv.Atoi(r.params.Cursor)
	end := min(start+cmp.Or(s.options.PageSize, len(all)), len(all))
	fields := object{field: append([]json.RawMessage{}, all[min(start, end):end]...)}
	if s.options.RepeatCursor && field == "tools" {
		fields["nextCursor"] = strconv.Itoa(s.options.PageSize)
	} else if end < len(all) {
		fields["nextCursor"] = strconv.Itoa(end)
	}
	if r.modern() {
		fields["ttlMs"], fields["cacheScope"] = 0, "public"
	}
	return r.result(fields)
}

func (s *Server) listen(ctx context.Context, r *request) {
	s.locked(func() {
		r.send(notification("notifications/subscriptions/acknowledged", r.tagged(object{"notifications": r.params.Notifications})))
		r.session.listens[r] = true
	})
	s.note("listen %s", r.params.Notifications)
	<-ctx.Done()
	s.locked(func() { delete(r.session.listens, r) })
	s.note("listen ended %s", r.params.Notifications)
}

func (r *request) tagged(params object) object {
	tagged := object{"_meta": object{"io.modelcontextprotocol/subscriptionId": r.ID}}
	maps.Copy(tagged, params)
	return tagged
}

// announce sends a notification to those of a session's streams whose filter holds
// the text wanted, and on a legacy session's own stream if legacy says so.
func (s *Server) announce(to *session, method string, params object, wanted string, legacy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range to.listens {
		if containsText(r.params.Notifications, wanted) {
			r.send(notification(method, r.tagged(params)))
		}
	}
	if legacy && to.push != nil && to.capabilities != nil {
		to.push(notification(method, params))
	}
}
