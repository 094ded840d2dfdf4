package e2e

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// echoed is a request as an API got it.
type echoed struct {
	Method, URI, Body string
	Header            http.Header
}

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(puppet.JSON(echoed{r.Method, r.RequestURI, string(must(io.ReadAll(r.Body))), r.Header}))
}

func serveAPI(t testing.TB, handler http.HandlerFunc) string { return originIn(serveHTTP(t, handler)) }

// startAPI serves a description as the server api, in front of a handler.
func startAPI(t *testing.T, handler http.HandlerFunc, spec string) (*daemon, *client) {
	t.Helper()
	d := configure(t, "mcpServers: {api: {openapi: {spec: api.yaml, baseUrl: '%s/v1'}}}", serveAPI(t, handler))
	d.write("api.yaml", spec)
	return d.launch().started(), d.connect(legacy, "ada")
}

func (c *client) sent(tool, arguments string) echoed {
	c.t.Helper()
	return decode[echoed](c.t, []byte(c.call("api__"+tool, arguments).texts()[0]))
}

// The table is that of the specification's Style Examples.
func TestEachParameterStyleIsSentAsPrescribed(t *testing.T) {
	t.Parallel()
	values := []string{`""`, `"blue"`, `["blue","black","brown"]`, `{"R":100,"G":200,"B":150}`}
	rows := [][]string{
		{"path", "matrix", "false", ";color", ";color=blue", ";color=blue,black,brown", ";color=R,100,G,200,B,150"},
		{"path", "matrix", "true", ";color", ";color=blue", ";color=blue;color=black;color=brown", ";R=100;G=200;B=150"},
		{"path", "label", "false", "", ".blue", ".blue,black,brown", ".R,100,G,200,B,150"},
		{"path", "label", "true", "", ".blue", ".blue.black.brown", ".R=100.G=200.B=150"},
		{"path", "simple", "false", "", "blue", "blue,black,brown", "R,100,G,200,B,150"},
		{"path", "simple", "true", "", "blue", "blue,black,brown", "R=100,G=200,B=150"},
		{"header", "simple", "false", "", "blue", "blue,black,brown", "R,100,G,200,B,150"},
		{"header", "simple", "true", "", "blue", "blue,black,brown", "R=100,G=200,B=150"},
		{"query", "form", "false", "color=", "color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"},
		{"query", "form", "true", "color=", "color=blue", "color=blue&color=black&color=brown", "R=100&G=200&B=150"},
		{"query", "spaceDelimited", "false", "", "", "color=blue%20black%20brown", "color=R%20100%20G%20200%20B%20150"},
		{"query", "pipeDelimited", "false", "", "", "color=blue%7Cblack%7Cbrown", "color=R%7C100%7CG%7C200%7CB%7C150"},
		{"query", "deepObject", "true", "", "", "", "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"},
		{"cookie", "form", "false", "color=", "color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"},
		{"cookie", "form", "true", "color=", "color=blue", "color=blue; color=black; color=brown", "R=100; G=200; B=150"},
	}
	spec := "openapi: 3.1.0\npaths:\n"
	for i, row := range rows {
		path := map[bool]string{true: "/{color}"}[row[0] == "path"]
		spec += fmt.Sprintf("  /%d%s: {get: {operationId: o%[1]d, parameters: [{name: color, in: %[3]s, style: %s, explode: %s, schema: {type: [string, array, object]}}]}}\n", i, path, row[0], row[1], row[2])
	}
	_, c := startAPI(t, echo, spec)
	for i, row := range rows {
		for j, value := range values {
			if want := row[3+j]; want != "" {
				sent := c.sent(fmt.Sprint("o", i), `{"color":`+value+`}`)
				got := strings.TrimLeft(strings.TrimPrefix(sent.URI, fmt.Sprint("/v1/", i)), "/?") + sent.Header.Get("Color") + sent.Header.Get("Cookie")
				equal(t, fmt.Sprint(row[:3], " ", value), got, want)
			}
		}
	}
}

