package database

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type sqlArguments struct {
	SQL    string           `json:"sql" jsonschema:"One statement"`
	Params []builtin.Scalar `json:"params,omitzero" jsonschema:"The values of its placeholders, in order"`
}

func (s *server) tools() []builtin.Tool {
	runner := func(writes bool) func(context.Context, builtin.Call, sqlArguments) (wire.Result, error) {
		return func(ctx context.Context, _ builtin.Call, args sqlArguments) (wire.Result, error) {
			params := make([]wire.Value, len(args.Params))
			for i, p := range args.Params {
				params[i] = p.Value
			}
			return s.run(ctx, args.SQL, params, writes)
		}
	}
	how := fmt.Sprintf("Placeholders are %s. It returns JSON with columns and up to %d rows; decimals and very large integers are strings.", s.placeholders, s.config.MaxRows)
	tools := []builtin.Tool{
		builtin.NewTool("list_tables", "List the tables and views of the "+string(s.config.Engine)+" database.", builtin.Reads, s.listTables),
		builtin.NewTool("describe_table", "Show the columns and keys of a table or view.", builtin.Reads, s.describeTable),
		builtin.NewTool("query", "Run one SQL query that only reads, in "+string(s.config.Engine)+". "+how, builtin.Reads, runner(false)),
	}
	if s.config.Writes {
		tools = append(tools, builtin.NewTool("execute", "Run one SQL statement that changes the "+string(s.config.Engine)+" database. It is committed at once. "+how, builtin.Changes, runner(true)))
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Queries)) {
		tools = append(tools, s.named(name, s.config.Queries[name]))
	}
	return tools
}

func (s *server) listTables(ctx context.Context, _ builtin.Call, args struct {
	Like string `json:"like,omitzero" jsonschema:"Only those with this in their name"`
	builtin.Paging
},
) (wire.Result, error) {
	tables, err := s.own(ctx, s.tables)
	var text []byte
	for _, t := range tables {
		if strings.Contains(strings.ToLower(t[0]), strings.ToLower(args.Like)) {
			text = fmt.Appendln(text, strings.TrimSpace(t[0]+" ("+t[1]+") "+builtin.Line(t[2], 300)))
		}
	}
	if err != nil {
		return wire.Result{}, err
	} else if text == nil {
		return builtin.Text("There is no such table."), nil
	}
	return args.Result(text)
}

func (s *server) describeTable(ctx context.Context, _ builtin.Call, args struct {
	Table string `json:"table" jsonschema:"Its name, as list_tables gives it"`
},
) (wire.Result, error) {
	definition, err := s.describe(ctx, args.Table)
	return builtin.Text(definition), err
}

// named returns the tool for a query of the config.
func (s *server) named(name string, q *config.Query) builtin.Tool {
	var known, required []string
	properties := wire.Object{}
	for _, p := range q.Parameters {
		if p.From != "" {
			continue
		}
		property := wire.Object{wire.Text("type", string(p.Type))}
		if known = append(known, p.Name); p.Description != "" {
			property = append(property, wire.Text("description", p.Description))
		}
		if properties = append(properties, wire.Field(p.Name, property.Value())); !p.Optional {
			required = append(required, p.Name)
		}
	}
	tool := builtin.Tool{Name: name, Description: q.Description, Effect: builtin.Reads, Schema: wire.Object{
		wire.Text("type", "object"), wire.Field("properties", properties.Value()), wire.Field("required", wire.Strings(required)), wire.Field("additionalProperties", wire.Value("false")),
	}.Value()}
	if q.Writes {
		tool.Effect = builtin.Changes
	}
	tool.Run = func(ctx context.Context, call builtin.Call, arguments wire.Value) (wire.Result, error) {
		given, err := builtin.Arguments(arguments, known, required)
		params := make([]wire.Value, len(q.Parameters))
		for i := 0; i < len(params) && err == nil; i++ {
			params[i], err = valueOf(q.Parameters[i], given, call.Caller)
		}
		if err != nil {
			return wire.Result{}, err
		}
		return s.run(ctx, q.SQL, params, q.Writes)
	}
	return tool
}

// valueOf holds an argument to its type, since a database would take "5" for 5, and a rule would not.
func valueOf(p config.Parameter, given wire.Object, caller *wire.Caller) (wire.Value, error) {
	v := given.Get(p.Name)
	switch kind := v.Kind(); {
	case p.From == config.CallerEmail && caller.Email == "":
		return nil, builtin.Forbidden("this query needs the caller's email address, and their credential has none")
	case p.From == config.CallerEmail:
		return wire.Quote(caller.Email), nil
	case p.From != "":
		return wire.Quote(caller.Subject), nil
	case !given.Has(p.Name):
		return wire.Value("null"), nil
	case p.Type == "string" && kind == '"', p.Type == "boolean" && (kind == 't' || kind == 'f'), p.Type == "number" && kind == '0',
		p.Type == "integer" && kind == '0' && !strings.ContainsAny(string(v), ".eE"):
		return v, nil
	case p.Type == "integer" && kind == '"' && wire.IsLargeInteger(v[1:len(v)-1]): // as results have it
		return v[1 : len(v)-1], nil
	}
	return nil, builtin.Mistakef("the argument %q must be of the type %s", p.Name, p.Type)
}
