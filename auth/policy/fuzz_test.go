package policy

import (
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpgateway/mcp-gateway/auth/condition"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// FuzzRules holds patterns, URIs and the arguments of conditions to what the standard library makes of them.
func FuzzRules(f *testing.F) {
	f.Add("a*b*", "file:///allowed/%2e%2e/secret/x")
	f.Add("*", `{"path":"public","n":5,"Path":[1]}`)
	allowed, denied := newPatterns([]string{"file:///allowed/*"}), newPatterns([]string{"file:///secret/*"})
	rule, err := condition.Compile(`args.path == "public"`)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		same, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err == nil && utf8.ValidString(text) && same.MatchString(text) != Match(pattern, text) {
			t.Fatalf("%q matches %q: %v", pattern, text, Match(pattern, text))
		}
		if u, err := url.Parse(text); err == nil && u.Scheme == "file" && u.Host == "" && strings.HasPrefix(text, "file:///") {
			switch target, read := path.Clean(u.Path), readURI(text); {
			case read.surely(allowed) && !strings.HasPrefix(target+"/", "/allowed/"):
				t.Fatalf("%q is allowed, and leads to %q", text, target)
			case !read.possibly(denied) && strings.HasPrefix(target, "/secret/"):
				t.Fatalf("%q is not denied, and leads to %q", text, target)
			}
		}
		var args struct{ Path string } // which takes a key in any case, and the last of two
		if _, refused := wire.ParseClient([]byte(`{"jsonrpc":"2.0","id":1,"method":"m","params":{"arguments":`+text+`}}`), 64); refused == nil && wire.Value(text).Kind() == '{' && json.Valid([]byte(text)) {
			holds, _ := rule.Holds(&condition.Input{Caller: new(wire.Caller), Args: wire.Value(strings.TrimSpace(text))})
			if _ = json.Unmarshal([]byte(text), &args); holds && args.Path != "public" {
				t.Fatalf("the condition holds for %s, in which a server finds %q", text, args.Path)
			}
		}
	})
}
