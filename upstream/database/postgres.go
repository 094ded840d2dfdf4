package database

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

const readableRelation = `c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_schema_privilege(c.relnamespace, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')`

var postgresDialect = dialect{
	placeholders: "$1, $2 and so on",
	tables: `SELECT c.oid::regclass::text, CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, coalesce(obj_description(c.oid, 'pg_class'), '')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND ` + readableRelation + ` ORDER BY 1`,
	definition: `WITH t AS (SELECT c.oid FROM pg_class c WHERE (c.oid::regclass::text = $1 OR lower($1) IN (lower(c.relname), lower(c.relnamespace::regnamespace || '.' || c.relname))) AND ` + readableRelation + `
			ORDER BY c.oid::regclass::text <> $1, c.relname <> $1, NOT pg_table_is_visible(c.oid) LIMIT 1)
		SELECT line FROM (
			SELECT 0, 0, concat(oid::regclass, ' -- ' || obj_description(oid, 'pg_class')) FROM t
			UNION ALL SELECT 1, attnum, concat('  ', quote_ident(attname), ' ', format_type(atttypid, atttypmod),
				(SELECT ' ENUM (' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')' FROM pg_enum WHERE enumtypid = atttypid),
				CASE WHEN attnotnull THEN ' NOT NULL' END, ' DEFAULT ' || pg_get_expr(adbin, adrelid), ' -- ' || col_description(t.oid, attnum))
				FROM t JOIN pg_attribute ON attrelid = t.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
				WHERE attnum > 0 AND NOT attisdropped AND has_column_privilege(t.oid, attnum, 'SELECT')
			UNION ALL SELECT 2, 0, '  ' || pg_get_constraintdef(k.oid) FROM t JOIN pg_constraint k ON conrelid = t.oid WHERE contype IN ('p', 'u', 'f', 'c')
			UNION ALL SELECT 3, 0, pg_get_indexdef(indexrelid) FROM t JOIN pg_index ON indrelid = t.oid WHERE NOT indisprimary
		) AS lines (part, place, line) ORDER BY part, place, line`,
	parameters: 1, opening: standardOpening, refuse: refusePostgres,
}

// postgresRights looks at each role that the account can take, since one query can take it and use it.
const postgresRights = `SELECT CASE WHEN r.rolname = session_user THEN '' ELSE 'can take the role ' || r.rolname || ', which ' END || x.reason
	FROM pg_catalog.pg_roles r, LATERAL (
		SELECT 0, 'is a superuser' WHERE r.rolsuper
		UNION ALL SELECT 1, 'may use files or programs' WHERE r.rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
		UNION ALL SELECT 2, 'has REPLICATION' WHERE r.rolreplication
		UNION ALL SELECT 3, 'has CREATEROLE' WHERE r.rolcreaterole AND $1 AND current_setting('server_version_num')::int < 160000
		UNION ALL SELECT 4, 'may call ' || p.proname FROM pg_catalog.pg_proc p
			WHERE p.proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_stat_file', 'lo_import', 'lo_export') AND has_function_privilege(r.oid, p.oid, 'EXECUTE')
	) AS x (rank, reason) WHERE pg_has_role(session_user, r.oid, 'MEMBER') ORDER BY x.rank, r.rolname <> session_user LIMIT 1`

type postgres struct {
	pool   *pgxpool.Pool
	err    error // why there is none
	writes bool
	begin  string
}

func newPostgres(env *builtin.Env) *postgres {
	// The server's own timeout is for a gateway that has died, and so comes second.
	p := &postgres{writes: env.Database.Writes, begin: fmt.Sprintf("BEGIN READ ONLY; SET LOCAL statement_timeout = %d", min(env.Timeout+time.Second, 24*24*time.Hour).Milliseconds())}
	c, err := pgxpool.ParseConfig(env.Database.URL)
	if err != nil {
		p.err = errors.New("database.url is not a URL that PostgreSQL takes, or names a file that cannot be read") // its own error quotes the URL
		return p
	}
	c.MaxConns, c.MaxConnIdleTime = int32(min(env.Concurrency, 10_000)+1), env.IdleTimeout
	conn := c.ConnConfig
	conn.MaxProtocolMessageBodyLen, conn.RuntimeParams["client_encoding"] = int(env.Database.MaxBytes)+1<<20, "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = wire.Product
	}
	if env.Database.Password != "" {
		conn.Password = env.Database.Password
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if trust := tlsFor(env, conn.Host); trust != nil {
		conn.TLSConfig, conn.Fallbacks = trust, nil
	}
	p.pool, p.err = pgxpool.NewWithConfig(context.Background(), c)
	return p
}

func (p *postgres) close() {
	if p.pool != nil {
		p.pool.Close()
	}
}

