package openapi

import (
	"bytes"
	"cmp"
	"encoding/json/v2"
	"mime"
	"mime/multipart"
	"net/textproto"
	"path"
	"slices"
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
	} else if err := json.Unmarshal(v, &f, json.RejectUnknownMembers(true)); err != nil || !httpguts.ValidHeaderFieldValue(f.ContentType+f.Filename) {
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
	case bare(b.mediaType) != formType:
		return b.encodeParts(members(v))
	}
	var all []pair
	fields := members(v)
	for _, m := range fields {
		pairs, err := b.pairs(m, fields, escape)
		if all = append(all, pairs...); err != nil {
			return nil, "", err
		}
	}
	return []byte(join(all, "&")), b.mediaType, nil
}

// pairs returns one field of a form.
// https://spec.openapis.org/oas/v3.1.2#encoding-object
func (b *body) pairs(m wire.Member, fields wire.Object, escape func(string) string) ([]pair, error) {
	f := b.fields[m.Name]
	if m.Value.Kind() == 'n' {
		return nil, nil
	} else if f.style == nil {
		return style{kind: form, explode: true, asJSON: isJSON(f.contentType) || m.Value.Kind() == '{'}.pairs(m.Name, m.Value, escape)
	}
	pairs, err := f.style.pairs(m.Name, m.Value, escape)
	if f.style.kind != deepObject && slices.ContainsFunc(pairs, func(p pair) bool { return p.key != m.Name && fields.Get(p.key) != nil }) {
		return nil, builtin.Mistakef("a property of %q has the name of another field", m.Name)
	}
	return pairs, err
}

func (b *body) encodeParts(fields wire.Object) (_ []byte, contentType string, _ error) {
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	write := func(name, filename, contentType string, content []byte) error {
		header := textproto.MIMEHeader{"Content-Disposition": {multipart.FileContentDisposition(name, filename)}}
		if filename == "" {
			header.Set("Content-Disposition", strings.TrimSuffix(header.Get("Content-Disposition"), `; filename=""`))
		}
		if !httpguts.ValidHeaderFieldValue(name + contentType) {
			return builtin.Mistakef("%.100q cannot be the name of a field", name)
		} else if contentType != "" {
			header.Set("Content-Type", contentType)
		}
		part, _ := w.CreatePart(header) // a buffer takes all
		_, err := part.Write(content)
		return err
	}
	for _, m := range fields {
		if err := b.writeField(m, fields, write); err != nil {
			return nil, "", err
		}
	}
	_ = w.Close()
	return out.Bytes(), bare(b.mediaType) + "; boundary=" + w.Boundary(), nil
}

func (b *body) writeField(m wire.Member, fields wire.Object, write func(name, filename, contentType string, content []byte) error) error {
	f, items := b.fields[m.Name], []wire.Value{m.Value}
	if f.style != nil && !f.isFile {
		pairs, err := b.pairs(m, fields, unescaped)
		for i := 0; i < len(pairs) && err == nil; i++ {
			err = write(pairs[i].name, "", "", []byte(pairs[i].value))
		}
		return err
	} else if m.Value.Kind() == '[' {
		items = elements(m.Value)
	}
	for _, item := range items {
		var err error
		switch kind := item.Kind(); {
		case kind == 'n':
		case f.isFile:
			upload, content, failed := readFile(m.Name, item, f.contentType)
			if err = failed; err == nil {
				err = write(m.Name, upload.Filename, upload.ContentType, content)
			}
		case kind == '{' || kind == '[' || isJSON(f.contentType):
			err = write(m.Name, "", cmp.Or(f.contentType, wire.TypeJSON), item)
		default:
			err = write(m.Name, "", f.contentType, []byte(text(item)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
