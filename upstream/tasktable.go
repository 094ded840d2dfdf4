package upstream

import (
	"cmp"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// maxTasks bounds the tasks that an instance remembers for one user.
	maxTasks = 1000
	// longestHold is how long an unfinished task keeps its link from being closed as idle.
	longestHold = 24 * time.Hour
)

// taskTable knows whose each task of an instance is. Servers may number their tasks,
// so an id means nothing beyond its instance.
type taskTable struct {
	mu     sync.Mutex
	tasks  map[string]*task
	counts wire.Tally
}

type task struct {
	user           wire.Owner
	began, expires time.Time
	call           *call // the one that started it; nil once it has ended
}

// observe takes what a response says of a task.
func (in *instance) observe(c *call, response *wire.Message) {
	if c.req == nil || in.stateless() { // whose tasks belong to no link
		return
	}
	switch result := response.Result; c.req.Method {
	case wire.CallTool:
		if started := result.LegacyTask(); started != nil && c.req.Params.Has("task") {
			in.tasks.add(c, started.Text("taskId"), started.Get("ttl"))
		} else if result.IsTask() {
			in.tasks.add(c, result.Fields.Text("taskId"), result.Fields.Get("ttlMs"))
		}
	case wire.GetTask, wire.CancelTask:
		in.tasks.update(c.req.Params.Text("taskId"), result.Fields.Text("status"))
	case wire.TaskResult:
		in.tasks.update(c.req.Params.Text("taskId"), "completed")
	}
}

func (t *taskTable) add(c *call, id string, ttl wire.Value) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tasks == nil {
		t.tasks = map[string]*task{}
	}
	user, now := c.req.Caller.User(), time.Now()
	if t.remove(id); t.counts.Of(user) >= maxTasks {
		oldest, began := "", now
		for id, other := range t.tasks {
			if other.user == user && !other.began.After(began) {
				oldest, began = id, other.began
			}
		}
		t.remove(oldest)
	}
	t.tasks[id] = &task{user, now, now.Add(cmp.Or(milliseconds(ttl), wire.TaskLifetime)), c}
	t.counts.Add(user, 1)
}

func (t *taskTable) remove(id string) {
	if gone := t.tasks[id]; gone != nil {
		delete(t.tasks, id)
		t.counts.Add(gone.user, -1)
	}
}

func (t *taskTable) update(id, status string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.tasks[id]; known != nil && (status == "completed" || status == "failed" || status == "cancelled") {
		known.call = nil
	}
}

// get returns a task, which is the zero one if it is not known.
func (t *taskTable) get(id string) task {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.tasks[id]; known != nil {
		return *known
	}
	return task{}
}

// unfinished returns the calls whose tasks may still be running, and forgets what has expired.
func (t *taskTable) unfinished() (calls []*call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, known := range t.tasks {
		if time.Since(known.began) > longestHold {
			known.call = nil
		}
		if known.call != nil && time.Now().Before(known.expires) {
			calls = append(calls, known.call)
		} else if time.Since(known.expires) > longestHold { // a server may lengthen a ttl
			t.remove(id)
		}
	}
	return calls
}

// hasTasks reports whether the link has a task that may still be running.
func (l *link) hasTasks() bool {
	in := l.current()
	return in != nil && len(in.tasks.unfinished()) > 0
}

// callOfTask returns the call that waits for a legacy task's result, or else the one
// that started it, or nil.
func (in *instance) callOfTask(id string) *call {
	l, known := in.link, in.tasks.get(id)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.calls {
		if c.req != nil && c.req.Method == wire.TaskResult && c.req.Params.Text("taskId") == id && c.req.Caller.User() == known.user {
			return c
		}
	}
	return known.call
}

// progressOf returns the call, or the task's call, with this progress token.
func (in *instance) progressOf(token wire.Value) *call {
	if c := in.link.callOf(token); c != nil {
		return c
	}
	for _, c := range in.tasks.unfinished() {
		if string(wire.Int(c.id)) == string(token) {
			return c
		}
	}
	return nil
}
