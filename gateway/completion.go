package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func (x *exchange) complete(ctx context.Context) (wire.Result, error) {
	ref, argument := x.req.Params.Child("ref"), x.req.Params.Child("argument")
	if err := wire.Unambiguous(slices.Concat(ref, argument, x.req.Params.Child("context"))); err != nil {
		return wire.Result{}, err
	}
	kind := wire.Prompt
	switch ref.Text("type") {
	case "ref/prompt":
	case "ref/resource":
		kind = wire.Resource // which covers templates
	default:
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, `"ref" needs the "type" ref/prompt or ref/resource`)
	}
	if name := argument.Text("name"); name != "" && argument.Has("value") {
		x.call.Arguments = wire.Object{wire.Field(name, argument.Get("value"))}.Value() // so that it is redacted by name
	}
	ref, err := x.resolve(ctx, kind, ref)
	if err == nil {
		err = x.begin()
	}
	if err != nil {
		return wire.Result{}, err
	}
	out := *x.req
	out.Params = out.Params.With("ref", ref.Value())
	result, err := x.forward(ctx, &out, x.peer)
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeMethodNotFound {
		// The gateway declares completions for all its servers.
		return wire.NewResult(wire.Field("completion", wire.Value(`{"values":[]}`))), nil
	}
	if err == nil && kind == wire.Resource {
		result = x.allowedCompletions(result, argument.Text("name"))
	}
	return result, err
}

// allowedCompletions leaves out each value for a template's variable that would name
// a resource which is hidden from the caller.
func (x *exchange) allowedCompletions(result wire.Result, variable string) wire.Result {
	template, err := uritemplate.New(x.route.Name)
	if err != nil {
		return result
	}
	known := uritemplate.Values{}
	for _, name := range template.Varnames() {
		known.Set(name, uritemplate.String("_")) // stands for what is still to be chosen
	}
	for _, m := range x.req.Params.Child("context").Child("arguments") {
		text, _ := wire.Unquote(m.Value)
		known.Set(m.Name, uritemplate.String(text))
	}
	completion := result.Fields.Child("completion")
	values, _ := wire.ParseArray(completion.Get("values"))
	offered := len(values)
	values = slices.DeleteFunc(values, func(value wire.Value) bool {
		text, _ := wire.Unquote(value)
		known.Set(variable, uritemplate.String(text))
		uri, err := template.Expand(known)
		return err != nil || !x.decide(uri).Allowed
	})
	if len(values) == offered {
		return result
	}
	return wire.NewResult(result.Fields.With("completion", completion.With("values", wire.Array(values)).Without("total").Value())...)
}
