package config

import (
	"time"
)

// Builtins holds the servers that the gateway is itself. A server has at most one.
// docs/connectors.md, docs/openapi.md and docs/databases.md describe each key.
type Builtins struct {
	OpenAPI   *OpenAPI   `yaml:"openapi"`
	Database  *Database  `yaml:"database"`
	Knowledge *Knowledge `yaml:"knowledge"`
	Files     *Files     `yaml:"files"`
	Web       *Web       `yaml:"web"`
	Memory    *Memory    `yaml:"memory"`
	Code      *Code      `yaml:"code"`
	Plugin    *Plugin    `yaml:"plugin"`
}

// OpenAPI is a REST API, by its description.
type OpenAPI struct {
	Spec    string            `yaml:"spec"` // a file or a URL
	BaseURL string            `yaml:"baseUrl"`
	Query   map[string]string `yaml:"query"`
	// AllowRefs holds the folders and the starts of URLs that a $ref may lead to.
	AllowRefs Words `yaml:"allowRefs"`

	Tags         Words `yaml:"tags"`
	ExcludeTags  Words `yaml:"excludeTags"`
	Paths        Words `yaml:"paths"`
	ExcludePaths Words `yaml:"excludePaths"`
	Methods      Words `yaml:"methods"` // in upper case, once loaded
}

// Database is a PostgreSQL, MySQL or SQLite database.
type Database struct {
	URL             string            `yaml:"url"`
	Password        string            `yaml:"password"`
	Writes          bool              `yaml:"writes"`
	AllowPrivileged bool              `yaml:"allowPrivileged"`
	MaxRows         int               `yaml:"maxRows"`
	MaxBytes        Size              `yaml:"maxBytes"`
	Queries         map[string]*Query `yaml:"queries"`

	Engine Engine
	File   string // of SQLite
}

// Engine is a kind of database.
type Engine string

// The values of Engine.
const (
	PostgreSQL Engine = "PostgreSQL"
	MySQL      Engine = "MySQL"
	SQLite     Engine = "SQLite"
)

// Query is a statement that is a tool of its own.
type Query struct {
	Description string      `yaml:"description"`
	SQL         string      `yaml:"sql"`
	Parameters  []Parameter `yaml:"parameters"`
	Writes      bool        `yaml:"writes"`
}

// Parameter fills one placeholder of a query.
type Parameter struct {
	Name        string        `yaml:"name"`
	Type        ParameterType `yaml:"type"`
	Description string        `yaml:"description"`
	Optional    bool          `yaml:"optional"`
	From        CallerField   `yaml:"from"` // if it is set, the parameter is no argument
}

// ParameterType is a type of JSON Schema.
type ParameterType string

func (ParameterType) choices() []string { return []string{"string", "integer", "number", "boolean"} }

// CallerField is something that is known of a caller.
type CallerField string

// CallerEmail is the one beside the subject.
const CallerEmail CallerField = "email"

func (CallerField) choices() []string { return []string{"subject", "email"} }

// Knowledge is documents to search and read, and templates of prompts.
type Knowledge struct {
	Folder  string `yaml:"folder"`
	URL     string `yaml:"url"`
	Prompts string `yaml:"prompts"`
	About   string `yaml:"about"`
}

// Files is some folders, by the names under which callers see them.
type Files struct {
	Folders  map[string]string `yaml:"folders"`
	Writable Words             `yaml:"writable"`
	Hidden   bool              `yaml:"hidden"`
	MaxBytes Size              `yaml:"maxBytes"`
}

// Reach says where HTTP requests may go.
type Reach struct {
	Hosts           []Host    `yaml:"hosts"`
	PrivateNetworks []Network `yaml:"privateNetworks"`
}

// Web is HTTP requests and a search engine.
type Web struct {
	Reach
	Methods  Words   `yaml:"methods"` // in upper case, once loaded
	MaxBytes Size    `yaml:"maxBytes"`
	Search   *Search `yaml:"search"`
}

// Search is a search engine.
type Search struct {
	Engine SearchEngine `yaml:"engine"`
	URL    string       `yaml:"url"`
	APIKey string       `yaml:"apiKey"`
}

// SearchEngine is the API of one.
type SearchEngine string

// Brave is the one beside SearXNG.
const Brave SearchEngine = "brave"

func (SearchEngine) choices() []string { return []string{"searxng", "brave"} }

// Memory is the notes of each user or session.
type Memory struct {
	MaxNotes int  `yaml:"maxNotes"`
	MaxBytes Size `yaml:"maxBytes"`
}

// Code runs scripts that call other tools.
type Code struct {
	CPUTime   time.Duration `yaml:"cpuTime"`
	MaxMemory Size          `yaml:"maxMemory"`
	MaxBytes  Size          `yaml:"maxBytes"`
	MaxCalls  int           `yaml:"maxCalls"`
}

// Plugin is a WebAssembly module for Extism.
type Plugin struct {
	Module string `yaml:"module"`
	SHA256 string `yaml:"sha256"`
	Reach
	Folders   map[string]string `yaml:"folders"` // by where the module sees them
	Writable  Words             `yaml:"writable"`
	Config    map[string]string `yaml:"config"`
	MaxMemory Size              `yaml:"maxMemory"`
}
