package config

import (
	"io/fs"
	"maps"
	"net"
	"os"
	"reflect"
	"slices"
)

// Sources is the files that a load has read, as they were then. Links are followed, so
// the swap of a mounted ConfigMap or Secret is a change.
type Sources map[string]fs.FileInfo // nil for one that is missing

func (s Sources) note(path string) {
	if _, noted := s[path]; s != nil && !noted {
		s[path], _ = os.Stat(path)
	}
}

// Now returns the same files as they are now.
func (s Sources) Now() Sources {
	now := Sources{}
	for path := range s {
		now.note(path)
	}
	return now
}

// Equal reports whether no file differs. A pipe, which cannot be read again, never does.
func (s Sources) Equal(other Sources) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == nil && b == nil
		}
		return !a.Mode().IsRegular() && !b.Mode().IsRegular() || os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
	})
}

// KeepFixed gives c the running config's values for what only a restart changes, and
// returns the keys in which it differed.
func (c *Config) KeepFixed(running *Config) (keys []string) {
	for key, pair := range map[string][2]*string{
		"listen": {&c.Listen, &running.Listen}, "dataDir": {&c.DataDir, &running.DataDir}, "secret": {&c.Secret, &running.Secret},
		"redisUrl": {&c.RedisURL, &running.RedisURL}, "databaseUrl": {&c.DatabaseURL, &running.DatabaseURL}, "replica": {&c.Replica, &running.Replica},
		"metricsListen": {&c.MetricsListen, &running.MetricsListen}, "pprofListen": {&c.PprofListen, &running.PprofListen},
		"log.format": {(*string)(&c.Log.Format), (*string)(&running.Log.Format)},
	} {
		if *pair[0] != *pair[1] {
			*pair[0], keys = *pair[1], append(keys, key)
		}
	}
	if host, _, _ := net.SplitHostPort(c.Listen); !IsLoopback(host) {
		c.Auth.AnonymousRoles = nil // they were checked against another address
	}
	if c.Limits.SessionIdle != running.Limits.SessionIdle {
		c.Limits.SessionIdle, keys = running.Limits.SessionIdle, append(keys, "limits.sessionIdle")
	}
	if !slices.Equal(c.PreviousSecrets, running.PreviousSecrets) {
		c.PreviousSecrets, keys = running.PreviousSecrets, append(keys, "previousSecrets")
	}
	if !slices.Equal(c.RevokedSecrets, running.RevokedSecrets) {
		c.RevokedSecrets, keys = running.RevokedSecrets, append(keys, "revokedSecrets")
	}
	if c.Audit.Stdout != running.Audit.Stdout {
		c.Audit.Stdout, keys = running.Audit.Stdout, append(keys, "audit.stdout")
	}
	if (c.Audit.OTLP.URL == "") != (running.Audit.OTLP.URL == "") {
		c.Audit.OTLP, keys = running.Audit.OTLP, append(keys, "audit.otlp")
	}
	if (c.TLS.Certificate == nil) != (running.TLS.Certificate == nil) {
		c.TLS, keys = running.TLS, append(keys, "tls")
	}
	slices.Sort(keys)
	return keys
}

// RunsLike reports whether two servers differ at most in how their items are shown.
func (s *Server) RunsLike(other *Server) bool {
	a, b := *s, *other
	a.Namespace, a.IncludeTools, a.ExcludeTools, a.Pin, a.Secrets = b.Namespace, b.IncludeTools, b.ExcludeTools, b.Pin, b.Secrets
	return reflect.DeepEqual(a, b)
}
