package frame

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

// FuzzFrames holds that what is read does not depend on how the bytes come, and stays within its limit.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\ufeffid: 1\r\nretry: 5\ndata: {\"jsonrpc\":\"2.0\",\"id\":7,\ndata: \"result\":{}}\n\n: note\nevent: endpoint\ndata: /a\n\ndata: {}"), uint8(40))
	f.Fuzz(func(t *testing.T, text []byte, limit uint8) {
		read := func(source func() io.Reader, size int) (all []string) {
			events := &Events{Limit: int(limit)}
			for _, next := range []func(*bufio.Reader) ([]byte, error){
				func(r *bufio.Reader) ([]byte, error) { return ReadLine(r, int(limit)) },
				func(r *bufio.Reader) ([]byte, error) {
					_, data, err := events.Next(r)
					return data, err
				},
			} {
				for r, err := bufio.NewReaderSize(source(), size), error(nil); !errors.Is(err, io.EOF); {
					var data []byte
					if data, err = next(r); errors.Is(err, ErrOverlong) {
						data = nil // its ends may be cut anywhere
					} else if len(data) > int(limit) {
						t.Fatalf("%q is past the limit", data)
					}
					all = append(all, fmt.Sprint(string(data), err))
				}
			}
			return all
		}
		whole, bytewise := read(func() io.Reader { return bytes.NewReader(text) }, 4096), read(func() io.Reader { return iotest.OneByteReader(bytes.NewReader(text)) }, 16)
		if !slices.Equal(whole, bytewise) {
			t.Fatalf("%q, but byte by byte %q", whole, bytewise)
		}
		for _, id := range [][]byte{RequestID(text), ResponseID(text)} {
			if !bytes.Contains(text, id) {
				t.Fatalf("the id %q is not in the text", id)
			}
		}
	})
}
