package openapi

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// maxSize bounds all the documents of one API, and maxDocuments their number.
const maxSize, maxDocuments = config.Size(128 << 20), 10_000

// document is one file of a description, as JSON. It is read where it is needed, so that a fault in one
// operation costs only that one, and so that numbers keep their digits and properties their order.
type document struct {
	address  *url.URL
	root     wire.Value
	err      error
	children map[string]map[string]wire.Value // of what a pointer has led through

	file    fs.FileInfo // nil for one that is missing, or from a URL
	version uint64      // of one from a URL
}

// node is an object in a document.
type node struct {
	wire.Object
	doc *document
}

// members splits an object of any size. What is not one has none.
func members(v wire.Value) (o wire.Object) {
	if v.Kind() != '{' {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowDuplicateNames(true))
	_, _ = dec.ReadToken() // the document is valid
	for o = (wire.Object{}); dec.PeekKind() == '"'; {
		key, _ := dec.ReadToken()
		name := key.String()
		value, _ := dec.ReadValue()
		end := int(dec.InputOffset())
		o = append(o, wire.Field(name, v[end-len(value):end:end]))
	}
	return o
}

func elements(v wire.Value) []wire.Value {
	values, _ := wire.ParseArray(v)
	return values
}

func texts(v wire.Value) (all []string) {
	for _, element := range elements(v) {
		if text, ok := wire.Unquote(element); ok {
			all = append(all, text)
		}
	}
	return all
}

func (n node) child(name string) node { return node{members(n.Get(name)), n.doc} }

// at returns what a JSON pointer leads to, or nil.
func (d *document) at(pointer string) wire.Value {
	cut := strings.LastIndexByte(pointer, '/')
	if pointer == "" {
		return d.root
	} else if cut < 0 {
		return nil
	}
	parent := pointer[:cut]
	if d.children[parent] == nil {
		value, children := d.at(parent), map[string]wire.Value{}
		for _, m := range members(value) {
			children[m.Name] = m.Value
		}
		for i, element := range elements(value) {
			children[strconv.Itoa(i)] = element
		}
		d.children[parent] = children
	}
	return d.children[parent][pointerEscapes.Replace(pointer[cut+1:])]
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// library reads the documents of one load.
type library struct {
	ctx       context.Context
	env       *builtin.Env
	main      *document
	documents map[string]*document
	size      config.Size
	objects   map[target]wire.Object
}

func newLibrary(ctx context.Context, env *builtin.Env) *library {
	return &library{ctx: ctx, env: env, documents: map[string]*document{}, objects: map[target]wire.Object{}}
}

func addressOf(place string) *url.URL {
	if config.IsURL(place) {
		address, _ := url.Parse(place) // the config is checked
		return address
	}
	return &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(place), "/")}
}

func pathOf(address *url.URL) string {
	if rest := strings.TrimPrefix(address.Path, "/"); filepath.VolumeName(rest) != "" {
		return filepath.FromSlash(rest)
	}
	return address.Path
}

func (l *library) open(address *url.URL) *document {
	key := address.String()
	if l.documents[key] == nil {
		d := &document{address: address, children: map[string]map[string]wire.Value{}}
		text, err := l.read(d)
		if l.size += config.Size(len(text)); err == nil {
			d.root, err = parse(address.Path, text)
		}
		l.documents[key], d.err = d, err
	}
	return l.documents[key]
}

func (l *library) read(d *document) ([]byte, error) {
	limit := maxSize - l.size
	switch {
	case len(l.documents) >= maxDocuments:
		return nil, fmt.Errorf("the description has more than %d files", maxDocuments)
	case d.address.Scheme != "file":
		fetched, err := l.fetch(d.address, limit)
		if err != nil {
			return nil, err
		}
		d.version = fetched.Version
		return config.Text(fetched.Body)
	}
	path := pathOf(d.address)
	if d.file, _ = os.Stat(path); l.main == nil {
		return config.ReadFile(path, limit)
	}
	folder, _ := l.allowance(d.address)
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	inside, _ := filepath.Rel(folder, path)
	text, err := builtin.ReadText(root, inside, limit)
	return text, builtin.Cause(err)
}

