package wire

import "time"

// TaskLifetime is how long a task can be asked about. Its server may forget it sooner.
const TaskLifetime = 30 * 24 * time.Hour

// Tasks are two protocols: a part of the legacy generation's last revision, and an
// extension of the modern one.
const (
	GetTask    = "tasks/get"
	CancelTask = "tasks/cancel"

	TaskResult      = "tasks/result"               // legacy
	ListTasks       = "tasks/list"                 // legacy
	TaskStatus      = "notifications/tasks/status" // legacy
	MetaRelatedTask = "io.modelcontextprotocol/related-task"

	UpdateTask     = "tasks/update"        // modern
	TaskChanged    = "notifications/tasks" // modern
	TasksExtension = "io.modelcontextprotocol/tasks"
)

// IsTask reports whether a modern result is a task in place of what was asked for.
func (r Result) IsTask() bool { return string(r.Fields.Get("resultType")) == `"task"` }

// LegacyTask returns the task that a legacy result announces, or nil.
func (r Result) LegacyTask() Object { return r.Fields.Child("task") }

// TaskOf returns the id of the task that a legacy message's params or result belong to, or "".
func TaskOf(fields Object) string { return fields.Child("_meta").Child(MetaRelatedTask).Text("taskId") }

// AboutTask reports whether the request names a task, and not a tool, prompt or resource.
func (r *Request) AboutTask() bool {
	switch r.Method {
	case GetTask, CancelTask, TaskResult, UpdateTask:
		return true
	}
	return r.Method == Subscribe && r.Client.Modern() && r.Params.Has("taskId") // a part of subscriptions/listen
}

// TakesTasks reports whether the request's client would follow a task itself.
func (r *Request) TakesTasks() bool {
	if r.Client.Modern() {
		return r.Client.Capabilities.Child("extensions").Has(TasksExtension)
	}
	return r.Params.Has("task")
}

// WithTasks returns the capabilities with the modern tasks extension declared.
func (c Capabilities) WithTasks() Capabilities {
	return Capabilities{c.Edit("extensions", func(o Object) Object { return o.With(TasksExtension, Value("{}")) })}
}

// ErrNoTask refuses a call as a task of the legacy generation, whose client would not understand a plain result.
var ErrNoTask = Errorf(CodeMethodNotFound, "this tool cannot run as a task: call it without one")
