package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"

	"github.com/coder/websocket"
)

// carrier takes a client's messages over another transport than Streamable HTTP.
type carrier struct {
	send func(message string) error
	// receive adds the next messages to the client's body.
	receive func() error
	close   func()
}

// exchange sends a message, and for a request reads up to its response.
func (c *client) exchange(message string, isRequest bool) error {
	err := c.carrier.send(message)
	c.body.Reset()
	for from, wanted := 0, fmt.Appendf(nil, `"id":%d,`, c.lastID); err == nil && isRequest && !bytes.Contains(c.body.Bytes()[from:], wanted); {
		from = c.body.Len()
		err = c.carrier.receive()
	}
	return err
}

func (c *client) connect() (err error) {
	base, header := "http://"+c.processes[0].address, http.Header{"Authorization": {"Bearer " + c.token}}
	post := func(message string) error { return c.send(http.MethodPost, "", message) }
	switch c.carrier = new(carrier); c.transport {
	case "sse":
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, base+"/sse", nil)
		req.Header = header
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		c.carrier = &carrier{post, c.lineReader(resp.Body), func() { _ = resp.Body.Close() }}
		if err = errors.Join(c.carrier.receive(), c.carrier.receive()); err == nil {
			_, err = fmt.Sscanf(c.body.String(), "event: endpoint\ndata: %s", &c.path)
		}
		return err
	case "poll":
		c.path, c.carrier = "/poll", &carrier{post, c.poller(), func() {}}
	case "ws":
		conn, _, err := websocket.Dial(context.Background(), base+"/ws", &websocket.DialOptions{Subprotocols: []string{"mcp"}, HTTPHeader: header})
		if err != nil {
			return err
		}
		conn.SetReadLimit(-1)
		c.carrier.close = func() { _ = conn.CloseNow() }
		c.carrier.send = func(message string) error {
			return conn.Write(context.Background(), websocket.MessageText, []byte(message))
		}
		c.carrier.receive = func() error {
			_, r, err := conn.Reader(context.Background())
			if err == nil {
				_, err = c.body.ReadFrom(r)
			}
			return err
		}
	case "stdio":
		cmd := exec.CommandContext(context.Background(), c.processes[0].cmd.Path, "connect", base)
		cmd.Env, cmd.Stderr = append(os.Environ(), "GATEWAY_TOKEN="+c.token), os.Stderr
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		c.bridge = &process{cmd: cmd}
		c.carrier.send = func(message string) error {
			_, err := io.WriteString(in, message+"\n")
			return err
		}
		c.carrier.receive, c.carrier.close = c.lineReader(out), func() { _, _ = in.Close(), cmd.Wait() }
		return errors.Join(inErr, outErr, cmd.Start())
	}
	return nil
}

func (c *client) lineReader(from io.Reader) func() error {
	lines := bufio.NewReaderSize(from, 64<<10)
	return func() error {
		for {
			part, err := lines.ReadSlice('\n')
			if c.body.Write(part); !errors.Is(err, bufio.ErrBufferFull) {
				return err
			}
		}
	}
}

func (c *client) poller() func() error {
	seq := 0
	return func() error {
		c.path = "/poll?seq=" + strconv.Itoa(seq)
		resp, err := c.begin(http.MethodGet, "", "")
		if c.path = "/poll"; err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = c.body.ReadFrom(resp.Body); err == nil {
			_, err = fmt.Sscanf(string(c.body.Bytes()[bytes.LastIndexByte(c.body.Bytes(), ':')+1:]), "%d}", &seq)
		}
		return err
	}
}

// operateOpenAI is [workload.operate] for an agent that does not speak MCP.
func (w workload) operateOpenAI(c *client) error {
	if c.lastID++; w.list {
		c.path = "/v1/tools"
		return c.expect(c.send(http.MethodGet, "", ""), `"parameters"`, toolCount)
	}
	c.path = "/v1/tools/call"
	text := fmt.Sprintf("call %d of %p.", c.lastID, c)
	arguments := fmt.Sprintf(`{"text":%q,"bytes":%d}`, text, w.bytes)
	return c.expect(c.send(http.MethodPost, "", fmt.Sprintf(`{"tool_calls":[{"id":"1","function":{"name":%q,"arguments":%q}}]}`, c.tool, arguments)), text, 1)
}
