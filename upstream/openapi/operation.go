package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// The places of an argument in a request.
const (
	inPath, inQuery, inHeader, inCookie = "path", "query", "header", "cookie"
	// inBody is the whole body, and inField one property of it.
	inBody, inField = "body", "formData"
)

// operation is all that a call needs of the description.
type operation struct {
	method  string
	root    *url.URL
	path    string // with its placeholders
	query   string // that is written in the path
	inputs  []input
	keys    []string
	needed  []string
	body    *body    // nil if it takes none
	taken   names    // in its query and its cookies
	headers []string // of a response, that are shown

	all, route *routes
}

// input is one argument.
type input struct {
	key      string // among the arguments
	name, in string // in the request
	style
	types []string // that it may have; nil for any
}

// draft is an operation that is being read.
type draft struct {
	*reader
	operation
	fixed      url.Values // the query
	properties wire.Object
	required   []string // by its schema, which unlike needed lets a null do
}

// add gives an input a key that model APIs take, and that no other has.
func (d *draft) add(in input, schema wire.Object, required bool) error {
	const longest = 64
	if len(d.inputs) == wire.MaxMembers {
		return fmt.Errorf("it has more than %d arguments", wire.MaxMembers)
	}
	plain := cmp.Or(in.name, "value")
	if notInNames.MatchString(plain) {
		plain = cmp.Or(strings.Trim(notInNames.ReplaceAllString(plain, "_"), "_"), "value")
	}
	place := "_" + strings.Replace(in.in, inField, inBody, 1)
	for _, suffix := range []string{"", place, "_" + digest(in.in+in.name)} {
		// A rule cannot tell two names apart that differ only in case.
		if in.key = plain[:min(len(plain), longest-len(suffix))] + suffix; !slices.ContainsFunc(d.keys, func(key string) bool { return strings.EqualFold(key, in.key) }) {
			break
		}
	}
	if in.key != in.name {
		schema = schema.With("description", wire.Quote(strings.TrimSpace(schema.Text("description")+" (Sent as "+in.name+" in the "+place[1:]+".)")))
	}
	d.inputs, d.keys, d.properties = append(d.inputs, in), append(d.keys, in.key), append(d.properties, wire.Field(in.key, schema.Value()))
	if required {
		if d.required = append(d.required, in.key); in.in != inField && in.in != inBody {
			d.needed = append(d.needed, in.key)
		}
	}
	return nil
}

var placeholder = regexp.MustCompile(`\{([^{}]+)\}`)

// readOperation returns the tool for one.
func (r *reader) readOperation(f found) (tool builtin.Tool, whole bool, err error) {
	r.reached = nil
	method, item, op := f.method, f.item, f.op
	d := &draft{reader: r, operation: operation{method: method, path: f.path, query: f.query, taken: names{}, all: r.routes, route: f.route}}
	if r.conditional {
		d.headers = []string{"Etag"}
	}
	d.fixed, _ = url.ParseQuery(f.query)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(d.fixed)), slices.Collect(maps.Keys(r.api.query)), r.api.cookies()) {
		d.taken[stem(name)] = true
	}
	if !strings.HasPrefix(d.path, "/") {
		return tool, false, errors.New("its path does not start with /")
	} else if d.root, err = r.serverOf(f); err != nil {
		return tool, false, err
	}
	parameters, err := d.parameters(item, op)
	for i := 0; i < len(parameters) && err == nil; i++ {
		err = d.addParameter(parameters[i])
	}
	if err == nil {
		err = d.addBody(op, parameters)
	}
	if err != nil {
		return tool, false, err
	}
	defs, whole, err := r.takeDefs(r.defsSize)
	schema := wire.Object{wire.Text("type", "object"), wire.Field("properties", d.properties.Value())}
	if d.required != nil {
		schema = append(schema, wire.Field("required", wire.Strings(d.required)))
	}
	if schema = append(schema, wire.Field("additionalProperties", wire.Value("false"))); defs != nil {
		schema = append(schema, wire.Field("$defs", defs.Value()))
	}
	o, api := new(d.operation), r.api // and nothing that would keep the documents in memory
	return builtin.Tool{
		Title: builtin.Line(op.Text("summary"), 200), Description: describe(method, d.path, item, op), Schema: schema.Value(), Effect: effectOf(method), Run: api.caller(o),
	}, whole, err
}

func effectOf(method string) builtin.Effect {
	switch {
	case builtin.Safe(method):
		return builtin.Reads.Outside()
	case method == http.MethodPut || method == http.MethodDelete:
		return builtin.Replaces.Outside()
	}
	return builtin.Changes.Outside()
}

