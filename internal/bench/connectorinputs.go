package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver
	_ "modernc.org/sqlite"             // likewise

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

// prose returns so many bytes of words, a few of which are common and most rare.
func prose(seed uint64, size int) string {
	random := rand.New(rand.NewPCG(seed, 1))
	ranks := rand.NewZipf(random, 1.1, 2, 50_000)
	var text strings.Builder
	for n := 1; text.Len() < size; n++ {
		for rank := ranks.Uint64() + 30; rank > 0; rank /= 25 {
			text.WriteString([]string{"b", "d", "k", "m", "t"}[rank%5] + []string{"a", "e", "i", "o", "u"}[rank/5%5])
		}
		text.WriteString(map[bool]string{false: " ", true: ".\n"}[n%12 == 0])
	}
	return text.String()
}

// writePages writes so many files of Markdown, each with four sections in 4 KB.
func writePages(dir string, pages int) (err error) {
	for i := 0; i < pages && err == nil; i++ {
		text, folder := "", filepath.Join(dir, strconv.Itoa(i/100))
		for part := range uint64(4) {
			text += "## " + prose(uint64(i)*8+part, 20) + "\n\n" + prose(uint64(i)*8+4+part, 1000) + "\n\n"
		}
		err = errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".md")), []byte(text), 0o600))
	}
	return err
}

// site serves JSON and HTML of the size that the query asks for.
func (s *stage) site() string {
	bodies := map[string]string{}
	for _, size := range []int{200, 10_000, 1_000_000} {
		row := `{"id":12345,"title":"` + strings.ReplaceAll(prose(1, 120), "\n", " ") + `"}`
		bodies[fmt.Sprint("application/json", size)] = "[" + strings.Repeat(row+",", size/len(row)) + row + "]"
		part := "<h2>" + prose(2, 30) + `</h2><div class="text"><p>` + prose(3, 300) + `<a href="/more">more</a></p><ul><li><b>one</b></li><li>two</li></ul></div>`
		bodies[fmt.Sprint("text/html", size)] = "<!doctype html><title>A page</title>" + strings.Repeat(part, size/len(part)+1)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		kind := map[bool]string{false: "application/json", true: "text/html"}[r.URL.Path == "/page"]
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, bodies[kind+r.URL.Query().Get("size")])
	}))
	s.Cleanup(server.Close)
	return server.URL
}

const orders = `CREATE TABLE digits (d int); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE orders (id bigint PRIMARY KEY, total decimal(12, 2), day date, note varchar(200));
INSERT INTO orders SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d, 19.95, '2027-01-02', 'Leave it with the neighbour on the second floor, who is at home all day'
FROM digits a, digits b, digits c, digits e, digits f;`

func databaseConnector(name, placeholder string, open func(s *stage, dir string) (*sql.DB, string, error)) connector {
	return connector{"database: " + name, func(s *stage, dir string) (string, error) {
		db, url, err := open(s, dir)
		if err == nil {
			defer db.Close()
			_, err = db.ExecContext(context.Background(), orders)
		}
		return fmt.Sprintf("database: {url: %q, maxRows: 10000, maxBytes: 2MiB}", url), err
	}, []connectorCall{
		{"one row by its key", "query", `{"sql":"SELECT * FROM orders WHERE id = ` + placeholder + `","params":[4711]}`, "neighbour"},
		{"10,000 rows", "query", `{"sql":"SELECT * FROM orders WHERE id < 10000"}`, `rowCount\":10000`},
		{"100,000 rows, cut at 10,000", "query", `{"sql":"SELECT * FROM orders"}`, "truncated"},
	}}
}

func knowledgeConnector(name string, pages int) connector {
	return connector{"knowledge: " + name, func(_ *stage, dir string) (string, error) {
		return "knowledge: {folder: input}", writePages(dir, pages)
	}, []connectorCall{{"search", "search", `{"query":` + quote(strings.ReplaceAll(prose(5, 40), "\n", " ")) + `}`, "Source: kb:"}}}
}

// siteMark stands in the arguments of a call for the address of [stage.site].
const siteMark = "SITE"

