package database

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

var sqliteDialect = dialect{
	placeholders: "?; write CAST(? AS INTEGER) for a very large integer",
	tables:       `SELECT name, type, '' FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY 1`,
	definition:   `SELECT sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL AND type <> 'trigger' ORDER BY type = 'index', name`,
	parameters:   1, opening: standardOpening, refuse: refuseSQLite,
}

// sqliteMemory is what one statement may take.
const sqliteMemory = config.Size(512 << 20)

// sqlite runs its statements in workers. In the gateway's own process they could take all its
// memory, and a PRAGMA could change the engine that keeps its audit log.
type sqlite struct {
	workers sandbox.Pool
	config  *config.Database
}

// SQLiteJob is the workers' side.
var SQLiteJob = sandbox.Job{Name: "sqlite", Work: workSQLite}

type sqliteTask struct {
	File      string
	Writable  bool
	Statement statement
}

type sqliteAnswer struct {
	Table           *table
	Mistake, Outage string
}

func newSQLite(env *builtin.Env) *sqlite {
	return &sqlite{workers: sandbox.Pool{Job: SQLiteJob, Memory: int(sqliteMemory)}, config: env.Database}
}

func (s *sqlite) close() { s.workers.Close() }

func (s *sqlite) reachesFiles(context.Context) (string, error) { return "", nil }

func (s *sqlite) run(ctx context.Context, st statement) (*table, error) {
	var answer sqliteAnswer
	err := s.workers.Run(ctx, func(conn *sandbox.Conn) error {
		return conn.Ask(sqliteTask{s.config.File, s.config.Writes, st}, &answer)
	})
	switch {
	case err != nil:
		return nil, builtin.Outage{Cause: err, Begun: st.Writes}
	case answer.Outage != "":
		return nil, builtin.Outage{Cause: errors.New(s.config.File + ": " + answer.Outage)}
	case answer.Mistake != "":
		return nil, builtin.Mistake(answer.Mistake)
	}
	return answer.Table, nil
}

// workSQLite uses SQLite's own interface. The driver for database/sql runs every statement of a text, and rewrites what looks like a time.
func workSQLite(conn *sandbox.Conn) error {
	tls := libc.NewTLS()
	on := libc.NewVaList(int32(1))
	if sqlite3.Xsqlite3_config(tls, sqlite3.SQLITE_CONFIG_MEMSTATUS, on) != sqlite3.SQLITE_OK {
		return errors.New("SQLite cannot count its memory")
	}
	sqlite3.Xsqlite3_hard_heap_limit64(tls, int64(sqliteMemory))
	return sandbox.Serve(conn, func(task sqliteTask) sqliteAnswer {
		t, err := (&session{tls: tls}).run(task)
		if _, own := errors.AsType[builtin.Outage](err); own {
			return sqliteAnswer{Outage: err.Error()}
		} else if err != nil {
			return sqliteAnswer{Mistake: err.Error()}
		}
		return sqliteAnswer{Table: t}
	})
}

// session is a connection for one statement.
type session struct {
	tls    *libc.TLS
	db     uintptr
	memory []uintptr
}

func (s *session) text(text string) uintptr {
	p, _ := libc.CString(text) // a worker with no memory left may end
	s.memory = append(s.memory, p)
	return p
}

// pointer returns a place for SQLite to leave one.
func (s *session) pointer() uintptr { return s.text(strings.Repeat("\x00", 8)) }

func (s *session) fault(code int32) error {
	message := libc.GoString(sqlite3.Xsqlite3_errmsg(s.tls, s.db))
	switch code {
	case sqlite3.SQLITE_OK, sqlite3.SQLITE_DONE:
		return nil
	case sqlite3.SQLITE_NOMEM:
		return builtin.Mistakef("the statement needs more than %v of memory", sqliteMemory)
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_IOERR:
		return builtin.Outage{Cause: errors.New(message)}
	}
	return builtin.Mistake(wire.Clip(message, longestError))
}

func (s *session) run(task sqliteTask) (*table, error) {
	defer func() {
		sqlite3.Xsqlite3_close_v2(s.tls, s.db)
		for _, p := range s.memory {
			libc.Xfree(s.tls, p)
		}
	}()
	st, mode, opened := task.Statement, int32(sqlite3.SQLITE_OPEN_READONLY), s.pointer()
	if task.Writable { // also to read, since only that can undo what a killed writer has left
		mode = sqlite3.SQLITE_OPEN_READWRITE
	}
	code := sqlite3.Xsqlite3_open_v2(s.tls, s.text(task.File), opened, mode, 0)
	if s.db = libc.AtomicLoadPUintptr(opened); code != sqlite3.SQLITE_OK {
		return nil, s.fault(code)
	}
	sqlite3.Xsqlite3_limit(s.tls, s.db, sqlite3.SQLITE_LIMIT_ATTACHED, 0) // which VACUUM INTO needs too
	settings := fmt.Sprintf("PRAGMA busy_timeout = 10000; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON; PRAGMA query_only = %t", !st.Writes)
	if err := s.fault(sqlite3.Xsqlite3_exec(s.tls, s.db, s.text(settings), 0, 0, 0)); err != nil {
		return nil, err
	}
	prepared, err := s.prepare(st)
	defer sqlite3.Xsqlite3_finalize(s.tls, prepared)
	if err != nil || st.Trial {
		return new(table), err
	}
	return s.read(prepared, st)
}

