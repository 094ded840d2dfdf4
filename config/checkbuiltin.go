package config

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// builtin is a field of [Builtins].
type builtin interface {
	// prepare checks it, and fills in its defaults and its server's. Paths are relative to dir.
	prepare(s *Server, dir string, fault faulter)
}

var builtinKinds, builtinFields = keysOf(reflect.TypeFor[Builtins]())

// builtins returns those that a server has, by their keys.
func (s *Server) builtins() map[string]builtin {
	all := map[string]builtin{}
	for i, kind := range builtinKinds {
		if field := reflect.ValueOf(s.Builtins).FieldByIndex(builtinFields[i]); !field.IsNil() {
			all[kind] = field.Interface().(builtin)
		}
	}
	return all
}

// IsBuiltin reports whether the gateway is the server itself. Its Transport is then its kind.
func (s *Server) IsBuiltin() bool { return s.Builtins != Builtins{} }

// IsPrivate reports whether the gateway knows that a server's answers depend on who asks.
func (s *Server) IsPrivate() bool {
	fromCaller := func(q *Query) bool {
		return slices.ContainsFunc(q.Parameters, func(p Parameter) bool { return p.From != "" })
	}
	return s.Auth.Personal() || s.UsesUserDir() || s.Memory != nil || s.Plugin != nil ||
		s.Files != nil && slices.ContainsFunc(slices.Collect(maps.Values(s.Files.Folders)), HasUserDir) ||
		s.Database != nil && slices.ContainsFunc(slices.Collect(maps.Values(s.Database.Queries)), fromCaller)
}

// keysOfSome has the keys of a server that only some built-ins take.
var keysOfSome = map[string][]string{
	"headers": {"openapi", "knowledge"}, "auth": {"openapi", "knowledge"}, "tls": {"openapi", "knowledge", "database", "web", "plugin"}, "isolation": {"memory"},
	"command": nil, "args": nil, "env": nil, "cwd": nil, "url": nil, "transport": nil, "protocol": nil, "roots": nil, "llm": nil,
}

func (d *decoder) checkBuiltin(s *Server, at place, fault faulter) {
	all := s.builtins()
	kinds := slices.Sorted(maps.Keys(all))
	if len(kinds) > 1 {
		d.problems.add(at, "has both %s and %s: give each a server of its own", kinds[0], kinds[1])
		return
	}
	kind := kinds[0]
	for key, takers := range keysOfSome {
		if d.places[at.key+"."+key].key != "" && !slices.Contains(takers, kind) {
			fault(key, "is not for a server of the kind %s", kind)
		}
	}
	s.Transport = kind
	all[kind].prepare(s, d.expander.dir, func(key, format string, args ...any) { fault(strings.TrimSuffix(kind+"."+key, "."), format, args...) })
	s.Isolation, s.Timeout = cmp.Or(s.Isolation, Shared), cmp.Or(s.Timeout, time.Minute)
	s.checkHeaders(fault)
	d.readTLS(&s.TLS, d.expander.dir, fault)
	if c := s.Auth; c != nil && (c.Type == ClientCredentials || c.Type == OAuth) && c.TokenURL == "" && c.Issuer == "" {
		fault("auth.tokenUrl", "is needed, or else issuer: only an MCP server can be asked where its tokens come from")
	}
}

// IsURL tells the address of a document from the path of one.
func IsURL(place string) bool {
	return strings.HasPrefix(place, "http://") || strings.HasPrefix(place, "https://")
}

func checkURL(key, address string, fault faulter) {
	if u, err := url.Parse(address); err != nil || !IsURL(address) || u.Hostname() == "" || strings.Contains(address, " ") {
		fault(key, "must be a URL that starts with https:// or http://") // and is not quoted, since it may hold a secret
	}
}

// HTTPMethods are those that a built-in can send. TRACE would show a caller the server's credential.
var HTTPMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY", http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func checkMethods(methods Words, fault faulter) {
	if methods != nil && len(methods) == 0 {
		fault("methods", "is empty: name some, or remove the key")
	}
	for i, method := range methods {
		if methods[i] = strings.ToUpper(method); !slices.Contains(HTTPMethods, methods[i]) {
			fault("methods", "unknown method %+q: %s", method, Suggest(methods[i], HTTPMethods))
		}
	}
}

func (o *OpenAPI) prepare(s *Server, dir string, fault faulter) {
	locate := func(key string, place *string) {
		switch {
		case *place == "":
			fault(key, "must be a path or a URL")
		case IsURL(*place):
			checkURL(key, *place, fault)
		default:
			*place = absolute(dir, *place)
		}
	}
	locate("spec", &o.Spec)
	for i := range o.AllowRefs {
		locate("allowRefs", &o.AllowRefs[i])
	}
	if s.URL = o.BaseURL; o.BaseURL != "" {
		checkURL("baseUrl", o.BaseURL, fault)
	} else if s.Auth != nil {
		fault("baseUrl", "must say where the API is, since the server has auth")
	}
	for key, list := range map[string]Words{"tags": o.Tags, "paths": o.Paths} {
		if list != nil && len(list) == 0 {
			fault(key, "is empty: name some, or remove the key")
		}
	}
	if checkMethods(o.Methods, fault); s.Auth.Personal() {
		s.Isolation = PerUser
	}
	if IsURL(o.Spec) {
		s.RefreshInterval = cmp.Or(s.RefreshInterval, 10*time.Minute)
	}
	s.RefreshInterval, s.Timeout = cmp.Or(s.RefreshInterval, watchFiles), cmp.Or(s.Timeout, 5*time.Minute)
}