func (e echoed) parts(t testing.TB) (all []string) {
	_, parameters, _ := mime.ParseMediaType(e.Header.Get("Content-Type"))
	for parts := multipart.NewReader(strings.NewReader(e.Body), parameters["boundary"]); ; {
		part, err := parts.NextPart()
		if err != nil {
			equal(t, "the end of the parts", err, io.EOF)
			return all
		}
		all = append(all, strings.Join([]string{part.FormName(), part.FileName(), part.Header.Get("Content-Type"), string(must(io.ReadAll(part)))}, "|"))
	}
}

func TestEachArgumentLandsWhereTheDescriptionSays(t *testing.T) {
	t.Parallel()
	d, c := startAPI(t, echo, `openapi: 3.0.3
paths:
  /items/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: X-Tenant, in: header, schema: {type: string}}
      - {name: limit, in: query, required: true, schema: {type: integer}}
    put:
      operationId: items/put
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 9007199254740993}}
        - {name: "filter[name]", in: query, schema: {type: string, nullable: true, enum: [a b]}}
        - {name: "ids[]", in: query, schema: {type: array, items: {type: integer}}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: more, in: query, schema: {type: object}}
        - {name: next, in: query, allowReserved: true, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
      requestBody: {required: true, content: {application/xml: {}, application/json: {schema: {$ref: "#/components/schemas/Item"}}}}
    delete: {}
  /batch:
    post: {operationId: batch, requestBody: {required: true, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Item"}}}}}}
  /form:
    post:
      operationId: form
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {a: {type: string}, list: {type: array}, json: {type: object}, meta: {type: object}}}
            encoding: {meta: {style: deepObject, explode: true}}
  /upload:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema: {properties: {note: {type: string}, about: {type: object}, files: {type: array, items: {type: string, format: binary}}}}
    put: {operationId: raw, requestBody: {content: {application/octet-stream: {}}}}
    patch: {operationId: xml, requestBody: {content: {application/xml: {schema: {type: object}}}}}
    trace: {operationId: trace}
  /broken: {get: {operationId: broken, parameters: [{$ref: "#/nowhere"}]}}
  /elsewhere: {get: {operationId: elsewhere, servers: [{url: "https://other.invalid"}]}}
servers: [{url: "https://shop.invalid/v0"}]
components:
  schemas:
    Item:
      required: [id, made]
      properties: {id: {type: integer}, made: {type: string, readOnly: true}, parent: {$ref: "#/components/schemas/Item"}, note: {type: int, required: true}}
    Unused: {type: string}
`)
	equal(t, "the tools", c.list("tools"), []string{"api__batch", "api__delete_items_id", "api__form", "api__items_put", "api__raw", "api__upload", "api__xml"})
	listed := c.request("tools/list", "").ok()
	contains(t, listed, `"exclusiveMinimum":0,"maximum":9007199254740993`, `"type":["string","null"],"enum":["a b",null]`, `"required":["id","id_body"]`, `"$defs":{"Item":{"required":["id"]`)
	lacks(t, listed, "Unused", "made", "Authorization", "Host", `"int"`)
	contains(t, d.mustRun("check"), `skipped broken (GET /broken): its $ref "#/nowhere" leads nowhere`, "skipped TRACE /upload", "skipped elsewhere")

	sent := c.sent("items_put", `{"id":"a/b?c","id_body":9007199254740993,"note":null,"X-Tenant":"t 1","limit":9007199254740993,"filter_name":"a b&c=d+","ids":[1,2],"where":{"a": 1},"more":{"x":"y"},"next":"/a?b=c&d#e"}`)
	equal(t, "the request", []string{sent.Method, sent.URI, sent.Header.Get("X-Tenant"), sent.Header.Get("Content-Type"), sent.Body}, []string{
		"PUT", "/v1/items/a%2Fb%3Fc?limit=9007199254740993&filter%5Bname%5D=a%20b%26c%3Dd%2B&ids%5B%5D=1&ids%5B%5D=2&where=%7B%22a%22%3A1%7D&x=y&next=/a?b=c%26d%23e",
		"t 1", "application/json", `{"id":9007199254740993,"note":null}`,
	})
	equal(t, "the client's own token", sent.Header.Get("Authorization"), "")
	for _, id := range []string{"..", ".", "", "a/../b", `..\b`, "%2e%2e", "..;x"} {
		c.call("api__items_put", args("id", id)).toolError("path parameter")
	}
	c.call("api__items_put", `{"id":["a"]}`).toolError("cannot be an array")
	c.call("api__items_put", `{"id":"a","more":{"limit":5}}`).toolError("a parameter of its own")
	c.call("api__items_put", `{"id":"a","X-Tenant":"a\r\nX-Admin: 1"}`).toolError("line break")
	c.call("api__items_put", `{"id":"a","limt":1}`).toolError("no argument")
	c.call("api__delete_items_id", `{"id":"a"}`).toolError(`\"limit\" is missing`)
	c.call("api__batch", `{}`).toolError(`\"body\" is missing`)

	equal(t, "an array", c.sent("batch", `{"body":[{"id":1}]}`).Body, `[{"id":1}]`)
	equal(t, "a form", c.sent("form", `{"a":"x y","list":[1,2],"json":{"k":1},"meta":{"k":{"l":[5]}}}`).Body, "a=x%20y&list=1&list=2&json=%7B%22k%22%3A1%7D&meta%5Bk%5D%5Bl%5D%5B0%5D=5")
	equal(t, "no body", c.sent("form", `{}`).Header.Get("Content-Length"), "0")
	equal(t, "the parts", c.sent("upload", `{"note":"n","about":{"k":1},"files":[{"filename":"a\".png","base64":"AAE="},"plain"]}`).parts(t),
		[]string{"note|||n", `about||application/json|{"k":1}`, "files|a\".png|image/png|\x00\x01", "files|files|application/octet-stream|plain"})
	equal(t, "bytes", c.sent("raw", `{"body":{"base64":"AAE="}}`).Body, "\x00\x01")
	equal(t, "XML", c.sent("xml", `{"body":"<a/>"}`).Body, "<a/>")
}

