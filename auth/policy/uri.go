package policy

import (
	"slices"
	"strconv"
	"strings"
)

// readings holds the ways in which a server might understand a name.
type readings struct {
	exact string
	// canonical is the name with all that a lax server ignores taken out.
	canonical string
	// isURI is set when the two can differ.
	isURI bool
	// escapes is set for a URI with a dot segment, which could lead anywhere.
	escapes bool
}

// surely reports whether ps matches the name however it is read.
func (r readings) surely(ps patterns) bool {
	if !r.isURI {
		return ps.match(r.exact)
	}
	return slices.ContainsFunc(ps, func(p pattern) bool {
		// What follows ? or # must not be what makes /secret#.md match *.md.
		return p.everything || !r.escapes && p.match(r.exact) && (p.hasQuery || p.match(withoutQuery(r.exact)))
	})
}

// possibly reports whether ps matches the name in any reading.
func (r readings) possibly(ps patterns) bool {
	if !r.isURI {
		return ps.match(r.exact)
	}
	path := strings.TrimRight(withoutQuery(r.canonical), "/")
	return slices.ContainsFunc(ps, func(p pattern) bool {
		return r.escapes || p.match(r.exact) || p.canonical.match(r.canonical) || p.canonical.match(path) || p.canonical.match(path+"/")
	})
}

func readURI(uri string) readings {
	r := readings{exact: uri, canonical: canonical(uri), isURI: true}
	for segment := range strings.FieldsFuncSeq(r.canonical, func(c rune) bool { return strings.ContainsRune("/:?#=&;", c) }) {
		segment = strings.TrimSpace(segment)
		r.escapes = r.escapes || segment == ".." || segment == "."
	}
	// Whatever is still encoded is encoded more deeply than any honest URI.
	r.escapes = r.escapes || unescape(r.canonical) != r.canonical
	return r
}

func withoutQuery(uri string) string {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		return uri[:end]
	}
	return uri
}

// canonical undoes percent-encoding, repeated too, and drops the differences that
// URL parsers and file systems overlook: case, backslashes, doubled or missing
// slashes, control characters, a user name, a default port and file://localhost.
func canonical(uri string) string {
	for range 3 {
		uri = unescape(uri)
	}
	previous := rune(0)
	uri = strings.Map(func(c rune) rune {
		if c == '\\' {
			c = '/'
		}
		if c < ' ' || c == '/' && previous == '/' {
			return -1
		}
		previous = c
		return c
	}, strings.ToLower(uri))
	scheme, rest, found := strings.Cut(strings.TrimSpace(uri), ":")
	if !found || strings.ContainsAny(scheme, "/*") {
		return strings.TrimSpace(uri)
	}
	rest = strings.TrimPrefix(rest, "/")
	end := strings.IndexAny(rest+"/", "/?#")
	host := rest[:end]
	if port, isWeb := defaultPorts[scheme]; isWeb {
		host = strings.TrimRight(strings.TrimSuffix(host[strings.LastIndex(host, "@")+1:], port), ".:")
	} else if scheme == "file" && host == "localhost" {
		return "file:" + rest[end:]
	}
	return scheme + ":/" + host + rest[end:]
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443", "ws": ":80", "wss": ":443", "ftp": ":21"}

// unescape decodes each valid %XX and leaves the rest, as lax parsers do.
// url.PathUnescape would give up on the whole text at one stray percent sign.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if decoded, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(decoded), i+2
			}
		}
		out = append(out, c)
	}
	return string(out)
}
