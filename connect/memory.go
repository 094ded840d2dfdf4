package connect

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// memory is what the bridge knows of its client: the requests that it waits for, and what a new session must be told.
type memory struct {
	// settled is raised when a request has its answer, or a subscription must be made again.
	settled wire.Signal

	mu       sync.Mutex
	open     map[string]*request      // by idKey
	greeting wire.Object              // the params of initialize, once that has succeeded
	settings map[string]*wire.Message // the log level under "", and each subscription under a space and its URI
	asked    map[string]wire.Value    // the ids of the questions that the client has not answered
	lapses   bool                     // some request may have lapsed
}

// request is one that has no answer yet.
type request struct {
	*wire.Message
	own   bool
	taken bool // the session has it
	// For subscriptions/listen, which a client expects to last as long as this process.
	acknowledged, lapsed bool
	lapsedAt             time.Time
}

func newMemory() memory {
	return memory{settled: wire.NewSignal(), open: map[string]*request{}, settings: map[string]*wire.Message{}, asked: map[string]wire.Value{}}
}

func idKey(id wire.Value) string {
	if text, quoted := wire.Unquote(id); quoted {
		return `"` + text
	}
	return string(id)
}

// expect notes a message on its way to the gateway.
func (m *memory) expect(o *outgoing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range o.messages {
		switch {
		case message.IsResponse():
			delete(m.asked, idKey(message.ID))
		case message.Method == wire.Cancelled:
			delete(m.open, idKey(message.Params.Get("requestId")))
		case message.IsRequest():
			m.open[idKey(message.ID)] = &request{Message: message, own: o.own}
		}
	}
}

// wanted reports whether a message is still worth sending: a request that was cancelled while it waited is not.
func (m *memory) wanted(o *outgoing) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(o.messages) != 1 || !o.messages[0].IsRequest() || m.open[idKey(o.messages[0].ID)] != nil
}

// noteTaken notes that a session has a message, which was sent since a time.
func (m *memory) noteTaken(o *outgoing, since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range o.messages {
		if r := m.open[idKey(message.ID)]; r != nil && r.Message == message {
			r.taken, r.lapsed = true, r.lapsed && r.lapsedAt.After(since)
		}
	}
}

// withdraw forgets a request, and reports whether it was open.
func (m *memory) withdraw(id wire.Value) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.open, idKey(id))
	return m.open[idKey(id)] != nil
}

// waiting reports whether a request is open that has an end.
func (m *memory) waiting() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.open {
		if r.Method != wire.Listen {
			return true
		}
	}
	return false
}

// hear notes a message from the gateway. It says whether the client gets that, and what else it gets.
func (m *memory) hear(message *wire.Message) (pass bool, more []*wire.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if message.Method == wire.Acknowledged {
		r := m.open[idKey(message.Params.Child("_meta").Get(wire.MetaSubscriptionID))]
		if r != nil && r.acknowledged {
			return false, changes(message.Params.Child("notifications"), message.Params.Get("_meta"))
		} else if r != nil {
			r.acknowledged = true
		}
	}
	if message.Method == wire.Cancelled {
		delete(m.asked, idKey(message.Params.Get("requestId")))
	} else if message.IsRequest() {
		m.asked[idKey(message.ID)] = slices.Clone(message.ID)
	}
	if !message.IsResponse() || message.ID == nil {
		return true, nil
	}
	r := m.open[idKey(message.ID)]
	if r == nil {
		return false, nil // it was cancelled, or has been given up
	} else if e := message.Error; r.Method == wire.Listen && r.acknowledged && (e == nil || e.Code == wire.CodeInternal || e.Code == wire.CodeUnavailable) {
		r.lapsed, r.lapsedAt, r.taken, m.lapses = true, time.Now(), false, true
		return false, nil
	}
	delete(m.open, idKey(message.ID))
	switch {
	case message.Error != nil:
	case r.Method == wire.Initialize && r.own:
		more = changes(nil, nil)
	case r.Method == wire.Initialize:
		m.greeting = r.Params
	case r.Method == wire.SetLogLevel:
		m.settings[""] = r.Message
	case r.Method == wire.Unsubscribe:
		delete(m.settings, " "+r.Params.Text("uri"))
	case r.Method == wire.Subscribe:
		if m.settings[" "+r.Params.Text("uri")] = r.Message; r.own {
			more = append(more, &wire.Message{Method: wire.Updated, Params: wire.Object{wire.Field("uri", r.Params.Get("uri"))}})
		}
	}
	return !r.own, more
}

// changes makes up for a time in which no one has listened: all that a filter names, or every list, may have changed.
func changes(filter wire.Object, meta wire.Value) (all []*wire.Message) {
	var params wire.Object
	if meta != nil {
		params = wire.Object{wire.Field("_meta", meta)}
	}
	for _, kind := range wire.Kinds[:wire.Template] {
		if meta == nil || filter.True(kind.Filter) {
			all = append(all, &wire.Message{Method: kind.Changed, Params: params})
		}
	}
	uris, _ := wire.ParseArray(filter.Get("resourceSubscriptions"))
	for _, uri := range uris {
		all = append(all, &wire.Message{Method: wire.Updated, Params: params.With("uri", uri)})
	}
	return all
}

// cancellation returns the message that withdraws a request or a question.
func cancellation(id wire.Value) *wire.Message {
	return &wire.Message{Method: wire.Cancelled, Params: wire.Object{wire.Field("requestId", id)}}
}

// unanswered forgets the questions that the client has, and returns their ids.
func (m *memory) unanswered() []wire.Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer clear(m.asked)
	return slices.Collect(maps.Values(m.asked))
}

// lose forgets the requests that a session has taken with it, or with all the others too, and returns the ids of the client's.
func (m *memory) lose(all bool) (ids []wire.Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, r := range m.open {
		switch {
		case !r.taken && !all:
		case r.Method == wire.Listen:
			r.lapsed, r.taken, m.lapses = true, false, true
		case r.own:
			delete(m.open, key)
		default:
			delete(m.open, key)
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// lapsed returns the subscriptions that must be made again.
func (m *memory) lapsed() (all []*outgoing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.open {
		if r.lapsed {
			all = append(all, &outgoing{text: r.Bytes(), messages: []*wire.Message{r.Message}})
		}
	}
	m.lapses = all != nil
	return all
}

// deaf reports whether the client expects to be told of changes, and would not be.
func (m *memory) deaf(hasSession bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.greeting != nil && !hasSession || m.lapses
}

// replay returns what makes a new session of a legacy client like the last.
func (m *memory) replay() (all []*outgoing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.greeting == nil {
		return nil
	}
	messages := []*wire.Message{{Method: wire.Initialize, Params: m.greeting}, {Method: wire.Initialized}}
	for _, message := range slices.AppendSeq(messages, maps.Values(m.settings)) {
		again := &wire.Message{Method: message.Method, Params: message.Params}
		if again.Method != wire.Initialized {
			again.ID = wire.Quote(rand.Text())
		}
		all = append(all, &outgoing{text: again.Bytes(), messages: []*wire.Message{again}, own: true})
	}
	return all
}
