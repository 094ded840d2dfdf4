package frame

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"time"
)

// The types of event that MCP has.
const (
	MessageEvent  = "message"
	EndpointEvent = "endpoint" // of the transport HTTP+SSE alone
)

// Events reads server-sent events. Its position outlasts a connection, so that the stream can be resumed.
// https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation
type Events struct {
	Limit  int // of one event's data
	LastID string
	Retry  time.Duration // zero unless the server has named one
}

// Next returns the next event that is of one of those types, and has data.
func (e *Events) Next(r *bufio.Reader) (kind string, data []byte, _ error) {
	id, kind := e.LastID, MessageEvent
	var overlong error
	for {
		line, err := ReadLine(r, e.Limit+len("data: "))
		switch {
		case errors.Is(err, io.EOF) && len(line) == 0 && kind == MessageEvent && bytes.HasSuffix(data, []byte("}")):
			return kind, data, overlong // some servers leave out the blank line after their last event
		case err != nil && !errors.Is(err, ErrOverlong):
			return "", nil, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "":
			if len(line) > 0 {
				continue // a comment
			}
			if e.LastID = id; kind != "" && len(bytes.TrimSpace(data)) > 0 {
				return kind, data, overlong
			}
			kind, data, overlong = MessageEvent, nil, nil
		case "data":
			if data != nil {
				value = append(append(data, '\n'), value...)
			}
			if data = value; len(data) > e.Limit || cmp.Or(overlong, err) != nil {
				data, overlong = ends(data), ErrOverlong
			}
		case "event":
			switch string(value) {
			case "", MessageEvent:
				kind = MessageEvent
			case EndpointEvent:
				kind = EndpointEvent
			default:
				kind = ""
			}
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}