// watchFiles is how often a built-in looks for changes to its files.
const watchFiles = 2 * time.Second

var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

var strayInUser = regexp.MustCompile(`^//[^@]*([/?#]|%[^0-9A-Fa-f]|%.[^0-9A-Fa-f])[^@]*@`)

func (db *Database) prepare(s *Server, dir string, fault faulter) {
	scheme, rest, _ := strings.Cut(db.URL, ":")
	db.Engine = map[string]Engine{"postgres": PostgreSQL, "postgresql": PostgreSQL, "mysql": MySQL, "mariadb": MySQL, "sqlite": SQLite}[scheme]
	_, afterUser, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "@")
	switch u, err := url.Parse(db.URL); {
	case db.Engine == "" || strings.Trim(rest, "/") == "":
		fault("url", "must start with postgres://, mysql:// or sqlite:, and say where the database is")
	case db.Engine == SQLite && strings.Contains(rest, "?"):
		fault("url", "takes no options for SQLite, only the file's path")
	case db.Engine == SQLite:
		db.File = absolute(dir, strings.TrimPrefix(rest, "//"))
	case strings.Contains(afterUser, "@") || strayInUser.MatchString(rest) || db.Engine == MySQL && err != nil: // or a part of the password would be taken for the host, and shown
		fault("url", "has @, /, ?, # or %% in its user or password: give the password under the key password, or write those as %%40 and so on")
	case db.Engine == MySQL && strings.Trim(u.Path, "/") == "":
		fault("url", "must end in the name of a database")
	}
	for name, q := range db.Queries {
		key := "queries." + name
		switch {
		case !plainName.MatchString(name) || slices.Contains([]string{"query", "execute", "list_tables", "describe_table"}, name):
			fault(key, "needs another name: one of letters, digits, _ and -, which none of the database's own tools has")
		case strings.TrimSpace(q.SQL) == "":
			fault(key+".sql", "must be a statement")
		case q.Writes && !db.Writes:
			fault(key+".writes", "needs writes: true for the database too")
		}
		for i, p := range q.Parameters {
			q.Parameters[i].Type = cmp.Or(p.Type, "string")
			if p.From == "" && (!plainName.MatchString(p.Name) || slices.ContainsFunc(q.Parameters[:i], func(other Parameter) bool { return other.Name == p.Name })) {
				fault(key+".parameters", "each needs a name of its own, of letters, digits, _ and -, or else from")
			}
		}
	}
	db.MaxRows, db.MaxBytes = cmp.Or(db.MaxRows, 1000), cmp.Or(db.MaxBytes, 1<<20)
	s.Timeout, s.Concurrency = cmp.Or(s.Timeout, 30*time.Second), cmp.Or(s.Concurrency, 8)
}

func (k *Knowledge) prepare(s *Server, dir string, fault faulter) {
	switch s.URL = k.URL; {
	case k.Folder != "" && k.URL != "":
		fault("url", "is in place of folder: give each a server of its own")
	case k.URL != "":
		checkURL("url", k.URL, fault)
		s.RefreshInterval = cmp.Or(s.RefreshInterval, 10*time.Minute)
	case k.Folder == "" && k.Prompts == "":
		fault("", "needs a folder, a url or prompts")
	case s.Auth != nil || len(s.Headers) > 0:
		fault("", "has no url, so the server takes no headers or auth")
	}
	if s.Auth.Personal() {
		fault("", "is read once for all users, so its auth cannot be a credential of each")
	}
	for _, folder := range []*string{&k.Folder, &k.Prompts} {
		if *folder != "" {
			*folder = absolute(dir, *folder)
		}
	}
	s.RefreshInterval = cmp.Or(s.RefreshInterval, watchFiles)
}

// locateFolders makes their paths absolute.
func locateFolders(folders map[string]string, writable Words, dir string, fault faulter) {
	for name, folder := range folders {
		switch rest, isUsers := strings.CutPrefix(folder, userDirMark); {
		case folder == "" || HasUserDir(rest) || isUsers && (!filepath.IsLocal("."+rest) || !strings.HasPrefix(filepath.ToSlash(rest)+"/", "/")):
			fault("folders."+name, "must be the path of a folder, which can start with ${userDir}/")
		case !isUsers:
			folders[name] = absolute(dir, folder)
		}
	}
	for _, name := range writable {
		if folders[name] == "" {
			fault("writable", "%+q is not one of the folders: %s", name, Suggest(name, slices.Sorted(maps.Keys(folders))))
		}
	}
}

