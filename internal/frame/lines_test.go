package frame

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
)

func TestEventsComeOutAsTheyWentIn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		events := rapid.SliceOfN(rapid.StringMatching(`[a-z:]{1,40}(\n[a-z: ]{0,40}){0,2}`), 1, 5).Draw(t, "events")
		var stream string
		for _, data := range events {
			stream += rapid.SampledFrom([]string{"", ": comment\n", "event: other\ndata: x\n\n", "id: 1\ndata:\n\n", "event: message\n"}).Draw(t, "before")
			stream += "data: " + strings.ReplaceAll(data, "\n", "\ndata: ") + "\n\n"
		}
		stream = strings.ReplaceAll(stream, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end"))
		source, reader := bufio.NewReaderSize(iotest.OneByteReader(strings.NewReader(stream)), 16), Events{Limit: 200}
		for _, want := range events {
			if _, got, err := reader.Next(source); string(got) != want || err != nil {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		if _, _, err := reader.Next(source); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func TestAnOverlongLineNamesItsCall(t *testing.T) {
	long := `{"text":"` + strings.Repeat("x", 5000) + `","id":9}`
	for line, want := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"result":` + long + `}`:              "7",
		`{"result":` + long + `,"jsonrpc":"2.0","id":7}`:              "7",
		`{"id": 7, "error": ` + long + `, "jsonrpc": "2.0"}`:          "7",
		`{"jsonrpc":"2.0","id":7,"method":"m","params":` + long + `}`: "",
		`{"method":"m","params":` + long + `,"jsonrpc":"2.0","id":7}`: "",
	} {
		source := bufio.NewReaderSize(strings.NewReader(line+"\r\nnext\n"), 64)
		ends, err := ReadLine(source, 1000)
		next, _ := ReadLine(source, 1000)
		if got := string(ResponseID(ends)); got != want || !errors.Is(err, ErrOverlong) || string(next) != "next" {
			t.Errorf("%.40s: got the id %q, %v, and then %q", line, got, err, next)
		}
	}
}

func TestAnOverlongEventIsSkippedAlone(t *testing.T) {
	long := `{"method":"m","params":{"id":9,"text":"` + strings.Repeat("x", 5000) + `"},"jsonrpc":"2.0","id":"a-1"}`
	source, events := bufio.NewReaderSize(strings.NewReader("data: "+long+"\nid: 1\n\ndata: next\n\n"), 64), Events{Limit: 1000}
	_, ends, err := events.Next(source)
	_, next, _ := events.Next(source)
	if id := string(RequestID(ends)); id != `"a-1"` || !errors.Is(err, ErrOverlong) || string(next) != "next" || events.LastID != "1" {
		t.Errorf("got the id %s, %v, and then %q", id, err, next)
	}
	if id := RequestID([]byte(`{"method":"m","params":{"a":1,"id":9}}`)); id != nil {
		t.Errorf("an argument is taken for the id: %s", id)
	}
}
