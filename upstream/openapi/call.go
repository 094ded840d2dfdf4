package openapi

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// api is what the calls of all operations share.
type api struct {
	*builtin.Env
	header  http.Header // has those that the config sets, that of auth included
	query   string      // of baseUrl and of the config
	secrets []string    // in that, which APIs repeat in their links to further pages
}

func newAPI(env *builtin.Env) *api {
	a, values := &api{Env: env, header: http.Header{}}, url.Values{}
	for name, value := range env.Headers {
		a.header.Set(name, value)
	}
	if env.Auth != nil {
		a.header.Set(env.Auth.Header, *env.Auth.Prefix)
	}
	if env.OpenAPI.BaseURL != "" {
		values = addressOf(env.OpenAPI.BaseURL).Query()
	}
	fixed := map[string]string{}
	for name := range values {
		fixed[name] = values.Get(name)
	}
	maps.Copy(fixed, env.OpenAPI.Query)
	for name, value := range fixed {
		values.Set(name, value)
	}
	for _, secret := range config.SecretsAmong(fixed) {
		if len(secret) >= redact.Shortest {
			a.secrets = append(a.secrets, secret, url.QueryEscape(secret))
		}
	}
	a.query = values.Encode()
	return a
}

func (a *api) fixesQuery(name string) bool { return a.query != "" && hasKey(a.query, name) }

func (a *api) fixesCookie(name string) bool {
	return strings.Contains(";"+strings.ReplaceAll(a.header.Get("Cookie"), " ", ""), ";"+name+"=")
}

func (a *api) caller(o *operation) func(context.Context, builtin.Call, wire.Value) (wire.Result, error) {
	return func(ctx context.Context, call builtin.Call, arguments wire.Value) (wire.Result, error) {
		given, err := builtin.Arguments(arguments, o.keys, o.needed)
		if err != nil {
			return wire.Result{}, err
		}
		r, err := a.request(o, given)
		if err != nil {
			return wire.Result{}, err
		}
		if r.Caller = call.Caller; call.Trace.Parent != "" {
			r.Header.Set("Traceparent", call.Trace.Parent)
		}
		resp, err := a.Send(ctx, r)
		if err != nil {
			return wire.Result{}, err
		}
		return a.result(o, resp)
	}
}

// checkForm refuses a list or an object where the description has none, since that could be written as what a rule forbids.
func (in input) checkForm(v wire.Value) error {
	kind := map[byte]string{'[': "array", '{': "object"}[v[0]]
	if kind != "" && in.types != nil && !slices.Contains(in.types, kind) {
		return builtin.Mistakef("the argument %q cannot be an %s: its type is %s", in.key, kind, strings.Join(in.types, " or "))
	}
	return nil
}

func (a *api) request(o *operation, given wire.Object) (builtin.Request, error) {
	r := builtin.Request{Method: o.method, Header: http.Header{"Accept": {"application/json, */*;q=0.5"}}, Trusted: true}
	var query, cookies []pair
	var whole wire.Value
	var fields wire.Object
	inPlace := map[string]string{}
	for _, in := range o.inputs {
		v := given.Get(in.key)
		if v == nil || v.Kind() == 'n' && in.in != inField {
			continue
		}
		err := in.checkForm(v)
		switch {
		case err != nil:
		case in.in == inPath:
			inPlace[in.name], err = in.expand(in.name, v, escape)
		case in.in == inQuery:
			query, err = a.appendPairs(query, o, in, v)
		case in.in == inCookie:
			cookies, err = a.appendPairs(cookies, o, in, v)
		case in.in == inHeader:
			var value string
			if value, err = in.expand(in.name, v, unescaped); !httpguts.ValidHeaderFieldValue(value) {
				err = builtin.Mistakef("the argument %q is a header, which cannot hold a line break or another control character", in.key)
			}
			r.Header.Set(in.name, value)
		case in.in == inBody:
			whole = v
		default:
			fields = append(fields, wire.Field(in.name, v))
		}
		if err != nil {
			return r, err
		}
	}
	if cookies != nil {
		r.Header.Set("Cookie", join(cookies, "; "))
	}
	var err error
	if r.URL, err = o.address(inPlace, o.query, join(query, "&"), a.query); err != nil {
		return r, err
	}
	return r, o.setBody(&r, whole, fields)
}

