package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/auth/condition"
)

// Options holds what the command line says about loading.
type Options struct {
	// Listen and DataDir, when set, replace the file's values.
	Listen, DataDir string
	// Command, unless it is nil, is a child process with its arguments: the one server of a config with no file.
	Command []string
	// SkipServers leaves Servers, LLM, Approvals, Audit.OTLP and the clients of Auth.SignIn empty and reads no certificate, for a
	// command that serves nothing and so should not need those credentials.
	SkipServers bool
	// Outline, beside SkipServers, has Servers filled with how their items are named.
	Outline bool
	// SkipStores leaves RedisURL and DatabaseURL empty, and SkipSecret does so for Secret.
	SkipStores, SkipSecret bool
	// SkipRules leaves out the sections that decide about requests, so that a fault in them does not keep an operator from acting.
	SkipRules bool
	// Sources, unless it is nil, gets each file that is read, even if the load fails.
	Sources Sources
}

// loader holds the state of one Load.
type loader struct {
	Options
	config     *Config
	dir        string // of the main file
	problems   problems
	conditions map[string]*condition.Condition // by their text
	places     map[string]place                // where each key was last read
	origins    map[string]place                // where each server is defined
	// secretFiles holds all that were read: the config's own, and those with its secrets and keys.
	secretFiles []string
}

// Load reads and checks a config file: the gateway's own if it is YAML, a
// client's server list if it is JSON. With no path it gives the defaults. The error
// lists every fault found.
func Load(path string, options Options) (*Config, error) {
	l := &loader{Options: options, config: Defaults(), places: map[string]place{}, origins: map[string]place{}}
	l.config.Servers, l.dir = map[string]*Server{}, filepath.Dir(path)
	if isClientFile(path) {
		l.clientFile(path)
	} else if path != "" {
		l.ownFile(path)
	}
	if l.Command != nil {
		l.addCommand()
	}
	l.config.Listen = cmp.Or(options.Listen, l.config.Listen)
	l.setDataDir(path)
	l.validate(path)
	l.checkExposed()
	if err := l.problems.err(); err != nil {
		return nil, err
	}
	return l.config, nil
}

func isClientFile(path string) bool {
	return slices.Contains([]string{".json", ".jsonc"}, strings.ToLower(filepath.Ext(path)))
}

func (l *loader) read(path string) ([]byte, error) {
	l.Sources.note(path)
	if full, err := filepath.Abs(path); err == nil {
		l.secretFiles = append(l.secretFiles, full)
	}
	return ReadFile(path, maxFileSize)
}

// open parses a file and returns its top-level entries.
func (l *loader) open(path string) (*decoder, []entry) {
	parse, format := parseYAML, "YAML"
	if isClientFile(path) {
		parse, format = parseJSON, "JSON"
	}
	at := place{file: path}
	full, err := filepath.Abs(path)
	text, readErr := l.read(path)
	var root *yaml.Node
	if err = errors.Join(err, readErr); err == nil {
		root, err = parse(text)
	}
	if err != nil {
		l.problems.add(at, "%v", err)
		return nil, nil
	}
	l.config.Files = append(l.config.Files, full)
	d := &decoder{loader: l, expander: expander{dir: filepath.Dir(full), readFile: l.read}, foreign: isClientFile(path)}
	if slip := slipIn(format, text); slip != "" && root.Kind != yaml.MappingNode {
		l.problems.add(at, "%s", slip)
	}
	return d, d.entries(root, at)
}

func (l *loader) ownFile(path string) {
	d, entries := l.open(path)
	if d == nil {
		return
	}
	var settings []entry
	for _, e := range entries {
		switch {
		case e.key == "mcpServers":
			d.servers(e)
		case l.SkipStores && (e.key == "redisUrl" || e.key == "databaseUrl"), l.SkipSecret && slices.Contains([]string{"secret", "previousSecrets", "revokedSecrets"}, e.key):
		case l.SkipRules && slices.Contains([]string{"roles", "rateLimits", "profiles", "cache", "limits", "tls"}, e.key):
		case e.key == "audit" && l.SkipServers:
			settings = append(settings, d.without(e, "otlp"))
		case e.key == "auth" && l.SkipServers:
			inner := d.entries(e.value, e.at)
			if i := slices.IndexFunc(inner, func(e entry) bool { return e.key == "signIn" }); i >= 0 {
				inner[i] = d.without(inner[i], "clientId", "clientSecret", "clients")
			}
			settings = append(settings, entry{e.key, mapping(inner), e.at})
		case e.key != "llm" && e.key != "approvals" || !l.SkipServers:
			settings = append(settings, e)
		}
	}
	d.fields(mapping(settings), reflect.ValueOf(l.config).Elem(), place{file: path})
	for _, name := range l.config.Include {
		switch {
		case l.SkipServers && !l.Outline || name == "":
		case isClientFile(name):
			l.clientFile(absolute(filepath.Dir(path), name))
		default:
			l.problems.add(l.at(path, "include"), "%q is not a .json or .jsonc file: include takes the server lists of clients", name)
		}
	}
}

// at returns where a key was read, or else where its nearest parent was.
func (l *loader) at(file, key string) place {
	for parent := key; parent != ""; parent = parent[:max(strings.LastIndexAny(parent, ".["), 0)] {
		if p, ok := l.places[parent]; ok && p.file == file {
			return place{file, p.line, key}
		}
	}
	return place{file: file, key: key}
}

func (l *loader) setDataDir(path string) {
	c := l.config
	var err error
	switch {
	case l.DataDir != "":
		c.DataDir, err = filepath.Abs(l.DataDir)
	case c.DataDir != "":
		c.DataDir, err = filepath.Abs(absolute(filepath.Dir(path), c.DataDir))
	case l.places["dataDir"].key != "":
		err = errors.New("is empty: give a folder, or remove the key")
	default:
		c.DataDir, err = DefaultDataDir()
	}
	if err != nil {
		l.problems.add(l.at(path, "dataDir"), "%v", err)
	}
}

// DefaultDataDir lies outside the working folder, which is often given to a server.
func DefaultDataDir() (string, error) {
	variable := "XDG_STATE_HOME"
	if runtime.GOOS == "windows" {
		variable = "LOCALAPPDATA" // which, unlike APPDATA, does not roam to other machines
	}
	if state := os.Getenv(variable); filepath.IsAbs(state) {
		return filepath.Join(state, "mcp-gateway"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("must be set, since there is no home folder to put it in")
	}
	return filepath.Join(home, ".local", "state", "mcp-gateway"), nil
}

// Decode fills a struct with yaml tags from a file, as strictly as a config is read. lineOf tells where a key stands.
func Decode(path string, into any) (lineOf func(key string) int, _ error) {
	l := &loader{config: new(Config), places: map[string]place{}}
	if d, entries := l.open(path); d != nil {
		d.foreign = false
		d.fields(mapping(entries), reflect.ValueOf(into).Elem(), place{file: path})
	}
	return func(key string) int { return l.at(path, key).line }, l.problems.err()
}
