// Package config loads and checks the gateway's own YAML file and the server
// lists of MCP clients.
package config

import (
	"encoding/json"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// Config is a checked configuration, with its defaults filled in and its paths
// made absolute. docs/configuration.md describes each key.
type Config struct {
	Listen          string                `yaml:"listen"`
	PublicURL       string                `yaml:"publicUrl"` // empty: made from the listener's address
	TLS             ListenerTLS           `yaml:"tls" json:"-"`
	MetricsListen   string                `yaml:"metricsListen"` // empty: /metrics is only on Listen, with a token
	PprofListen     string                `yaml:"pprofListen"`   // empty: none
	Log             Log                   `yaml:"log"`
	DataDir         string                `yaml:"dataDir"`
	Secret          string                `yaml:"secret"` // empty: kept in DataDir
	PreviousSecrets []string              `yaml:"previousSecrets"`
	RevokedSecrets  []string              `yaml:"revokedSecrets"`
	RedisURL        string                `yaml:"redisUrl"`    // empty: memory
	DatabaseURL     string                `yaml:"databaseUrl"` // empty: SQLite in DataDir
	Replica         string                `yaml:"replica"`     // empty: made from the host's name
	Shutdown        Shutdown              `yaml:"shutdown"`
	AllowedOrigins  []string              `yaml:"allowedOrigins"`
	TrustedProxies  []Network             `yaml:"trustedProxies"`
	MaxNameLength   int                   `yaml:"maxNameLength"`
	Include         []string              `yaml:"include"`
	Servers         map[string]*Server    `yaml:"mcpServers"`
	Auth            Auth                  `yaml:"auth"`
	Roles           map[string]Role       `yaml:"roles"`
	RateLimits      map[string]*RateLimit `yaml:"rateLimits"`
	Approvals       Approvals             `yaml:"approvals"`
	Profiles        map[string]*Profile   `yaml:"profiles"`
	Cache           []CacheRule           `yaml:"cache"`
	Audit           Audit                 `yaml:"audit"`
	Limits          Limits                `yaml:"limits"`
	LLM             LLM                   `yaml:"llm"`
	Embeddings      Embeddings            `yaml:"embeddings"`

	// BaseURL is PublicURL, or else that of the listener. It is set by whoever listens.
	BaseURL string `json:"-"`

	Files    []string // the files that were read, the main one first
	Disabled []string // the keys of the servers that are switched off
}

// Shutdown says how a gateway stops.
type Shutdown struct {
	// Delay is how long an unready replica still takes requests, until its balancer has noticed.
	Delay time.Duration `yaml:"delay"`
	// Timeout is how long after the signal running calls are cancelled.
	Timeout time.Duration `yaml:"timeout"`
}

// Server is one upstream: a child process, a remote server or a built-in.
type Server struct {
	Command string            `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	Cwd     string            `yaml:"cwd"`

	URL       string            `yaml:"url"` // once loaded, with http or https for a WebSocket too
	Headers   map[string]string `yaml:"headers"`
	TLS       TLS               `yaml:"tls"`
	Transport string            `yaml:"transport"` // empty: found at the handshake

	Builtins

	Auth *Credential `yaml:"auth"` // nil if there is none

	Namespace    *string   `yaml:"namespace"` // never nil once loaded
	IncludeTools []string  `yaml:"includeTools"`
	ExcludeTools []string  `yaml:"excludeTools"`
	Protocol     Protocol  `yaml:"protocol"`
	Isolation    Isolation `yaml:"isolation"`
	Concurrency  int       `yaml:"concurrency"`
	Roots        bool      `yaml:"roots"`
	LLM          bool      `yaml:"llm"`
	Pin          bool      `yaml:"pin"`
	Disabled     bool      `yaml:"disabled"`

	Timeout         time.Duration `yaml:"timeout"`
	StartTimeout    time.Duration `yaml:"startTimeout"`
	IdleTimeout     time.Duration `yaml:"idleTimeout"`
	RefreshInterval time.Duration `yaml:"refreshInterval"`

	Key      string
	Inherits bool     // Env is the gateway's own, and was not chosen for it
	Secrets  []string // values that must not show in its errors or its log lines
}

// IsChild reports whether the server is a process that the gateway starts.
func (s *Server) IsChild() bool { return s.Command != "" }

// The transports.
const (
	Stdio          = "stdio"
	StreamableHTTP = "streamable-http"
	SSE            = "sse"
	WebSocket      = "websocket"
)

// Protocol is the MCP generation spoken to a server.
type Protocol string

// The values of Protocol.
const (
	Detect Protocol = "auto"
	Legacy Protocol = "legacy"
	Modern Protocol = "modern"
)

func (Protocol) choices() []string { return []string{"auto", "legacy", "modern"} }

// Isolation says who shares one process of a server, or one session with it.
type Isolation string

// The values of Isolation.
const (
	PerSession Isolation = "session"
	PerUser    Isolation = "user"
	Shared     Isolation = "shared"
)

func (Isolation) choices() []string { return []string{"session", "user", "shared"} }

// Limits bounds what clients and servers can make the gateway hold.
type Limits struct {
	MessageSize      Size          `yaml:"messageSize"`
	MessageMemory    Size          `yaml:"messageMemory"` // zero in the defaults, since it follows MessageSize
	MessageDepth     int           `yaml:"messageDepth"`
	Sessions         int           `yaml:"sessions"`
	SessionsPerUser  int           `yaml:"sessionsPerUser"`
	SessionIdle      time.Duration `yaml:"sessionIdle"`
	Processes        int           `yaml:"processes"`
	ProcessesPerUser int           `yaml:"processesPerUser"`
	LinksPerServer   int           `yaml:"linksPerServer"`
	LinksPerUser     int           `yaml:"linksPerUser"`
	RequestsPerUser  int           `yaml:"requestsPerUser"`
	Subscriptions    int           `yaml:"subscriptions"`
	ParkedPerUser    int           `yaml:"parkedPerUser"`
	AnswerTime       time.Duration `yaml:"answerTime"`
	ReplayBuffer     Size          `yaml:"replayBuffer"`
	CacheSize        Size          `yaml:"cacheSize"`
}

// LLM is a model behind an OpenAI-compatible endpoint, which answers the sampling
// requests that a client cannot, those of the omni tool included.
type LLM struct {
	URL           string        `yaml:"url"` // empty if there is none
	APIKey        string        `yaml:"apiKey"`
	Model         string        `yaml:"model"`
	MaxTokens     int           `yaml:"maxTokens"`
	TokensPerHour int           `yaml:"tokensPerHour"`
	Timeout       time.Duration `yaml:"timeout"`
}

// Embeddings is a model behind an OpenAI-compatible endpoint, which helps to find tools.
type Embeddings struct {
	URL     string        `yaml:"url"` // empty if there is none
	APIKey  string        `yaml:"apiKey"`
	Model   string        `yaml:"model"`
	Timeout time.Duration `yaml:"timeout"` // for the vector of a query
}

// Network is an IP address or a CIDR range.
type Network struct{ netip.Prefix }

// Defaults returns the configuration of an empty file, without a DataDir.
func Defaults() *Config {
	return &Config{
		Listen:        "127.0.0.1:8080",
		MaxNameLength: 64,
		Log:           Log{Level: "info", Format: AutoLog},
		// With the stopping of child processes it fits in the 30 s that Kubernetes allows by default.
		Shutdown: Shutdown{Timeout: 20 * time.Second},
		// Many clients give up on a call after a minute.
		Approvals:  Approvals{Wait: 45 * time.Second, Expiry: time.Hour},
		Audit:      Audit{Payloads: Arguments, PayloadSize: 16 << 10, Sync: SyncPeriodic},
		Embeddings: Embeddings{Timeout: 2 * time.Second},
		LLM:        LLM{MaxTokens: 1024, TokensPerHour: 200_000, Timeout: 2 * time.Minute},
		Limits: Limits{
			MessageSize:      32 << 20,
			MessageDepth:     256,
			Sessions:         100_000,
			SessionsPerUser:  1000,
			SessionIdle:      7 * 24 * time.Hour,
			Processes:        256,
			ProcessesPerUser: 64,
			LinksPerServer:   10_000,
			LinksPerUser:     1000,
			RequestsPerUser:  10_000,
			Subscriptions:    1000,
			ParkedPerUser:    100,
			AnswerTime:       10 * time.Minute,
			ReplayBuffer:     256 << 20,
			CacheSize:        64 << 20,
		},
	}
}

// SortedServers returns the servers in the order of their namespaces.
func (c *Config) SortedServers() []*Server {
	return slices.SortedFunc(maps.Values(c.Servers), func(a, b *Server) int { return strings.Compare(*a.Namespace, *b.Namespace) })
}

// Digest returns what is equal for replicas that are configured alike. It leaves out what
// each has of its own. It is keyed, so no secret can be guessed from it.
func (c *Config) Digest(secrets seal.Secrets) string {
	same := *c
	same.Listen, same.DataDir, same.Replica, same.RedisURL, same.DatabaseURL, same.Files = "", "", "", "", "", nil
	same.MetricsListen, same.PprofListen = "", ""
	same.Servers = map[string]*Server{}
	for key, s := range c.Servers {
		server := *s
		if server.Secrets = nil; len(c.Files) > 0 && s.Cwd == filepath.Dir(c.Files[0]) {
			server.Cwd = ""
		}
		same.Servers[key] = &server
	}
	text, _ := json.Marshal(same) // it has no type that cannot be
	return secrets.Key(seal.ConfigDigest).Digest(text)[:12]
}
