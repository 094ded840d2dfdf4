package database

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// table is the result of a statement, which is written as JSON while its rows come.
type table struct {
	Columns []column
	Rows    []byte // arrays, with commas between them
	Count   int
	// Truncated names the limit at which rows were left out.
	Truncated string
	// Changed and LastID are set for a statement that may write, as far as the engine tells.
	Changed, LastID wire.Value

	limits   statement
	rowStart int
	offered  int64 // rows, those that were left out included
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type,omitzero"`
}

// addColumn clips what it is told, since a short statement can give each of thousands a long name.
func (t *table) addColumn(name, kind string) {
	t.Columns = append(t.Columns, column{wire.Clip(name, 200), wire.Clip(strings.ToLower(kind), 50)})
}

// beginRow reports whether there is room for another.
func (t *table) beginRow() bool {
	if t.offered++; t.Count == t.limits.MaxRows && t.Truncated == "" {
		t.Truncated = fmt.Sprintf("more than %d rows (maxRows)", t.Count)
	}
	if t.rowStart = len(t.Rows); t.Truncated != "" {
		return false
	} else if t.Count > 0 {
		t.Rows = append(t.Rows, ',')
	}
	t.Rows = append(t.Rows, '[')
	return true
}

// endRow reports whether the row has fitted.
func (t *table) endRow() bool {
	if t.Rows = append(t.Rows, ']'); t.Truncated != "" || len(t.Rows) > int(t.limits.MaxBytes) {
		t.Rows = t.Rows[:t.rowStart]
		t.overflow()
		return false
	}
	t.Count++
	return true
}

func (t *table) overflow() {
	if t.Truncated == "" {
		t.Truncated = fmt.Sprintf("more than %v (maxBytes)", t.limits.MaxBytes)
	}
}

// cell begins a value of this size, and reports whether it can fit.
func (t *table) cell(size int) bool {
	if len(t.Rows)+size > int(t.limits.MaxBytes) {
		t.overflow()
		return false
	} else if t.Rows[len(t.Rows)-1] != '[' {
		t.Rows = append(t.Rows, ',')
	}
	return true
}

// literal adds null, true, false or a number.
func (t *table) literal(text string) {
	if t.cell(len(text)) {
		t.Rows = append(t.Rows, text...)
	}
}

func (t *table) text(text []byte) {
	if !utf8.Valid(text) {
		t.binary(text)
	} else if t.cell(len(text)) {
		t.Rows = wire.AppendQuote(t.Rows, string(text))
	}
}

func (t *table) binary(data []byte) {
	if t.cell(2 * len(data)) {
		t.Rows = append(hex.AppendEncode(append(t.Rows, `{"hex":"`...), data), `"}`...)
	}
}

func (t *table) integer(digits []byte) {
	if t.cell(len(digits)) {
		t.Rows = append(t.Rows, exact(digits)...)
	}
}

func (t *table) float(n float64, bits int) {
	if text := strconv.FormatFloat(n, 'g', -1, bits); math.IsInf(n, 0) || math.IsNaN(n) {
		t.text([]byte(text))
	} else if size := math.Abs(n); size >= 1e6 && size < 1e15 {
		t.literal(strconv.FormatFloat(n, 'f', -1, bits))
	} else {
		t.literal(text)
	}
}

// exact returns an integer as every client reads it without loss.
func exact(digits []byte) wire.Value {
	if wire.IsLargeInteger(digits) {
		return wire.Quote(string(digits))
	}
	return digits
}

func (t *table) json() wire.Value {
	var o wire.Object
	if t.Truncated != "" {
		o = append(o, wire.Text("truncated", fmt.Sprintf("These are only the first %d rows: the result has %s. Narrow the query, or page through it.", t.Count, t.Truncated)))
	}
	if t.Columns != nil {
		columns, _ := json.Marshal(t.Columns, jsontext.AllowInvalidUTF8(true))
		rows := append(append(append(make([]byte, 0, len(t.Rows)+2), '['), t.Rows...), ']')
		o = append(o, wire.Field("columns", columns), wire.Field("rows", rows), wire.Field("rowCount", wire.Int(int64(t.Count))))
	}
	if t.Changed != nil {
		o = append(o, wire.Field("rowsAffected", t.Changed))
	}
	if t.LastID != nil && string(t.LastID) != "0" {
		o = append(o, wire.Field("lastInsertId", exact(t.LastID)))
	}
	return o.Value()
}

// asInteger returns a parameter as one, if it is that or a boolean.
func asInteger(v wire.Value) (int64, bool) {
	switch v.Kind() {
	case 't':
		return 1, true
	case 'f':
		return 0, true
	}
	n, err := strconv.ParseInt(string(v), 10, 64)
	return n, err == nil
}
