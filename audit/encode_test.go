package audit

import (
	"encoding/json/v2"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// fill sets about half of a struct's fields, whichever it has.
func fill(t *rapid.T, target any) {
	for _, field := range reflect.ValueOf(target).Elem().Fields() {
		if rapid.Bool().Draw(t, "left out") {
			continue
		}
		text, n := rapid.String().Draw(t, "text")+"\xff", rapid.IntRange(-1e9, 1e9).Draw(t, "number")
		for _, value := range []any{text, wire.Outcome(text), n, float64(n) / 1000, true, []string{text, ""}, wire.Value(`{"a":[1.0]}`), epoch.Add(time.Duration(n))} {
			if reflect.TypeOf(value) == field.Type() {
				field.Set(reflect.ValueOf(value))
			}
		}
	}
}

func TestEntriesAreWrittenAsTheirTagsSay(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		c := &content{Of: rapid.Int64Range(0, 2).Draw(t, "of"), Call: new(Call), End: new(End)}
		fill(t, c.Call)
		fill(t, c.End)
		if got, want := must(c.appendTo(nil)), must(json.Marshal(c, entryOptions)); string(got) != string(want) {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
	})
}
