package catalog

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
)

const (
	nameSeparator = "__"
	appScheme     = "ui://"
	// rootEscape stands for the empty namespace in a URI that would otherwise be
	// taken for another server's. No namespace has a dot.
	rootEscape = "gw.root"
)

// Names maps what servers call things to what clients see. It depends only on the
// config, so it is the same on every replica and in any start order.
type Names struct {
	maxLength int
	servers   map[string]*config.Server // by namespace
}

// NewNames returns the mapping for a configuration.
func NewNames(c *config.Config) *Names {
	n := &Names{maxLength: c.MaxNameLength, servers: map[string]*config.Server{}}
	for _, s := range c.Servers {
		n.servers[*s.Namespace] = s
	}
	return n
}

// Name returns what clients call a server's tool or prompt. A name that had to be
// changed ends in a hash of the original.
func (n *Names) Name(s *config.Server, name string) string {
	shown, taken := name, false
	if namespace := *s.Namespace; namespace != "" {
		shown = namespace + nameSeparator + name
	} else if first, _, ok := strings.Cut(name, nameSeparator); ok && first != "" {
		taken = n.servers[first] != nil
	}
	clean := strings.Map(func(r rune) rune {
		if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, shown)
	if clean == shown && len(shown) <= n.maxLength && !taken {
		return shown
	}
	if taken {
		clean = "_" + clean // no namespace starts so
	}
	sum := sha256.Sum256([]byte(*s.Namespace + "\x00" + name))
	hash := fmt.Sprintf("_%x", sum[:4])
	return clean[:min(len(clean), n.maxLength-len(hash))] + hash
}

// URI returns the URI, or URI template, under which clients see a server's.
func (n *Names) URI(s *config.Server, uri string) string {
	namespace := *s.Namespace
	if namespace == "" {
		if _, _, taken := n.Locate(uri); !taken {
			return uri
		}
		namespace = rootEscape
	}
	if rest, ok := strings.CutPrefix(uri, appScheme); ok {
		return appScheme + namespace + "/" + rest
	}
	if !hasScheme(uri) {
		return namespace + "+:" + uri
	}
	return namespace + "+" + uri
}

// link is like URI for a resource_link. Clients fetch web addresses themselves.
func (n *Names) link(s *config.Server, uri string) string {
	if scheme, _, _ := strings.Cut(uri, ":"); strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https") {
		return uri
	}
	return n.URI(s, uri)
}

// Locate reverses URI. It reports false for a URI that names no namespace.
func (n *Names) Locate(shown string) (s *config.Server, uri string, ok bool) {
	var namespace string
	if rest, isApp := strings.CutPrefix(shown, appScheme); isApp {
		namespace, uri, ok = strings.Cut(rest, "/")
		uri = appScheme + uri
	} else {
		namespace, uri, ok = strings.Cut(shown, "+")
		uri = strings.TrimPrefix(uri, ":")
	}
	switch namespace {
	case "":
	case rootEscape:
		s = n.servers[""]
	default:
		s = n.servers[namespace]
	}
	return s, uri, ok && s != nil
}

func hasScheme(uri string) bool {
	scheme, _, found := strings.Cut(uri, ":")
	return found && scheme != "" && !strings.ContainsFunc(scheme, func(r rune) bool {
		return !strings.ContainsRune("+-.", r) && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
}

// agree reports whether two mappings give a server's items the same names.
func (n *Names) agree(other *Names, s *config.Server) bool {
	// The empty namespace keeps clear of all the others.
	return n.maxLength == other.maxLength && (*s.Namespace != "" || maps.EqualFunc(n.servers, other.servers, func(_, _ *config.Server) bool { return true }))
}