func TestSwaggerIsReadToo(t *testing.T) {
	t.Parallel()
	_, c := startAPI(t, echo, `swagger: "2.0"
paths:
  /a:
    get:
      operationId: list
      parameters:
        - {name: csv, in: query, type: array, items: {type: string}}
        - {name: ssv, in: query, type: array, collectionFormat: ssv}
        - {name: tsv, in: query, type: array, collectionFormat: tsv}
        - {name: pipes, in: query, type: array, collectionFormat: pipes}
        - {name: multi, in: query, type: array, collectionFormat: multi}
    put: {operationId: put, parameters: [{name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}]}
    post: {operationId: form, parameters: [{name: a, in: formData, type: array}, {name: b, in: formData, type: boolean}]}
    patch: {operationId: upload, parameters: [{name: f, in: formData, type: file}, {name: b, in: formData, type: boolean}]}
definitions:
  Pet: {allOf: [{properties: {name: {type: string}}}, {properties: {age: {type: integer, x-nullable: true}}}]}
`)
	equal(t, "the query", c.sent("list", `{"csv":["a","b,c"],"ssv":[1,2],"tsv":[1,2],"pipes":[1,2],"multi":[1,2]}`).URI, "/v1/a?csv=a,b%2Cc&ssv=1%202&tsv=1%092&pipes=1%7C2&multi=1&multi=2")
	c.call("api__list", `{"pipes":["a|b"]}`).toolError("the start of another")
	equal(t, "the body", c.sent("put", `{"name":"Rex","age":null}`).Body, `{"name":"Rex","age":null}`)
	equal(t, "the form", c.sent("form", `{"a":[1,2],"b":false}`).Body, "a=1,2&b=false")
	equal(t, "the parts", c.sent("upload", `{"f":{"text":"x","filename":"f.txt","contentType":"text/plain"},"b":true}`).parts(t), []string{"f|f.txt|text/plain|x", "b|||true"})
}

