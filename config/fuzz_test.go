package config

import (
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var namesFile = regexp.MustCompile(`file:|include|tls|\\`)

func FuzzLoad(f *testing.F) {
	examples, _ := filepath.Glob("../examples/*/gateway.yaml")
	for _, path := range append(examples, "../examples/gateway.yaml") {
		text, _ := os.ReadFile(path)
		f.Add(string(text))
	}
	f.Add(`{"mcpServers": {"a": {"type": "http", "url": "http://a/${X:-b}", "headers": {"A": "$B"}},}} // note`)
	f.Add("a: &a {<<: *a}\nrateLimits: {r: {rate: 5/s, when: 'args.a > 1'}}\nauth: {issuers: [{issuer: 'https://a', audience: b}]}\nprofiles: {p: {overrides: {a: {b: {name: c}}}}}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := ToJSON("a", []byte(text)); err == nil && !value.IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Fatalf("it has become %s", value)
		}
		if namesFile.MatchString(text) {
			return // it could name any file of the machine
		}
		for _, name := range []string{"a.yaml", "a.json"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			c, err := Load(filepath.Join(dir, name), Options{DataDir: "data"})
			if err != nil && !strings.Contains(err.Error(), name) {
				t.Fatalf("the error does not say where it is: %v", err)
			}
			for i := 0; err == nil && i < len(c.Servers); i++ {
				if s := c.SortedServers()[i]; s.Timeout <= 0 || s.Isolation == "" || !s.IsChild() && !s.IsBuiltin() && s.URL == "" {
					t.Fatalf("a server is not whole: %+v", s)
				}
			}
		}
	})
}