// appendPairs keeps the properties of an exploded object from standing in for another parameter.
func (a *api) appendPairs(all []pair, o *operation, in input, v wire.Value) ([]pair, error) {
	pairs, err := in.pairs(in.name, v, escape)
	for _, p := range pairs {
		if p.key != in.name && (a.fixesQuery(p.key) || a.fixesCookie(p.key) || o.query != "" && hasKey(o.query, p.key) || p.key == "_method" ||
			slices.ContainsFunc(o.inputs, func(other input) bool { return other.in == in.in && strings.EqualFold(other.name, p.key) })) {
			return nil, builtin.Mistakef("the argument %q cannot have the property %.100q, which is a parameter of its own", in.key, p.key)
		}
	}
	return append(all, pairs...), err
}

func (o *operation) setBody(r *builtin.Request, whole wire.Value, fields wire.Object) (err error) {
	takesWhole := slices.ContainsFunc(o.inputs, func(in input) bool { return in.in == inBody })
	switch {
	case o.body != nil && !takesWhole && (fields != nil || o.body.required):
		whole = fields.Value()
	case whole == nil && o.body != nil && o.body.required:
		return builtin.Mistakef("the argument %q is missing", o.keys[len(o.keys)-1])
	case whole == nil && !builtin.Safe(o.method) && o.method != http.MethodDelete:
		r.Body = []byte{} // some servers insist on a Content-Length
	}
	if whole != nil {
		var contentType string
		r.Body, contentType, err = o.body.encode(whole)
		r.Header.Set("Content-Type", contentType)
	}
	return err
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
	u := *o.root
	u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + strings.Join(segments, "/")
	u.Path, _ = url.PathUnescape(u.RawPath) // each part is escaped
	u.RawQuery = strings.Join(slices.DeleteFunc(queries, func(query string) bool { return query == "" }), "&")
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

// longestError is how much of a failure's body a model is given.
const longestError = 16 << 10

// result returns a response's body as it is, and its status where that says more.
func (a *api) result(o *operation, resp *builtin.Response) (wire.Result, error) {
	limit := a.Limits().MessageSize
	data, whole, err := builtin.ReadBody(resp.Response, limit)
	failed := resp.StatusCode >= http.StatusBadRequest
	switch {
	case err != nil:
		return wire.Result{}, builtin.Outage{Cause: err, Begun: true}
	case !whole && !failed:
		return wire.Result{}, wire.Limited("the API has answered HTTP %d, with more than %v (limits.messageSize)", resp.StatusCode, limit)
	}
	head := string(a.withoutSecrets([]byte(builtin.Head(resp.Response))))
	if etag := resp.Header.Get("Etag"); etag != "" && slices.ContainsFunc(o.inputs, func(in input) bool { return strings.HasPrefix(strings.ToLower(in.name), "if-") }) {
		head += "\nETag: " + etag
	}
	text, mediaType, isText := builtin.Decode(resp.Header, data)
	var content wire.Object
	switch text = a.withoutSecrets(text); {
	case failed && isText:
		return wire.ToolError(strings.TrimSpace(head + "\n\n" + wire.Clip(resp.Mask(string(text[:min(len(text), 2*longestError)])), longestError))), nil
	case failed:
		return wire.ToolError(head), nil
	case len(data) == 0:
		return builtin.Text(head), nil
	case isText && head == "HTTP 200 OK":
		return builtin.Text(string(text)), nil
	case isText:
		content = wire.TextBlock(string(text))
	default:
		content = builtin.Binary("response:"+cmp.Or(resp.Request.URL.EscapedPath(), "/"), mediaType, data)
	}
	return builtin.Blocks(content, wire.TextBlock(head)), nil
}

func (a *api) withoutSecrets(text []byte) []byte {
	for _, secret := range a.secrets {
		text = bytes.ReplaceAll(text, []byte(secret), []byte(redact.Mask))
	}
	return text
}
