package wire

import "bytes"

// Response returns the message that answers the request with this id.
func Response(id Value, result Result, err error) *Message {
	if err != nil {
		return &Message{ID: id, Error: AsError(err)}
	}
	return &Message{ID: id, Result: result}
}

// Message returns the notification as a message.
func (n Notification) Message() *Message { return &Message{Method: n.Method, Params: n.Params} }

// envelopeSize is enough for all of a message but its id, method and body.
const envelopeSize = 64

// Bytes returns the message as JSON.
func (m *Message) Bytes() []byte {
	b, body := m.open(make([]byte, 0, envelopeSize+len(m.ID)+len(m.Method)+m.Params.Size()+m.Result.Fields.Size()))
	if body != nil {
		b = body.AppendTo(b)
	}
	return append(b, '}')
}

// Parts returns the message as JSON in pieces, so that a large value need not be
// copied. Small ones are gathered in buffer.
func (m *Message) Parts(buffer []byte) [][]byte {
	const large = 8 << 10
	b, body := m.open(buffer[:0])
	if body == nil {
		return [][]byte{append(b, '}')}
	}
	var parts [][]byte
	b = append(b, '{')
	for i, member := range body {
		if b = appendName(b, i, member.Name); len(member.Value) < large {
			b = append(b, member.Value...)
		} else {
			parts, b = append(parts, b, member.Value), b[len(b):]
		}
	}
	return append(parts, append(b, "}}"...))
}

// open appends all that comes before the message's body, and returns that body.
func (m *Message) open(b []byte) ([]byte, Object) {
	b = append(b, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = append(append(b, `,"id":`...), m.ID...)
	}
	switch {
	case m.Method != "":
		if b = AppendQuote(append(b, `,"method":`...), m.Method); m.Params == nil {
			return b, nil
		}
		return append(b, `,"params":`...), m.Params
	case m.Error != nil:
		return append(b, `,"error":`...), m.Error.object()
	case m.Result.Fields == nil:
		return append(b, `,"result":`...), Object{}
	}
	return append(b, `,"result":`...), m.Result.Fields
}

// Line returns the message as JSON with no line break in it.
func (m *Message) Line() []byte {
	line := m.Bytes()
	// In valid JSON a line break can only be white space between tokens.
	for _, c := range []byte("\n\r") {
		for rest := line; ; {
			i := bytes.IndexByte(rest, c)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return line
}
