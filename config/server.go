package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// outlineKeys are those that say how a server's items are shown.
var outlineKeys = []string{"namespace", "includeTools", "excludeTools", "pin"}

// servers reads a map of servers.
func (d *decoder) servers(list entry) {
	if d.SkipServers && !d.Outline {
		return
	}
	for _, e := range d.entries(list.value, list.at) {
		entries := d.entries(e.value, e.at)
		// The variables of a server that is switched off need not be set.
		if d.disabled(entries) || d.switchedOff != nil && d.switchedOff(e.key) {
			d.config.Disabled = append(d.config.Disabled, e.key)
			continue
		}
		if d.foreign {
			entries = d.translate(entries)
		}
		if first, twice := d.origins[e.key]; twice {
			d.problems.add(e.at, "a server of this name is already defined at %s:%d", first.file, first.line)
			continue
		}
		s := &Server{Key: e.key}
		d.expanded = nil
		if d.SkipServers {
			entries = slices.DeleteFunc(entries, func(e entry) bool { return !slices.Contains(outlineKeys, e.key) })
		}
		if d.decode(mapping(entries), reflect.ValueOf(s).Elem(), e.at); !d.SkipServers {
			d.checkServer(s, e.at)
		}
		s.fillDefaults(d.workspace())
		s.Secrets = s.secrets(d.expanded)
		d.config.Servers[e.key], d.origins[e.key] = s, e.at
	}
}

func (d *decoder) disabled(entries []entry) bool {
	off := false
	for _, e := range entries {
		if (e.key == "disabled" || e.key == "enabled" && d.foreign) && e.value.Tag != "!!null" {
			var value bool
			d.decode(e.value, reflect.ValueOf(&value).Elem(), e.at)
			off = off || value == (e.key == "disabled")
		}
	}
	return off
}

var (
	separators     = regexp.MustCompile(`[^a-z0-9]+`)
	validNamespace = regexp.MustCompile(`^([a-z][a-z0-9-]*)?$`)
)

// namespaceOf makes a namespace from a server's key.
func namespaceOf(key string) string {
	name := strings.Trim(separators.ReplaceAllString(strings.ToLower(key), "-"), "-")
	switch {
	case name == "":
		sum := sha256.Sum256([]byte(key))
		return fmt.Sprintf("s-%x", sum[:3])
	case name[0] <= '9':
		return "s-" + name
	}
	return name
}

