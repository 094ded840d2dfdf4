package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

// shop is a real database. The account at url may write it, so that only the connector keeps it whole.
type shop struct {
	root            *sql.DB
	url, privileged string // the second can reach files
	placeholder     string
	endless         string
	running         string // counts the endless queries
	attempts        []string
}

const shopSchema = `CREATE TABLE t (id bigint PRIMARY KEY, price decimal(30, 10), name varchar(100), day date, ratio double precision);
INSERT INTO t VALUES (9007199254740993, 12345678901234567890.0123456789, 'naïve "q"', '2027-01-02', 0.1), (2, NULL, '', NULL, NULL);
CREATE TABLE n (i int); INSERT INTO n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE child (parent bigint NOT NULL, FOREIGN KEY (parent) REFERENCES t (id));`

func openShop(t *testing.T, engine, outside string) (s shop) {
	s.attempts = []string{
		"COMMIT; DROP TABLE n", "SELECT 1; DROP TABLE n", "SELECT 1; COMMIT; DELETE FROM n", "DROP TABLE n", "DELETE FROM n", "/* SELECT */ DELETE FROM n RETURNING i", "TRUNCATE n",
		"WITH gone AS (DELETE FROM n RETURNING i) SELECT * FROM gone", "WITH one AS (SELECT 1) DELETE FROM n", "WITH one AS (SELECT 1) DELETE FROM n RETURNING i",
		"SET TRANSACTION READ WRITE", "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE", "SELECT * INTO made FROM n", "CREATE TABLE made AS SELECT * FROM n",
		"COPY n TO '" + outside + "/copy'", "COPY (SELECT 1) TO PROGRAM 'touch " + outside + "/program'", "SELECT * FROM n INTO OUTFILE '" + outside + "/outfile'",
		"ATTACH '" + outside + "/attached' AS other", "VACUUM INTO '" + outside + "/vacuum'",
	}
	schema := shopSchema
	switch engine {
	case "postgres":
		server := backing.StartPostgres(t)
		s.root, s.privileged, s.url = must(sql.Open("pgx", server.URL)), server.URL, strings.Replace(server.URL, "gateway:", "app:", 1)
		s.placeholder, s.endless, s.running = "$1", "SELECT pg_sleep(600)", "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_sleep%' AND state = 'active'"
		schema = "CREATE ROLE app LOGIN PASSWORD '" + backing.Password + "'; GRANT ALL ON SCHEMA public TO app; SET ROLE app;" + schema +
			"CREATE SEQUENCE s; CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM n RETURNING 1'; RESET ROLE"
		s.attempts = append(s.attempts, "SELECT wipe()", "SELECT nextval('s')", "SELECT set_config('transaction_read_only', NULL, true), setval('s', 700)",
			"SELECT query_to_xml('SELECT set_' || 'config(''transaction_read_only'', NULL, true)', false, false, ''), setval('s', 700)",
			`SELECT U&"set\005fconfig"('transaction_read_only', NULL, true), setval('s', 700)`, "SELECT setseed(0.5)", "SELECT set_config('transaction_read_only', 'off', false), wipe()",
			"DO $$ BEGIN COMMIT; SET TRANSACTION READ WRITE; DELETE FROM n; COMMIT; END $$", "PREPARE TRANSACTION 'x'", "EXPLAIN ANALYZE DELETE FROM n")
	case "mysql":
		server := backing.StartMySQL(t)
		s.root, s.url, s.privileged = server.Root, server.Account("app", "ALL ON shop.*"), server.Account("loader", "ALL ON shop.*", "FILE ON *.*")
		s.placeholder, s.endless, s.running = "?", "SELECT count(*) FROM n a, n b, n c, n d, n e, n f, n g, n h, n j, n k, n l, n m WHERE rand() < 2",
			"SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT count(*) FROM n a%'"
		schema += "CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM n; RETURN 1; END;" +
			"CREATE PROCEDURE escape_it() BEGIN COMMIT; SET SESSION TRANSACTION READ WRITE; DELETE FROM n; COMMIT; END"
		s.attempts = append(s.attempts, "SELECT wipe()", "CALL escape_it()", "SET STATEMENT tx_read_only = 0 FOR DROP TABLE n", "EXECUTE IMMEDIATE 'DROP TABLE n'",
			"BEGIN NOT ATOMIC COMMIT; SET SESSION TRANSACTION READ WRITE; DROP TABLE n; END", "/*! CALL escape_it() -- */ SELECT 1", "/*M! CALL escape_it() -- */ SELECT 1", "--1\nSELECT 1",
			"/*M*/ CALL escape_it() /* */ SELECT 1", "SHOW GRANTS",
			"SELECT 1 /*!50000INTO*/ /*!50000DUMPFILE*/ '"+outside+"/dump'")
	default:
		path := filepath.Join(t.TempDir(), "shop.db")
		s.root, s.url, s.privileged = must(sql.Open("sqlite", path)), "sqlite://"+path, "sqlite:"+path
		s.placeholder, s.endless, s.running = "?", "WITH RECURSIVE c (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c) SELECT count(*) FROM n, c", ""
		schema = strings.Replace(schema, "decimal(30, 10)", "text", 1) // it has no decimals
		schema = strings.Replace(schema, "12345678901234567890.0123456789", "'12345678901234567890.0123456789'", 1)
		s.attempts = append(s.attempts, "PRAGMA query_only = OFF", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 5", "SELECT load_extension('x')",
			"; --\nPRAGMA hard_heap_limit = 1", "EXPLAIN PRAGMA hard_heap_limit = 1")
	}
	t.Cleanup(func() { _ = s.root.Close() })
	must(s.root.Exec(schema))
	return s
}

