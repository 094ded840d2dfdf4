package transport

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

// detach has write finish a response that has begun and that closes its connection. If it
// can, it takes the connection from net/http and returns at once: for a stream that is
// silent for hours, that frees 10 KiB of buffers and a large stack. It calls gone if the client leaves.
func detach(w http.ResponseWriter, r *http.Request, gone func(), write func(http.ResponseWriter)) {
	controller := http.NewResponseController(w)
	_ = controller.Flush() // the next write fails too
	conn, _, err := controller.Hijack()
	if err != nil {
		defer context.AfterFunc(r.Context(), gone)()
		write(w)
		return
	}
	d := &detached{Conn: conn, chunked: r.ProtoAtLeast(1, 1)}
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		gone()
	}()
	go func() {
		defer conn.Close()
		if write(d); d.chunked {
			_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
			_, _ = d.buffered().WriteString("0\r\n\r\n")
		}
		_ = d.FlushError()
	}()
}

// detached is the body of such a response. It has a buffer only between a write and a flush.
type detached struct {
	net.Conn
	chunked bool
	buffer  *bufio.Writer
}

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

func (d *detached) buffered() *bufio.Writer {
	if d.buffer == nil {
		d.buffer = writeBuffers.Get().(*bufio.Writer)
		d.buffer.Reset(d.Conn)
	}
	return d.buffer
}

func (d *detached) Write(b []byte) (int, error) {
	var to io.Writer = d.buffered()
	if d.chunked {
		to = httputil.NewChunkedWriter(to)
	}
	return to.Write(b)
}

func (d *detached) FlushError() error {
	err := d.buffered().Flush()
	d.buffer.Reset(nil)
	writeBuffers.Put(d.buffer)
	d.buffer = nil
	return err
}

func (d *detached) Hijack() (net.Conn, *bufio.ReadWriter, error) { return d.Conn, nil, nil }

func (*detached) Header() http.Header { return http.Header{} }

func (*detached) WriteHeader(int) {}
