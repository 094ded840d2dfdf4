package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// Audit says what records hold, how long they are kept and where else they go.
type Audit struct {
	Payloads    Payloads `yaml:"payloads"`
	PayloadSize Size     `yaml:"payloadSize"`
	Sync        Sync     `yaml:"sync"`
	Redact      Redact   `yaml:"redact"`
	Retention   Span     `yaml:"retention"` // zero: for ever
	Stdout      bool     `yaml:"stdout"`
	OTLP        Webhook  `yaml:"otlp"`
}

// Redact is what records must not hold, beside what is built in.
type Redact struct {
	Keys     []string `yaml:"keys"`
	Patterns []string `yaml:"patterns"`
}

// Payloads is how much of an exchange's content is recorded.
type Payloads string

// The values of Payloads.
const (
	NoPayloads   Payloads = "none"
	Arguments    Payloads = "arguments"
	FullPayloads Payloads = "full"
)

func (Payloads) choices() []string { return []string{"none", "arguments", "full"} }

// Sync is when the journal is flushed to the disk.
type Sync string

// The values of Sync.
const (
	SyncPeriodic Sync = "periodic"
	SyncAlways   Sync = "always"
)

func (Sync) choices() []string { return []string{"periodic", "always"} }

func (l *loader) checkAudit(fault faulter) {
	a := &l.config.Audit
	for i, key := range a.Redact.Keys {
		if strings.Trim(key, "_- ") == "" {
			fault(fmt.Sprintf("audit.redact.keys[%d]", i), "must be the name of a key")
		}
	}
	for i, pattern := range a.Redact.Patterns {
		if err := redact.CheckPattern(pattern); err != nil {
			fault(fmt.Sprintf("audit.redact.patterns[%d]", i), "%v", err)
		}
	}
	if a.Retention != 0 && time.Duration(a.Retention) < 24*time.Hour {
		fault("audit.retention", "must be at least a day, as in 180d: m is for minutes")
	}
	l.checkWebhook(&a.OTLP, "audit.otlp", fault)
}
