package siem

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// OTLP posts records as OpenTelemetry logs, in protobuf over HTTP. The SDK's exporter is not
// used, since it drops what it cannot send.
// https://opentelemetry.io/docs/specs/otlp/#otlphttp
type OTLP struct {
	// Collector returns where to, as the config now has it.
	Collector func() config.Webhook
}

// Name implements [audit.Sink].
func (OTLP) Name() string { return "otlp" }

// Deliver implements [audit.Sink].
func (o OTLP) Deliver(ctx context.Context, records []*audit.Record) error {
	scope := &logs.ScopeLogs{Scope: &common.InstrumentationScope{Name: wire.Product + "/audit"}}
	for _, r := range records {
		entry, err := logRecord(r)
		if err != nil {
			return err
		}
		scope.LogRecords = append(scope.LogRecords, entry)
	}
	// LogsData is the collector's request on the wire, and its package needs no gRPC.
	body, err := proto.Marshal(&logs.LogsData{ResourceLogs: []*logs.ResourceLogs{{
		Resource:  &resource.Resource{Attributes: attributes("service.name", wire.Product, "service.version", wire.BuildVersion(), "service.instance.id", records[0].Replica)},
		ScopeLogs: []*logs.ScopeLogs{scope},
	}}})
	if err != nil {
		return err
	}
	to := o.Collector()
	if u, err := url.Parse(to.URL); err == nil && strings.Trim(u.Path, "/") == "" {
		to.URL = u.JoinPath("v1", "logs").String()
	}
	answer, err := outbound.Post(ctx, to.URL, to.TLS.Config(), to.Headers, "application/x-protobuf", body)
	if err == nil {
		if n := rejected(answer); n > 0 { // which must not be sent again, and are not named
			slog.Error("the collector has rejected audit records; gateway audit export has them", "rejected", n, "of", len(records), "from", records[0].ID)
		}
		return nil
	} else if !errors.Is(err, outbound.Status(http.StatusRequestEntityTooLarge)) && !errors.Is(err, outbound.Status(http.StatusBadRequest)) {
		return err
	}
	// One record that is too much for the collector must not hold up the rest.
	if half := len(records) / 2; half > 0 {
		if err = o.Deliver(ctx, records[:half]); err == nil {
			err = o.Deliver(ctx, records[half:])
		}
	} else if bare := *records[0]; bare.Arguments != nil || bare.Result != nil {
		bare.Withhold()
		err = o.Deliver(ctx, []*audit.Record{&bare})
	}
	return err
}

// rejected returns partial_success.rejected_log_records of an answer. Each is field 1 of its message.
func rejected(answer []byte) uint64 {
	number, kind, n := protowire.ConsumeTag(answer)
	if number != 1 || kind != protowire.BytesType {
		return 0
	}
	partial, _ := protowire.ConsumeBytes(answer[n:])
	if number, kind, n = protowire.ConsumeTag(partial); number != 1 || kind != protowire.VarintType {
		return 0
	}
	count, _ := protowire.ConsumeVarint(partial[n:])
	return count
}

func logRecord(r *audit.Record) (*logs.LogRecord, error) {
	line, err := r.JSON()
	entry := &logs.LogRecord{
		TimeUnixNano: uint64(r.Time.UnixNano()), ObservedTimeUnixNano: uint64(time.Now().UnixNano()),
		SeverityNumber: logs.SeverityNumber_SEVERITY_NUMBER_INFO, SeverityText: "INFO", EventName: "mcp.gateway.audit", Body: text(line),
		Attributes: attributes(
			"log.record.uid", r.ID, "user.id", r.Subject, "user.email", r.Email, "client.address", r.Address, "mcp.method.name", r.Method,
			"mcp.gateway.server", r.Server, "mcp.gateway.name", r.Name, "mcp.gateway.outcome", string(r.Outcome),
		),
	}
	if r.Outcome != wire.OutcomeOK && r.Outcome != wire.OutcomeInputRequired {
		entry.SeverityNumber, entry.SeverityText = logs.SeverityNumber_SEVERITY_NUMBER_WARN, "WARN"
	}
	if id, _ := hex.DecodeString(r.TraceID); len(id) == 16 {
		entry.TraceId = id
	}
	return entry, err
}

func text(value string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: strings.ToValidUTF8(value, "\uFFFD")}}
}

// attributes takes names and values by turns, and leaves out the empty.
func attributes(pairs ...string) (all []*common.KeyValue) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			all = append(all, &common.KeyValue{Key: pairs[i], Value: text(pairs[i+1])})
		}
	}
	return all
}
