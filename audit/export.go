package audit

import (
	"bufio"
	"encoding/csv"
	"encoding/json/v2"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Writer writes records for programs. Neither format has a character that a terminal would act on.
type Writer interface {
	Write(*Record) error
	Flush() error
}

// NewWriter returns one for the format jsonl or csv.
func NewWriter(to io.Writer, format string) (Writer, error) {
	switch out := bufio.NewWriterSize(to, 64<<10); format {
	case "jsonl":
		return jsonLines{out}, nil
	case "csv":
		w := csvRows{csv.NewWriter(out)}
		return w, w.out.Write(csvColumns)
	}
	return nil, wire.Errorf(wire.CodeInvalidParams, "there is no format %+.20q: records are written as jsonl or csv", format)
}

type jsonLines struct{ out *bufio.Writer }

// JSON returns the record on one line.
func (r *Record) JSON() (string, error) {
	text, err := json.Marshal(r, JSONOptions)
	return wire.Visible(string(text)), err
}

func (w jsonLines) Write(r *Record) error {
	line, err := r.JSON()
	if err == nil {
		_, _ = w.out.WriteString(line) // the writer keeps its first error
		err = w.out.WriteByte('\n')
	}
	return err
}

func (w jsonLines) Flush() error { return w.out.Flush() }

type csvRows struct{ out *csv.Writer }

var csvColumns = strings.Fields(`id time callId subject issuer email roles credentialId client protocol address session profile
	method server name arguments argumentsCut outcome reason durationMs errorCode resultBytes resultDigest result count traceId replica payloadsWithheld`)

func (w csvRows) Write(r *Record) error {
	number := func(n int) string {
		if n == 0 {
			return ""
		}
		return strconv.Itoa(n)
	}
	return w.out.Write([]string{
		r.ID, r.Time.Format(time.RFC3339Nano), Cell(r.CallID), Cell(r.Subject), Cell(r.Issuer), Cell(r.Email), Cell(strings.Join(r.Roles, " ")),
		Cell(r.CredentialID), Cell(r.Client), Cell(r.Protocol), Cell(r.Address), Cell(r.Session), Cell(r.Profile), Cell(r.Method), Cell(r.Server),
		Cell(r.Name), Cell(string(r.Arguments)), strconv.FormatBool(r.ArgumentsCut), Cell(string(r.Outcome)), Cell(r.Reason),
		strconv.FormatFloat(r.DurationMs, 'f', -1, 64), number(r.ErrorCode), number(r.ResultBytes), Cell(r.ResultDigest), Cell(string(r.Result)),
		number(r.Count), Cell(r.TraceID), Cell(r.Replica), strconv.FormatBool(r.Withheld),
	})
}

func (w csvRows) Flush() error {
	w.out.Flush()
	return w.out.Error()
}

// formula matches where a spreadsheet would see one begin. In many countries a semicolon starts a cell too.
var formula = regexp.MustCompile(`(^|;)([ "]*[-=+@＝＋－＠])`)

// Cell returns text as a CSV file may hold it.
func Cell(text string) string {
	if text = wire.Visible(text); text != "" && (text[0] >= 0x80 || strings.IndexByte(` "-=+@`, text[0]) >= 0 || strings.Contains(text, ";")) {
		return formula.ReplaceAllString(text, "$1'$2")
	}
	return text
}
