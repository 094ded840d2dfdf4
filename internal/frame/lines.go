// Package frame finds the messages in a stream of bytes: lines, server-sent events, or WebSocket
// messages. One that is too long costs no more memory than the limit, and does not end its stream.
package frame

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
)

// ErrOverlong comes with only the two ends of a message, in which [RequestID] or [ResponseID] may find its id.
var ErrOverlong = errors.New("the message is too long")

// endSize is how much of each end is kept.
const endSize = 256

func ends(text []byte) []byte {
	if len(text) <= 2*endSize {
		return text
	}
	return slices.Concat(text[:endSize], text[len(text)-endSize:])
}

// ReadLine returns the next line, without its line end or a byte-order mark, in memory of its own.
func ReadLine(r *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for overlong := false; ; {
		part, err := r.ReadSlice('\n')
		if len(line) > 0 && len(part) > cap(line)-len(line) {
			line = slices.Grow(line, max(len(part), len(line))) // append would grow it by only a quarter
		}
		line = append(line, part...)
		if overlong = overlong || len(line) > limit+len("\r\n"); overlong {
			line = ends(line)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if line = bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), []byte("\ufeff")); overlong || len(line) > limit {
			return ends(line), ErrOverlong
		}
		return line, err
	}
}
