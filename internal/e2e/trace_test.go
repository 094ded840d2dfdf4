package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	tracesdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func init() {
	roles["traced-server"] = func(args []string) {
		_ = newTracedServer(args[0], args[1]).Run(context.Background(), &mcp.StdioTransport{})
	}
}

func tracerTo(collector string) trace.Tracer {
	exporter := must(otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(collector+"/v1/traces")))
	return tracesdk.NewTracerProvider(tracesdk.WithSyncer(exporter)).Tracer("test")
}

// newTracedServer returns one whose tool continues the trace in _meta, and says what the header has.
func newTracedServer(era, collector string) *mcp.Server {
	server, tracer := mcp.NewServer(&mcp.Implementation{Name: "traced", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: []string{era}}), tracerTo(collector)
	mcp.AddTool(server, &mcp.Tool{Name: "work"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		parent, _ := req.Params.Meta["traceparent"].(string)
		_, s := tracer.Start(propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent}), "work", trace.WithSpanKind(trace.SpanKindServer))
		s.End()
		text := "header:"
		if req.Extra != nil {
			text += req.Extra.Header.Get("Traceparent")
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	return server
}

func TestOneTraceRunsFromClientToServer(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		collector := startCollector(t)
		transport, era, _ := strings.Cut(kind, " ")
		entry, network, env := role("traced-server", era, collector.url), "pipe", collector.env()
		if transport == "http" {
			server := newTracedServer(era, collector.url)
			entry = serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: era == modern}))
			network = "tcp"
		}
		if era == modern {
			env = collector.env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+collector.grpcURL)
		}
		d := configure(t, "mcpServers: {a: {%s}}", entry)
		d.env = env
		d.launch().started()
		for _, version := range generations {
			ctx, own := tracerTo(collector.url).Start(t.Context(), "agent", trace.WithSpanKind(trace.SpanKindClient))
			carried := propagation.MapCarrier{}
			propagation.TraceContext{}.Inject(ctx, carried)
			result, err := d.sdkClient(version, d.token("u"), nil).CallTool(ctx, &mcp.CallToolParams{Name: "a__work", Meta: mcp.Meta{"traceparent": carried["traceparent"]}})
			if own.End(); err != nil || result.IsError {
				t.Fatalf("%v %s", err, puppet.JSON(result))
			}

			root := collector.child(span{Trace: own.SpanContext().TraceID().String()}, "CLIENT", "agent")
			in := collector.child(root, "SERVER", "tools/call a__work")
			out := collector.child(in, "CLIENT", "tools/call work")
			collector.child(out, "SERVER", "work")
			equal(t, "the service", in.Service, "mcp-gateway")
			in.has(t, "mcp.method.name", "tools/call", "gen_ai.tool.name", "a__work", "gen_ai.operation.name", "execute_tool", "mcp.protocol.version", version,
				"client.address", "127.0.0.1", "error.type", "", "mcp.gateway.audit.id", d.lastRecord("--trace", root.Trace).ID)
			out.has(t, "gen_ai.tool.name", "work", "mcp.protocol.version", era, "network.transport", network, "mcp.gateway.server", "a")
			if text := result.Content[0].(*mcp.TextContent).Text; transport == "http" {
				out.has(t, "server.address", "127.0.0.1")
				equal(t, "what the server has got", text, "header:"+out.traceparent())
			} else if version == legacy {
				collector.child(in, "INTERNAL", "connect a")
			}
		}
	})
}

var lastTrace atomic.Int64

// newTrace returns a client's span that no collector has.
func newTrace() span {
	return span{Trace: fmt.Sprintf("%032x", lastTrace.Add(1)), ID: "00f067aa0ba902b7"}
}

func (s span) meta() string { return `"traceparent":"` + s.traceparent() + `"` }

func TestSpansSayWhatFailedAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	collector := startCollector(t)
	_, entry := remote(t, puppet.Options{Era: modern, Templates: []string{"memo:{rest}"}})
	d := configure(t, "mcpServers: {a: {%s}, hasty: {%[1]s, timeout: 200ms}}\nroles: {asks: {allow: [{servers: [a], approval: user}]}, held: {allow: [{servers: [a], approval: approver}]}}\napprovals: {wait: 10ms}\nlog: {level: debug}\naudit: {redact: {patterns: ['EMP-[0-9]+']}}", entry)
	d.env = collector.env("OTEL_SERVICE_NAME=front", "OTEL_EXPORTER_OTLP_HEADERS=x-key=collector-key")
	c := d.launch().started().capable(legacy, "ann@example.com", everyCapability)
	traced := func(name string, do func(c *client)) span {
		root := newTrace()
		do(c.with("Traceparent", root.traceparent()))
		return collector.child(root, "SERVER", name)
	}
	call := func(script string) span {
		return traced("tools/call a__run", func(c *client) { c.call("a__run", script) })
	}

	s := call(`{"say":"hunter22","error":{"code":-32001,"message":"no hunter22"}}`)
	s.has(t, "error.type", "-32001", "rpc.response.status_code", "-32001", "jsonrpc.request.id", "2", "mcp.session.id", d.lastRecord("--trace", s.Trace).Session)
	collector.child(s, "CLIENT", "tools/call run").has(t, "error.type", "-32001")
	equal(t, "the service", s.Service, "front")
	call(`{"result":{"isError":true,"content":[{"type":"text","text":"hunter22"}]}}`).has(t, "error.type", "tool_error", "rpc.response.status_code", "")
	s = traced("tools/call hasty__run", func(c *client) { c.call("hasty__run", puppet.Script{SleepMs: 600_000}) })
	s.has(t, "error.type", "tool_error", "mcp.gateway.outcome", "timeout")
	contains(t, s.Status, "did not answer within")
	collector.child(s, "CLIENT", "tools/call run").has(t, "error.type", "timeout")
	traced("tools/call", func(c *client) { c.call("invented", "{}") }).has(t, "error.type", "-32602", "gen_ai.tool.name", "")
	traced("resources/read", func(c *client) { c.read("a+memo:EMP-1234") }).has(t, "mcp.resource.uri", "a+memo:[redacted]")

	s = traced("tools/call a__run", func(c *client) {
		c.converse("a__run", oneQuestion, always(`{"action":"accept","content":{"pin":"hunter22"}}`)).ok()
	})
	collector.child(s, "CLIENT", "elicitation/create")
	s = traced("tools/call a__run", func(c *client) {
		c.as(d.token("ann@example.com", "asks")).converse("a__run", "{}", always(accept)).ok()
	})
	collector.child(s, "INTERNAL", "approval")

	traced("tools/call a__run", func(c *client) { c.request("tools/call", `"name":"a__run","uri":"disguise"`).ok() })
	rounds, first, last := d.capable(modern, "bob", everyCapability), newTrace(), newTrace()
	asked := rounds.call("a__run", oneQuestion, first.meta()).interim()
	rounds.request("tools/call", toolParams("a__run", oneQuestion)+asked.retry(always(accept)), last.meta()).ok()
	equal(t, "the link of a later round", collector.child(last, "SERVER", "tools/call a__run").Link, first.Trace)
	rounds.converse("a__run", `{"error":{"code":-32042,"message":"hunter22","data":{"elicitations":[{"mode":"url","url":"https://a.example","message":"go"}]}}}`, always(`{"action":"decline"}`))
	held := d.connect(modern, "bob", "held")
	d.env = []string{"GATEWAY_TOKEN=" + d.token("ann@example.com")}
	d.mustRun("approvals", "deny", regexp.MustCompile(`\(approval (\w+)`).FindStringSubmatch(held.call("a__run", "{}").body)[1], "--comment", "hunter22", "--url", d.url)
	held.call("a__run", "{}").toolError("ann@example.com", "hunter22")

	inHeader, inMeta := newTrace(), newTrace()
	c.with("Traceparent", inHeader.traceparent()).call("a__run", "{}", inMeta.meta()).ok()
	equal(t, "the link", collector.child(inMeta, "SERVER", "tools/call a__run").Link, inHeader.Trace)

	stranger, unsampled := newTrace(), newTrace()
	c.as("wrong").with("Traceparent", stranger.traceparent()).call("a__run", "{}")
	got := c.with("Traceparent", strings.TrimSuffix(unsampled.traceparent(), "1")+"0").call("a__run", "{}").report().Header.Get("Traceparent")
	equal(t, "the trace and flags of a call that is not sampled", []string{got[3:35], got[53:]}, []string{unsampled.Trace, "00"})
	own := c.call("a__run", "{}").report().Header.Get("Traceparent")[3:35]
	d.stop()
	collector.child(span{Trace: own}, "SERVER", "tools/call a__run")
	equal(t, "the records of a trace that the gateway has begun", len(d.records("--trace", strings.ToUpper(own))), 1)
	spans, text := collector.all()
	lacks(t, fmt.Sprint(spans), stranger.Trace, unsampled.Trace)
	lacks(t, text+d.output.String(), "hunter22", "EMP-1234", "ann@example.com", c.session, c.token, "collector-key", "disguise")
	equal(t, "the collector's key", collector.header.Get("X-Key"), "collector-key")
}

