package redact

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"
	"unicode/utf8"
)

func FuzzRedact(f *testing.F) {
	f.Add([]byte(`{"a":["Bearer abcdefghijkl",{"url":"https://u:p@h/?token=abcdefgh"}],"n":9007199254740993,"s":"{\"password\":\"x\"}"}`), uint16(60))
	f.Fuzz(func(t *testing.T, text []byte, limit uint16) {
		if clipped := Clip(string(text), int(limit)); !utf8.ValidString(clipped) {
			t.Fatalf("%q is not UTF-8", clipped)
		}
		const secret = "kZ7-hunter-Qp"
		if !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			return
		}
		masked, _ := JSON(bytes.Join([][]byte{[]byte(`{"a":`), text, []byte(`,"password":"` + secret + `"}`)}, nil), int(limit))
		if !masked.IsValid(jsontext.AllowDuplicateNames(true)) || bytes.Count(masked, []byte(secret)) > bytes.Count(text, []byte(secret)) {
			t.Fatalf("%q has become %q", text, masked)
		}
	})
}
