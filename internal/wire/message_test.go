package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
)

// meaning is what another JSON reader makes of a text.
func meaning(text []byte) (value any, ok bool) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	ok = json.Valid(text) && dec.Decode(&value) == nil
	return value, ok
}

func sameMeaning(a, b []byte) bool {
	first, firstOK := meaning(a)
	second, secondOK := meaning(b)
	return firstOK && secondOK && reflect.DeepEqual(first, second)
}

type failer interface{ Fatalf(string, ...any) }

// checkEncodings holds that the three ways of writing a message agree.
func checkEncodings(t failer, m *Message) []byte {
	text := m.Bytes()
	if parts := bytes.Join(m.Parts(make([]byte, 16)), nil); !bytes.Equal(parts, text) {
		t.Fatalf("the parts are %s, and the whole is %s", parts, text)
	}
	if line := m.Line(); bytes.ContainsAny(line, "\r\n") || !sameMeaning(line, text) {
		t.Fatalf("the line %q is not %q", line, text)
	}
	return text
}

// checkClient holds that what the gateway routes by is what a lax server reads.
func checkClient(t failer, text []byte) bool {
	m, refused := ParseClient(text, 64)
	if refused != nil {
		if refused.Code == 0 || refused.Message == "" {
			t.Fatalf("the refusal of %q says nothing", text)
		}
		return false
	}
	var lax struct {
		Method string
		Params struct{ Name, URI, Arguments json.RawMessage }
	}
	sent := checkEncodings(t, m)
	if err := json.Unmarshal(sent, &lax); err != nil || !json.Valid(text) {
		t.Fatalf("%q was accepted, and sent as %q: %v", text, sent, err)
	}
	if !m.IsResponse() && (lax.Method != m.Method || !bytes.Equal(lax.Params.Name, m.Params.Get("name")) ||
		!bytes.Equal(lax.Params.URI, m.Params.Get("uri")) || !bytes.Equal(lax.Params.Arguments, m.Params.Get("arguments"))) {
		t.Fatalf("a server reads %+v in %q", lax, sent)
	}
	return true
}

// checkServer holds that a result passes unchanged, but for URIs, which can be mapped back.
func checkServer(t failer, text []byte) bool {
	m, err := ParseServer(text)
	if err != nil {
		return false
	}
	if !json.Valid(text) {
		t.Fatalf("%q was accepted", text)
	}
	checkEncodings(t, m)
	original := m.Result.Fields.Value()
	if same := m.Result.MapURIs(func(uri string, _ bool) string { return uri }).Fields.Value(); !bytes.Equal(same, original) {
		t.Fatalf("%s became %s", original, same)
	}
	mapped, err := ParseResult(m.Result.MapURIs(func(uri string, _ bool) string { return `"+` + uri }).Fields.Value())
	back := mapped.MapURIs(func(uri string, _ bool) string { return strings.TrimPrefix(uri, `"+`) }).Fields.Value()
	if err != nil || !sameMeaning(back, original) || m.Result.Summary().Bytes != len(original) {
		t.Fatalf("%s came back as %s: %v", original, back, err)
	}
	return true
}

func TestAnyMessagePassesUnchanged(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		body, padding := property.Object(4).Draw(t, "body"), strings.Repeat("x", rapid.SampledFrom([]int{0, 9000}).Draw(t, "padding"))
		request := []byte(`{"params": ` + body + `, "id":"` + padding + `", "method":"m", "jsonrpc":"2.0"}`)
		response := []byte(`{"jsonrpc":"2.0","id":1,"result":{"text":"` + padding + `","contents":` + body + `,"more":"` + padding + `"}}`)
		if !checkClient(t, request) || !checkServer(t, response) {
			t.Fatalf("%s was refused", body)
		}
		m, _ := ParseClient(request, 64)
		for _, member := range m.Params {
			if !strings.Contains(body, string(member.Value)) || !bytes.Equal(Lookup(Value(body), []string{member.Name}), member.Value) {
				t.Fatalf("%q is not as it was written", member.Value)
			}
		}
		if !sameMeaning(m.Bytes(), request) {
			t.Fatalf("%s became %s", request, m.Bytes())
		}
	})
}

func TestNoPartOfAMessageIsAccepted(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := []byte(`{"jsonrpc":"2.0","id":1,"method":"m","params":` + property.Object(3).Draw(t, "params") + `}`)
		if cut := text[:rapid.IntRange(0, len(text)-1).Draw(t, "length")]; checkClient(t, cut) || checkServer(t, cut) {
			t.Fatalf("%q was accepted", cut)
		}
	})
}

func TestTheDepthLimitIsExact(t *testing.T) {
	for levels, want := range map[int]bool{8: true, 9: false} {
		text := `{"jsonrpc":"2.0","method":"m","params":{"a":` + strings.Repeat("[", levels) + strings.Repeat("]", levels) + `}}`
		if _, refused := ParseClient([]byte(text), 10); (refused == nil) != want {
			t.Errorf("%d levels inside params: %v", levels, refused)
		}
	}
}

func TestHeaderValuesComeBack(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(=\?base64\?)?[ a=\t]{0,4}(\?=)?`)).Draw(t, "text")
		encoded := EncodeHeader(text)
		if back, ok := DecodeHeader([]string{strings.TrimSpace(encoded)}); !ok || back != text || strings.ContainsFunc(encoded, unsafeInHeader) {
			t.Fatalf("%q went as %q, and came back as %q", text, encoded, back)
		}
	})
}

var seeds = []string{
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","Name":"b","arguments":{"n":9007199254740993},"_meta":{}}}`,
	`{"jsonrpc":"2.0","id":"\u0031","method":"resources/read","params":{"uri":"a:b","argument\u017f":1}}`,
	`{"jsonrpc":"2.0","method":"m","params":{"name":"a",` + "\r\n" + `"arguments":[{}]}}`,
	`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"resource_link","uri":"a:b"},{"type":"resource","resource":{"uri":"c:d"}}],"contents":[]}}`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"m","data":[]}}`,
}

func FuzzParseClient(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkClient(t, text) })
}

func FuzzParseServer(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkServer(t, text) })
}
