package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
)

// startLog sets the log up, and returns where the daemon's words for a person go.
func startLog(c *config.Config, stdout io.Writer) io.Writer {
	telemetry.SetLogLevel(string(c.Log.Level))
	asJSON := c.Log.Format == config.JSONLog || c.Log.Format == config.AutoLog && !isTerminal(os.Stderr)
	if asJSON {
		telemetry.LogJSON()
	}
	switch {
	case c.Log.Format == config.JSONLog, c.Audit.Stdout && asJSON:
		return io.Discard
	case c.Audit.Stdout:
		return os.Stderr
	}
	return stdout
}

// serverLog takes the lines of net/http. Anyone can cause those about TLS, and probes do.
type serverLog struct{}

func (serverLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.Contains(line, []byte("TLS handshake error")) {
		level = slog.LevelDebug
	}
	slog.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}
