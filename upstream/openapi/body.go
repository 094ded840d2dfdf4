package openapi

import (
	"cmp"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const formType, multipartType = "application/x-www-form-urlencoded", "multipart/form-data"

// body says how an operation's is written.
type body struct {
	mediaType string
	required  bool
	isFile    bool
	fields    map[string]field // of a form
	declared  names            // likewise
}

func newBody(mediaType string, required bool) *body {
	return &body{mediaType: mediaType, required: required, fields: map[string]field{}, declared: names{}}
}

type field struct {
	style       *style // nil if its content type decides
	contentType string
	isFile      bool
}

func bare(mediaType string) string {
	name, _, _ := mime.ParseMediaType(mediaType)
	return name
}

func isJSON(mediaType string) bool {
	name := bare(mediaType)
	return strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json") || name == "*/*"
}

func isForm(mediaType string) bool {
	return bare(mediaType) == formType || strings.HasPrefix(bare(mediaType), "multipart/")
}

// preferred returns the media type in which a model's arguments are written best.
func preferred(mediaTypes []string) string {
	rank := func(mediaType string) int {
		name := bare(mediaType)
		return slices.Index([]bool{name == wire.TypeJSON, isJSON(name) && !strings.Contains(name, "*"), name == formType, isForm(name), true}, true)
	}
	if mediaTypes == nil {
		return wire.TypeJSON
	}
	return slices.MinFunc(mediaTypes, func(a, b string) int { return rank(a) - rank(b) })
}

// fileSchema is that of a file among the arguments.
var fileSchema = members(wire.Value(`{"type":"object","properties":{"filename":{"type":"string"},"contentType":{"type":"string"},` +
	`"text":{"type":"string","description":"The content, if it is text"},"base64":{"type":"string","description":"The content otherwise"}},"additionalProperties":false}`))

func (d *draft) addBody(op node, parameters []node) error {
	if d.swagger {
		return d.addSwaggerBody(op, parameters)
	}
	request, err := d.follow(op.child("requestBody"))
	content := request.child("content")
	if err != nil || len(content.Object) == 0 {
		return err
	}
	var mediaTypes []string
	for _, m := range content.Object {
		mediaTypes = append(mediaTypes, m.Name)
	}
	d.body = newBody(preferred(mediaTypes), request.True("required"))
	media, err := d.follow(content.child(d.body.mediaType))
	if err != nil {
		return err
	}
	for _, m := range media.child("encoding").Object {
		encoding := node{members(m.Value), media.doc}
		f := field{}
		if first, _, _ := strings.Cut(encoding.Text("contentType"), ","); !strings.Contains(first, "*") {
			f.contentType = strings.TrimSpace(first)
		}
		if encoding.Has("style") || encoding.Has("explode") || encoding.Has("allowReserved") {
			s, err := styleOf(encoding, inQuery, false)
			if f.style = &s; err != nil {
				return fmt.Errorf("the field %.100q: %w", m.Name, err)
			}
		}
		d.body.fields[m.Name] = f
	}
	return d.addContent(media.child("schema"), request.Text("description"))
}

func (d *draft) addSwaggerBody(op node, parameters []node) error {
	consumes := texts(op.Get("consumes"))
	if !op.Has("consumes") {
		consumes = texts(d.main.at("/consumes"))
	}
	for _, p := range parameters {
		switch name := p.Text("name"); p.Text("in") {
		case inBody:
			d.body = newBody(preferred(consumes), p.True("required"))
			return d.addContent(p.child("schema"), p.Text("description"))
		case inField:
			if d.body == nil {
				d.body = newBody(formType, false)
			}
			if p.Text("type") == "file" || slices.Contains(consumes, multipartType) && !slices.Contains(consumes, formType) {
				d.body.mediaType = multipartType
			}
			s, _ := styleOf(p, inQuery, true)
			d.body.fields[name] = field{style: &s}
			if err := d.addField(property{name, node{p.Without("required"), p.doc}}, p.True("required")); err != nil {
				return err
			}
		}
	}
	return nil
}

// addContent makes the properties of a plain object arguments of their own, and anything else the argument body.
func (d *draft) addContent(source node, description string) (err error) {
	b, form := d.body, d.outline(source)
	structured := isJSON(b.mediaType) || isForm(b.mediaType)
	if isJSON(b.mediaType) && strings.Contains(b.mediaType, "*") && !form.binary {
		b.mediaType = wire.TypeJSON
	}
	var schema wire.Object
	switch {
	case form.binary && bare(b.mediaType) != wire.TypeJSON, !structured && form.types == nil && !strings.HasPrefix(b.mediaType, "text/"):
		schema, b.isFile = fileSchema, true
	case !structured:
		schema, description = wire.Object{wire.Text("type", "string")}, strings.TrimSpace(description+" (As "+b.mediaType+".)")
	case form.isPlain() && (b.required || form.required == nil || isForm(b.mediaType)):
		for i := 0; i < len(form.properties) && err == nil; i++ {
			p := form.properties[i]
			err = d.addField(p, b.required && slices.Contains(form.required, p.name))
		}
		return err
	default:
		for _, p := range form.properties {
			d.noteField(p)
		}
		if schema, err = d.convertObject(source, 0); err != nil {
			return err
		}
	}
	if description != "" {
		schema = schema.With("description", wire.Quote(description))
	}
	return d.add(input{name: inBody, in: inBody}, schema, b.required)
}

// isPlain reports whether a value is an object with nothing to it but its properties, each described once.
func (o outline) isPlain() bool {
	named := map[string]bool{}
	for _, p := range o.properties {
		named[p.name] = true
	}
	return !o.open && len(named) > 0 && len(named) == len(o.properties) && len(named) <= wire.MaxMembers/2 &&
		!slices.ContainsFunc(o.types, func(name string) bool { return name != "object" && name != "null" }) &&
		!slices.ContainsFunc(o.required, func(name string) bool { return !named[name] })
}

// noteField returns the schema of one if it is a file, or a list of them.
func (d *draft) noteField(p property) (schema wire.Object) {
	isFile := func(n node) bool { return d.outline(n).binary || d.modern && n.Object != nil && len(n.Object) == 0 }
	if isForm(d.body.mediaType) {
		d.body.declared[stem(p.name)] = true
	}
	if !strings.HasPrefix(bare(d.body.mediaType), "multipart/") {
		return nil
	}
	switch items := d.outline(p.schema).items; {
	case isFile(p.schema):
		schema = fileSchema
	case items.doc != nil && isFile(items):
		schema = wire.Object{wire.Text("type", "array"), wire.Field("items", fileSchema.Value())}
	default:
		return nil
	}
	f := d.body.fields[p.name]
	f.isFile = true
	d.body.fields[p.name] = f
	return schema.With("description", wire.Quote(cmp.Or(p.schema.Text("description"), "A file")))
}

func (d *draft) addField(p property, required bool) (err error) {
	schema := d.noteField(p)
	if schema == nil {
		if schema, err = d.convertObject(p.schema, 0); err != nil {
			return err
		}
	}
	in := input{name: p.name, in: inField}
	if isForm(d.body.mediaType) && !d.body.fields[p.name].isFile {
		in.types = d.outline(p.schema).types
	}
	return d.add(in, schema, required)
}