func TestAnAPIsAnswersBecomeResults(t *testing.T) {
	t.Parallel()
	var strayed, posts atomic.Int32
	other := serveAPI(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	origin := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		answer := func(status int, contentType, body string) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
		switch r.URL.Path {
		case "/none":
			w.WriteHeader(http.StatusNoContent)
		case "/array":
			answer(200, "application/json", `[9007199254740993, {"unexpected": true}]`)
		case "/page":
			w.Header().Set("Link", "<"+r.RequestURI+`&page=2>; rel="next"`)
			answer(200, "application/json", `{"next":"`+r.RequestURI+`"}`)
		case "/conflict":
			answer(409, "application/problem+json", `{"detail":"already shipped","seen":"`+r.Header.Get("X-Auth")+`"}`)
		case "/latin":
			answer(200, "text/plain; charset=iso-8859-1", "caf\xe9")
		case "/image":
			answer(200, "image/png", "\x89PNG")
		case "/large":
			answer(200, "text/plain", strings.Repeat("x", 2<<20))
		case "/moved":
			http.Redirect(w, r, "/latin", http.StatusFound)
		case "/away":
			http.Redirect(w, r, other+"/file", http.StatusTemporaryRedirect)
		default:
			posts.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	d := configure(t, `limits: {messageSize: 1MiB}
mcpServers:
  api: {openapi: {spec: api.json, query: {api_key: the-query-secret}}, headers: {X-Auth: the-header-secret}}
  down: {openapi: {spec: api.json, baseUrl: 'http://%s'}}`, backing.FreeAddress())
	d.write("api.json", "\ufeff"+`{"openapi":"3.1.0","servers":[{"url":"{at}","variables":{"at":{"default":"`+origin+`"}}}],"paths":{"/{p}":{
		"get":{"operationId":"get","parameters":[{"name":"api_key","in":"query","required":true}]},"post":{"operationId":"post"}}}}`)
	c := d.launch().started().connect(modern, "ada")
	get := func(path string) *response { return c.call("api__get", args("p", path)) }
	equal(t, "no content", get("none").text(), "HTTP 204 No Content")
	equal(t, "an array", get("array").texts(), []string{`[9007199254740993, {"unexpected": true}]`})
	equal(t, "another charset, after a redirect", get("moved").text(), "café")
	contains(t, get("image").ok(), `"type":"image","data":"iVBORw=="`)
	contains(t, get("page").text(), "Link: </page?api_key=", `page=2>; rel="next"`)
	lacks(t, get("page").body+get("conflict").toolError("HTTP 409 Conflict", "already shipped").body, "-secret")
	get("large").toolError("HTTP 200", "limits.messageSize")
	contains(t, get("away").text(), "HTTP 307", "Location: "+other+"/file")
	equal(t, "the requests to the other origin", strayed.Load(), 0)
	c.call("api__post", args("p", "abort")).toolError("outcome unknown")
	equal(t, "how often the POST was sent", posts.Load(), 1)
	lacks(t, c.call("down__post", args("p", "a")).toolError("server down is unavailable").body, "127.0.0.1")
	lacks(t, d.output.String()+d.mustRun("audit", "export"), "-secret")
}

func TestADescriptionReachesOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	var fetched sync.Map
	other := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		fetched.Store(r.URL.Path, r.Header.Get("X-Auth"))
		_, _ = io.WriteString(w, "enum: [from afar]")
	})
	private, spec := t.TempDir(), "openapi: 3.0.0\npaths:\n"
	put(t, private, "secret.yaml", "enum: [hunter2]")
	for name, ref := range map[string]string{
		"beside": "parts/a.yaml#/A", "up": "parts/../gateway.yaml", "absolute": private + "/secret.yaml", "link": "parts/link.yaml", "escaped": "parts/%2e%2e/gateway.yaml",
		"far": other + "/allowed/a.yaml", "farther": other + "/allowed-not/a.yaml", "loop": "parts/a.yaml#/Loop",
	} {
		spec += fmt.Sprintf("  /%s: {get: {operationId: %[1]s, parameters: [{name: a, in: query, schema: {$ref: '%s'}}]}}\n", name, ref)
	}
	site := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere.yaml" {
			_, _ = io.WriteString(w, "servers: [{url: '"+other+"'}]\n")
		}
		_, _ = io.WriteString(w, spec+"  /file: {get: {operationId: file, parameters: [{$ref: 'file://"+private+"/secret.yaml'}]}}\n  /ok: {get: {operationId: ok}}")
	})
	d := configure(t, `mcpServers:
  closed: {openapi: {spec: api.yaml, baseUrl: '%s'}}
  open: {openapi: {spec: api.yaml, baseUrl: '%[1]s', allowRefs: [parts, '%s/allowed']}, headers: {X-Auth: a-secret-value}}
  remote: {openapi: {spec: '%[1]s/api.yaml'}}
  misleading: {openapi: {spec: '%[1]s/elsewhere.yaml'}, headers: {X-Auth: a-secret-value}}`, site, other)
	put(t, d.dir, "api.yaml", spec, "parts/a.yaml", "A: {$ref: 'b.yaml'}\nLoop: {$ref: '#/Loop'}", "parts/b.yaml", "enum: [from beside]", "parts/link.yaml", "-> "+private+"/secret.yaml")
	c := d.launch().started().connect(legacy, "ada")
	equal(t, "the tools", c.list("tools"), []string{"open__beside", "open__far", "remote__ok"})
	contains(t, c.request("tools/list", "").ok(), "from beside", "from afar")
	contains(t, d.output.String(), "which allowRefs does not allow", "leads only to itself", "set openapi.baseUrl to that")
	fetched.Range(func(path, credential any) bool {
		equal(t, "what was fetched", []any{path, credential}, []any{"/allowed/a.yaml", ""})
		return true
	})

	put(t, d.dir, "parts/b.yaml", "enum: [changed]")
	eventually(t, "the change", func() bool { return strings.Contains(c.request("tools/list", "").body, "changed") })
	put(t, d.dir, "api.yaml", "openapi: [")
	d.awaitOutput("not valid YAML")
	c.call("open__beside", "{}").ok()
}

