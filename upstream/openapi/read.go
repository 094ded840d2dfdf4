package openapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// reader makes the tools of one description.
type reader struct {
	*schemas
	api      *api
	swagger  bool
	declared *url.URL // the server that the description has for all its operations; nil if it has none
	base     *url.URL // where their requests go
	defsSize int      // that one tool may carry
	warnings []string
	routes   *routes
	// conditional says that the API has a use for an ETag.
	conditional bool
}

func newReader(l *library, a *api) *reader {
	return &reader{schemas: &schemas{library: l, defs: map[target]*def{}, names: map[string]bool{}}, api: a, routes: new(routes)}
}

func (r *reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:3])
}

// found is an operation that has not been read.
type found struct {
	name, path, query, method string
	route                     *routes
	item, op                  node
	id                        string // tells it from any other
}

func (r *reader) read() (tools []builtin.Tool, err error) {
	root := node{members(r.main.root), r.main}
	version := builtin.Plain(either(root.Get("openapi"), root.Get("swagger")))
	if r.swagger, r.modern = strings.HasPrefix(version, "2"), strings.HasPrefix(version, "3.") && !strings.HasPrefix(version, "3.0"); !r.swagger && !strings.HasPrefix(version, "3") {
		return nil, errors.New(`it is not a description in OpenAPI 3 or Swagger 2: it has no "openapi: 3.x" or "swagger: 2.0" at its top`)
	}
	r.conditional = bytes.Contains(r.main.root, []byte(`"If-Match"`)) || bytes.Contains(r.main.root, []byte(`"if-match"`))
	all := r.find(root)
	r.nameTwins(all)
	chosen := r.choose(all)
	if err := r.findBase(root, all); err != nil {
		return nil, err
	}
	const least, most, inAll = 4 << 10, 256 << 10, 32 << 20
	r.defsSize = min(max(inAll/max(len(chosen), 1), least), most)
	var cut []string
	size := 0
	for _, f := range chosen {
		tool, whole, err := r.readOperation(f)
		if size += len(tool.Schema) + len(tool.Description); r.ctx.Err() != nil {
			return nil, r.ctx.Err()
		} else if size > 2*inAll {
			return nil, fmt.Errorf("its tools would take more than %v: choose some with tags or paths", config.Size(2*inAll))
		}
		if tool.Name = f.name; err != nil {
			r.warn("skipped %s (%s %.200s): %v", f.name, f.method, f.path, err)
			continue
		} else if !whole {
			cut = append(cut, f.name)
		}
		tools = append(tools, tool)
	}
	if cut != nil {
		r.warn("%d tools, such as %s, reach more than %d KiB of schemas, so the farthest of those take any value", len(cut), cut[0], r.defsSize>>10)
	}
	if tools == nil {
		r.warn("the description, with the filters, has no operation that can be a tool")
	}
	return tools, nil
}

func either(first, second wire.Value) wire.Value {
	if first != nil {
		return first
	}
	return second
}

var notInToolNames = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// find names every operation, so that no filter changes a name.
func (r *reader) find(root node) (all []found) {
	for _, entry := range root.child("paths").Object {
		if strings.HasPrefix(entry.Name, "x-") {
			continue
		}
		item, err := r.follow(node{members(entry.Value), root.doc})
		if err != nil {
			r.warn("skipped the path %.200s: %v", entry.Name, err)
		}
		path, _, _ := strings.Cut(entry.Name, "#")
		path, query, _ := strings.Cut(path, "?")
		for _, m := range slices.Concat(item.Object, item.child("additionalOperations").Object) {
			f := found{path: path, query: query, method: strings.ToUpper(m.Name), item: item, op: node{members(m.Value), item.doc}}
			if !slices.Contains(config.HTTPMethods, f.method) {
				if f.op.Has("responses") || f.op.Has("operationId") {
					r.warn("skipped %.40s %.200s: the gateway does not send that method", f.method, f.path)
				}
				continue
			}
			if f.name = f.op.Text("operationId"); f.name == "" || notInToolNames.MatchString(f.name) {
				f.name = strings.Trim(notInToolNames.ReplaceAllString(cmp.Or(f.name, m.Name+f.path), "_"), "_")
			}
			f.route, f.id = r.routes.add(f.method, f.path), digest(f.method+entry.Name)
			all = append(all, f)
		}
	}
	return all
}

