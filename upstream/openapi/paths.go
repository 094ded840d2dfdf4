package openapi

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// routes is a tree of the methods and paths of all operations, those that are no tools included.
type routes struct {
	next map[string]*routes // by segment in lower case, and for any with a placeholder by anything
	path string             // of the operation that ends here, if one does
}

const anything = "{}"

// add returns where an operation ends.
func (r *routes) add(method, path string) *routes {
	for segment := range strings.SplitSeq(method+strings.TrimSuffix(path, "/"), "/") {
		if segment = strings.ToLower(segment); placeholder.MatchString(segment) {
			segment = anything
		}
		if r.next == nil {
			r.next = map[string]*routes{}
		}
		if r.next[segment] == nil {
			r.next[segment] = new(routes)
		}
		r = r.next[segment]
	}
	r.path = path
	return r
}

// match finds an operation as an API does: a fixed segment comes before a placeholder.
func (r *routes) match(segments []string) *routes {
	switch {
	case r == nil || len(segments) == 0 && r.path == "":
		return nil
	case len(segments) == 0:
		return r
	}
	if found := r.next[segments[0]].match(segments[1:]); found != nil || segments[0] == anything {
		return found
	}
	return r.next[anything].match(segments[1:])
}

// address fills in the path. It refuses a value that would make it the path of something else.
func (o *operation) address(values map[string]string, queries ...string) (*url.URL, error) {
	segments := strings.Split(o.path, "/")
	for i, segment := range segments {
		var filled strings.Builder
		var name string
		done := 0
		for _, at := range placeholder.FindAllStringIndex(segment, -1) {
			name = segment[at[0]+1 : at[1]-1]
			filled.WriteString(literal(segment[done:at[0]]) + values[name])
			done = at[1]
		}
		if segments[i] = filled.String() + literal(segment[done:]); name != "" && (segments[i] == "" || hasDotSegment(segments[i])) {
			return nil, builtin.Mistakef("the path parameter %q cannot be empty, or be or hold a . or .. between slashes", name)
		}
	}
	u, path := *o.root, strings.Join(segments, "/")
	u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + path
	u.Path, _ = url.PathUnescape(u.RawPath) // each part is escaped
	u.RawQuery = strings.Join(slices.DeleteFunc(queries, func(query string) bool { return query == "" }), "&")
	plain, _ := url.PathUnescape(path) // as some servers read it before they choose
	for _, reading := range []string{path, plain} {
		if len(values) == 0 {
			break
		} else if other := o.all.match(strings.FieldsFunc(strings.ToLower(o.method+reading), isSlash)); other != nil && other != o.route {
			return nil, builtin.Forbidden("the arguments would make the path that of another operation")
		}
	}
	return &u, nil
}

// literal escapes what a description has left unescaped in a path.
func literal(part string) string {
	plain, err := url.PathUnescape(part)
	if err != nil {
		plain, part = part, ""
	}
	return (&url.URL{Path: plain, RawPath: part}).EscapedPath()
}

// hasDotSegment reads a segment as a lax proxy would: decoded twice, with \ for / and without what follows a ;.
func hasDotSegment(segment string) bool {
	segment = strings.NewReplacer("%25", "%").Replace(segment)
	segment = strings.NewReplacer("%2F", "/", "%2f", "/", "%5C", "/", "%5c", "/", "%2E", ".", "%2e", ".", "%3B", ";", "%3b", ";").Replace(segment)
	for part := range strings.SplitSeq(segment, "/") {
		if part, _, _ = strings.Cut(part, ";"); part == "." || part == ".." {
			return true
		}
	}
	return false
}
