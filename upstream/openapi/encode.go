package openapi

import (
	"bytes"
	"cmp"
	"encoding/json/v2"
	"maps"
	"mime"
	"mime/multipart"
	"net/textproto"
	"path"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

const bytesType = "application/octet-stream"

// file is an argument that has [fileSchema].
type file struct {
	Filename    string  `json:"filename"`
	ContentType string  `json:"contentType"`
	Text        *string `json:"text"`
	Base64      *string `json:"base64"`
}

// readFile takes a string for a file's text.
func readFile(name string, v wire.Value, declaredType string) (f file, _ []byte, _ error) {
	if plain, isString := wire.Unquote(v); isString {
		f.Text = &plain
	} else if err := json.Unmarshal(v, &f, json.RejectUnknownMembers(true)); err != nil ||
		!httpguts.ValidHeaderFieldValue(f.ContentType+f.Filename) || f.ContentType != "" && bare(f.ContentType) == "" {
		return f, nil, builtin.Mistakef(`%q is a file: give an object with "text" or "base64", and if need be "filename" and "contentType"`, name)
	}
	content, err := builtin.Bytes(f.Text, f.Base64)
	if strings.Contains(declaredType, "*") {
		declaredType = ""
	}
	f.Filename, f.ContentType = cmp.Or(f.Filename, name), cmp.Or(f.ContentType, declaredType, mime.TypeByExtension(path.Ext(f.Filename)), bytesType)
	return f, content, err
}

// encode returns a body and its content type.
func (b *body) encode(v wire.Value) (_ []byte, contentType string, _ error) {
	switch plain, isString := wire.Unquote(v); {
	case b.isFile:
		f, content, err := readFile(inBody, v, b.mediaType)
		if isJSON(f.ContentType) || isForm(f.ContentType) { // in which it could say what no rule has seen
			f.ContentType = strings.ReplaceAll(b.mediaType, "*/*", bytesType)
		}
		return content, f.ContentType, err
	case isJSON(b.mediaType):
		return v, b.mediaType, nil
	case !isForm(b.mediaType) && isString:
		return []byte(plain), strings.Replace(b.mediaType, "text/*", "text/plain", 1), nil
	case !isForm(b.mediaType):
		return nil, "", builtin.Mistakef(`"body" must be a string, in %s`, b.mediaType)
	case v.Kind() != '{':
		return nil, "", builtin.Mistake(`"body" must be an object, with the fields of the form`)
	}
	f := &formWriter{body: b, room: room(4*len(v) + roomForURL), taken: maps.Clone(b.declared)}
	fields := members(v)
	for _, m := range fields {
		f.taken[stem(m.Name)] = true
	}
	if bare(b.mediaType) != formType {
		return f.multipart(fields)
	}
	var all []pair
	for _, m := range fields {
		pairs, err := f.pairs(m, escape)
		if all = append(all, pairs...); err != nil {
			return nil, "", err
		}
	}
	return []byte(join(all, "&")), b.mediaType, nil
}

// formWriter writes one form.
// https://spec.openapis.org/oas/v3.1.2#encoding-object
type formWriter struct {
	*body
	room  room
	taken names
	parts *multipart.Writer
}

func (f *formWriter) pairs(m wire.Member, escape func(string) string) ([]pair, error) {
	s := f.fields[m.Name].style
	if m.Value.Kind() == 'n' {
		return nil, nil
	} else if s == nil {
		s = &style{kind: form, explode: true, asJSON: isJSON(f.fields[m.Name].contentType) || m.Value.Kind() == '{'}
	}
	pairs, err := s.pairs(m.Name, m.Value, escape, &f.room)
	return pairs, cmp.Or(err, f.taken.check(m.Name, pairs))
}

func (f *formWriter) multipart(fields wire.Object) (_ []byte, contentType string, _ error) {
	var out bytes.Buffer
	f.parts = multipart.NewWriter(&out)
	for _, m := range fields {
		if err := f.writeField(m); err != nil {
			return nil, "", err
		}
	}
	_ = f.parts.Close() // a buffer takes all
	return out.Bytes(), bare(f.mediaType) + "; boundary=" + f.parts.Boundary(), nil
}

func (f *formWriter) write(name, filename, contentType string, content []byte) error {
	const overhead = 100
	if err := f.room.take(overhead + len(name) + len(filename)); err != nil {
		return err
	} else if !httpguts.ValidHeaderFieldValue(name + contentType) {
		return builtin.Mistakef("%.100q cannot be the name of a field", name)
	}
	header := textproto.MIMEHeader{"Content-Disposition": {strings.TrimSuffix(multipart.FileContentDisposition(name, filename), `; filename=""`)}}
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	part, _ := f.parts.CreatePart(header)
	_, err := part.Write(content)
	return err
}

func (f *formWriter) writeField(m wire.Member) error {
	field, items := f.fields[m.Name], []wire.Value{m.Value}
	if field.style != nil && !field.isFile {
		pairs, err := f.pairs(m, unescaped)
		for i := 0; i < len(pairs) && err == nil; i++ {
			err = f.write(pairs[i].name, "", "", []byte(pairs[i].value))
		}
		return err
	} else if m.Value.Kind() == '[' {
		items = elements(m.Value)
	}
	for _, item := range items {
		var err error
		switch kind := item.Kind(); {
		case kind == 'n':
		case field.isFile:
			upload, content, failed := readFile(m.Name, item, field.contentType)
			if err = failed; err == nil {
				err = f.write(m.Name, upload.Filename, upload.ContentType, content)
			}
		case kind == '{' || kind == '[' || isJSON(field.contentType):
			err = f.write(m.Name, "", cmp.Or(field.contentType, wire.TypeJSON), item)
		default:
			err = f.write(m.Name, "", field.contentType, []byte(builtin.Plain(item)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
