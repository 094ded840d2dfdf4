package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// raw is a connection on which a test writes HTTP by hand, as slowly as it likes.
type raw struct{ net.Conn }

func (d *daemon) raw() raw {
	conn := must(net.Dial("tcp", hostIn(d.url)))
	d.t.Cleanup(func() { _ = conn.Close() })
	return raw{conn}
}

// head sends that of a modern client's call. length is a header, such as Content-Length: 5.
func (c raw) head(token, tool, length string) raw {
	_, _ = fmt.Fprintf(c, "POST /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nAccept: application/json\r\n"+
		"Mcp-Protocol-Version: %s\r\nMcp-Method: tools/call\r\nMcp-Name: %s\r\n%s\r\n\r\n", c.RemoteAddr(), token, modern, tool, length)
	return c
}

// status returns that of the response, or 0 if none comes in time.
func (c raw) status(within time.Duration) int {
	_ = c.SetReadDeadline(time.Now().Add(within))
	resp, err := http.ReadResponse(bufio.NewReaderSize(c, 16), nil)
	if err != nil {
		return 0
	}
	return resp.StatusCode
}

func contentLength(n int) string { return fmt.Sprint("Content-Length: ", n) }

// All that is sent and asked for here comes to about 2 GB.
func TestFloodsAreRefusedWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	d := configure(t, "limits: {messageSize: 8MiB, messageMemory: 32MiB}\nmcpServers: {up: {%s}, child: {%s}}", upstream(t, "http "+modern, puppet.Options{}), child(puppet.Options{}))
	d.binary = plainBinary
	d.launch().started()
	hog, normal, filler := d.connect(modern, "hog"), d.connect(legacy, "normal"), []byte(strings.Repeat("x", 8*mib))
	many := func(n int, do func(i int)) func() {
		return func() {
			var all sync.WaitGroup
			for i := range n {
				all.Go(func() { do(i) })
			}
			all.Wait()
		}
	}
	var noRoom atomic.Int32
	var slowest time.Duration
	meanwhile(t, func() {
		defer func(began time.Time) { slowest = max(slowest, time.Since(began)) }(time.Now())
		equal(t, "the answer", normal.call("up__run", puppet.Script{Say: "small"}).text(), "small")
		normal.call("child__run", args("large", string(filler[:mib/4]), "bytes", mib/4)).ok()
	},
		many(100, func(int) {
			equal(t, "an oversized request", d.raw().head(hog.token, "up__run", contentLength(9*mib)).status(patience), http.StatusRequestEntityTooLarge)
		}),
		many(100, func(int) {
			hog.call("up__run", `{"a":`+strings.Repeat("[", 2000)+strings.Repeat("]", 2000)+"}").fails(http.StatusBadRequest, -31429, "messageDepth")
		}),
		many(200, func(i int) { // large, and never finished
			c := d.raw().head(hog.token, "up__run", []string{contentLength(8 * mib), fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x", 8*mib)}[i%2])
			go func() { _, _ = c.Write(filler[:7*mib]) }()
			if c.status(10*time.Second) == http.StatusTooManyRequests {
				noRoom.Add(1)
			}
		}),
		many(100, func(int) { // slow, and with no right to be there
			equal(t, "a stranger's request", d.raw().head("wrong", "up__run", contentLength(1000)).status(patience), http.StatusUnauthorized)
		}),
		many(60, func(i int) { // large results that are never read
			tool := []string{"up__run", "child__run"}[i%2]
			call := hog.message("", "tools/call", toolParams(tool, puppet.Script{Bytes: 7 * mib}))
			_, _ = d.raw().head(hog.token, tool, contentLength(len(call))).Write([]byte(call))
		}),
	)
	equal(t, "whether nearly all large requests were refused", noRoom.Load() > 190, true)
	t.Logf("peak: %d MiB; the normal client's slowest pair of calls: %v", d.peakMiB(), slowest)
	equal(t, "whether the gateway has stayed small", d.peakMiB() < 350, true)
}

func TestConnectionsWithNoCredentialGiveWay(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {m: {memory: {}}}")
	c := d.connect(modern, "ada")
	call := c.message("", "tools/call", toolParams("m__read", "{}"))
	known, oldest := d.raw(), d.raw()
	send := func(conn raw) {
		_, _ = conn.head(c.token, "m__read", contentLength(len(call))).Write([]byte(call))
		resp := must(http.ReadResponse(bufio.NewReader(conn), nil))
		equal(t, "the status", resp.StatusCode, http.StatusOK)
		_ = resp.Body.Close()
	}
	send(known)
	for range 1100 {
		_, _ = d.raw().Write([]byte("POST /mcp HTTP/1.1\r\nHost: slow"))
	}
	send(d.raw())
	send(known)
	_ = oldest.SetReadDeadline(time.Now().Add(time.Second))
	_, err := oldest.Read(make([]byte, 1))
	contains(t, fmt.Sprint(err), "EOF")
}
