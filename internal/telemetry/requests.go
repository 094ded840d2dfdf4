package telemetry

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// Prefix starts the name of each metric.
	Prefix = "mcp_gateway_"
	// Other stands for a name that is not the protocol's, the config's or the catalog's.
	Other = "other"
	// maxTools bounds how many get a label, since servers can go on inventing them.
	maxTools, longestTool = 5000, 128
)

// Request is one that has ended.
type Request struct {
	Labels
	Limit string // the key of the limit that has refused it
	// Total is zero for one that is only counted.
	Total, ForServer, ForPerson time.Duration
	Forwarded                   bool // it was given to its server
	Trace                       wire.Trace
}

// Labels tells the series of requests apart. Only Tool may be what a client has made up.
type Labels struct {
	Method, Server, Tool string
	Outcome              wire.Outcome
}

// Requests is the metrics of requests. It is safe for concurrent use.
type Requests struct {
	listed func(server, tool string) bool

	count, limited            *prometheus.CounterVec
	total, upstream, overhead *prometheus.HistogramVec
	ofTool                    *prometheus.SummaryVec

	mu     sync.RWMutex
	series map[Labels]*series
	tools  map[Labels]bool // by Server and Tool
}

// series is all that requests with the same labels add to. A part is made at its first use.
type series struct {
	count                             prometheus.Counter
	total, upstream, overhead, ofTool func() prometheus.Observer
}

// NewRequests registers the metrics. listed reports whether the catalog has a tool.
func NewRequests(registry prometheus.Registerer, listed func(server, tool string) bool) *Requests {
	auto := promauto.With(registry)
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: Prefix + name, Help: help, Buckets: buckets}, []string{"method", "server"})
	}
	long := []float64{.001, .002, .005, .01, .02, .05, .1, .2, .5, 1, 2, 5, 10, 30, 60, 120, 300}
	return &Requests{
		listed: listed, series: map[Labels]*series{}, tools: map[Labels]bool{},
		count: auto.NewCounterVec(prometheus.CounterOpts{Name: Prefix + "requests_total", Help: "Requests that have ended, by the outcome of their audit record."},
			[]string{"method", "server", "tool", "outcome"}),
		limited:  auto.NewCounterVec(prometheus.CounterOpts{Name: Prefix + "limited_total", Help: "Requests that a limit has refused, by its key in the config."}, []string{"limit"}),
		total:    histogram("request_duration_seconds", "Time from a request's arrival until its answer is ready.", long...),
		upstream: histogram("upstream_duration_seconds", "The part of a request's time that it waited for its server.", long...),
		overhead: histogram("overhead_duration_seconds", "The part of a request's time that it waited neither for its server nor for a person.",
			.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10),
		ofTool: auto.NewSummaryVec(prometheus.SummaryOpts{Name: Prefix + "tool_upstream_seconds", Help: "The time that calls of a tool waited for its server."}, []string{"server", "tool"}),
	}
}

// Observe counts a request.
func (m *Requests) Observe(r *Request) {
	s := m.find(r.Labels)
	if s.count.Inc(); r.Limit != "" {
		m.limited.WithLabelValues(r.Limit).Inc()
	}
	if r.Total == 0 {
		return
	}
	if total := s.total(); r.Trace.Sampled() {
		total.(prometheus.ExemplarObserver).ObserveWithExemplar(r.Total.Seconds(), prometheus.Labels{"trace_id": r.Trace.ID()})
	} else {
		total.Observe(r.Total.Seconds())
	}
	if s.overhead().Observe(max(r.Total-r.ForServer-r.ForPerson, 0).Seconds()); r.Forwarded && r.ForServer > 0 {
		if s.upstream().Observe(r.ForServer.Seconds()); r.Tool != "" {
			s.ofTool().Observe(r.ForServer.Seconds())
		}
	}
}

func (m *Requests) find(l Labels) *series {
	m.mu.RLock()
	s, named, room := m.series[l], true, len(m.tools) < maxTools
	if s == nil && l.Tool != "" && l.Tool != Other {
		named = m.tools[Labels{Server: l.Server, Tool: l.Tool}]
	}
	m.mu.RUnlock()
	switch {
	case s != nil:
		return s
	case !named && (!room || redact.Clip(l.Tool, longestTool) != l.Tool || !m.listed(l.Server, l.Tool)):
		l.Tool = Other
		return m.find(l)
	}
	l.Method, l.Tool = strings.Clone(l.Method), strings.Clone(l.Tool) // and not the request around them
	lazily := func(of prometheus.ObserverVec, values ...string) func() prometheus.Observer {
		return sync.OnceValue(func() prometheus.Observer { return of.WithLabelValues(values...) })
	}
	s = &series{
		count: m.count.WithLabelValues(l.Method, l.Server, l.Tool, string(l.Outcome)),
		total: lazily(m.total, l.Method, l.Server), upstream: lazily(m.upstream, l.Method, l.Server),
		overhead: lazily(m.overhead, l.Method, l.Server), ofTool: lazily(m.ofTool, l.Server, l.Tool),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.series[l] = s; !named {
		m.tools[Labels{Server: l.Server, Tool: l.Tool}] = true
	}
	return s
}
