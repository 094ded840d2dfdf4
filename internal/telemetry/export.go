package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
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

// traceProtocol returns the one in which the environment asks for traces, or "" if it asks for none.
// https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
func traceProtocol() (string, error) {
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

// newProvider returns nil if the environment asks for no traces. It connects to nothing. The SDK
// would go on without a setting that it cannot read, such as the share to sample; this fails.
func newProvider(ctx context.Context, replica string) (_ *sdk.TracerProvider, protocol string, err error) {
	if protocol, err = traceProtocol(); protocol == "" {
		return nil, "", err
	}
	faults := new(settingFaults)
	otel.SetLogger(logr.New(faults))
	defer otel.SetLogger(logr.Discard())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { faults.add("OTEL_TRACES_SAMPLER or OTEL_TRACES_SAMPLER_ARG", err.Error()) }))
	var exporter *otlptrace.Exporter
	if protocol == "grpc" {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, "", fmt.Errorf("starting the exporter of traces: %w", err)
	}
	self, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(semconv.ServiceName(wire.Product), semconv.ServiceVersion(wire.BuildVersion()), semconv.ServiceInstanceID(replica)),
		resource.WithFromEnv())
	if err != nil {
		return nil, "", fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	if faults.first != nil {
		return nil, "", errors.Join(faults.first, provider.Shutdown(ctx))
	}
	return provider, protocol, nil
}

// CheckTracing says what is wrong with the variables for traces.
func CheckTracing(ctx context.Context) error {
	provider, _, err := newProvider(ctx, "")
	if provider != nil {
		err = provider.Shutdown(ctx)
	}
	return err
}

// StartTracing has spans made and exported until stop, if the environment asks for that.
// mask takes the secrets out of a text, and bounds its length.
func StartTracing(ctx context.Context, replica string, mask func(string) string) (stop func(), _ error) {
	provider, protocol, err := newProvider(ctx, replica)
	if provider == nil {
		return func() {}, err
	}
	rarely := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		rarely.Do(func() { slog.Warn("spans are lost; calls go on", "error", mask(err.Error())) })
	}))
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

// settingFaults is a [logr.LogSink] for what the exporter says of its variables.
type settingFaults struct{ first error }

func (*settingFaults) Init(logr.RuntimeInfo)            {}
func (*settingFaults) Enabled(int) bool                 { return false }
func (*settingFaults) Info(int, string, ...any)         {}
func (f *settingFaults) WithValues(...any) logr.LogSink { return f }
func (f *settingFaults) WithName(string) logr.LogSink   { return f }

func (f *settingFaults) Error(err error, step string, details ...any) {
	name := "an OTEL_ variable"
	if i := slices.Index(details, any("environment variable")); i >= 0 && i+1 < len(details) {
		name = fmt.Sprint(details[i+1])
	}
	f.add(name, step+": "+err.Error())
}

func (f *settingFaults) add(name, why string) {
	f.first = cmp.Or(f.first, fmt.Errorf("%s cannot be used: %s", name, why))
}
