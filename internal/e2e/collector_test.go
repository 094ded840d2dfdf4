package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// traceCollector is an OTLP receiver, over HTTP and gRPC.
type traceCollector struct {
	collect.UnimplementedTraceServiceServer
	t            testing.TB
	url, grpcURL string

	mu     sync.Mutex
	spans  []span
	text   strings.Builder // all that it has got
	header http.Header
}

type span struct {
	Service, Name, Kind, Trace, ID, Parent, Link, Status string
	Attributes                                           map[string]string
}

func startCollector(t testing.TB) *traceCollector {
	c := &traceCollector{t: t}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch collect.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &batch) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		c.mu.Lock()
		c.header = r.Header
		c.mu.Unlock()
		_, _ = c.Export(r.Context(), &batch)
	}))
	rpc, listener := grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
	collect.RegisterTraceServiceServer(rpc, c)
	go rpc.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(web.Close)
	t.Cleanup(rpc.Stop)
	c.url, c.grpcURL = web.URL, "http://"+listener.Addr().String()
	return c
}

func attributesOf(list []*common.KeyValue) map[string]string {
	all := map[string]string{}
	for _, a := range list {
		if all[a.Key] = a.Value.GetStringValue(); all[a.Key] == "" {
			all[a.Key] = strconv.FormatInt(a.Value.GetIntValue(), 10)
		}
	}
	return all
}

func (c *traceCollector) Export(_ context.Context, batch *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.WriteString(batch.String())
	for _, of := range batch.ResourceSpans {
		for _, scope := range of.ScopeSpans {
			for _, s := range scope.Spans {
				got := span{
					Service: attributesOf(of.Resource.Attributes)["service.name"], Name: s.Name, Kind: strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_"),
					Trace: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId), Parent: hex.EncodeToString(s.ParentSpanId),
					Status: s.Status.GetMessage(), Attributes: attributesOf(s.Attributes),
				}
				for _, link := range s.Links {
					got.Link = hex.EncodeToString(link.TraceId)
				}
				c.spans = append(c.spans, got)
			}
		}
	}
	return &collect.ExportTraceServiceResponse{}, nil
}

// env has a gateway send its spans here without delay.
func (c *traceCollector) env(more ...string) []string {
	return append([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_BSP_SCHEDULE_DELAY=20"}, more...)
}

func (c *traceCollector) all() ([]span, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), c.text.String()
}

// child waits for the span with this parent, kind and name.
func (c *traceCollector) child(parent span, kind, name string) (found span) {
	c.t.Helper()
	eventually(c.t, "the span "+name+" under "+parent.Name, func() bool {
		spans, _ := c.all()
		i := slices.IndexFunc(spans, func(s span) bool {
			return s.Trace == parent.Trace && s.Parent == parent.ID && s.Kind == kind && s.Name == name
		})
		if i >= 0 {
			found = spans[i]
		}
		return i >= 0
	})
	return found
}

func (s span) traceparent() string { return "00-" + s.Trace + "-" + s.ID + "-01" }

// has takes names and values in turn. An empty value is for an attribute that must be missing.
func (s span) has(t testing.TB, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		equal(t, pair[0]+" of "+s.Name, s.Attributes[pair[0]], pair[1])
	}
}