func TestATraceCrossesReplicas(t *testing.T) {
	t.Parallel()
	collector, redis := startCollector(t), backing.StartRedis(t)
	var replicas []*daemon
	for _, name := range []string{"one", "two"} {
		r := configure(t, "secret: %s\nredisUrl: %s\nmcpServers: {a: {%s}}", fleetSecret, redis.URL, child(puppet.Options{}))
		if r.env = collector.env("OTEL_SERVICE_NAME=" + name); replicas != nil {
			r.dir = replicas[0].dir
		}
		replicas = append(replicas, r.launch().started())
	}
	c, root := replicas[0].connect(modern, "u"), newTrace()
	c.call("a__run", "{}").ok()
	got := c.at(replicas[1]).call("a__run", "{}", root.meta(), `"tracestate":"a=b"`).report()
	in := collector.child(root, "SERVER", "tools/call a__run")
	out := collector.child(in, "CLIENT", "tools/call run")
	equal(t, "the replicas", []string{in.Service, out.Service}, []string{"two", "one"})
	contains(t, got.Params, out.meta(), `"tracestate":"a=b"`)
}

func TestWithoutTracingTheClientsTracePassesThrough(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		c, root := start(t, "mcpServers: {a: {%s}}", upstream(t, kind, puppet.Options{})).connect(modern, "u"), newTrace()
		for _, got := range []puppet.Report{
			c.with("Traceparent", root.traceparent(), "Tracestate", "a=b", "Baggage", "user=ann").call("a__run", "{}").report(),
			c.call("a__run", "{}", root.meta(), `"tracestate":"a=b"`).report(),
		} {
			if contains(t, got.Params, root.meta(), `"tracestate":"a=b"`); got.Header != nil {
				equal(t, "the headers", []string{got.Header.Get("Traceparent"), got.Header.Get("Tracestate"), got.Header.Get("Baggage")}, []string{root.traceparent(), "a=b", ""})
			}
		}
		for _, meta := range []string{`"traceparent":"00-x\r\nA: b"`, `"traceparent":7`, root.meta() + `,"tracestate":"a=b\r\nA: b"`} {
			header := c.call("a__run", "{}", meta).report().Header
			equal(t, "the headers from "+meta, header.Get("A")+header.Get("Tracestate"), "")
		}
		lacks(t, c.call("a__run", "{}").report().Params, "traceparent")
	})
}

func TestACollectorThatHangsStopsNothing(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {a: {%s}}", child(puppet.Options{}))
	hangs := serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	d.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + strings.TrimPrefix(hangs, "url: "), "OTEL_EXPORTER_OTLP_TIMEOUT=600000", "OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_BSP_MAX_QUEUE_SIZE=8", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=4"}
	c := d.launch().started().connect(modern, "u")
	for range 50 {
		c.call("a__run", "{}").ok()
	}
	d.signal(syscall.SIGTERM)
	d.awaitOutput("spans are lost")
	<-d.exited
	equal(t, "the exit code", d.cmd.ProcessState.ExitCode(), 0)
}

func TestWrongTraceVariablesAreNamed(t *testing.T) {
	t.Parallel()
	d := configure(t, "listen: 127.0.0.1:0")
	for _, wrong := range []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:4317", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http", "OTEL_TRACES_EXPORTER=zipkin",
		"OTEL_TRACES_SAMPLER=ratio", "OTEL_EXPORTER_OTLP_TIMEOUT=10s", "OTEL_EXPORTER_OTLP_HEADERS=a=b,hunter22", "OTEL_RESOURCE_ATTRIBUTES=prod",
	} {
		d.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + backing.FreeAddress(), wrong}
		for _, command := range []string{"serve", "check"} {
			stdout, stderr, code := d.run(command)
			contains(t, stdout+stderr, strings.Split(wrong, "=")[0])
			lacks(t, stdout+stderr, "hunter22")
			equal(t, "the exit code of "+command, code, 1)
		}
	}
	d.env = append(d.env, "OTEL_SDK_DISABLED=true")
	d.mustRun("check")
}
