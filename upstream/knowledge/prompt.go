package knowledge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// prompt is a template, as its front matter and MCP describe it.
type prompt struct {
	Name        string     `json:"name"`
	Title       string     `json:"title,omitzero"`
	Description string     `json:"description,omitzero"`
	Arguments   []argument `json:"arguments,omitempty"`

	text string
	file fs.FileInfo
}

type argument struct {
	Name        string     `json:"name"`
	Description string     `json:"description,omitzero"`
	Required    bool       `json:"required"`
	Default     wire.Value `json:"default,omitzero"` // only while it is read

	fallback string
}

var placeholder = regexp.MustCompile(`\{\{\s*([\pL_][\pL\pN_-]*)\s*\}\}`)

func (p *prompt) index(name string) int {
	return slices.IndexFunc(p.Arguments, func(a argument) bool { return a.Name == name })
}

func newPrompt(name string, saved []byte) (*prompt, error) {
	text, front, start, err := splitFront(saved)
	if err != nil {
		return nil, errors.New(builtin.Line(err.Error(), 300))
	}
	p := &prompt{Name: name, Title: builtin.Plain(front.Get("title")), Description: builtin.Plain(front.Get("description")), text: string(bytes.TrimSpace(text[start:]))}
	if front.Has("arguments") {
		if json.Unmarshal(front.Get("arguments"), &p.Arguments, json.RejectUnknownMembers(true)) != nil || slices.ContainsFunc(p.Arguments, func(a argument) bool { return a.Name == "" }) {
			return nil, errors.New("its front matter: arguments must be a list, in which each has a name, and can have description, required (true or false) and default")
		}
		for i, a := range p.Arguments {
			p.Arguments[i].fallback, p.Arguments[i].Default = builtin.Plain(a.Default), nil
		}
		return p, nil
	}
	for _, found := range placeholder.FindAllStringSubmatch(p.text, wire.MaxMembers) {
		if p.index(found[1]) < 0 {
			p.Arguments = append(p.Arguments, argument{Name: found[1], Required: true})
		}
	}
	return p, nil
}

func (s *server) readPrompts(ctx context.Context, before *library, offer *builtin.Offer) (map[string]*prompt, error) {
	all := map[string]*prompt{}
	return all, walkMarkdown(ctx, s.Knowledge.Prompts, offer, func(file string, info fs.FileInfo, read func() ([]byte, error)) error {
		name := strings.ReplaceAll(strings.TrimSuffix(file, path.Ext(file)), "/", "_")
		p := before.prompts[name]
		if all[name] != nil {
			return fmt.Errorf("another file is the prompt %s", name)
		} else if p == nil || !builtin.Unchanged(p.file, info) {
			text, err := read()
			if err == nil {
				p, err = newPrompt(name, text)
			}
			if err != nil {
				return err
			}
			p.file = info
		}
		definition, err := json.Marshal(p)
		if err == nil {
			all[name], offer.Items[wire.Prompt] = p, append(offer.Items[wire.Prompt], definition)
		}
		return err
	})
}

// fill goes through the template once, so that a value is never taken for a placeholder.
func (p *prompt) fill(req *wire.Request, limit config.Size) (wire.Result, error) {
	var known, required []string
	for _, a := range p.Arguments {
		if known = append(known, a.Name); a.Required {
			required = append(required, a.Name)
		}
	}
	arguments, err := builtin.ArgumentsOf(req)
	var given wire.Object
	if err == nil {
		given, err = builtin.Arguments(arguments, known, required)
	}
	values := map[string]string{}
	for _, a := range p.Arguments {
		if values[a.Name] = cmp.Or(given.Text(a.Name), a.fallback); given.Has(a.Name) && given.Get(a.Name).Kind() != '"' {
			err = builtin.Mistakef("the argument %q must be a string", a.Name)
		}
	}
	size := 0
	text := placeholder.ReplaceAllStringFunc(p.text, func(written string) string {
		value, declared := values[strings.TrimSpace(written[2:len(written)-2])]
		if size += len(value); !declared || size > int(limit) {
			return written
		}
		return value
	})
	if size > int(limit) {
		err = wire.Limited("the prompt would be larger than %v (limits.messageSize)", limit)
	}
	message := wire.Object{wire.Text("role", "user"), wire.Field("content", wire.TextBlock(text).Value())}
	return wire.NewResult(wire.Text("description", p.Description), wire.Field("messages", wire.Array([]wire.Value{message.Value()}))), err
}
