package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// connections is how many a replica keeps to each Redis node, however many sessions it has.
const connections = 6

var urlOptions = []string{"addr", "master_name", "cluster", "sentinel_username", "sentinel_password", "prefix", "ca_file", "cert_file", "key_file"}

// CheckURL reports what is wrong with a redisUrl, without connecting.
func CheckURL(address string) error {
	_, _, err := parseURL(address)
	return err
}

func parseURL(address string) (_ *redis.UniversalOptions, prefix string, _ error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return nil, "", errors.New("must be a URL such as redis://:PASSWORD@host:6379/0, or rediss:// for TLS, with special characters in the password percent-encoded")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, "", errors.New("its options cannot be read: percent-encode special characters in them")
	}
	for name := range query {
		if !slices.Contains(urlOptions, name) {
			return nil, "", fmt.Errorf("has the unknown option %.40q: the options are %s", name, strings.Join(urlOptions, ", "))
		}
	}
	u.RawQuery = ""
	node, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, "", errors.New("its path must be the number of a database")
	}
	o := &redis.UniversalOptions{
		Addrs: append([]string{node.Addr}, query["addr"]...), DB: node.DB, Username: node.Username, Password: node.Password,
		MasterName: query.Get("master_name"), IsClusterMode: query.Get("cluster") == "true",
		SentinelUsername: query.Get("sentinel_username"), SentinelPassword: query.Get("sentinel_password"),

		PoolSize: connections, PipelinePoolSize: -1, MaxRetries: 1, DialerRetries: 1, DialTimeout: time.Second,
		ContextTimeoutEnabled: true, ReadTimeout: bulkTimeout, FailingTimeoutSeconds: 1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch {
	case query.Has("cluster") && !o.IsClusterMode:
		return nil, "", errors.New("cluster can only be true")
	case o.IsClusterMode && (o.MasterName != "" || o.DB != 0):
		return nil, "", errors.New("with cluster=true it can have no master_name and no database number")
	case len(o.Addrs) > 1 && !o.IsClusterMode && o.MasterName == "":
		return nil, "", errors.New("has several addresses, and so needs master_name for Sentinel, or cluster=true")
	case u.Scheme == "rediss":
		o.TLSConfig, err = tlsConfig(query)
	case query.Has("ca_file") || query.Has("cert_file") || query.Has("key_file"):
		err = errors.New("names a file for TLS, and so must start with rediss://")
	}
	return o, cmp.Or(query.Get("prefix"), "mcp-gateway") + ":", err
}

// tlsConfig names no server, so that each node is checked against its own address.
func tlsConfig(query url.Values) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := query.Get("ca_file"); path != "" {
		text, err := os.ReadFile(path)
		if config.RootCAs = x509.NewCertPool(); err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		} else if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", path)
		}
	}
	if query.Has("cert_file") || query.Has("key_file") {
		pair, err := tls.LoadX509KeyPair(query.Get("cert_file"), query.Get("key_file"))
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// debugLog takes go-redis's own lines, which repeat each failure.
type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

var setLogger = sync.OnceFunc(func() { redis.SetLogger(debugLog{}) })

func newRedisStore(address string) (*redisStore, error) {
	o, prefix, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	setLogger()
	s := &redisStore{prefix: prefix, scrub: redact.Known([]string{o.Password, o.SentinelPassword})}
	if o.IsClusterMode {
		nodes := o.Cluster()
		nodes.ClusterStateReloadInterval = LeasePeriod / 2 // a dead master sends no redirect
		s.client = redis.NewClusterClient(nodes)
	} else {
		s.client = redis.NewUniversalClient(o)
	}
	return s, nil
}

// refusal returns the fault of the config behind an error, or nil if it may be an outage.
func (s *redisStore) refusal(err error) error {
	var advice string
	text := s.scrub(err.Error())
	_, moved := redis.IsMovedError(err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case redis.IsAuthError(err), redis.IsPermissionError(err), strings.Contains(text, "NOAUTH"), strings.Contains(text, "WRONGPASS"):
		advice = "check the user and the password"
	case moved:
		advice = "this is a Redis Cluster, so add cluster=true"
	case strings.Contains(text, "sentinel") && strings.Contains(text, redis.Nil.Error()):
		text, advice = "the sentinels know no master of that name", "check master_name"
	case untrusted:
		advice = "name its authority with ca_file"
	case strings.Contains(text, "cluster support disabled"):
		advice = "remove cluster=true"
	case strings.Contains(text, "unknown command"):
		advice = "it must be Redis 6.2 or newer with scripts, and the address of a Sentinel needs master_name"
	case strings.Contains(text, "DB index"), strings.Contains(text, "SELECT is not allowed"):
		advice = "check the database number"
	default:
		return nil
	}
	return fmt.Errorf("redisUrl: %.300s: %s", text, advice)
}

// Probe tries Redis once, without joining, and says what is wrong.
func (c *Cluster) Probe() error {
	ctx, cancel := context.WithTimeout(c.ctx, redisTimeout)
	defer cancel()
	s := c.redis
	err := s.client.Eval(ctx, "return 1", []string{s.membersKey()}).Err()
	if err == nil {
		return nil
	} else if refusal := s.refusal(err); refusal != nil {
		return refusal
	}
	return fmt.Errorf("redisUrl: Redis cannot be reached: %s", s.scrub(err.Error()))
}
