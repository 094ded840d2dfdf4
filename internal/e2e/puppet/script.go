package puppet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// Script is the arguments of a tool: what it does, in this order.
type Script struct {
	Say      string          `json:"say,omitempty"`  // comes back as the result's text, and in progress
	Set      string          `json:"set,omitempty"`  // becomes the session's state
	Logs     []string        `json:"logs,omitempty"` // levels of log messages, whose data is Say
	Steps    int             `json:"steps,omitempty"`
	StepMs   int             `json:"stepMs,omitempty"`
	StepSize int             `json:"stepSize,omitempty"`
	Ask      []Question      `json:"ask,omitempty"` // all at once
	Rounds   int             `json:"rounds,omitempty"`
	Aside    bool            `json:"aside,omitempty"` // a legacy server logs and asks outside the call's stream
	AddTool  string          `json:"addTool,omitempty"`
	Notices  int             `json:"notices,omitempty"` // of a changed tool list
	Touch    string          `json:"touch,omitempty"`   // a resource that has changed
	Part     string          `json:"part,omitempty"`    // appended to Touch in the notification
	SleepMs  int             `json:"sleepMs,omitempty"`
	Stderr   int             `json:"stderr,omitempty"` // bytes to write there
	Exit     int             `json:"exit,omitempty"`
	Bytes    int             `json:"bytes,omitempty"` // of padding in the result
	Result   json.RawMessage `json:"result,omitempty"`
	Error    json.RawMessage `json:"error,omitempty"`
	Raw      string          `json:"raw,omitempty"`   // the whole response, with ID for the id
	Late     bool            `json:"late,omitempty"`  // progress follows the response
	Deaf     bool            `json:"deaf,omitempty"`  // a child reads nothing more
	Pages    bool            `json:"pages,omitempty"` // fails with -32042 on every other call
}

// Question is a request to the client.
type Question struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
}

// Report is the structuredContent of a tool's usual result.
type Report struct {
	Tool         string
	ID           json.RawMessage
	Params       json.RawMessage
	Modern       bool
	Capabilities json.RawMessage
	Header       http.Header
	PID          int
	Dir          string
	Env          []string
	Session      string
	State        string
	Answers      []json.RawMessage // results or errors, round by round
	Events       []string
}

func containsText(text []byte, wanted string) bool { return bytes.Contains(text, []byte(wanted)) }

func pause(ctx context.Context, ms int) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(ms) * time.Millisecond):
	}
}

func (s *Server) run(ctx context.Context, r *request) []byte {
	var script Script
	_ = json.Unmarshal(r.params.Arguments, &script) // arguments of any other shape say nothing
	s.note("call %s", script.Say)
	appendLine(s.options.Calls, script.Say)
	send := r.send
	s.locked(func() {
		if r.session.state = cmp.Or(script.Set, r.session.state); script.Aside && r.session.push != nil {
			send = r.session.push
		}
	})
	for _, level := range script.Logs {
		if !r.modern() || r.params.Meta.LogLevel != "" {
			send(notification("notifications/message", object{"level": level, "data": script.Say}))
		}
	}
	progress := func(step int) {
		if token := r.params.Meta.ProgressToken; token != nil {
			r.send(notification("notifications/progress", object{"progressToken": token, "progress": step, "message": script.Say + strings.Repeat("x", script.StepSize)}))
		}
	}
	for step := 1; step <= script.Steps && ctx.Err() == nil; step++ {
		progress(step)
		pause(ctx, script.StepMs)
	}
	answers, interim := s.askAll(ctx, r, &script, send)
	if interim != nil {
		return interim
	}
	s.change(r, &script)
	if pause(ctx, script.SleepMs); ctx.Err() != nil {
		s.note("cancelled %s", script.Say)
		return nil
	}
	if script.Stderr > 0 {
		_, _ = os.Stderr.Write(append(bytes.Repeat([]byte("e"), script.Stderr), script.Say...))
	}
	if script.Exit > 0 {
		os.Exit(script.Exit)
	}
	response := s.respond(r, &script, answers)
	if script.Late {
		r.send(response)
		progress(script.Steps + 1)
		return nil
	}
	return response
}

