package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// CheckURL reports what is wrong with a databaseUrl, without connecting.
func CheckURL(address string) error {
	_, err := parseURL(address)
	return err
}

func parseURL(address string) (*pgx.ConnConfig, error) {
	const form = "must be a URL such as postgres://USER:PASSWORD@host:5432/DATABASE, with special characters in the password percent-encoded"
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Fragment != "" || strings.Contains(u.Path+u.Opaque, "@") {
		return nil, errors.New(form)
	}
	config, err := pgx.ParseConfig(address)
	if err != nil { // whose own text repeats the URL
		_, what, _ := strings.Cut(err.Error(), "`: ")
		return nil, errors.New(cmp.Or(what, form))
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], wire.Product)
	return config, nil
}

type postgres struct{}

func openPostgres(address string) (*DB, error) {
	config, err := parseURL(address)
	if err != nil {
		return nil, fmt.Errorf("databaseUrl: %w", err)
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(8)
	place := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + cmp.Or(config.Database, config.User)
	return &DB{DB: db, Place: place, dialect: postgres{}}, nil
}

// Other programs in the same database may use goose too, so the table has a name of its own.
func (postgres) migrations() (goose.Dialect, string, string) {
	return goose.DialectPostgres, "migrations/postgres", "gateway_schema"
}

// lock takes one that ends with a transaction, which holds behind a pooler too.
func (postgres) lock(ctx context.Context, db *sql.DB) (func(), error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	unlock := func() { _ = tx.Rollback() }
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(7882840617362413945)`); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (postgres) exists(ctx context.Context, db *sql.DB) (exists bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT to_regclass('audit_journals') IS NOT NULL`).Scan(&exists)
	return exists, err
}

// id tells a database from its copy under another name, too.
func (postgres) id(ctx context.Context, db *sql.DB) (id string, err error) {
	err = db.QueryRowContext(ctx, `SELECT 'postgres-' || left(encode(sha256(convert_to(id || current_database(), 'UTF8')), 'hex'), 16) FROM gateway_identity`).Scan(&id)
	return id, err
}

func (postgres) each(ctx context.Context, tx *Tx, statement string, args [][]any, scan func(int, Row) error) error {
	batch := new(pgx.Batch)
	for i := range args {
		if queued := batch.Queue(statement, args[i]...); scan != nil {
			queued.QueryRow(func(row pgx.Row) error { return scan(i, row) })
		}
	}
	return tx.conn.Raw(func(conn any) error { return conn.(*stdlib.Conn).Conn().SendBatch(ctx, batch).Close() })
}

func (postgres) mayPass(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// The classes for connections, resources and operators' interventions, and a standby that is not promoted yet.
		return slices.ContainsFunc([]string{"08", "53", "57", "25006"}, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)
}