func (s shop) number(query string) (n int) {
	if err := s.root.QueryRow(query).Scan(&n); err != nil {
		return -1
	}
	return n
}

func TestDatabases(t *testing.T) {
	each(t, []string{"postgres", "mysql", "sqlite"}, func(t *testing.T, engine string) {
		outside := must(os.MkdirTemp("", "gateway-outside-")) // which the database's own user can write
		t.Cleanup(func() { _ = os.RemoveAll(outside) })
		_ = os.Chmod(outside, 0o777)
		s := openShop(t, engine, outside)
		d := start(t, `mcpServers:
  db: {database: {url: %q, maxRows: 50, maxBytes: 10KiB, queries: {byID: {sql: "SELECT name FROM t WHERE id = %s", parameters: [{name: id, type: integer}]}}}}
  rw:
    database:
      url: %[4]q
      password: %[5]q
      writes: true
      maxRows: 2
      queries:
        rename: {sql: "UPDATE t SET name = %[2]s WHERE id = 2", parameters: [{name: to}], writes: true}
        mine: {sql: "SELECT id FROM t WHERE name = %[2]s", parameters: [{from: email}]}
        misspelt: {sql: "SELECT * FROM ordrs"}
        short: {sql: "SELECT id FROM t WHERE id = %[2]s"}
  slow: {database: {url: %[1]q}, timeout: 1s}
  risky: {database: {url: %[3]q}}
  accepted: {database: {url: %[3]q, allowPrivileged: true}}`, s.url, s.placeholder, s.privileged, strings.Replace(s.url, ":"+backing.Password, "", 1), backing.Password)
		c := d.connect(legacy, "ada")
		query := func(sql string, params ...any) *response {
			return c.call("db__query", args("sql", sql, "params", params))
		}

		// Reading changes nothing.
		for _, server := range []string{"db", "rw", "accepted"} {
			for _, attempt := range s.attempts {
				if r := c.call(server+"__query", args("sql", attempt)); !strings.Contains(r.body, `"isError":true`) || strings.Contains(r.body, "unavailable") {
					t.Errorf("%s takes %s: %s", server, attempt, r.body)
				}
			}
		}
		query("EXPLAIN ANALYZE CREATE TABLE made AS SELECT 1") // which PostgreSQL runs in a read-only transaction
		equal(t, "the rows, and those of a table that must not exist", []int{s.number("SELECT count(*) FROM n"), s.number("SELECT count(*) FROM made")}, []int{10, -1})
		equal(t, "the files that were made", len(must(os.ReadDir(outside))), 0)
		tools := strings.Join(c.list("tools"), " ")
		if lacks(t, tools, "db__execute"); engine != "sqlite" {
			contains(t, d.output.String(), "server risky: its account", "allowPrivileged")
			c.call("risky__query", args("sql", "SELECT 1")).toolError("unavailable")
		}
		lacks(t, d.output.String()+d.mustRun("audit", "export"), backing.Password)

		// Values are exact, with and without parameters.
		const rows = `"rows":[[2,null,"",null,null],["9007199254740993","12345678901234567890.0123456789","naïve \"q\"","2027-01-02",0.1]],"rowCount":2}`
		contains(t, query("-- all\nSELECT * FROM t ORDER BY id; -- done").text(), `{"columns":[{"name":"id","type":"`, rows)
		contains(t, query("SELECT * FROM t WHERE id > "+s.placeholder+" ORDER BY id", 1).text(), rows)
		contains(t, query("SELECT id FROM t WHERE id = "+s.placeholder, int64(9007199254740992)).text(), `"rows":[]`)
		contains(t, query("SELECT id FROM t WHERE name = "+s.placeholder, "' OR ''='").text(), `"rows":[]`)
		contains(t, query("SELECT id FROM t WHERE name = "+s.placeholder, "").text(), `"rows":[[2]]`)
		contains(t, query("SELECT id FROM t WHERE price = "+s.placeholder, "12345678901234567890.0123456789").text(), `"rowCount":1`)
		query("SELECT id FROM t WHERE id = " + s.placeholder).toolError()
		query("SELECT 1", 1).toolError("params")
		query("SELECT nothing_at_all FROM t").toolError("nothing_at_all")
		for _, id := range []string{`9007199254740993`, `"9007199254740993"`} {
			contains(t, c.call("db__byID", `{"id":`+id+`}`).text(), "naïve")
		}
		c.call("db__byID", `{"id":"2"}`).toolError("type integer")

		// Caps.
		huge := map[string]string{"postgres": "repeat('x', 12000000)", "mysql": "repeat('x', 12000000)", "sqlite": "hex(zeroblob(6000000))"}[engine]
		contains(t, query("SELECT a.i FROM n a, n b, n c, n d, n e, n f, n g, n h, n j").text(), "first 50 rows", "maxRows", `"rowCount":50}`)
		lacks(t, query("SELECT a.i FROM n a, n b WHERE b.i < 5").text(), "truncated")
		contains(t, query("SELECT '"+strings.Repeat("x", 3000)+"' AS x FROM n").text(), "first 3 rows", "maxBytes")
		query("SELECT "+huge+" AS x").toolError("its first row", "maxBytes")
		c.call("slow__query", args("sql", s.endless)).toolError("timeout of 1s")
		eventually(t, "the query to end in the database", func() bool {
			if engine == "sqlite" { // in which a reader keeps a writer out
				_, err := s.root.Exec("UPDATE n SET i = i")
				return err == nil
			}
			return s.number(s.running) == 0
		})

		// The schema.
		equal(t, "the tables", c.call("db__list_tables", "{}").text(), "child (table)\nn (table)\nt (table)\n")
		contains(t, strings.ToLower(c.call("db__describe_table", args("table", "child")).text()), "parent bigint", "not null", "foreign key (parent) references t")
		contains(t, c.read("db+schema:///tables/t").ok(), `"uri":"db+schema:///tables/t"`, "PRIMARY KEY")
		c.call("db__describe_table", args("table", "none")).toolError("no table")
		c.read("db+schema:///tables/none").fails(200, -32002)

		// Writing.
		execute := func(sql string, params ...any) *response {
			return c.call("rw__execute", args("sql", sql, "params", params))
		}
		contains(t, execute("UPDATE n SET i = i + 100 WHERE i < "+s.placeholder, 3).text(), `"rowsAffected":3`)
		execute("CREATE TABLE b (b " + map[bool]string{true: "bytea", false: "blob"}[engine == "postgres"] + ")").ok()
		execute("INSERT INTO b VALUES ("+s.placeholder+")", map[string]string{"hex": "00ff"}).ok()
		contains(t, query("SELECT b, length(b) FROM b WHERE b = "+s.placeholder, map[string]string{"hex": "00FF"}).text(), `[[{"hex":"00ff"},2]]`)
		query("SELECT "+s.placeholder, map[string]int{"a": 1}).toolError("parameter 1 must be")
		contains(t, c.call("rw__rename", args("to", "new")).text(), `"rowsAffected":1`)
		c.call("rw__mine", "{}").toolError("email address")
		contains(t, d.output.String(), "the query misspelt would fail", "the query short would fail")
		lacks(t, d.output.String(), "the query rename", "the query byID")
		execute("-- first\nbegin").toolError("a transaction of its own")
		execute("DELETE FROM n; DROP TABLE n").toolError()
		execute("INSERT INTO child VALUES (404)").toolError()
		equal(t, "the sum", s.number("SELECT sum(i) FROM n"), 345)
		if r := execute("DELETE FROM n WHERE i < 100 RETURNING i"); engine != "mysql" || !strings.Contains(r.body, "MySQL server version") { // which has no RETURNING
			contains(t, r.text(), "first 2 rows", `"rowsAffected":7`)
			equal(t, "the rows that are left", s.number("SELECT count(*) FROM n"), 3)
		}

		// A call leaves nothing for the next.
		switch engine {
		case "postgres":
			query("SELECT pg_advisory_lock(1)").ok()
			equal(t, "the sequence", s.number("SELECT nextval('s')"), 1)
			execute("SELECT set_config('app.left', 'secret', false)").ok()
			execute("COPY n FROM STDIN").toolError("no input")
			equal(t, "the locks", s.number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0)
			lacks(t, d.connect(modern, "bo").call("rw__query", args("sql", "SELECT current_setting('app.left', true)")).text(), "secret")
			contains(t, query("SELECT 'a\"b' = ANY($1), $2::jsonb, 'NaN'::float8", []string{`a"b`}, []int{1}).text(), `[[true,"[1]","NaN"]]`)
			must(s.root.Exec("CREATE ROLE reads IN ROLE pg_read_server_files; ALTER ROLE app NOINHERIT; GRANT reads TO app"))
			stdout, _, _ := d.run("check")
			contains(t, stdout, "server db: its account can take the role pg_read_server_files")
		case "mysql":
			query("SELECT @left := 'secret'").ok()
			lacks(t, query("SELECT @left").text(), "secret")
			contains(t, query("SELECT CAST(18446744073709551615 AS UNSIGNED) WHERE ?", true).text(), `[["18446744073709551615"]]`)
			must(s.root.Exec("CREATE PROCEDURE failing() BEGIN SELECT 1; SELECT 2; INSERT INTO nowhere VALUES (1); END"))
			execute("CALL failing()").toolError("nowhere")
			must(s.root.Exec("CREATE PROCEDURE unended() BEGIN START TRANSACTION; INSERT INTO n VALUES (777); END"))
			execute("# its own\nCALL unended()").ok()
			equal(t, "what it has written", s.number("SELECT count(*) FROM n WHERE i = 777"), 1)
			must(s.root.Exec("CREATE ROLE files; GRANT FILE ON *.* TO files; GRANT files TO app@'%'"))
			stdout, _, _ := d.run("check")
			contains(t, stdout, "server rw: its account can take the role files")
		default:
			contains(t, query("PRAGMA table_info(t)").text(), "ratio")
			equal(t, "whether long names are cut", len(query("SELECT *"+strings.Repeat(",*", 999)+" FROM (SELECT 1 AS "+strings.Repeat("x", 50_000)+")").body) < 500_000, true)
			query("WITH RECURSIVE c (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c) SELECT zeroblob(100000000) || i AS x FROM c ORDER BY x").toolError("of memory")
		}
	})
}

func TestTheDatabaseExample(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.db")
	d := example(t, "database", "DATABASE_URL=sqlite:"+path).launch().started()
	contains(t, d.output.String(), "unable to open database file")
	db := must(sql.Open("sqlite", path))
	defer db.Close()
	must(db.Exec(string(must(os.ReadFile(filepath.Join(repository, "examples/database/shop.sql"))))))
	c := d.connect(modern, "me", "customer")
	eventually(t, "the database to be found", func() bool { return fmt.Sprint(c.list("tools")) == "[shop__my_orders]" })
	contains(t, c.call("shop__my_orders", args("least", 1000)).text(), `"rows":[[1,"kettle",3900]]`)
	contains(t, d.connect(legacy, "me").call("shop__query", args("sql", "SELECT * FROM orders")).text(), `"rowCount":3`)
}