func (s *Server) respond(r *request, script *Script, answers []json.RawMessage) []byte {
	var events []string
	s.locked(func() { events = s.events }) // which are only appended to
	odd := false
	for i := 0; script.Pages && i < len(events); i++ {
		odd = odd != (events[i] == "call "+script.Say)
	}
	switch {
	case script.Raw != "":
		return []byte(strings.ReplaceAll(script.Raw, "ID", string(r.ID)))
	case script.Result != nil:
		return r.raw("result", script.Result)
	case script.Error != nil:
		return r.raw("error", script.Error)
	case script.Bytes > 0:
		// The padding is not encoded, which is slow with the race detector.
		return bytes.Replace(r.result(object{"content": []object{{"type": "text", "text": "PADDING"}}}), []byte("PADDING"), bytes.Repeat([]byte("x"), script.Bytes), 1)
	case odd:
		page := object{"mode": "url", "elicitationId": "e1", "url": "https://example.com/connect", "message": "Connect"}
		return r.fail(-32042, "A page must be visited", object{"elicitations": []object{page}})
	}
	report := Report{
		Tool: r.params.Name, ID: r.ID, Params: r.Params, Modern: r.modern(), Header: r.header, PID: os.Getpid(),
		Session: r.session.id, Answers: answers, Events: events[max(len(events)-100, 0):], Capabilities: r.params.Meta.Capabilities,
	}
	if r.header == nil {
		report.Env = os.Environ()
		report.Dir, _ = os.Getwd()
	}
	s.locked(func() {
		if report.State = r.session.state; !r.modern() {
			report.Capabilities = r.session.capabilities
		}
	})
	return r.result(object{"content": []object{{"type": "text", "text": script.Say}}, "structuredContent": report})
}

// askAll returns the client's answers, or else a modern server's interim result.
func (s *Server) askAll(ctx context.Context, r *request, script *Script, send func([]byte)) (answers []json.RawMessage, interim []byte) {
	total := len(script.Ask) * max(script.Rounds, 1)
	if r.modern() {
		_ = json.Unmarshal([]byte(r.params.RequestState), &answers) // the first round has none
		requests := map[string]Question{}
		for i, q := range script.Ask {
			key := "q" + strconv.Itoa(i)
			if requests[key] = q; r.params.InputResponses[key] != nil {
				answers = append(answers, r.params.InputResponses[key])
			}
		}
		if len(answers) < total {
			return nil, r.result(object{"resultType": "input_required", "inputRequests": requests, "requestState": string(JSON(answers))})
		}
		return answers, nil
	}
	for len(answers) < total && ctx.Err() == nil {
		var round []chan Message
		for _, q := range script.Ask {
			var id string
			answer := make(chan Message, 1)
			s.locked(func() {
				id = strconv.Itoa(r.session.asked)
				r.session.asked++
				r.session.waiting[id] = answer
			})
			send(JSON(Message{JSONRPC: "2.0", ID: json.RawMessage(id), Method: q.Method, Params: q.Params}))
			round = append(round, answer)
		}
		for _, answer := range round {
			select {
			case m := <-answer:
				answers = append(answers, append(m.Result, m.Error...))
			case <-ctx.Done():
			}
		}
	}
	return answers, nil
}

func (s *Server) change(r *request, script *Script) {
	subscribed := false
	s.locked(func() {
		if subscribed = r.session.subscribed[script.Touch]; script.AddTool != "" {
			r.session.added = append(r.session.added, script.AddTool)
		}
	})
	for range script.Notices {
		if r.modern() {
			s.announce(r.session, "notifications/tools/list_changed", object{}, "toolsListChanged", false)
		} else {
			r.send(notification("notifications/tools/list_changed", object{}))
		}
	}
	if script.Touch != "" {
		s.announce(r.session, "notifications/resources/updated", object{"uri": script.Touch + script.Part}, string(JSON(script.Touch)), subscribed)
	}
}

// AddTool gives every session a tool, and announces it so many times.
func (s *Server) AddTool(name string, notices int) {
	s.locked(func() { s.added = append(s.added, name) })
	s.announceTools(notices)
}

func (s *Server) announceTools(notices int) {
	sessions := []*session{s.stateless}
	s.locked(func() {
		for _, one := range s.sessions {
			sessions = append(sessions, one)
		}
	})
	for range notices {
		for _, one := range sessions {
			s.announce(one, "notifications/tools/list_changed", object{}, "toolsListChanged", true)
		}
	}
}

// SetTools replaces the tools that are listed as they are, and announces that.
func (s *Server) SetTools(tools ...json.RawMessage) {
	s.locked(func() { s.options.RawTools = tools })
	s.announceTools(1)
}

// Push sends a message on the GET stream of every session.
func (s *Server) Push(message string) {
	s.locked(func() {
		for _, one := range s.sessions {
			if one.push != nil {
				one.push([]byte(message))
			}
		}
	})
}