var connectors = []connector{
	{"openapi", func(s *stage, dir string) (string, error) {
		const spec = `{"openapi":"3.1.0","paths":{"/items/{id}":{"parameters":[{"name":"size","in":"query"}],"get":{"operationId":"get"},
			"put":{"operationId":"put","requestBody":{"content":{"application/json":{"schema":{"properties":{"text":{"type":"string"}}}}}}}}}}`
		return "openapi: {spec: input/api.json, baseUrl: '" + s.site() + "'}", os.WriteFile(filepath.Join(dir, "api.json"), []byte(spec), 0o600)
	}, []connectorCall{
		{"small GET", "get", `{"id":"a","size":"200"}`, "12345"},
		{"1 MB response", "get", `{"id":"a","size":"1000000"}`, "12345"},
		{"1 MB body", "put", `{"id":"a","size":"200","text":` + quote(prose(4, 1_000_000)) + `}`, "12345"},
	}},
	{"openapi: GitHub's description", func(s *stage, _ string) (string, error) {
		path, _ := filepath.Abs("internal/e2e/node/node_modules/@octokit/openapi/generated/api.github.com.json")
		if _, err := os.Stat(path); err != nil {
			return "", errors.New("this needs: npm ci --prefix internal/e2e/node")
		}
		return fmt.Sprintf("openapi: {spec: %q, baseUrl: '%s'}", path, s.site()), nil
	}, nil},
	databaseConnector("PostgreSQL", "$1", func(s *stage, _ string) (*sql.DB, string, error) {
		url := backing.StartPostgres(s).URL
		db, err := sql.Open("pgx", url)
		return db, strings.Replace(url, "gateway:", "reader:", 1), errors.Join(err, backing.Exec(url, "CREATE ROLE reader LOGIN PASSWORD '"+backing.Password+"' IN ROLE pg_read_all_data"))
	}),
	databaseConnector("MariaDB", "?", func(s *stage, _ string) (*sql.DB, string, error) {
		server := backing.StartMySQL(s)
		return server.Root, server.Account("reader", "SELECT ON shop.*"), nil
	}),
	databaseConnector("SQLite", "?", func(_ *stage, dir string) (*sql.DB, string, error) {
		db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
		return db, "sqlite:input/shop.db", err
	}),
	knowledgeConnector("100 pages", 100),
	knowledgeConnector("10,000 pages", 10_000),
	{"files", func(_ *stage, dir string) (string, error) {
		return "files: {folders: {f: input}}", errors.Join(writePages(filepath.Join(dir, "pages"), 10_000), os.WriteFile(filepath.Join(dir, "large"), []byte(prose(6, 1_000_000)), 0o600))
	}, []connectorCall{
		{"read 4 KB", "read", `{"path":"f/pages/0/0.md"}`, "## "},
		{"read 1 MB", "read", `{"path":"f/large","length":2000000}`, `.\n`},
		{"search 10,000 files", "search", `{"query":"nowhere","path":"f/pages"}`, "No line"},
	}},
	{"web", func(s *stage, _ string) (string, error) {
		s.siteURL = s.site()
		return "web: {hosts: ['" + strings.TrimPrefix(s.siteURL, "http://") + "']}", nil
	}, []connectorCall{
		{"page of 10 KB", "http_request", `{"url":"` + siteMark + `/page?size=10000"}`, "**one**"},
		{"page of 1 MB", "http_request", `{"url":"` + siteMark + `/page?size=1000000","length":2000000}`, "**one**"},
	}},
	{"memory", func(*stage, string) (string, error) { return "memory: {}", nil }, []connectorCall{
		{"save 100 bytes", "save", `{"name":"small","text":` + quote(prose(7, 100)) + `}`, "Saved"},
		{"read them", "read", `{"name":"small"}`, `.\n`},
		{"save 1 MB", "save", `{"name":"large","text":` + quote(prose(8, 1_000_000)) + `}`, "Saved"},
		{"read it", "read", `{"name":"large","length":2000000}`, `.\n`},
	}},
	{"code", func(s *stage, dir string) (string, error) {
		const spec = `{"openapi":"3.1.0","paths":{"/":{"get":{"operationId":"get","parameters":[{"name":"size","in":"query"}]}}}}`
		return "code: {}}, api: {openapi: {spec: input/api.json, baseUrl: '" + s.site() + "'}", os.WriteFile(filepath.Join(dir, "api.json"), []byte(spec), 0o600)
	}, []connectorCall{
		{"a sum", "run", `{"code":"return 1 + 2"}`, `"3"`},
		{"100 small calls in a row", "run", `{"code":"let n = 0; for (let i = 0; i < 100; i++) n += (await tools.api__get({size: '200'}))[0].id; return n"}`, "1234500"},
		{"filter 1 MB of JSON", "run", `{"code":"return (await tools.api__get({size: '1000000'})).filter((item) => item.title.includes('a')).at(-1).id"}`, "12345"},
	}},
	{"plugin", func(_ *stage, dir string) (string, error) {
		build := exec.CommandContext(context.Background(), "go", "build", "-buildmode=c-shared", "-o", filepath.Join(dir, "words.wasm"), filepath.Dir(filepath.Dir(gatewayPackage))+"/examples/plugin")
		build.Env, build.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), os.Stderr
		return "plugin: {module: input/words.wasm}", build.Run()
	}, []connectorCall{
		{"five words", "count", `{"text":"the cat and the hat"}`, "5 words"},
		{"1 MB of words", "count", `{"text":` + quote(prose(9, 1_000_000)) + `}`, " words"},
	}},
}