func (p *postgres) reachesFiles(ctx context.Context) (string, error) {
	rows, err := texts(p.run(ctx, ownStatement(postgresRights, wire.Value(strconv.FormatBool(p.writes)))))
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

func (p *postgres) run(ctx context.Context, s statement) (*table, error) {
	if p.err != nil {
		return nil, builtin.Outage{Cause: p.err}
	}
	held, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, builtin.Outage{Cause: err}
	}
	defer held.Release()
	conn := held.Conn().PgConn()
	defer reset(ctx, conn, s.Writes)
	if !s.Writes {
		err = conn.Exec(ctx, p.begin).Close()
	}
	// This part of the protocol takes only one statement.
	var described *pgconn.StatementDescription
	if err == nil {
		described, err = conn.Prepare(ctx, "", s.SQL, nil)
	}
	switch {
	case err != nil:
		return nil, postgresError(err, false)
	case !s.Writes && len(described.Fields) == 0: // such as COPY and DO, which can do what a rollback does not undo
		return nil, errNoRows
	case len(described.ParamOIDs) != len(s.Params):
		return nil, errParams(len(described.ParamOIDs), len(s.Params))
	case s.Trial:
		return new(table), nil
	}
	return readPostgres(ctx, conn, held.Conn().TypeMap(), described, s)
}

// reset leaves nothing of a call for the next, or else closes the connection.
func reset(ctx context.Context, conn *pgconn.PgConn, wrote bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	sql := "ROLLBACK; SELECT pg_catalog.pg_advisory_unlock_all()"
	if wrote {
		sql = "DISCARD ALL"
	}
	if !conn.IsClosed() && conn.Exec(ctx, sql).Close() != nil {
		_ = conn.Close(ctx)
	}
}

func readPostgres(ctx context.Context, conn *pgconn.PgConn, types *pgtype.Map, described *pgconn.StatementDescription, s statement) (*table, error) {
	t, params := &table{limits: s}, make([][]byte, len(s.Params))
	for _, field := range described.Fields {
		t.addColumn(field.Name, typeName(types, field.DataTypeOID))
	}
	for i, v := range s.Params {
		if data, isBytes := bytesOf(v); isBytes {
			params[i] = hex.AppendEncode([]byte(`\x`), data)
			continue
		}
		if v.Kind() == '[' && !strings.HasPrefix(typeName(types, described.ParamOIDs[i]), "json") {
			params[i] = arrayLiteral(v)
		} else if v.Kind() != 'n' {
			params[i] = append([]byte{}, builtin.Plain(v)...)
		}
	}
	reading, enough := context.WithCancel(ctx)
	defer enough()
	rows := conn.ExecPrepared(reading, "", params, nil, nil)
	for rows.NextRow() {
		if !addPostgresRow(t, described.Fields, rows.Values()) && !s.Writes {
			enough()
			break
		}
	}
	tag, err := rows.Close()
	if _, tooLong := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); tooLong && !s.Writes {
		t.overflow()
	}
	if s.Writes {
		t.Changed = wire.Int(tag.RowsAffected())
	}
	if err != nil && (s.Writes || t.Truncated == "") {
		return nil, postgresError(err, s.Writes)
	}
	return t, nil
}

func typeName(types *pgtype.Map, oid uint32) string {
	known, ok := types.TypeForOID(oid)
	if !ok {
		return ""
	} else if item, isArray := strings.CutPrefix(known.Name, "_"); isArray {
		return item + "[]"
	}
	return known.Name
}

var inArray = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func arrayLiteral(v wire.Value) []byte {
	values, _ := wire.ParseArray(v)
	items := make([]string, len(values))
	for i, item := range values {
		if items[i] = "NULL"; item.Kind() == '[' {
			items[i] = string(arrayLiteral(item))
		} else if item.Kind() != 'n' {
			items[i] = `"` + inArray.Replace(builtin.Plain(item)) + `"`
		}
	}
	return []byte("{" + strings.Join(items, ",") + "}")
}

// addPostgresRow keeps the database's own text for all but integers, floats, booleans and bytes.
func addPostgresRow(t *table, fields []pgconn.FieldDescription, values [][]byte) bool {
	if !t.beginRow() {
		return false
	}
	for i, value := range values {
		switch oid := fields[i].DataTypeOID; {
		case value == nil:
			t.literal("null")
		case oid == pgtype.BoolOID:
			t.literal(strconv.FormatBool(string(value) == "t"))
		case oid == pgtype.Int2OID || oid == pgtype.Int4OID || oid == pgtype.Int8OID:
			t.integer(value)
		case oid == pgtype.ByteaOID && bytes.HasPrefix(value, []byte(`\x`)):
			data, _ := hex.AppendDecode(nil, value[2:])
			t.binary(data)
		case (oid == pgtype.Float4OID || oid == pgtype.Float8OID) && wire.Value(value).IsValid():
			t.literal(string(value))
		default:
			t.text(value)
		}
	}
	return t.endRow()
}

func postgresError(err error, begun bool) error {
	e, refused := errors.AsType[*pgconn.PgError](err)
	if !refused || e.SeverityUnlocalized != "ERROR" {
		return builtin.Outage{Cause: err, Begun: begun}
	}
	return builtin.Mistake(wire.Clip(strings.TrimSpace(fmt.Sprintf("%s (SQLSTATE %s)\n%s\n%s", e.Message, e.Code, e.Detail, e.Hint)), longestError))
}
