package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// A name needs room for its hash, and MCP asks for no more than 128 characters.
const shortestNameLimit, longestNameLimit = 24, 128

// validate checks what the type of each value leaves open.
func (l *loader) validate(file string) {
	c := l.config
	fault := func(key, format string, args ...any) { l.problems.add(l.at(file, key), format, args...) }

	local := IsLoopback(checkAddress(fault, "listen", c.Listen, "127.0.0.1:8080"))
	if c.PublicURL != "" {
		c.PublicURL = strings.TrimSuffix(strings.TrimRight(c.PublicURL, "/"), "/mcp")
		if u := webURL(c.PublicURL); u == nil {
			fault("publicUrl", "must be a URL such as https://mcp.example.com, with no query and no password")
		} else {
			local = local && IsLoopback(u.Hostname())
		}
	}
	for i, origin := range c.AllowedOrigins {
		if u := webURL(origin); u == nil || strings.Trim(u.Path, "/") != "" || strings.Contains(origin, "*") {
			fault(fmt.Sprintf("allowedOrigins[%d]", i), "%+q must be one origin, such as https://app.example.com", origin)
		}
	}
	if c.MaxNameLength < shortestNameLimit || c.MaxNameLength > longestNameLimit {
		fault("maxNameLength", "must be from %d to %d", shortestNameLimit, longestNameLimit)
	}
	if least := 4 * c.Limits.MessageSize; c.Limits.MessageMemory == 0 {
		c.Limits.MessageMemory = max(least, 128<<20)
	} else if c.Limits.MessageMemory < max(least, 1<<20) {
		fault("limits.messageMemory", "must be at least 1MiB, and four times limits.messageSize")
	}
	if depth := c.Limits.MessageDepth; depth < 8 || depth > 9000 {
		fault("limits.messageDepth", "must be from 8 to 9000")
	}
	if len(c.Auth.AnonymousRoles) > 0 && !local {
		fault("auth.anonymousRoles", "lets callers in with no token, so it needs listen and publicUrl on loopback")
	}
	l.checkSecrets(fault)
	l.checkAudit(fault)
	l.checkListenerTLS(fault)
	l.checkAccess(fault)
	l.checkCredentials()
	l.checkNamespaces()
	l.checkLLM(fault)
	l.checkReplicas(fault)
	l.checkTelemetry(fault)
}

func (l *loader) checkSecrets(fault faulter) {
	c := l.config
	if _, given := l.places["secret"]; given && len(c.Secret) < seal.MinSecretLength {
		fault("secret", "must have at least %d characters; remove the key to have one made", seal.MinSecretLength)
	}
	seen := []string{c.Secret}
	check := func(key string, secrets []string) {
		for i, secret := range secrets {
			if key := fmt.Sprintf("%s[%d]", key, i); len(secret) < seal.MinSecretLength {
				fault(key, "is not a secret that the gateway can have had: those have at least %d characters", seal.MinSecretLength)
			} else if slices.Contains(seen, secret) {
				fault(key, "is there twice: a secret is the current one, a previous one or a revoked one")
			}
			seen = append(seen, secret)
		}
	}
	check("previousSecrets", c.PreviousSecrets)
	check("revokedSecrets", c.RevokedSecrets)
}

func (l *loader) checkReplicas(fault faulter) {
	c := l.config
	// An empty URL, as ${NAME:-} gives, is the default.
	if err := cluster.CheckURL(c.RedisURL); c.RedisURL != "" && err != nil {
		fault("redisUrl", "%v", err)
	}
	if err := database.CheckURL(c.DatabaseURL); c.DatabaseURL != "" && err != nil {
		fault("databaseUrl", "%v", err)
	}
	if len(c.Replica) > 200 || strings.ContainsFunc(c.Replica, unicode.IsControl) {
		fault("replica", "must be a name of up to 200 characters")
	}
	if c.RedisURL != "" {
		c.Shutdown.Delay = cmp.Or(c.Shutdown.Delay, min(3*time.Second, c.Shutdown.Timeout/2))
	}
	if c.Shutdown.Delay >= c.Shutdown.Timeout && c.Shutdown.Timeout > 0 {
		fault("shutdown.delay", "must be shorter than shutdown.timeout, which includes it")
	}
}

// checkModel checks the section under key, and reports whether there is one. Its URL may have been given with its endpoint's path.
func (l *loader) checkModel(key string, address *string, path, model string, fault faulter) bool {
	_, given := l.places[key]
	*address = strings.TrimSuffix(strings.TrimRight(*address, "/"), path)
	if given && webURL(*address) == nil {
		fault(key+".url", "must be the base URL of an OpenAI-compatible API, such as https://llm.example.com/v1")
	}
	if given && model == "" {
		fault(key+".model", "must name a model")
	}
	return given
}

func (l *loader) checkLLM(fault faulter) {
	c := l.config
	l.checkModel("embeddings", &c.Embeddings.URL, "/embeddings", c.Embeddings.Model, fault)
	given := l.checkModel("llm", &c.LLM.URL, "/chat/completions", c.LLM.Model, fault)
	for key, s := range l.config.Servers {
		if s.LLM && !given {
			l.problems.add(l.origins[key], "has llm: true, and there is no llm section")
		}
	}
}

func webURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil
	}
	return u
}

func (l *loader) checkNamespaces() {
	owners := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(l.config.Servers)) {
		namespace := *l.config.Servers[key].Namespace
		if other, taken := owners[namespace]; taken {
			l.problems.add(l.origins[key], "has the namespace %q, as %q does: give one of them another with namespace:", namespace, other)
		}
		owners[namespace] = key
	}
}
