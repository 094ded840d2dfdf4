package telemetry

import (
	"log/slog"
	"os"
)

var level slog.LevelVar

// LogJSON has each later line of the log be a JSON object. Until then they are text.
func LogJSON() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{
		Level: &level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Value.Kind() == slog.KindDuration { // which would be a number of nanoseconds
				a.Value = slog.StringValue(a.Value.String())
			}
			return a
		},
	})))
}

// LogsJSON reports whether [LogJSON] was called.
func LogsJSON() bool {
	_, json := slog.Default().Handler().(*slog.JSONHandler)
	return json
}

// SetLogLevel takes the name of a [slog.Level].
func SetLogLevel(name string) {
	_ = level.UnmarshalText([]byte(name)) // the config is checked
	slog.SetLogLoggerLevel(level.Level())
}
