package database

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type sqlArguments struct {
	SQL    string       `json:"sql" jsonschema:"One statement"`
	Params []wire.Value `json:"params,omitzero" jsonschema:"The values of its placeholders, in order"`
}

// bytesOf returns a parameter's, if it is written as results have them.
func bytesOf(v wire.Value) ([]byte, bool) {
	o, _ := wire.ParseObject(v)
	data, err := hex.DecodeString(o.Text("hex"))
	return append([]byte{}, data...), err == nil && len(o) == 1 && o.Get("hex").Kind() == '"'
}

// sqlTool returns one that runs a caller's own statement.
func (s *server) sqlTool(name, description string, effect builtin.Effect) builtin.Tool {
	const longest = 1 << 20
	takesLists := s.config.Engine == config.PostgreSQL
	description += fmt.Sprintf(` Placeholders are %s. It returns JSON with columns and up to %d rows. Decimals and very large integers are strings, and bytes are {"hex": "00ff"}.`, s.placeholders, s.config.MaxRows)
	tool := builtin.NewTool(name, description, effect, func(ctx context.Context, call builtin.Call, args sqlArguments) (wire.Result, error) {
		st := statement{SQL: args.SQL, Params: args.Params, Writes: !effect.ReadOnly}
		for i, v := range st.Params {
			if _, isBytes := bytesOf(v); v.Kind() == '{' && !isBytes || v.Kind() == '[' && !takesLists {
				return wire.Result{}, builtin.Mistakef(`parameter %d must be a string, a number, a boolean, null or {"hex": "00ff"}: give JSON as a string, and each item of a list as a parameter`, i+1)
			}
		}
		if len(st.SQL) > longest {
			return wire.Result{}, wire.Limited("a statement can have %v: give large values as params", config.Size(longest))
		} else if err := s.vet(st); err != nil {
			return wire.Result{}, err
		}
		return s.run(ctx, call, st)
	})
	kinds := `{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"null"}`
	if takesLists {
		kinds += `,{"type":"array","items":{"anyOf":[` + kinds + `]}}`
	}
	schema, _ := wire.ParseObject(tool.Schema)
	tool.Schema = schema.Edit("properties", func(all wire.Object) wire.Object {
		return all.With("params", all.Child("params").With("items", wire.Value(`{"anyOf":[`+kinds+`,{"type":"object","properties":{"hex":{"type":"string"}}}]}`)).Value())
	}).Value()
	return tool
}

func (s *server) tools() []builtin.Tool {
	tools := []builtin.Tool{
		builtin.NewTool("list_tables", "List the tables and views of the "+string(s.config.Engine)+" database.", builtin.Reads, s.listTables),
		builtin.NewTool("describe_table", "Show the columns and keys of a table or view.", builtin.Reads, s.describeTable),
		s.sqlTool("query", "Run one SQL query that only reads, in "+string(s.config.Engine)+".", builtin.Reads),
	}
	if s.config.Writes {
		tools = append(tools, s.sqlTool("execute", "Run one SQL statement that changes the "+string(s.config.Engine)+" database. It is committed at once.", builtin.Changes))
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Queries)) {
		tools = append(tools, s.named(name, s.config.Queries[name]))
	}
	return tools
}

func (s *server) listTables(ctx context.Context, call builtin.Call, args struct {
	Containing string `json:"containing,omitzero" jsonschema:"Only those with this text in their name"`
	builtin.Paging
},
) (wire.Result, error) {
	tables, err := s.own(ctx, s.tables)
	var text []byte
	for _, t := range tables {
		if strings.Contains(strings.ToLower(t[0]), strings.ToLower(args.Containing)) {
			text = fmt.Appendln(text, strings.TrimSpace(t[0]+" ("+t[1]+") "+builtin.Line(t[2], 300)))
		}
	}
	if err != nil {
		return wire.Result{}, err
	} else if text == nil {
		return builtin.Text("There is no such table."), nil
	}
	return call.Page(args.Paging, text)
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
		if p.Type == "integer" { // as results have a large one
			property = wire.Object{wire.Field("anyOf", wire.Value(`[{"type":"integer"},{"type":"string","pattern":"^-?[0-9]{16,}$"}]`))}
		}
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
		return s.run(ctx, call, statement{SQL: q.SQL, Params: params, Writes: q.Writes})
	}
	return tool
}

// valueOf holds an argument to its type, since a database would take "5" for 5, and a rule would not.
func valueOf(p config.Parameter, given wire.Object, caller *wire.Caller) (wire.Value, error) {
	v := given.Get(p.Name)
	switch kind := v.Kind(); {
	case p.From == config.CallerEmail && (caller.Email == "" || builtin.Plain(caller.Claims.Get("email_verified")) == "false"):
		return nil, builtin.Forbidden("this query needs the caller's email address, and their credential has none that is verified")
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
