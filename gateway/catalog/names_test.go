package catalog

import (
	"net/url"
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/property"
)

// These namespaces are the ones most easily mistaken for each other, or for a scheme.
var testNames, testServers = func() (*Names, []*config.Server) {
	c := &config.Config{MaxNameLength: 32, Servers: map[string]*config.Server{}}
	for _, namespace := range []string{"", "a", "a-b", "git", "ui", "gw", "a-namespace-longer-than-the-limit-on-names"} {
		c.Servers[namespace] = &config.Server{Key: namespace, Namespace: &namespace}
	}
	return NewNames(c), c.SortedServers()
}()

type failer interface{ Fatalf(string, ...any) }

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

func checkNames(t failer, names ...string) {
	type origin struct{ server, name string }
	taken := map[string]origin{}
	for _, s := range testServers {
		for _, name := range names {
			if name == "" {
				continue // such an item is withheld
			}
			shown, from := testNames.Name(s, name), origin{s.Key, name}
			if other, twice := taken[shown]; !validName.MatchString(shown) || twice && other != from {
				t.Fatalf("%+v is shown as %q, and so is %+v", from, shown, other)
			}
			taken[shown] = from
		}
	}
}

func checkURI(t failer, uri string) {
	for _, s := range testServers {
		shown := testNames.URI(s, uri)
		server, back, located := testNames.Locate(shown)
		if !located {
			server, back = testServers[0], shown
		}
		if server != s || back != uri {
			t.Fatalf("%q of %q is shown as %q, which leads to %q of %q", uri, s.Key, shown, back, server.Key)
		}
		if u, err := url.Parse(uri); err == nil && u.Scheme != "" && u.Scheme != "ui" {
			if mapped, err := url.Parse(shown); err != nil || mapped.Scheme == "" {
				t.Fatalf("%q is shown as %q, which is not a URI", uri, shown)
			}
		}
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringMatching(`(a|b|-|_|__|\.|git|xxxxxxxxxxxxxx){1,5}`))
		checkNames(t, rapid.SliceOfN(name, 2, 20).Draw(t, "names")...)
	})
}

func TestEveryURILeadsBack(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		checkURI(t, rapid.OneOf(rapid.String(), rapid.StringMatching(`(a|git|ui|ssh|gw\.root|\+|:|/|://|ui://|\{x\}){0,7}`)).Draw(t, "uri"))
	})
}

func FuzzName(f *testing.F) {
	f.Add("a.b", "a_b")
	f.Add("a__b", "b")
	f.Add("_x", "a___x")
	f.Fuzz(func(t *testing.T, first, second string) { checkNames(t, first, second) })
}

func FuzzURI(f *testing.F) {
	for _, seed := range []string{"file:///a", "git+ssh://h/r", "ui://a/x", "gw.root+a:b", ":x", "db://{table}", "inbox"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, uri string) { checkURI(t, uri) })
}
