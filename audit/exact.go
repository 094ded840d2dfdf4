package audit

import (
	"database/sql"
	"errors"
)

// SQLite lets a column hold 7 as a text, which Scan takes for the number and a comparison does not.
var errInexact = errors.New("a number is not stored as an integer")

// exactScan reads integers. Each is read if it can be, so that the row can be named.
type exactScan struct{ inexact bool }

type exactColumn[T ~int | ~int64] struct {
	scan *exactScan
	to   *T
}

func exact[T ~int | ~int64](scan *exactScan, to *T) sql.Scanner { return exactColumn[T]{scan, to} }

func (c exactColumn[T]) Scan(value any) error {
	n, isInteger := value.(int64)
	if !isInteger {
		var loose sql.NullInt64
		_ = loose.Scan(value)
		n, c.scan.inexact = loose.Int64, true
	}
	*c.to = T(n)
	return nil
}

// row is [sql.Rows.Scan], which fails with errInexact too.
func (s *exactScan) row(rows *sql.Rows, into ...any) error {
	if err := rows.Scan(into...); err != nil || !s.inexact {
		return err
	}
	return errInexact
}