func (s *session) prepare(st statement) (prepared uintptr, _ error) {
	out, tail := s.pointer(), s.pointer()
	code := sqlite3.Xsqlite3_prepare_v2(s.tls, s.db, s.text(st.SQL), -1, out, tail)
	if prepared = libc.AtomicLoadPUintptr(out); code != sqlite3.SQLITE_OK {
		return prepared, s.fault(code)
	}
	rest := libc.GoString(libc.AtomicLoadPUintptr(tail))
	switch wanted := int(sqlite3.Xsqlite3_bind_parameter_count(s.tls, prepared)); {
	case prepared == 0 || standardOpening.FindString(rest) != rest:
		return prepared, builtin.Mistake("a call takes one statement")
	case !st.Writes && (sqlite3.Xsqlite3_stmt_readonly(s.tls, prepared) == 0 || sqlite3.Xsqlite3_column_count(s.tls, prepared) == 0):
		return prepared, errNoRows
	case wanted != len(st.Params):
		return prepared, errParams(wanted, len(st.Params))
	}
	for i := 0; i < len(st.Params) && code == sqlite3.SQLITE_OK; i++ {
		v, place := st.Params[i], int32(i+1)
		if data, isBytes := bytesOf(v); isBytes {
			code = sqlite3.Xsqlite3_bind_blob(s.tls, prepared, place, s.text(string(data)), int32(len(data)), 0)
		} else if n, ok := asInteger(v); ok {
			code = sqlite3.Xsqlite3_bind_int64(s.tls, prepared, place, n)
		} else if n, err := strconv.ParseFloat(string(v), 64); err == nil && !wire.IsLargeInteger(v) {
			code = sqlite3.Xsqlite3_bind_double(s.tls, prepared, place, n)
		} else if text := builtin.Plain(v); v.Kind() != 'n' {
			code = sqlite3.Xsqlite3_bind_text(s.tls, prepared, place, s.text(text), int32(len(text)), 0)
		}
	}
	return prepared, s.fault(code)
}

func (s *session) read(prepared uintptr, st statement) (*table, error) {
	t := &table{limits: st}
	for i := range sqlite3.Xsqlite3_column_count(s.tls, prepared) {
		t.addColumn(libc.GoString(sqlite3.Xsqlite3_column_name(s.tls, prepared, i)), libc.GoString(sqlite3.Xsqlite3_column_decltype(s.tls, prepared, i)))
	}
	code := sqlite3.Xsqlite3_step(s.tls, prepared)
	for ; code == sqlite3.SQLITE_ROW; code = sqlite3.Xsqlite3_step(s.tls, prepared) {
		if t.beginRow() {
			for i := range int32(len(t.Columns)) {
				s.addCell(t, prepared, i)
			}
			t.endRow()
		}
		if t.Truncated != "" && !st.Writes {
			return t, nil
		}
	}
	if st.Writes {
		t.Changed, t.LastID = wire.Int(sqlite3.Xsqlite3_changes64(s.tls, s.db)), wire.Int(sqlite3.Xsqlite3_last_insert_rowid(s.tls, s.db))
	}
	return t, s.fault(code)
}

func (s *session) addCell(t *table, prepared uintptr, i int32) {
	switch sqlite3.Xsqlite3_column_type(s.tls, prepared, i) {
	case sqlite3.SQLITE_NULL:
		t.literal("null")
	case sqlite3.SQLITE_INTEGER:
		t.integer(wire.Int(sqlite3.Xsqlite3_column_int64(s.tls, prepared, i)))
	case sqlite3.SQLITE_FLOAT:
		t.float(sqlite3.Xsqlite3_column_double(s.tls, prepared, i), 64)
	case sqlite3.SQLITE_TEXT:
		t.text(libc.GoBytes(sqlite3.Xsqlite3_column_text(s.tls, prepared, i), int(sqlite3.Xsqlite3_column_bytes(s.tls, prepared, i))))
	default:
		t.binary(libc.GoBytes(sqlite3.Xsqlite3_column_blob(s.tls, prepared, i), int(sqlite3.Xsqlite3_column_bytes(s.tls, prepared, i))))
	}
}