func (s *Server) fillDefaults(dir string) {
	if s.Namespace == nil {
		s.Namespace = new(namespaceOf(s.Key))
	}
	s.Protocol = cmp.Or(s.Protocol, Detect)
	s.Timeout = cmp.Or(s.Timeout, 5*time.Minute)
	s.StartTimeout = cmp.Or(s.StartTimeout, 2*time.Minute)
	s.IdleTimeout = cmp.Or(s.IdleTimeout, 15*time.Minute)
	s.RefreshInterval = cmp.Or(s.RefreshInterval, time.Minute)
	if !s.IsChild() {
		s.Isolation = cmp.Or(s.Isolation, PerSession)
		return
	}
	s.Transport, s.Isolation = Stdio, cmp.Or(s.Isolation, PerUser)
	if strings.ContainsAny(s.Command, `/\`) {
		s.Command = absolute(dir, s.Command)
	}
	if !strings.HasPrefix(s.Cwd, userDirMark) {
		s.Cwd = absolute(dir, s.Cwd)
	}
}

// secrets adds to what was expanded the values that are secret by their place.
func (s *Server) secrets(expanded []string) []string {
	// A path is what an operator needs to see in an error, and is hardly a secret.
	secrets := slices.DeleteFunc(slices.Clone(expanded), isFolder)
	for i, arg := range s.Args {
		if i > 0 && strings.HasPrefix(s.Args[i-1], "-") && redact.SecretName(s.Args[i-1]) {
			secrets = append(secrets, arg)
		}
	}
	for _, value := range s.Headers {
		secrets = append(secrets, value, value[strings.LastIndex(value, " ")+1:])
	}
	if s.Auth != nil {
		secrets = append(secrets, s.Auth.ClientSecret)
	}
	return slices.Concat(secrets, slices.Sorted(slices.Values(slices.Concat(SecretsAmong(s.Env), secretsInURL(s.URL), s.Builtins.secrets()))))
}

// UsesUserDir reports whether the server is given ${userDir}.
func (s *Server) UsesUserDir() bool {
	return HasUserDir(s.Cwd) || slices.ContainsFunc(s.Args, HasUserDir) || slices.ContainsFunc(slices.Collect(maps.Values(s.Env)), HasUserDir)
}

// reservedHeaders are those that the gateway sets for each request.
var reservedHeaders = []string{"Content-Length", "Connection", "Transfer-Encoding", "Mcp-Session-Id", "Mcp-Method", "Mcp-Name", "Last-Event-Id"}

func (d *decoder) checkServer(s *Server, at place) {
	fault := func(key, format string, args ...any) { d.problems.add(d.at(at.file, at.key+"."+key), format, args...) }
	switch {
	case s.Key == "" || strings.Contains(s.Key, "*") || strings.ContainsFunc(s.Key, unicode.IsControl):
		d.problems.add(at, "a server's name cannot be empty, or hold * or a control character")
	case s.IsBuiltin():
		d.checkBuiltin(s, at, fault)
	case s.Command != "" && s.URL != "":
		d.problems.add(at, "has both command and url: a server is one or the other")
	case s.Command != "":
		s.checkChild(fault)
	case s.URL != "":
		s.takeSocketURL(fault)
		s.checkRemote(fault, d.foreign)
		d.readTLS(&s.TLS, d.expander.dir, fault)
	default:
		if !d.problems.within(at) {
			d.problems.add(at, "needs a command to run, a url, or one of %s", strings.Join(builtinKinds, ", "))
		}
		return
	}
	if s.Auth != nil {
		d.checkCredential(s, at, fault)
	}
	switch transports := []string{Stdio, StreamableHTTP, SSE, WebSocket}; {
	case s.Transport == "", s.IsBuiltin():
	case !slices.Contains(transports, s.Transport):
		fault("transport", "unknown transport %+q: %s", s.Transport, Suggest(transportName(s.Transport), transports))
	case s.Transport == Stdio && !s.IsChild():
		fault("transport", "is stdio, but the server has a url")
	case s.Transport != Stdio && s.IsChild():
		fault("transport", "is %s, but the server has a command", s.Transport)
	}
	if s.Namespace != nil && !validNamespace.MatchString(*s.Namespace) {
		fault("namespace", "%+q must start with a-z, and hold only a-z, 0-9 and -", *s.Namespace)
	}
}

// takeSocketURL turns the URL of a WebSocket into that of the HTTP request which opens it.
func (s *Server) takeSocketURL(fault faulter) {
	scheme, rest, _ := strings.Cut(s.URL, "://")
	if web := map[string]string{"ws": "http", "wss": "https"}[strings.ToLower(scheme)]; web != "" {
		if s.URL, s.Transport = web+"://"+rest, cmp.Or(s.Transport, WebSocket); s.Transport == SSE || s.Transport == StreamableHTTP {
			fault("transport", "is %s, but the url is that of a WebSocket", s.Transport)
		}
	}
}

func (s *Server) checkChild(fault faulter) {
	if len(s.Headers) > 0 {
		fault("headers", "is for a server with a url: a child process takes env")
	}
	if s.TLS != (TLS{}) {
		fault("tls", "is for a server with a url")
	}
	for name := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			fault("env", "%+q cannot be the name of a variable", name)
		}
	}
	if s.Isolation == Shared && s.UsesUserDir() {
		fault("isolation", "is shared, so there is no user for ${userDir}")
	}
}

func (s *Server) checkRemote(fault faulter, foreign bool) {
	// The URL is not quoted, since it may hold a secret.
	if u, err := url.Parse(s.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		fault("url", "must be a URL that starts with http:// or https://")
	} else if strings.ContainsFunc(s.URL, unicode.IsSpace) {
		fault("url", "holds a space")
	} else if u.Scheme == "http" && s.TLS != (TLS{}) {
		fault("tls", "is set, and the url does not start with https:// or wss://")
	}
	for key, set := range map[string]bool{"args": len(s.Args) > 0, "env": len(s.Env) > 0, "cwd": s.Cwd != ""} {
		if set && !foreign {
			fault(key, "is for a server with a command, and this one has a url")
		}
	}
	s.checkHeaders(fault)
}

func (s *Server) checkHeaders(fault faulter) {
	for name, value := range s.Headers {
		switch key := "headers." + name; {
		case !httpguts.ValidHeaderFieldName(name):
			fault(key, "%+q cannot be the name of an HTTP header", name)
		case slices.Contains(reservedHeaders, http.CanonicalHeaderKey(name)):
			fault(key, "is set by the gateway")
		case strings.ContainsRune(value, '\u00a0'):
			fault(key, "holds a no-break space (U+00A0): type a plain space")
		case !httpguts.ValidHeaderFieldValue(value):
			fault(key, "holds a line break or another control character, which an HTTP header cannot carry")
		}
	}
}