// fetch sends the server's credential only to the API's own origin.
func (l *library) fetch(address *url.URL, limit config.Size) (*builtin.Fetched, error) {
	o := l.env.OpenAPI
	api := addressOf(o.Spec)
	if o.BaseURL != "" {
		api = addressOf(o.BaseURL)
	}
	trusted := builtin.SameOrigin(address, api) && !l.env.Auth.Personal() && !l.env.Auth.Connects()
	return l.env.Fetch(l.ctx, address, trusted, "application/json, application/yaml;q=0.9, */*;q=0.5", limit)
}

func parse(path string, text []byte) (wire.Value, error) {
	value := wire.Value(bytes.TrimSpace(text))
	if value.IsValid(jsontext.AllowDuplicateNames(true)) {
		return value, nil
	} else if !strings.HasSuffix(strings.ToLower(path), ".json") {
		return config.ToJSON(filepath.Base(path), text)
	}
	dec := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))
	_, err := dec.ReadValue()
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", bytes.Count(text[:e.ByteOffset], []byte("\n"))+1, e.Err)
	}
	return nil, errors.New("it is not one JSON value")
}

// changed reports whether any document is not as it was read.
func (l *library) changed(ctx context.Context) bool {
	l.ctx = ctx
	for _, d := range l.documents {
		if d.address.Scheme == "file" {
			if now, _ := os.Stat(pathOf(d.address)); !builtin.Unchanged(d.file, now) {
				return true
			}
		} else if now, err := l.fetch(d.address, maxSize); err != nil || now.Version != d.version {
			return true
		}
	}
	return false
}

// forget keeps only what changed needs.
func (l *library) forget() {
	l.objects = nil
	for _, d := range l.documents {
		d.root, d.children = nil, nil
	}
}

// allowance returns the entry of allowRefs under which an address lies.
func (l *library) allowance(address *url.URL) (string, bool) {
	for _, place := range l.env.OpenAPI.AllowRefs {
		allowed := addressOf(place)
		rest, below := strings.CutPrefix(address.Path, strings.TrimSuffix(allowed.Path, "/"))
		if below && (rest == "" || rest[0] == '/') && builtin.SameOrigin(address, allowed) && !slices.Contains(strings.FieldsFunc(rest, isSlash), "..") {
			return place, true
		}
	}
	return "", false
}

func isSlash(r rune) bool { return r == '/' || r == '\\' }

// target is what a $ref leads to.
type target struct {
	doc     *document
	pointer string
}

func (l *library) resolve(from *document, ref string) (target, wire.Value, error) {
	file, pointer, _ := strings.Cut(ref, "#")
	if plain, err := url.PathUnescape(pointer); err == nil {
		pointer = plain
	}
	t := target{from, pointer}
	if l.ctx.Err() != nil {
		return t, nil, l.ctx.Err()
	} else if file != "" {
		address, err := from.address.Parse(file)
		if err != nil {
			return t, nil, fmt.Errorf("its $ref %.200q is not a URL", ref)
		}
		if _, allowed := l.allowance(address); !allowed && address.String() != l.main.address.String() {
			return t, nil, fmt.Errorf("its $ref %.200q leads to another file, which allowRefs does not allow", ref)
		} else if t.doc = l.open(address); t.doc.err != nil {
			return t, nil, fmt.Errorf("its $ref %.200q cannot be read: %w", ref, t.doc.err)
		}
	}
	if strings.Count(pointer, "/") <= maxDepth {
		if value := t.doc.at(pointer); value != nil {
			return t, value, nil
		}
	}
	return t, nil, fmt.Errorf("its $ref %.200q leads nowhere", ref)
}

// object splits each target once, however many refer to it.
func (l *library) object(t target, value wire.Value) wire.Object {
	if l.objects[t] == nil {
		l.objects[t] = members(value)
	}
	return l.objects[t]
}

// follow returns an object, or the one that it refers to. What stands beside a $ref comes first.
func (l *library) follow(n node) (node, error) {
	for hops := 0; n.Text("$ref") != ""; hops++ {
		t, value, err := l.resolve(n.doc, n.Text("$ref"))
		if err != nil {
			return node{}, err
		} else if hops == maxDepth {
			return node{}, fmt.Errorf("its $ref %.200q leads only to itself", n.Text("$ref"))
		}
		beside := n.Without("$ref")
		if t.doc != n.doc { // whose own references would be misread there
			beside = slices.DeleteFunc(slices.Clone(beside), func(m wire.Member) bool { return m.Value.Kind() == '{' || m.Value.Kind() == '[' })
		}
		n = node{slices.Concat(beside, l.object(t, value)), t.doc}
	}
	return n, nil
}
