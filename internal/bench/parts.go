package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const legacy, modern = "2025-11-25", "2026-07-28"

// parts are the other processes that this binary can be.
var parts = map[string]func(arg string) error{"floor": serveFloor, "upstream": serveUpstream}

func listenAndServe(handler http.Handler) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	return (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// serveFloor is the baseline: a well-tuned proxy that knows nothing of MCP.
func serveFloor(upstream string) error {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.Transport, proxy.BufferPool = &http.Transport{MaxIdleConnsPerHost: 256}, &buffers{}
	return listenAndServe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or a quick answer cuts off the request's body
		proxy.ServeHTTP(w, r)
	}))
}

type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }

const toolCount = 1000

var toolList = sync.OnceValue(func() string {
	const schema = `{"type":"object","required":["text"],"properties":{"text":{"type":"string","description":"What the result repeats."},` +
		`"bytes":{"type":"integer","description":"How much filler follows that text."},` +
		`"steps":{"type":"integer","description":"How many progress notifications come before the result."}}}`
	tools := []string{`{"name":"echo","inputSchema":` + schema + `}`}
	for i := 1; i < toolCount; i++ {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%d","description":"One of many tools that make the list as long as a large company's.","inputSchema":%s}`, i, schema))
	}
	return strings.Join(tools, ",")
})

// filler has the escapes that real results have, one in about twenty bytes.
const fillerLine = `2027-01-01 12:00:00 level=info msg=\"request served\" status=200\n`

var filler = sync.OnceValue(func() string { return strings.Repeat(fillerLine, 1<<19) })

// fill returns up to so many bytes of it.
func fill(size int) string {
	if size == 0 {
		return ""
	}
	return filler()[:size/len(fillerLine)*len(fillerLine)]
}

type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Arguments struct {
			Text  string `json:"text"`
			Bytes int    `json:"bytes"`
			Steps int    `json:"steps"`
		} `json:"arguments"`
		Meta struct {
			Token   jsontext.Value `json:"progressToken"`
			Version string         `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
}

// respond is a server that does as little as it can.
func (r *request) respond(notify func(string)) string {
	arguments, fields := r.Params.Arguments, `"capabilities":{"tools":{}},"protocolVersion":"`+legacy+`","supportedVersions":["`+modern+`"]`
	switch r.Method {
	case "tools/list":
		fields = `"tools":[` + toolList() + `]`
	case "tools/call":
		for step := range arguments.Steps {
			notify(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, r.Params.Meta.Token, step))
		}
		fields = `"content":[{"type":"text","text":"` + arguments.Text + fill(arguments.Bytes) + `"}]`
	}
	if r.Params.Meta.Version == modern {
		fields += `,"resultType":"complete"`
	}
	return `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":{` + fields + `}}`
}

func serveUpstream(transport string) error {
	if transport == "http" {
		paths := http.NewServeMux()
		paths.HandleFunc("/mcp", answerHTTP)
		paths.HandleFunc("/sse", answerSSE)
		paths.HandleFunc("/ws", answerSocket)
		return listenAndServe(paths)
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		answer(lines.Bytes(), func(line string) { fmt.Println(line) })
	}
	return lines.Err()
}

func answer(message []byte, send func(string)) {
	var r request
	if json.Unmarshal(message, &r) == nil && r.ID != nil {
		send(r.respond(send))
	}
}

// inboxes has a channel of messages for each stream of HTTP+SSE.
var inboxes sync.Map

func answerSSE(w http.ResponseWriter, r *http.Request) {
	if inbox, open := inboxes.Load(r.URL.RawQuery); open {
		message, _ := io.ReadAll(r.Body)
		inbox.(chan []byte) <- message
		w.WriteHeader(http.StatusAccepted)
		return
	}
	id, inbox := rand.Text(), make(chan []byte, 100)
	inboxes.Store(id, inbox)
	defer inboxes.Delete(id)
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "event: endpoint\n")
	for sendEvent(w, "/sse?"+id); ; {
		select {
		case message := <-inbox:
			answer(message, func(data string) { sendEvent(w, data) })
		case <-r.Context().Done():
			return
		}
	}
}

func sendEvent(w http.ResponseWriter, data string) {
	_, _ = io.WriteString(w, "data: "+data+"\n\n")
	_ = http.NewResponseController(w).Flush()
}

func answerSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mcp"}})
	for err == nil {
		var message []byte
		_, message, err = conn.Read(context.Background())
		answer(message, func(text string) { _ = conn.Write(context.Background(), websocket.MessageText, []byte(text)) })
	}
}

func answerHTTP(w http.ResponseWriter, hr *http.Request) {
	var r request
	switch body, _ := io.ReadAll(hr.Body); {
	case json.Unmarshal(body, &r) != nil:
		w.WriteHeader(http.StatusMethodNotAllowed) // GET and DELETE
	case r.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case r.Params.Arguments.Steps > 0:
		w.Header().Set("Content-Type", "text/event-stream")
		answer(body, func(data string) { sendEvent(w, data) })
	default:
		response := r.respond(nil)
		if r.Method == "initialize" {
			w.Header().Set("Mcp-Session-Id", rand.Text())
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(response)))
		_, _ = io.WriteString(w, response)
	}
}
