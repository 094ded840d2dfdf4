package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
)

// overlongEnds is how much of each end of an overlong line is kept.
const overlongEnds = 256

var errOverlong = errors.New("the line is too long")

// readLine returns the next line, without its LF or CRLF, in memory of its own. Of
// a line longer than limit it returns only the two ends, with errOverlong.
func readLine(r *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for overlong := false; ; {
		part, err := r.ReadSlice('\n')
		if len(line) > 0 && len(part) > cap(line)-len(line) {
			line = slices.Grow(line, max(len(part), len(line))) // append would grow it by only a quarter
		}
		line = append(line, part...)
		if overlong = overlong || len(line) > limit+len("\r\n"); overlong && len(line) > 2*overlongEnds {
			line = slices.Concat(line[:overlongEnds], line[len(line)-overlongEnds:])
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if line = bytes.TrimRight(line, "\r\n"); overlong || len(line) > limit {
			return line, errOverlong
		}
		return line, err
	}
}

// eventReader reads server-sent events. Its position outlasts a connection, so
// that the stream can be resumed.
// https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation
type eventReader struct {
	limit  int // of one event's data
	lastID string
	retry  time.Duration // zero unless the server has named one
}

// next returns the data of the next message event that has any.
func (e *eventReader) next(r *bufio.Reader) ([]byte, error) {
	var data []byte
	id, isMessage := e.lastID, true
	for {
		line, err := readLine(r, e.limit+len("data: "))
		if errors.Is(err, io.EOF) && len(line) == 0 && len(data) > 0 && isMessage && data[len(data)-1] == '}' {
			return data, nil // some servers leave out the blank line after their last event
		}
		if err != nil {
			return nil, err
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "":
			if len(line) > 0 {
				continue // a comment
			}
			if e.lastID = id; isMessage && len(bytes.TrimSpace(data)) > 0 {
				return data, nil
			}
			data, isMessage = nil, true
		case "data":
			if data != nil {
				value = append(append(data, '\n'), value...)
			}
			if data = value; len(data) > e.limit {
				return nil, errOverlong
			}
		case "event":
			isMessage = len(value) == 0 || string(value) == "message"
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}
