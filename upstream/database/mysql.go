package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

const inDatabase = `table_schema = DATABASE() AND table_name = ?`

var mysqlDialect = dialect{
	placeholders: "?; write CAST(? AS DECIMAL(65,30)) for an exact number",
	tables: `SELECT CAST(table_name AS CHAR), IF(table_type = 'VIEW', 'view', 'table'), CAST(IF(table_type = 'VIEW', '', table_comment) AS CHAR)
		FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1`,
	definition: `SELECT line FROM (
			SELECT 0 AS part, 0 AS place, CAST(CONCAT(table_name, IF(table_comment IN ('', 'VIEW'), '', CONCAT(' -- ', table_comment))) AS CHAR) AS line
				FROM information_schema.tables WHERE ` + inDatabase + `
			UNION ALL SELECT 1, ordinal_position, CAST(CONCAT_WS(' ', ' ', column_name, column_type, IF(is_nullable = 'NO', 'NOT NULL', NULL),
				CONCAT('DEFAULT ', NULLIF(column_default, 'NULL')), NULLIF(extra, ''), CONCAT('-- ', NULLIF(column_comment, ''))) AS CHAR)
				FROM information_schema.columns WHERE ` + inDatabase + `
			UNION ALL SELECT 2, MAX(non_unique), CAST(CONCAT('  ', IF(index_name = 'PRIMARY', 'PRIMARY KEY', IF(MAX(non_unique), 'KEY', 'UNIQUE')),
				' (', IFNULL(GROUP_CONCAT(column_name ORDER BY seq_in_index SEPARATOR ', '), ''), ')') AS CHAR)
				FROM information_schema.statistics WHERE ` + inDatabase + ` GROUP BY index_name
			UNION ALL SELECT 3, 0, CAST(CONCAT('  FOREIGN KEY (', GROUP_CONCAT(column_name ORDER BY ordinal_position SEPARATOR ', '), ') REFERENCES ', MAX(referenced_table_name),
				'(', GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position SEPARATOR ', '), ')') AS CHAR)
				FROM information_schema.key_column_usage WHERE ` + inDatabase + ` AND referenced_table_name IS NOT NULL GROUP BY constraint_name
		) AS parts ORDER BY part, place, line`,
	parameters: 4, opening: mysqlOpening, refuse: refuseMySQL,
}

const (
	connectTimeout = 10 * time.Second
	longestError   = 4 << 10
)

// tlsFor returns nil unless the server has a tls section, which then makes TLS a must.
func tlsFor(env *builtin.Env, host string) *tls.Config {
	trust := env.TLS.Config()
	if trust != nil {
		trust.ServerName = cmp.Or(trust.ServerName, host)
	}
	return trust
}

// mySQL opens a connection for each call, since the driver cannot clear what a session keeps: variables, locks and warnings.
type mySQL struct {
	db     *sql.DB
	err    error // why there is none
	writes bool
}

func newMySQL(env *builtin.Env) *mySQL {
	u, _ := url.Parse(env.Database.URL) // the config is checked
	c, options := mysql.NewConfig(), u.Query()
	c.User, c.DBName, c.Timeout, c.Logger = u.User.Username(), strings.Trim(u.Path, "/"), connectTimeout, new(mysql.NopLogger)
	c.Passwd, _ = u.User.Password()
	c.Passwd = cmp.Or(env.Database.Password, c.Passwd)
	c.Net, c.Addr, c.DialFunc = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), dialMetered
	if c.TLS, c.TLSConfig = tlsFor(env, u.Hostname()), cmp.Or(options.Get("tls"), "preferred"); options.Has("socket") {
		c.Net, c.Addr, c.TLSConfig = "unix", options.Get("socket"), options.Get("tls")
	}
	m := &mySQL{writes: env.Database.Writes}
	connector, err := mysql.NewConnector(c)
	if options.Del("tls"); err != nil || len(options) > 1 || len(options) == 1 && !options.Has("socket") {
		m.err = errors.New("database.url takes only the options socket, and tls with true, preferred, skip-verify or false")
		return m
	}
	m.db = sql.OpenDB(connector)
	m.db.SetMaxIdleConns(0)
	return m
}

