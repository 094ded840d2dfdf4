package database

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"modernc.org/libc"
)

// FuzzQuery holds that no query changes a SQLite database that the connector may write, or makes a file beside it.
func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"/* a */ SELECT a, x'00', 1.5, '\xff' FROM t; -- b", "WITH a AS (SELECT 1) DELETE FROM t RETURNING *", "; PRAGMA user_version = 5", "EXPLAIN SELECT * FROM pragma_optimize"} {
		f.Add(seed)
	}
	dir := f.TempDir()
	path, tls := filepath.Join(dir, "a.db"), libc.NewTLS()
	run := func(s statement) (*table, error) {
		s.MaxRows, s.MaxBytes = 10, 1000
		return (&session{tls: tls}).run(sqliteTask{path, true, s})
	}
	_ = os.WriteFile(path, nil, 0o600)
	if _, err := run(statement{SQL: "CREATE TABLE t AS SELECT 1 AS a", Writes: true}); err != nil {
		f.Fatal(err)
	}
	before, _ := os.ReadFile(path)
	f.Fuzz(func(t *testing.T, sql string) {
		_, _ = mysqlDialect.vet(statement{SQL: sql}), postgresDialect.vet(statement{SQL: sql})
		if sqliteDialect.vet(statement{SQL: sql}) != nil {
			return
		}
		if result, err := run(statement{SQL: sql}); err == nil && !result.json().IsValid() {
			t.Fatalf("the result is %s", result.json())
		}
		files, _ := os.ReadDir(dir)
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) || len(files) != 1 {
			t.Fatal("it has changed something")
		}
	})
}
