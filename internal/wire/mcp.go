package wire

import (
	"slices"
	"strings"
)

// The newest protocol revision of each generation.
const (
	LegacyVersion = "2025-11-25"
	ModernVersion = "2026-07-28"
)

// Versions lists every revision that the gateway speaks, newest first.
var Versions = []string{ModernVersion, LegacyVersion, "2025-06-18", "2025-03-26", "2024-11-05"}

// IsModern reports whether version is a stateless revision that the gateway speaks.
func IsModern(version string) bool { return version == ModernVersion }

// IsLegacy reports whether version is a revision with a handshake that the gateway speaks.
func IsLegacy(version string) bool { return slices.Contains(Versions[1:], version) }

// Requests.
const (
	Initialize    = "initialize"
	Discover      = "server/discover"
	Ping          = "ping"
	ListTools     = "tools/list"
	CallTool      = "tools/call"
	ListPrompts   = "prompts/list"
	GetPrompt     = "prompts/get"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"
	ReadResource  = "resources/read"
	Complete      = "completion/complete"
	Listen        = "subscriptions/listen"
	Subscribe     = "resources/subscribe"
	Unsubscribe   = "resources/unsubscribe"
	SetLogLevel   = "logging/setLevel"

	Elicit    = "elicitation/create"
	Sample    = "sampling/createMessage"
	ListRoots = "roots/list"
)

// Notifications.
const (
	Initialized  = "notifications/initialized"
	Cancelled    = "notifications/cancelled"
	Progress     = "notifications/progress"
	Log          = "notifications/message"
	Acknowledged = "notifications/subscriptions/acknowledged"
	Updated      = "notifications/resources/updated"
	RootsChanged = "notifications/roots/list_changed"

	ElicitationComplete = "notifications/elicitation/complete"
)

// IsMethod reports whether a method is one of the protocol's that a client can send or be asked.
func IsMethod(method string) bool {
	switch method {
	case CallTool, Initialize, Discover, Ping, ListTools, ListPrompts, GetPrompt, ListResources, ListTemplates, ReadResource, Complete,
		Listen, Subscribe, Unsubscribe, SetLogLevel, Elicit, Sample, ListRoots, GetTask, CancelTask, TaskResult, ListTasks, UpdateTask,
		Initialized, Cancelled, Progress, RootsChanged:
		return true
	}
	return false
}

// Keys of _meta.
const (
	MetaProgressToken  = "progressToken"
	MetaTraceParent    = "traceparent"
	MetaTraceState     = "tracestate"
	MetaVersion        = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo     = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities   = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel       = "io.modelcontextprotocol/logLevel"
	MetaServerInfo     = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID = "io.modelcontextprotocol/subscriptionId"
)

// Cacheable reports whether the results of method carry ttlMs and cacheScope in
// the modern generation.
// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/caching
func Cacheable(method string) bool {
	switch method {
	case Discover, ListTools, ListPrompts, ListResources, ListTemplates, ReadResource:
		return true
	}
	return false
}

// Interactive reports whether a modern server may answer method with input_required.
func Interactive(method string) bool {
	return method == CallTool || method == GetPrompt || method == ReadResource
}

// LogLevel is the severity of a log message. Zero means that none was chosen.
type LogLevel int

// Debug is the lowest level.
const Debug LogLevel = 1

var logLevels = []string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// ParseLogLevel reads a level from a JSON string.
func ParseLogLevel(v Value) (LogLevel, *Error) {
	name, _ := Unquote(v)
	if i := slices.Index(logLevels, name); i > 0 {
		return LogLevel(i), nil
	}
	return 0, Errorf(CodeInvalidParams, "the log level must be one of %s", strings.Join(logLevels[1:], ", "))
}

func (l LogLevel) String() string { return logLevels[l] }

// Admits reports whether n is anything but a log message below this level.
func (l LogLevel) Admits(n Notification) bool {
	if n.Method != Log {
		return true
	}
	level, _ := ParseLogLevel(n.Params.Get("level"))
	return level >= l
}

// Kind is one of the things that a server lists.
type Kind int

// The kinds, in the order of [Kinds].
const (
	Tool Kind = iota
	Prompt
	Resource
	Template
)

// KindInfo is the protocol's vocabulary for one kind.
type KindInfo struct {
	Noun       string // for messages
	Capability string // the server capability that announces it
	List       string // the method that lists it
	Field      string // the member of that method's result
	Key        string // the member that identifies an item
	Changed    string // the notification that says the list changed
	Filter     string // the member of a subscriptions/listen filter that asks for Changed
}

// Kinds is indexed by [Kind].
var Kinds = [...]KindInfo{
	Tool:     {"tool", "tools", ListTools, "tools", "name", "notifications/tools/list_changed", "toolsListChanged"},
	Prompt:   {"prompt", "prompts", ListPrompts, "prompts", "name", "notifications/prompts/list_changed", "promptsListChanged"},
	Resource: {"resource", "resources", ListResources, "resources", "uri", "notifications/resources/list_changed", "resourcesListChanged"},
	Template: {"resource template", "resources", ListTemplates, "resourceTemplates", "uriTemplate", "notifications/resources/list_changed", "resourcesListChanged"},
}

// HasURI reports whether items of the kind are identified by a URI, not a name.
func (k Kind) HasURI() bool { return k == Resource || k == Template }

// Listing is all that one server offers, in its own words.
type Listing struct {
	Instructions string
	Items        [len(Kinds)][]Value
}

// Equal reports whether two listings are the same, byte for byte.
func (l *Listing) Equal(other *Listing) bool {
	if l == nil || other == nil {
		return l == other
	}
	for kind := range l.Items {
		if !slices.EqualFunc(l.Items[kind], other.Items[kind], slices.Equal) {
			return false
		}
	}
	return l.Instructions == other.Instructions
}