func (m *mySQL) close() {
	if m.db != nil {
		_ = m.db.Close()
	}
}

// metered is a connection that stops reading a row that is too large. The driver would hold all of it.
type metered struct {
	net.Conn
	left *atomic.Int64
}

type meterKey struct{}

func dialMetered(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if left, ok := ctx.Value(meterKey{}).(*atomic.Int64); ok && err == nil {
		return metered{conn, left}, nil
	}
	return conn, err
}

func (c metered) Read(b []byte) (int, error) {
	if c.left.Load() < 0 {
		return 0, net.ErrClosed
	}
	n, err := c.Conn.Read(b)
	c.left.Add(-int64(n))
	return n, err
}

var (
	globalGrant = regexp.MustCompile(`^GRANT (.+?) ON \*\.\* TO `)
	// readingWords start the statements that cannot hold another, end a transaction or change its mode.
	readingWords = []string{"SELECT", "WITH", "VALUES", "TABLE", "SHOW", "DESCRIBE", "DESC", "EXPLAIN"}
)

func (m *mySQL) reachesFiles(ctx context.Context) (string, error) {
	grants, err := texts(m.run(ctx, ownStatement("SHOW GRANTS")))
	for _, grant := range grants {
		if found := globalGrant.FindStringSubmatch(grant[0]); found != nil {
			for right := range strings.SplitSeq(found[1], ", ") {
				if right == "FILE" || right == "SUPER" || right == "ALL PRIVILEGES" {
					return "has " + right + " on *.*", nil
				}
			}
		}
	}
	if err != nil || !m.writes {
		return "", err
	}
	// A statement that may write can take a role, whose rights cannot be seen from here. Old servers have no roles.
	roles, err := texts(m.run(ctx, ownStatement(`SELECT CAST(role_name AS CHAR) FROM information_schema.applicable_roles
		WHERE role_name NOT IN (SELECT role_name FROM information_schema.enabled_roles WHERE role_name IS NOT NULL)`)))
	if _, unknown := errors.AsType[builtin.Mistake](err); unknown {
		return "", nil
	} else if len(roles) > 0 {
		return "can take the role " + roles[0][0] + ", which is not its default and may have FILE", nil
	}
	return "", err
}

func (m *mySQL) run(ctx context.Context, s statement) (*table, error) {
	if m.err != nil {
		return nil, builtin.Outage{Cause: m.err}
	} else if !s.Writes && !slices.Contains(readingWords, firstWord(mysqlOpening, s.SQL)) {
		return nil, errNoRows
	}
	left, perRow := new(atomic.Int64), int64(s.MaxBytes)+1<<20
	left.Store(perRow)
	conn, err := m.db.Conn(context.WithValue(ctx, meterKey{}, left))
	if err != nil {
		return nil, builtin.Outage{Cause: err}
	}
	defer conn.Close() // which rolls back
	var id uint64
	err = conn.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id)
	for _, setting := range []string{"SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY"} {
		if err == nil && !s.Writes {
			_, err = conn.ExecContext(ctx, setting)
		}
	}
	if err == nil && s.Writes {
		_, err = conn.ExecContext(ctx, "SET autocommit = 1")
	}
	if err != nil {
		return nil, builtin.Outage{Cause: err}
	}
	t := &table{limits: s}
	if s.Trial {
		return t, mysqlError(conn.Raw(func(raw any) error { return tryMySQL(raw.(driver.Conn), s) }), false)
	} else if err = readMySQL(ctx, conn, t, func() { left.Store(perRow) }); left.Load() < 0 && !s.Writes {
		t.overflow()
	}
	if err == nil && s.Writes {
		err = commitMySQL(ctx, conn, t)
	}
	cut := t.Truncated != "" && !s.Writes
	if cut || ctx.Err() != nil { // the server does not notice a closed connection until it writes
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = m.db.ExecContext(ctx, fmt.Sprint("KILL ", id)) // it may have ended by itself
	}
	if cut {
		return t, nil
	}
	return t, mysqlError(err, s.Writes)
}

