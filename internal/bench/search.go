package main

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// labelled is a set of tools, and of queries with the tools that each needs.
type labelled struct {
	name    string
	tools   []jsontext.Value
	queries []labelledQuery
}

type labelledQuery struct {
	Query string   `json:"query"`
	Tools []string `json:"tools"`
}

func readLines[T any](path string) (all []T, _ error) {
	text, err := os.ReadFile(path)
	for dec := jsontext.NewDecoder(bytes.NewReader(text)); err == nil; {
		var one T
		if err = json.UnmarshalDecode(dec, &one); err == nil {
			all = append(all, one)
		} else if errors.Is(err, io.EOF) {
			return all, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

// measureSearch takes each NAME-tools.jsonl in data with its NAME-queries.jsonl. The largest set also makes the large catalogs.
func measureSearch(binary, data, dir string, only *regexp.Regexp) error {
	paths, _ := filepath.Glob(filepath.Join(data, "*-tools.jsonl"))
	if paths == nil {
		return fmt.Errorf("%s has no file named NAME-tools.jsonl", data)
	}
	var largest labelled
	for _, path := range paths {
		stem := strings.TrimSuffix(path, "-tools.jsonl")
		tools, err := readLines[jsontext.Value](path)
		queries, queriesErr := readLines[labelledQuery](stem + "-queries.jsonl")
		set := labelled{filepath.Base(stem), tools, queries}
		if err = errors.Join(err, queriesErr); err == nil && only.MatchString("recall") {
			err = withCatalog(binary, dir, [][]jsontext.Value{tools}, set.recall)
		}
		if err != nil {
			return err
		} else if len(tools) > len(largest.tools) {
			largest = set
		}
	}
	var err error
	for _, size := range [][2]int{{1, 10_000}, {200, 50}, {200, 500}} {
		if err == nil && only.MatchString("speed") {
			err = withCatalog(binary, dir, largest.spread(size[0], size[1]), largest.speed)
		}
	}
	if err != nil || !only.MatchString("size") {
		return err
	}
	return withCatalog(binary, dir, largest.spread(20, 50), listSizes)
}

// spread fills so many servers with so many tools each, and gives those that it repeats other names.
func (set labelled) spread(servers, each int) [][]jsontext.Value {
	var all []jsontext.Value
	for i := range servers * each {
		tool := set.tools[i%len(set.tools)]
		if round := i / len(set.tools); round > 0 {
			tool = toolName.ReplaceAll(tool, []byte("${1}_v"+strconv.Itoa(round)))
		}
		all = append(all, tool)
	}
	return slices.Collect(slices.Chunk(all, each))
}

var toolName = regexp.MustCompile(`^(\{\s*"name":\s*"[^"]*)`)

// catalog is a gateway in front of servers that list given tools, and a client of it.
type catalog struct {
	*client
	mu      sync.Mutex
	servers [][]jsontext.Value
	changed chan struct{} // has the first server announce a change
}

func (c *catalog) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	var r request
	n, _ := strconv.Atoi(strings.TrimPrefix(hr.URL.Path, "/"))
	switch body, _ := io.ReadAll(hr.Body); {
	case hr.Method == http.MethodGet && n == 0:
		w.Header().Set("Content-Type", "text/event-stream")
		for sendEvent(w, ""); ; {
			select {
			case <-c.changed:
				sendEvent(w, `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
			case <-hr.Context().Done():
				return
			}
		}
	case json.Unmarshal(body, &r) == nil && r.Method == "tools/list":
		c.mu.Lock()
		defer c.mu.Unlock()
		tools, _ := json.Marshal(c.servers[n])
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":%s}}`, r.ID, tools)
	default:
		hr.Body = io.NopCloser(bytes.NewReader(body))
		answerHTTP(w, hr)
	}
}

func withCatalog(binary, dir string, servers [][]jsontext.Value, measure func(*catalog) error) error {
	c := &catalog{servers: servers, changed: make(chan struct{})}
	upstream := httptest.NewServer(c)
	defer upstream.Close()
	dir, err := os.MkdirTemp(dir, "search-")
	s := &stage{binary: binary, config: filepath.Join(dir, "gateway.yaml")}
	defer s.close()
	config := `listen: 127.0.0.1:0
dataDir: data
roles: {user: {allow: [{servers: ["*"]}], deny: [{servers: ["*"], tools: ["never_*"]}]}}
profiles: {all: {servers: ["*"]}, search: {servers: ["*"], expose: search}, omni: {servers: ["*"], expose: omni}}
mcpServers:
`
	for i := range servers {
		config += fmt.Sprintf("  s%d: {url: %s/%[1]d, protocol: legacy, refreshInterval: 1h}\n", i, upstream.URL)
	}
	if err = errors.Join(err, os.WriteFile(s.config, []byte(config), 0o600)); err != nil {
		return err
	}
	gateway, err := s.start(context.Background(), binary, "serve", "-c", s.config)
	if err != nil {
		return err
	}
	_, err = output(binary, "probe", "--wait", "1m", "http://"+gateway.address)
	tokens, tokenErr := s.users()
	if err = errors.Join(err, tokenErr); err == nil {
		c.client, err = target{processes: processes{gateway}, tool: "discover_tools", tokens: tokens}.dial(modern)
	}
	if err != nil {
		return err
	}
	defer c.close()
	c.path = "/mcp/search"
	return measure(c)
}

// discover returns the names of the first five tools for a query, as the gateway shows them.
func (c *catalog) discover(query string) (names []string, _ error) {
	quoted, _ := json.Marshal(query)
	var answer struct {
		Result struct {
			Content struct {
				Tools []struct {
					Name string `json:"name"`
				} `json:"tools"`
			} `json:"structuredContent"`
		} `json:"result"`
	}
	err := c.request("tools/call", `"name":"discover_tools","arguments":{"limit":5,"query":`+string(quoted)+`}`, "")
	if err = errors.Join(c.expect(err, `"structuredContent":{"tools"`, 1), json.Unmarshal(c.body.Bytes(), &answer)); err != nil {
		return nil, err
	}
	for _, tool := range answer.Result.Content.Tools {
		names = append(names, tool.Name)
	}
	return names, nil
}

func (set labelled) recall(c *catalog) error {
	sum, shown := 0.0, map[string]string{}
	for _, q := range set.queries {
		found, err := c.discover(q.Query)
		for _, wanted := range q.Tools {
			if err == nil && shown[wanted] == "" {
				shown[wanted], err = c.shownName(wanted)
			}
			if slices.Contains(found, shown[wanted]) {
				sum += 1 / float64(len(q.Tools))
			}
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("%s: %d tools, %d queries, recall@5 %.4f\n", set.name, len(set.tools), len(set.queries), sum/float64(len(set.queries)))
	return nil
}

// shownName asks what the gateway calls a tool. One that it does not have counts as never found.
func (c *catalog) shownName(own string) (string, error) {
	var answer struct {
		Result struct {
			Tool struct {
				Name string `json:"name"`
			} `json:"structuredContent"`
		} `json:"result"`
	}
	c.tool = "get_tool_schema"
	defer func() { c.tool = "discover_tools" }()
	quoted, _ := json.Marshal(own)
	err := c.request("tools/call", `"name":"get_tool_schema","arguments":{"name":`+string(quoted)+`}`, "")
	err = errors.Join(err, json.Unmarshal(c.body.Bytes(), &answer))
	return answer.Result.Tool.Name, err
}

func (set labelled) speed(c *catalog) error {
	began := time.Now()
	if _, err := c.discover("first"); err != nil {
		return err
	}
	first := time.Since(began)
	before, beforeErr := c.settledCPU()
	var times, changes []float64
	for _, q := range slices.Repeat(set.queries, max(2000/len(set.queries), 1)) {
		began := time.Now()
		if _, err := c.discover(q.Query); err != nil {
			return err
		}
		times = append(times, time.Since(began).Seconds()*1000)
	}
	after, afterErr := c.settledCPU()
	for i := range 5 {
		name := fmt.Sprint("zyxwv", i)
		c.mu.Lock()
		c.servers[0] = append(slices.Clip(c.servers[0]), jsontext.Value(`{"name":"`+name+`","inputSchema":{"type":"object"}}`))
		c.mu.Unlock()
		began := time.Now()
		c.changed <- struct{}{}
		for found := []string(nil); !slices.Contains(found, "s0__"+name); time.Sleep(5 * time.Millisecond) {
			var err error
			if found, err = c.discover("find " + name); err != nil || time.Since(began) > time.Minute {
				return errors.Join(errors.New("a new tool is not found"), err)
			}
		}
		changes = append(changes, time.Since(began).Seconds()*1000)
		time.Sleep(200 * time.Millisecond)
	}
	fmt.Printf("%d servers of %d tools: first search %d ms; then a median of %.2f ms, and %.2f ms of CPU on average; a change is found after %.0f ms at most; peak %d MiB\n",
		len(c.servers), len(c.servers[0])-len(changes), first.Milliseconds(), median(times), (after-before).Seconds()*1000/float64(len(times)), slices.Max(changes), c.mib("VmHWM"))
	return errors.Join(beforeErr, afterErr)
}

func listSizes(c *catalog) error {
	for _, profile := range []string{"all", "search", "omni"} {
		c.path = "/mcp/" + profile
		if err := c.expect(c.request("tools/list", `"cursor":""`, ""), `"tools":[`, 1); err != nil {
			return err
		}
		fmt.Printf("tools/list of 1,000 tools with expose: %s: %d bytes\n", profile, c.body.Len())
	}
	return nil
}
