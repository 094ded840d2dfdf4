package config

import (
	"net/url"
	"strings"
	"testing"
)

func TestAHostMatchesOnlyItsURLs(t *testing.T) {
	for pattern, urls := range map[string][2]string{
		"Example.com":     {"https://example.com/a http://EXAMPLE.com.:80", "https://example.com:8443 http://example.com:443 https://a.example.com https://example.com.evil.test https://example.com@evil.test ftp://example.com"},
		"*.example.com":   {"https://a.example.com https://a.b.example.com", "https://example.com https://notexample.com https://evil.test/.example.com"},
		"example.com:*":   {"http://example.com:9", "http://other.test:9"},
		"example.com:443": {"https://example.com", "http://example.com"},
		"bücher.example":  {"https://xn--bcher-kva.example https://BÜCHER.example", "https://bucher.example"},
		"wiki.example":    {"https://ｗiki.example", "https://wİki.example https://xn--wiki-.example"},
		"[::1]:8080":      {"http://[::1]:8080", "http://[::1]"},
		"*":               {"https://a.test", "https://a.test:22 file:///etc"},
	} {
		var h Host
		if err := h.UnmarshalText([]byte(pattern)); err != nil {
			t.Fatal(pattern, err)
		}
		for i, list := range urls {
			for address := range strings.FieldsSeq(list) {
				if u, _ := url.Parse(address); h.Matches(u) != (i == 0) {
					t.Errorf("%s matches %s: %v", pattern, address, i != 0)
				}
			}
		}
	}
	for _, pattern := range []string{"", "https://a.test", "a.test/path", "a*.test", "a.test:0", "a b"} {
		if new(Host).UnmarshalText([]byte(pattern)) == nil {
			t.Errorf("%q is taken for a host", pattern)
		}
	}
}