func tryMySQL(conn driver.Conn, s statement) error {
	prepared, err := conn.Prepare(s.SQL)
	if err != nil {
		return err
	} else if wanted := prepared.NumInput(); wanted != len(s.Params) {
		return errParams(wanted, len(s.Params))
	}
	return nil
}

// commitMySQL also ends a transaction that the statement has begun.
func commitMySQL(ctx context.Context, conn *sql.Conn, t *table) error {
	var changed []byte
	if err := conn.QueryRowContext(ctx, "SELECT GREATEST(ROW_COUNT(), 0), LAST_INSERT_ID()").Scan(&changed, (*[]byte)(&t.LastID)); err != nil {
		return err
	} else if t.Columns == nil {
		t.Changed = changed
	} else if slices.Contains([]string{"INSERT", "REPLACE", "UPDATE", "DELETE"}, firstWord(mysqlOpening, t.limits.SQL)) { // it does not count those that it returns
		t.Changed = wire.Int(t.offered)
	}
	_, err := conn.ExecContext(ctx, "COMMIT")
	return err
}

func mysqlError(err error, begun bool) error {
	e, refused := errors.AsType[*mysql.MySQLError](err)
	switch _, own := errors.AsType[builtin.Mistake](err); {
	case err == nil || own:
		return err
	case refused:
		return builtin.Mistake(wire.Clip(e.Error(), longestError))
	case strings.HasPrefix(err.Error(), "sql: expected "): // so many arguments, in an error that has no type
		return builtin.Mistake("the statement's placeholders and its params differ in number: " + strings.TrimPrefix(err.Error(), "sql: "))
	}
	return builtin.Outage{Cause: err, Begun: begun}
}

// readMySQL calls gotRow after each. The driver sends one statement, and takes no more.
func readMySQL(ctx context.Context, conn *sql.Conn, t *table, gotRow func()) error {
	params := make([]any, len(t.limits.Params))
	for i, v := range t.limits.Params {
		if data, isBytes := bytesOf(v); isBytes {
			params[i] = data
		} else if n, ok := asInteger(v); ok {
			params[i] = n
		} else if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			params[i] = n
		} else if v.Kind() != 'n' {
			params[i] = builtin.Plain(v)
		}
	}
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	rows, err := conn.QueryContext(ctx, t.limits.SQL, params...)
	if err != nil {
		return err
	}
	defer rows.Close()
	types, _ := rows.ColumnTypes() // it fails only for closed rows, as Next then does
	cells := make([]any, len(types))
	for i, kind := range types {
		name := strings.ToLower(kind.DatabaseTypeName())
		t.addColumn(kind.Name(), name)
		cells[i] = &mysqlCell{t, strings.HasSuffix(name, "int"), strings.HasSuffix(name, "blob") || strings.HasSuffix(name, "binary") || name == "bit" || name == "geometry"}
	}
	for ; rows.Next(); gotRow() {
		if t.beginRow() {
			if err := rows.Scan(cells...); err != nil {
				return err
			}
			t.endRow()
		}
		if t.Truncated != "" && !t.limits.Writes {
			enough() // or closing would read the rest
			return nil
		}
	}
	for rows.NextResultSet() { // a procedure can fail after it has returned rows
		for t.Truncated = cmp.Or(t.Truncated, "further sets of rows, of which none is shown"); rows.Next(); {
			gotRow()
		}
	}
	return rows.Err()
}

// mysqlCell writes one column's values to a table.
type mysqlCell struct {
	*table
	isInteger, isBinary bool
}

func (c *mysqlCell) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		c.literal("null")
	case int64:
		c.integer(strconv.AppendInt(nil, v, 10))
	case uint64:
		c.integer(strconv.AppendUint(nil, v, 10))
	case float32:
		c.float(float64(v), 32)
	case float64:
		c.float(v, 64)
	case []byte:
		switch {
		case c.isBinary:
			c.binary(v)
		case c.isInteger && wire.Value(v).IsValid():
			c.integer(v)
		default:
			c.text(v)
		}
	default:
		return fmt.Errorf("the driver has given a %T", value)
	}
	return nil
}