// nameTwins gives a name to none of the operations that would share it, so that a rule for one never comes to mean another.
func (r *reader) nameTwins(all []found) {
	uses, own := map[string]int{}, map[string]int{}
	for _, f := range all {
		uses[f.name]++
		own[f.op.Text("operationId")]++
	}
	for i, f := range all {
		if f.name == "" || uses[f.name] > 1 && (f.name != f.op.Text("operationId") || own[f.name] > 1) {
			all[i].name = cmp.Or(f.name, "operation") + "_" + f.id
			r.warn("%s %.200s is the tool %s, since its name %q is not its own", f.method, f.path, all[i].name, f.name)
		}
	}
}

// choose applies the config's filters.
func (r *reader) choose(all []found) []found {
	o := r.env.OpenAPI
	tagsOf, pathOf := func(f found) []string { return texts(f.op.Get("tags")) }, func(f found) []string { return []string{f.path} }
	matches := func(patterns, names []string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return policy.Match(pattern, name) })
		})
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(f found) bool { return o.Methods != nil && !slices.Contains(o.Methods, f.method) })
	for _, filter := range []struct {
		key      string
		patterns []string
		of       func(found) []string
		keeps    bool
	}{{"tags", o.Tags, tagsOf, true}, {"excludeTags", o.ExcludeTags, tagsOf, false}, {"paths", o.Paths, pathOf, true}, {"excludePaths", o.ExcludePaths, pathOf, false}} {
		for _, pattern := range filter.patterns {
			if !slices.ContainsFunc(all, func(f found) bool { return matches([]string{pattern}, filter.of(f)) }) {
				r.warn("%q in %s matches no operation", pattern, filter.key)
			}
		}
		chosen = slices.DeleteFunc(chosen, func(f found) bool {
			return filter.patterns != nil && matches(filter.patterns, filter.of(f)) != filter.keeps
		})
	}
	return chosen
}

// declaredBy returns the first server of the root, a path or an operation, or nil if that has none.
func (r *reader) declaredBy(n node) *url.URL {
	var address string
	if servers := elements(n.Get("servers")); len(servers) > 0 {
		server := node{members(servers[0]), n.doc}
		address = placeholder.ReplaceAllStringFunc(server.Text("url"), func(name string) string {
			return builtin.Plain(either(server.child("variables").child(name[1:len(name)-1]).Get("default"), wire.Quote(name)))
		})
	} else if address = n.Text("basePath"); n.Text("host") != "" {
		scheme := "https"
		if schemes := texts(n.Get("schemes")); schemes != nil && !slices.Contains(schemes, scheme) {
			scheme = schemes[0]
		} else if schemes == nil && r.main.address.Scheme == "http" {
			scheme = "http"
		}
		address = scheme + "://" + n.Text("host") + address
	}
	u, err := r.main.address.Parse(address)
	if address == "" || err != nil {
		return nil
	}
	return u
}

func (r *reader) ownServer(f found) *url.URL { return cmp.Or(r.declaredBy(f.op), r.declaredBy(f.item)) }

func isSameBase(a, b *url.URL) bool {
	return a != nil && b != nil && builtin.SameOrigin(a, b) && strings.TrimSuffix(a.Path, "/") == strings.TrimSuffix(b.Path, "/")
}

func (r *reader) findBase(root node, all []found) error {
	if r.declared = r.declaredBy(root); r.declared == nil && len(all) > 0 { // each operation may name the same one
		if first := r.ownServer(all[0]); !slices.ContainsFunc(all, func(f found) bool { return !isSameBase(first, r.ownServer(f)) }) {
			r.declared = first
		}
	}
	spec := r.main.address
	switch r.base = cmp.Or(r.declared, spec.ResolveReference(&url.URL{Path: "/"})); {
	case r.env.OpenAPI.BaseURL != "":
		r.base = addressOf(r.env.OpenAPI.BaseURL)
	case !config.IsURL(r.base.String()) || r.base.Host == "":
		return errors.New("it does not say at which host the API is: set openapi.baseUrl")
	case spec.Scheme != "file" && !builtin.SameOrigin(spec, r.base): // or whoever serves it could send calls and credentials anywhere
		return fmt.Errorf("it says that the API is at another origin than its own: if %.200s is right, set openapi.baseUrl to that", builtin.Shown(r.base))
	}
	return nil
}

// serverOf returns the base of one operation's requests.
func (r *reader) serverOf(f found) (*url.URL, error) {
	own := r.ownServer(f)
	switch {
	case own == nil || isSameBase(own, r.declared):
		return r.base, nil
	case builtin.SameOrigin(own, cmp.Or(r.declared, r.base)) || builtin.SameOrigin(own, r.base) || builtin.SameOrigin(own, r.main.address):
		return r.base.ResolveReference(&url.URL{Path: cmp.Or(own.Path, "/")}), nil
	}
	return nil, fmt.Errorf("it is at %.200s, and a server's requests go to one origin", builtin.Shown(own))
}
