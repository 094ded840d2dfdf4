package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// target is an endpoint under load. Each request goes to the next of its processes.
type target struct {
	processes
	tool      string
	transport string   // empty for Streamable HTTP
	tokens    []string // which are shared out among the clients
}

func (t target) dial(version string) (*client, error) {
	c := &client{target: t, version: version, path: "/mcp"}
	if t.tokens != nil {
		c.token = t.tokens[0]
	}
	for _, p := range t.processes {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.address)
		if err != nil {
			c.close()
			return nil, err
		}
		c.conns = append(c.conns, connection{conn, bufio.NewReaderSize(conn, 64<<10)})
	}
	return c, nil
}

// cost is what one operation takes.
type cost struct {
	cpu, bridges float64 // in microseconds, of the target and of the processes of gateway connect
	commands     float64 // of Redis
}

func (w workload) measure(s *stage, t target, length time.Duration) (_ cost, err error) {
	clients, bridges := make([]*client, w.clients), processes{}
	for i := range clients {
		if clients[i], err = t.dial(w.client); err != nil {
			return cost{}, err
		}
		defer clients[i].close()
		defer clients[i].endSessions()
		for user := i; user < max(len(t.tokens), len(clients)); user += len(clients) {
			if err := clients[i].addUser(user); err != nil {
				return cost{}, err
			}
		}
		if clients[i].bridge != nil {
			bridges = append(bridges, clients[i].bridge)
		}
		// Each user's first call at a replica checks their token, opens their link and lists for them.
		for range len(clients[i].users) * len(t.processes) {
			if err := w.operate(clients[i]); err != nil {
				return cost{}, err
			}
		}
	}
	_, warmErr := w.drive(clients, length/5)
	before, beforeErr := t.settledCPU()
	commandsBefore := s.commands()
	bridgesBefore, _ := bridges.cpu()
	operations, err := w.drive(clients, length)
	after, afterErr := t.settledCPU()
	n := float64(operations)
	bridgesAfter, bridgesErr := bridges.cpu()
	return cost{float64((after - before).Microseconds()) / n, float64((bridgesAfter - bridgesBefore).Microseconds()) / n, float64(s.commands()-commandsBefore) / n},
		errors.Join(warmErr, beforeErr, err, afterErr, bridgesErr)
}

func (w workload) drive(clients []*client, length time.Duration) (int64, error) {
	var done atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(length)
	for _, c := range clients {
		group.Go(func() error {
			for ; time.Now().Before(end); done.Add(1) {
				if err := w.operate(c); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return done.Load(), err
}

// operate runs one operation, and checks its answer.
func (w workload) operate(c *client) error {
	if len(c.users) > 1 {
		c.identity = c.users[c.lastID%len(c.users)]
	}
	if c.transport == "openai" {
		return w.operateOpenAI(c)
	} else if w.list {
		return c.expect(c.request("tools/list", "", ""), `"inputSchema"`, toolCount)
	}
	if w.reconnect {
		if err := errors.Join(c.send(http.MethodDelete, "", ""), c.open()); err != nil {
			return err
		}
	}
	text, meta := fmt.Sprintf("call %d of %p.", c.lastID, c), ""
	if w.cached {
		text = "the same call."
	}
	if w.steps > 0 {
		meta = `"progressToken":"p"`
	}
	large := ""
	if w.argument > 0 {
		large = `,"large":"` + fill(w.argument) + `"`
	}
	err := c.request("tools/call", fmt.Sprintf(`"name":%q,"arguments":{"text":%q,"bytes":%d,"steps":%d%s}`, c.tool, text, w.bytes, w.steps, large), meta)
	if err == nil && c.body.Len() < w.bytes-len(fillerLine) {
		err = errors.New("the result is too short")
	}
	if w.steps > 0 {
		err = c.expect(err, "notifications/progress", w.steps)
	}
	return c.expect(err, text, 1)
}

// client writes its requests by hand, to leave the processors to the target.
type client struct {
	target
	identity
	users   []identity // that take turns
	version string
	path    string
	carrier *carrier // nil for Streamable HTTP
	bridge  *process
	conns   []connection
	turn    int
	body    bytes.Buffer // of the last response
	lastID  int
}

type identity struct{ token, session string }

func (c *client) addUser(n int) error {
	if len(c.tokens) > 0 {
		c.token = c.tokens[n%len(c.tokens)]
	}
	err := c.open()
	c.users = append(c.users, c.identity)
	return err
}

// endSessions leaves the next measurement a target with no more users than this one had.
func (c *client) endSessions() {
	for _, c.identity = range c.users {
		if c.session != "" {
			_ = c.send(http.MethodDelete, "", "")
		}
	}
}

type connection struct {
	net.Conn
	reader *bufio.Reader
}

func (c *client) close() {
	if c.carrier != nil && c.carrier.close != nil {
		c.carrier.close()
	}
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}

func (c *client) expect(err error, text string, times int) error {
	if err == nil && bytes.Count(c.body.Bytes(), []byte(text)) != times {
		return fmt.Errorf("expected %d of %q in %.300s", times, text, c.body.Bytes())
	}
	return err
}

func (c *client) open() error {
	if c.session = ""; c.version == modern || c.transport == "openai" {
		return nil
	} else if c.transport != "" {
		if err := c.connect(); err != nil {
			return err
		}
	}
	if err := c.request("initialize", `"protocolVersion":"`+legacy+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}`, ""); err != nil {
		return err
	}
	const initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	if c.carrier != nil {
		return c.exchange(initialized, false)
	}
	return c.send(http.MethodPost, "", initialized)
}

func (c *client) request(method, params, meta string) error {
	headers := ""
	if c.version == modern {
		headers = "Mcp-Method: " + method + "\r\nMcp-Name: " + c.tool + "\r\n"
		meta = `"io.modelcontextprotocol/protocolVersion":"` + modern + `","io.modelcontextprotocol/clientCapabilities":{},` +
			`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}`
	}
	if meta != "" {
		params += `,"_meta":{` + meta + `}`
	}
	c.lastID++
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, c.lastID, method, params)
	if c.carrier != nil {
		return c.exchange(message, true)
	}
	return c.send(http.MethodPost, headers, message)
}

func (c *client) begin(verb, headers, body string) (*http.Response, error) {
	c.turn = (c.turn + 1) % len(c.conns)
	conn := c.conns[c.turn]
	if c.token != "" {
		headers += "Authorization: Bearer " + c.token + "\r\n"
	}
	if c.session != "" {
		headers += "Mcp-Session-Id: " + c.session + "\r\n"
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	const format = "%s %s HTTP/1.1\r\nHost: %s\r\nAccept: application/json, text/event-stream\r\nContent-Type: application/json\r\n" +
		"Mcp-Protocol-Version: %s\r\nContent-Length: %d\r\n%s\r\n%s"
	if _, err := fmt.Fprintf(conn, format, verb, c.path, c.processes[c.turn].address, c.version, len(body), headers, body); err != nil {
		return nil, err
	}
	return http.ReadResponse(conn.reader, nil)
}

func (c *client) send(verb, headers, body string) error {
	resp, err := c.begin(verb, headers, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
		c.session = id
	}
	c.body.Reset()
	if _, err = c.body.ReadFrom(resp.Body); err == nil && resp.StatusCode >= http.StatusBadRequest && verb == http.MethodPost {
		err = fmt.Errorf("HTTP %d: %.300s", resp.StatusCode, c.body.Bytes())
	}
	return err
}
