package wire

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

// FuzzSmallParts covers what is read of a message after its envelope, and of its headers.
func FuzzSmallParts(f *testing.F) {
	for _, seed := range []string{"=?base64?YQ==?=", " é\n", "/sse/lean", `{"a":{"method":"elicitation/create","params":{"mode":"url"}}}`, `{"b":1.0,"a":[9007199254740993]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded := EncodeHeader(text)
		if decoded, ok := DecodeHeader([]string{encoded}); !httpguts.ValidHeaderFieldValue(encoded) || utf8.ValidString(text) && (!ok || decoded != text) {
			t.Fatalf("%q is sent as %q, and read as %q", text, encoded, decoded)
		}
		DecodeHeader([]string{text})
		SplitEndpoint(text)
		if shown := Visible(text); strings.ContainsFunc(shown, unicode.IsControl) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
		arguments, err := ModelArguments(Value(text), 64)
		if err != nil {
			return
		} else if canonical := Canonical(arguments); !canonical.IsValid() || string(Canonical(canonical)) != string(canonical) {
			t.Fatalf("%s has become %s", arguments, canonical)
		}
		if questions, err := ParseQuestions(arguments); err == nil && !questions.Value().IsValid() {
			t.Fatalf("%s has become %s", arguments, questions.Value())
		}
	})
}