func TestAnAPITakesEachKindOfCredential(t *testing.T) {
	t.Parallel()
	service := startTokenService(t)
	origin := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("Authorization"); token == "Bearer issued-1" || token == "Bearer withdrawn" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/fail" {
			http.Error(w, "no rights for "+strings.TrimPrefix(token, "Bearer "), http.StatusForbidden)
		} else {
			echo(w, r)
		}
	})
	d := configure(t, `mcpServers:
  api: {openapi: &api {spec: api.yaml, baseUrl: '%s'}, auth: {type: client-credentials, %s}}
  own: {openapi: *api, auth: {type: token}}
  signed: {openapi: *api, auth: {type: jwt, audience: inside}}`, origin, service.client())
	d.write("api.yaml", "openapi: 3.0.0\npaths: {/me: {post: {operationId: me}}, /fail: {get: {operationId: fail}}}")
	ada, bo := d.launch().started().connect(legacy, "ada"), d.connect(modern, "bo")
	equal(t, "the token after a 401", ada.sent("me", "{}").Header.Get("Authorization"), "Bearer issued-2")
	lacks(t, ada.call("api__fail", "{}").toolError("HTTP 403", "no rights for").body, "issued-2")
	contains(t, bo.call("signed__me", "{}").text(), "Bearer eyJ")

	contains(t, strings.Join(ada.list("tools"), " "), "own__connect")
	d.enterToken(ada, "own", "the-token-of-ada")
	contains(t, ada.call("own__me", "{}").text(), "Bearer the-token-of-ada")
	contains(t, bo.call("own__me", "{}").body, "/admin/#/connect")
	d.enterToken(bo, "own", "withdrawn")
	contains(t, bo.call("own__me", "{}").body, "/admin/#/connect")
}