func (f *Files) prepare(s *Server, dir string, fault faulter) {
	if len(f.Folders) == 0 {
		fault("folders", "must give some, each under a name, as in {docs: ./docs}")
	}
	for name := range f.Folders {
		if !plainName.MatchString(name) {
			fault("folders."+name, "needs a name of letters, digits, _ and -, as in {docs: ./docs}")
		}
	}
	locateFolders(f.Folders, f.Writable, dir, fault)
	f.MaxBytes, s.Concurrency = cmp.Or(f.MaxBytes, 16<<20), cmp.Or(s.Concurrency, 16)
}

func (w *Web) prepare(s *Server, _ string, fault faulter) {
	if len(w.Hosts) == 0 && w.Search == nil {
		fault("hosts", `must name those that may be reached, or be ["*"] for the whole internet`)
	}
	if checkMethods(w.Methods, fault); w.Methods == nil {
		w.Methods = Words{http.MethodGet, http.MethodHead}
	}
	w.MaxBytes, s.Concurrency = cmp.Or(w.MaxBytes, 5<<20), cmp.Or(s.Concurrency, 16)
	switch search := w.Search; {
	case search == nil:
	case search.Engine == "":
		fault("search.engine", "must be searxng or brave")
	case (search.Engine == Brave) != (search.APIKey != ""):
		fault("search.apiKey", "is needed for brave, and only for that")
	case search.Engine == Brave && search.URL == "":
		search.URL = "https://api.search.brave.com"
	default:
		checkURL("search.url", search.URL, fault)
	}
}

func (m *Memory) prepare(s *Server, _ string, fault faulter) {
	if s.Isolation = cmp.Or(s.Isolation, PerUser); s.Isolation == Shared {
		fault("", "is private, so the server's isolation must be user or session")
	}
	m.MaxNotes, m.MaxBytes = cmp.Or(m.MaxNotes, 1000), cmp.Or(m.MaxBytes, 1<<20)
}

// checkMemory fills in and checks what a worker process may take.
func checkMemory(size *Size, fault faulter) {
	if *size = cmp.Or(*size, 128<<20); *size < 16<<20 {
		fault("maxMemory", "must be at least 16MiB")
	}
}

func (c *Code) prepare(s *Server, _ string, fault faulter) {
	checkMemory(&c.MaxMemory, fault)
	c.CPUTime, c.MaxBytes, c.MaxCalls = cmp.Or(c.CPUTime, 5*time.Second), cmp.Or(c.MaxBytes, 1<<20), cmp.Or(c.MaxCalls, 100)
	s.Timeout, s.Concurrency = cmp.Or(s.Timeout, 5*time.Minute), cmp.Or(s.Concurrency, 8)
}

var hexDigest = regexp.MustCompile(`^([0-9a-f]{64})?$`)

func (p *Plugin) prepare(s *Server, dir string, fault faulter) {
	if p.Module == "" || IsURL(p.Module) {
		fault("module", "must be the path of a .wasm file")
	}
	if p.Module, p.SHA256 = absolute(dir, p.Module), strings.ToLower(p.SHA256); !hexDigest.MatchString(p.SHA256) {
		fault("sha256", "must be 64 hexadecimal digits")
	}
	for name, folder := range p.Folders {
		if !path.IsAbs(name) {
			fault("folders."+name, "must be under the path at which the module sees it, as in {/data: ./data}")
		} else if slices.Contains(p.Writable, name) && !HasUserDir(folder) {
			fault("writable", "%s must be under ${userDir}, or one user's calls could leave something for another's", name)
		}
	}
	locateFolders(p.Folders, p.Writable, dir, fault)
	checkMemory(&p.MaxMemory, fault)
	s.Timeout, s.Concurrency, s.RefreshInterval = cmp.Or(s.Timeout, 30*time.Second), cmp.Or(s.Concurrency, 8), cmp.Or(s.RefreshInterval, watchFiles)
}

// secrets returns the values that are secret by their place.
func (b *Builtins) secrets() (secrets []string) {
	switch {
	case b.OpenAPI != nil:
		return append(secretsInURL(b.OpenAPI.Spec), SecretsAmong(b.OpenAPI.Query)...)
	case b.Database != nil:
		return append(secretsInURL(b.Database.URL), b.Database.Password)
	case b.Web != nil && b.Web.Search != nil:
		return append(secretsInURL(b.Web.Search.URL), b.Web.Search.APIKey)
	case b.Plugin != nil:
		return SecretsAmong(b.Plugin.Config)
	}
	return nil
}

// SecretsAmong returns the values whose names say that they are secret.
func SecretsAmong(values map[string]string) (secrets []string) {
	for name, value := range values {
		if redact.SecretName(name) || strings.HasSuffix(strings.ToUpper(name), "KEY") {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

func secretsInURL(address string) []string {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	password, _ := u.User.Password()
	return []string{password, u.RawQuery}
}
