// Package database serves PostgreSQL, MySQL and SQLite as tools and resources.
package database

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// engine is one kind of database.
type engine interface {
	// run runs one statement in a session that no other call sees. Unless it may write, the database refuses
	// any change. The database's own refusal is a [builtin.Mistake], and any other failure a [builtin.Outage].
	run(ctx context.Context, s statement) (*table, error)
	// reachesFiles returns what lets the account read or write the files of the database's machine, or "".
	reachesFiles(ctx context.Context) (string, error)
	close()
}

// dialect is what an engine's SQL is like.
type dialect struct {
	placeholders string
	// tables returns the name, the kind and the comment of each. definition returns the lines that describe the one named by each of its parameters.
	tables, definition string
	parameters         int
	opening            *regexp.Regexp
	refuse             func(firstWord string, s statement) error
}

type statement struct {
	SQL    string
	Params []wire.Value
	Writes bool
	// Trial has it only prepared.
	Trial bool

	MaxRows  int
	MaxBytes config.Size
}

type server struct {
	*builtin.Tools
	config *config.Database
	engine engine
	dialect
	// refused is set while the account is one that must not be used.
	refused atomic.Pointer[error]
}

// New returns the server of a database.
func New(env *builtin.Env) builtin.Server {
	s := &server{config: env.Database}
	switch s.config.Engine {
	case config.PostgreSQL:
		s.engine, s.dialect = newPostgres(env), postgresDialect
	case config.MySQL:
		s.engine, s.dialect = newMySQL(env), mysqlDialect
	default:
		s.engine, s.dialect = newSQLite(env), sqliteDialect
	}
	s.Tools = builtin.NewTools(s.tools()...)
	return s
}

func (s *server) Close() { s.engine.close() }

const tableURI = "schema:///tables/"

func (s *server) List(ctx context.Context) (*builtin.Offer, error) {
	if !s.config.AllowPrivileged {
		right, err := s.engine.reachesFiles(ctx)
		if err != nil {
			return nil, err
		} else if right != "" {
			err = fmt.Errorf("its account %s, and so can reach the files of the database's machine: use an account that can only read, or accept this one with allowPrivileged: true", right)
			s.refused.Store(&err)
			return nil, err
		}
		s.refused.Store(nil)
	}
	tables, err := s.own(ctx, s.tables)
	if err != nil {
		return nil, err
	}
	offer := s.Offer()
	for _, name := range slices.Sorted(maps.Keys(s.config.Queries)) {
		q := s.config.Queries[name]
		trial := ownStatement(q.SQL, slices.Repeat([]wire.Value{wire.Value("null")}, len(q.Parameters))...)
		trial.Writes, trial.Trial = q.Writes, true
		if _, err := s.engine.run(ctx, trial); err != nil {
			offer.Warn("the query %s would fail: %s", name, builtin.Line(err.Error(), 500))
		}
	}
	for _, t := range tables {
		offer.Add(wire.Resource, wire.Text("uri", tableURI+url.PathEscape(t[0])), wire.Text("name", t[0]),
			wire.Text("description", strings.TrimSpace("The definition of the "+t[1]+" "+t[0]+". "+t[2])), wire.Text("mimeType", "text/plain"))
	}
	return offer, nil
}

func (s *server) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	if refused := s.refused.Load(); refused != nil {
		return wire.Result{}, builtin.Outage{Cause: *refused}
	}
	uri := req.Params.Text("uri")
	escaped, isTable := strings.CutPrefix(uri, tableURI)
	name, err := url.PathUnescape(escaped)
	if req.Method != wire.ReadResource || !isTable || err != nil {
		return s.Tools.Handle(ctx, req, peer)
	}
	definition, err := s.describe(ctx, name)
	if _, unknown := errors.AsType[builtin.Mistake](err); unknown {
		return wire.Result{}, builtin.NotFound(uri)
	} else if err != nil {
		return wire.Result{}, err
	}
	return builtin.Contents(uri, "text/plain", definition)
}

// own runs a query of the gateway's whose columns are all text.
func (s *server) own(ctx context.Context, sql string, params ...wire.Value) ([][]string, error) {
	return texts(s.engine.run(ctx, ownStatement(sql, params...)))
}

func ownStatement(sql string, params ...wire.Value) statement {
	return statement{SQL: sql, Params: params, MaxRows: 100_000, MaxBytes: 16 << 20}
}

func texts(t *table, failed error) (rows [][]string, _ error) {
	if failed != nil {
		return nil, failed
	} else if t.Truncated != "" {
		return nil, builtin.Mistake("the schema is too large to be read: it has " + t.Truncated)
	}
	return rows, json.Unmarshal(slices.Concat([]byte("["), t.Rows, []byte("]")), &rows)
}

func (s *server) describe(ctx context.Context, name string) (string, error) {
	rows, err := s.own(ctx, s.definition, slices.Repeat([]wire.Value{wire.Quote(name)}, s.parameters)...)
	if err == nil && len(rows) == 0 {
		err = builtin.Mistakef("there is no table %.200q that can be read: list_tables has their names", name)
	}
	return strings.Join(slices.Concat(rows...), "\n"), err
}

// run returns a statement's table as a tool's result.
func (s *server) run(ctx context.Context, call builtin.Call, st statement) (wire.Result, error) {
	st.MaxRows, st.MaxBytes = s.config.MaxRows, s.config.MaxBytes
	t, err := s.engine.run(ctx, st)
	switch {
	case err != nil:
		return wire.Result{}, err
	case t.Truncated != "" && t.Count == 0 && !st.Writes:
		return wire.Result{}, wire.Limited("the database's answer has %s before the end of its first row: select less", t.Truncated)
	case t.Truncated != "" && call.Via == wire.Script:
		return builtin.Blocks(wire.TextBlock(string(t.json())), call.Cut("it has "+t.Truncated)), nil
	}
	return builtin.Text(string(t.json())), nil
}

var errNoRows = builtin.Mistake("this tool only reads, so it runs only a statement that returns rows and changes nothing")

func errParams(wanted, given int) error {
	return builtin.Mistakef("the statement has %d placeholders, and %d params are given", wanted, given)
}
