package config

import (
	"net"
	"strconv"
)

// Log says what the daemon writes to stderr.
type Log struct {
	Level  LogLevel  `yaml:"level"`
	Format LogFormat `yaml:"format"`
}

// LogLevel is the least severe that is logged.
type LogLevel string

func (LogLevel) choices() []string { return []string{"debug", "info", "warn", "error"} }

// LogFormat is the form of the log's lines.
type LogFormat string

// The values of LogFormat.
const (
	AutoLog LogFormat = "auto" // text on a terminal, and otherwise JSON
	TextLog LogFormat = "text"
	JSONLog LogFormat = "json"
)

func (LogFormat) choices() []string { return []string{"auto", "text", "json"} }

// checkAddress returns the host of an address to listen on.
func checkAddress(fault faulter, key, address, example string) string {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		fault(key, "%+q must be an address and a port, such as %s", address, example)
		return "127.0.0.1"
	}
	return host
}

func (l *loader) checkTelemetry(fault faulter) {
	c := l.config
	if c.MetricsListen != "" {
		checkAddress(fault, "metricsListen", c.MetricsListen, "127.0.0.1:9464")
	}
	if c.PprofListen != "" && !IsLoopback(checkAddress(fault, "pprofListen", c.PprofListen, "127.0.0.1:6060")) {
		fault("pprofListen", "takes no token, so it must be on loopback, such as 127.0.0.1:6060")
	}
}
