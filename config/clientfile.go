package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// clientFile reads the servers from the settings of an MCP client.
func (l *loader) clientFile(path string) {
	d, entries := l.open(path)
	if d == nil {
		return
	}
	own, _ := keysOf(reflect.TypeFor[Config]())
	var lists, switches []entry
	for _, e := range entries {
		switch {
		case e.key == "mcpServers", e.key == "servers":
			lists = append(lists, e)
		case e.key == "mcp" && e.value.Kind == yaml.MappingNode: // settings.json of VS Code and Gemini CLI
			for _, e := range d.entries(e.value, e.at) {
				if e.key == "servers" {
					lists = append(lists, e)
				} else {
					switches = append(switches, e)
				}
			}
		case slices.ContainsFunc(own, func(key string) bool { return key != "mcpServers" && strings.EqualFold(key, e.key) }):
			l.problems.add(e.at, "is a setting of the gateway, and a .json file is read as a client's server list: "+
				"move it to a .yaml file, and name this file under include there")
		}
	}
	if lists == nil && !l.problems.within(place{file: path}) {
		l.problems.add(place{file: path}, `has no "mcpServers" or "servers" key`)
	}
	var selection struct {
		Allowed  []string `yaml:"allowed"`
		Excluded []string `yaml:"excluded"`
	}
	d.fields(mapping(switches), reflect.ValueOf(&selection).Elem(), place{file: path, key: "mcp"})
	d.switchedOff = func(key string) bool {
		return slices.Contains(selection.Excluded, key) || selection.Allowed != nil && !slices.Contains(selection.Allowed, key)
	}
	for _, list := range lists {
		d.servers(list)
	}
}

// clientKeys maps the words of clients to the gateway's. A key that maps to
// nothing has another meaning, or other units, in some client.
var clientKeys = map[string]string{
	"type":          "transport",
	"transportType": "transport",
	"httpUrl":       "url",
	"serverUrl":     "url",
	"disabledTools": "excludeTools",
	"timeout":       "",
	"auth":          "",
}

// bareVariable matches how Gemini CLI's users name a variable. Anywhere else in a
// value, a dollar sign is more likely part of a password.
var bareVariable = regexp.MustCompile(`^(Bearer )?\$([A-Z_][A-Z0-9_]*)$`)

// translate turns a server's entries from a client's words into the gateway's.
func (d *decoder) translate(entries []entry) []entry {
	var out []entry
	for _, e := range entries {
		if key, ok := clientKeys[e.key]; ok {
			e.key = key
		}
		switch {
		case e.key == "", e.value.Tag == "!!null":
			continue
		case e.key == "envFile":
			d.problems.add(e.at, "is not supported: set the variables under env, where ${NAME} and ${file:path} work")
			continue
		case e.key == "transport":
			e.value.Value = transportName(e.value.Value)
		case e.key == "env", e.key == "headers":
			for i := 1; i < len(e.value.Content); i += 2 {
				value := e.value.Content[i]
				value.Value = bareVariable.ReplaceAllString(value.Value, "$1$${$2}")
			}
		}
		// Some files say the same thing in the words of two clients.
		if !slices.ContainsFunc(out, func(o entry) bool { return o.key == e.key && o.value.Value == e.value.Value && e.value.Value != "" }) {
			out = append(out, e)
		}
	}
	return out
}

func transportName(name string) string {
	switch separators.ReplaceAllString(strings.ToLower(name), "") {
	case "http", "streamablehttp":
		return StreamableHTTP
	case "sse":
		return SSE
	case "ws", "websocket":
		return WebSocket
	case "stdio", "local":
		return Stdio
	}
	return name
}