func describe(method, path string, item, op node) string {
	parts := []string{strings.TrimSpace(cmp.Or(op.Text("summary"), item.Text("summary"))), strings.TrimSpace(op.Text("description")), method + " " + path}
	if op.True("deprecated") {
		parts[2] += " (deprecated)"
	}
	return strings.Join(slices.DeleteFunc(slices.Compact(parts), func(part string) bool { return part == "" }), "\n\n")
}

// parameters returns those of the operation and of its path, with the path's own first.
func (d *draft) parameters(item, op node) (all []node, _ error) {
	for _, found := range placeholder.FindAllStringSubmatch(d.path, -1) { // some descriptions forget to declare one
		all = append(all, node{wire.Object{wire.Text("name", found[1]), wire.Text("in", inPath)}, op.doc})
	}
	inTemplate := len(all)
	for _, owner := range []node{item, op} {
		for _, value := range elements(owner.Get("parameters")) {
			p, err := d.follow(node{members(value), owner.doc})
			if err != nil {
				return nil, err
			} else if len(all) > 2*wire.MaxMembers {
				return nil, fmt.Errorf("it has more than %d parameters", wire.MaxMembers)
			}
			if i := slices.IndexFunc(all, func(other node) bool { return identity(other) == identity(p) }); i >= 0 {
				all[i] = p
			} else if p.Text("in") != inPath {
				all = append(all, p)
			}
		}
	}
	for i := inTemplate - 1; i > 0; i-- { // a placeholder can stand twice
		if slices.ContainsFunc(all[:i], func(other node) bool { return identity(other) == identity(all[i]) }) {
			all = slices.Delete(all, i, i+1)
		}
	}
	return all, nil
}

func identity(parameter node) string {
	if parameter.Text("in") == inHeader {
		return inHeader + " " + strings.ToLower(parameter.Text("name"))
	}
	return parameter.Text("in") + " " + parameter.Text("name")
}

func (d *draft) addParameter(p node) (err error) {
	in := input{name: p.Text("name"), in: p.Text("in")}
	switch {
	case in.in == inBody || in.in == inField || d.isFixed(in):
		return nil
	case in.name == "":
		return errors.New("a parameter has no name")
	case !slices.Contains([]string{inPath, inQuery, inHeader, inCookie}, in.in):
		return fmt.Errorf("the parameter %.100q is in %.40q, which is not supported", in.name, in.in)
	case (in.in == inHeader || in.in == inCookie) && !httpguts.ValidHeaderFieldName(in.name):
		return fmt.Errorf("%.100q cannot be the name of a %s", in.name, in.in)
	}
	if in.in == inQuery || in.in == inCookie {
		d.taken[stem(in.name)] = true
	}
	source := p.child("schema")
	if in.style, err = styleOf(p, in.in, d.swagger); err != nil {
		return fmt.Errorf("the parameter %.100q: %w", in.name, err)
	} else if content := p.child("content"); len(content.Object) > 0 {
		mediaType := content.Object[0].Name
		source, in.asJSON = content.child(mediaType).child("schema"), isJSON(mediaType)
	} else if !p.Has("schema") { // as in Swagger
		source = node{p.Without("required"), p.doc}
	}
	schema, err := d.convertObject(source, 0)
	if err != nil {
		return err
	} else if in.types = d.outline(source).types; in.types == nil && in.in == inPath {
		in.types = []string{"string"}
	}
	if len(schema) == 0 {
		schema = wire.Object{wire.Text("type", "string")}
	}
	if text := p.Text("description"); text != "" {
		schema = schema.With("description", wire.Quote(text))
	}
	if p.True("deprecated") {
		schema = schema.With("deprecated", wire.Value("true"))
	}
	return d.add(in, schema, in.in == inPath || p.True("required"))
}

// isFixed reports whether a parameter is the gateway's or the config's to set, and so no argument.
func (d *draft) isFixed(in input) bool {
	switch in.in {
	case inQuery:
		return d.api.query.Has(in.name) || d.fixed.Has(in.name)
	case inCookie:
		return slices.Contains(d.api.cookies(), in.name)
	case inHeader:
		name := http.CanonicalHeaderKey(in.name)
		return d.api.header[name] != nil || builtin.IsTransportHeader(name) || slices.Contains([]string{"Accept", "Content-Type", "Authorization", "Cookie"}, name)
	}
	return false
}
