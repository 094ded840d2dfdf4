package openapi

import (
	"bytes"
	"cmp"
	"context"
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
	header http.Header // has those that the config sets, that of auth included
	query  url.Values  // of baseUrl and of the config
	// secrets has the parameters in that which are secret, with their names. APIs repeat them in their links to further pages.
	secrets []string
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
	for name, value := range env.OpenAPI.Query {
		values.Set(name, value)
	}
	for name := range values {
		value := values.Get(name)
		if len(value) >= redact.Shortest && (slices.Contains(env.Secrets, value) || config.SecretsAmong(map[string]string{name: value}) != nil) {
			a.secrets = append(a.secrets, name+"="+value, url.Values{name: {value}}.Encode())
		}
	}
	a.query = values
	return a
}

// cookies returns the names of those that the config sets.
func (a *api) cookies() (all []string) {
	cookies, _ := http.ParseCookie(a.header.Get("Cookie"))
	for _, cookie := range cookies {
		all = append(all, cookie.Name)
	}
	return all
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
		return a.result(call, o, resp)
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
	r := builtin.Request{Method: o.method, Header: http.Header{"Accept": {"application/json, */*;q=0.5"}}, Trusted: true, Query: a.query}
	var query, cookies []pair
	var whole wire.Value
	var fields wire.Object
	inPlace, left := map[string]string{}, new(room(roomForURL))
	appendPairs := func(all []pair, in input, v wire.Value) ([]pair, error) {
		pairs, err := in.pairs(in.name, v, escape, left)
		return append(all, pairs...), cmp.Or(err, o.taken.check(in.name, pairs))
	}
	for _, in := range o.inputs {
		v := given.Get(in.key)
		if v == nil || v.Kind() == 'n' && in.in != inField {
			continue
		}
		err := in.checkForm(v)
		switch {
		case err != nil:
		case in.in == inPath:
			inPlace[in.name], err = in.expand(in.name, v, escape, left)
		case in.in == inQuery:
			query, err = appendPairs(query, in, v)
		case in.in == inCookie:
			cookies, err = appendPairs(cookies, in, v)
		case in.in == inHeader:
			var value string
			if value, err = in.expand(in.name, v, unescaped, left); !httpguts.ValidHeaderFieldValue(value) {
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
	if r.URL, err = o.address(inPlace, o.query, join(query, "&"), a.query.Encode()); err != nil {
		return r, err
	}
	return r, o.setBody(&r, whole, fields)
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

// longestError is how much of a failure's body a model is given.
const longestError = 16 << 10

// result returns a response's body as it is, and its status where that says more.
func (a *api) result(call builtin.Call, o *operation, resp *builtin.Response) (wire.Result, error) {
	limit := a.Limits().MessageSize
	data, whole, err := builtin.ReadBody(resp.Response, limit)
	failed := resp.StatusCode >= http.StatusBadRequest
	switch {
	case err != nil:
		return wire.Result{}, builtin.Outage{Cause: err, Begun: true}
	case !whole && !failed:
		return wire.Result{}, wire.Limited("the API has answered HTTP %d, with more than %v (limits.messageSize)", resp.StatusCode, limit)
	}
	text, mediaType, isText := builtin.Decode(resp.Header, data)
	text = a.withoutSecrets(text)
	head := redact.Values(resp.Secrets).Replace(string(a.withoutSecrets([]byte(builtin.Head(resp.Response, o.headers...)))))
	if isText {
		head += builtin.Loss(text)
	}
	var content wire.Object
	switch {
	case failed && isText:
		explanation := redact.Known(resp.Secrets)(string(text[:min(len(text), 2*longestError)]))
		return wire.ToolError(strings.TrimSpace(head + "\n\n" + wire.Clip(explanation, longestError))), nil
	case failed:
		return wire.ToolError(head), nil
	case len(data) == 0:
		return builtin.Blocks(call.Remark(head)), nil
	case isText && head == "HTTP 200 OK":
		return builtin.Text(string(text)), nil
	case isText:
		content = wire.TextBlock(string(text))
	default:
		content = builtin.Binary("response:"+literal(o.path), mediaType, data)
	}
	return builtin.Blocks(content, call.Remark(head)), nil
}

func (a *api) withoutSecrets(text []byte) []byte {
	for _, secret := range a.secrets {
		if bytes.Contains(text, []byte(secret)) {
			name, _, _ := strings.Cut(secret, "=")
			text = bytes.ReplaceAll(text, []byte(secret), []byte(name+"="+redact.Mask))
		}
	}
	return text
}
