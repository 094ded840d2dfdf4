package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// lastExport is how long a stop waits for the collector.
const lastExport = 2 * time.Second

// otlpVariable returns the name and value of a setting of the exporter, which has a general and a special name.
func otlpVariable(setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + setting; strings.TrimSpace(os.Getenv(name)) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, strings.TrimSpace(os.Getenv(name))
}

// TraceProtocol returns the one in which the environment asks for traces, or "" if it asks for none.
// https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
func TraceProtocol() (string, error) {
	exporter := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_EXPORTER")))
	endpointName, endpoint := otlpVariable("ENDPOINT")
	protocolName, protocol := otlpVariable("PROTOCOL")
	protocol = cmp.Or(strings.ToLower(protocol), "http/protobuf")
	switch u, err := url.Parse(endpoint); {
	case strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true"), exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", exporter)
	case protocol != "grpc" && protocol != "http/protobuf" && protocol != "http/json":
		return "", fmt.Errorf("%s is %q, and must be http/protobuf, http/json or grpc", protocolName, protocol)
	case endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return "", fmt.Errorf("%s must be a URL that starts with http:// or https://", endpointName)
	}
	return protocol, nil
}

// StartTracing has spans made and exported until stop, if the environment asks for that.
// mask takes the secrets out of a text, and bounds its length.
func StartTracing(ctx context.Context, replica string, mask func(string) string) (stop func(), _ error) {
	protocol, err := TraceProtocol()
	if protocol == "" {
		return func() {}, err
	}
	rarely := &rate.Sometimes{Interval: time.Minute}
	otel.SetLogger(logr.New(settingsLog{}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		rarely.Do(func() { slog.Warn("spans are lost; calls go on", "error", mask(err.Error())) })
	}))
	var exporter *otlptrace.Exporter
	if protocol == "grpc" {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the exporter of traces: %w", err)
	}
	self, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(semconv.ServiceName(wire.Product), semconv.ServiceVersion(wire.BuildVersion()), semconv.ServiceInstanceID(replica)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	tracing.Store(&tracer{provider.Tracer(wire.Product), mask})
	slog.Info("traces are exported", "protocol", protocol)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastExport)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// settingsLog takes what the SDK says of variables that it ignores. It leaves out their values, as one has credentials.
type settingsLog struct{}

func (settingsLog) Init(logr.RuntimeInfo)            {}
func (settingsLog) Enabled(int) bool                 { return false }
func (settingsLog) Info(int, string, ...any)         {}
func (l settingsLog) WithValues(...any) logr.LogSink { return l }
func (l settingsLog) WithName(string) logr.LogSink   { return l }

func (settingsLog) Error(_ error, step string, _ ...any) {
	slog.Warn("an OTEL_ variable cannot be used, and is ignored", "step", step)
}