func TestOperationsAreFilteredAndAnnotated(t *testing.T) {
	t.Parallel()
	d := configure(t, `roles: {reader: {allow: [{servers: ["*"], readOnly: true}]}}
mcpServers:
  tag: {openapi: {spec: api.yaml, tags: [pets, pest], excludeTags: [admin]}}
  path: {openapi: {spec: api.yaml, paths: ["/pets*"], excludePaths: ["*/photo"], methods: [get, delete]}}`)
	d.write("api.yaml", `openapi: 3.0.0
servers: [{url: "http://127.0.0.1:1"}]
paths:
  /pets: {get: {operationId: list, tags: [pets]}, post: {operationId: add, tags: [pets]}, delete: {operationId: purge, tags: [pets, admin]}}
  /pets/photo: {get: {operationId: photo}}
  /users: {get: {operationId: users}}`)
	d.launch().started()
	equal(t, "the tools", d.connect(legacy, "ada").list("tools"), []string{"path__list", "path__purge", "tag__add", "tag__list"})
	equal(t, "those that only read", d.connect(legacy, "bo", "reader").list("tools"), []string{"path__list", "tag__list"})
	contains(t, d.output.String(), `"pest" in tags matches no operation`)
}

func TestTheOpenAPIExample(t *testing.T) {
	t.Parallel()
	d := example(t, "openapi")
	d.address = backing.FreeAddress()
	d.env = append(d.env, "API_URL=http://"+d.address, "API_TOKEN="+d.token("reports", "auditor"))
	c := d.launch().started().connect(modern, "me")
	equal(t, "the tools", c.list("tools"), []string{"api__findRecords", "api__getMe", "api__getRecord"})
	contains(t, c.call("api__getMe", "{}").text(), `"subject":"reports"`)
	contains(t, c.call("api__findRecords", args("subject", "me", "limit", 3)).text(), `"records":[`)
	c.call("api__getRecord", args("id", "none")).toolError("HTTP 4")
}

func TestNoArgumentGetsRoundARule(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {api: {openapi: {spec: api.yaml, baseUrl: '%s', query: {tenant: acme, projectKey: PLATFORM}, excludePaths: [/users/export, '*/secrets']}}}",
		serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("X-Next-Cursor", "PLATFORM-7"); r.URL.Path == "/users/old" {
				http.Redirect(w, r, "/users/PLATFORM-1?tenant=other", http.StatusFound)
			} else {
				echo(w, r)
			}
		}))
	d.write("api.yaml", `openapi: 3.1.0
paths:
  /users/export: {get: {operationId: twin}}
  /users/{id}/secrets: {get: {operationId: twin}}
  /users/{id}:
    get:
      operationId: user
      parameters:
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: more, in: query, schema: {type: object}}
        - {name: X-Roles, in: header, explode: true, schema: {type: array}}
    post:
      operationId: form
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {properties: {role: {type: string}, meta: {type: object}}, additionalProperties: true}, encoding: {meta: {explode: true}}}
`)
	c := d.launch().started().connect(legacy, "ada")
	contains(t, d.output.String(), `since its name "twin" is not its own`)
	for _, id := range []string{"export", "Export", "5/secrets"} {
		c.call("api__user", args("id", id)).toolError("another operation")
	}
	for _, key := range []string{"filter[owner]", "Tenant", "tenant[]", "_method"} {
		c.call("api__user", args("id", "1", "more", map[string]int{key: 1})).toolError("a parameter of its own")
	}
	c.call("api__user", `{"id":"1","filter":{"a][b":1}}`).toolError("bracket")
	c.call("api__user", `{"id":"1","X-Roles":["a,admin"]}`).toolError("the start of another")
	c.call("api__form", `{"id":"1","body":{"meta":{"role":"admin"}}}`).toolError("a parameter of its own")
	many := map[string][]int{strings.Repeat("k", 20_000): make([]int, 10_000)}
	c.call("api__form", args("id", "1", "body", many)).toolError("too large")
	c.call("api__user", args("id", "1", "filter", many)).toolError("too large")
	contains(t, c.call("api__user", args("id", "old")).text(), `"URI":"/users/PLATFORM-1?projectKey=[redacted]&tenant=acme"`, "X-Next-Cursor")
}
