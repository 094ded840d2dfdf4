package backing

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Password is that of every server here.
const Password = "backing-password"

// Redis is one node.
type Redis struct {
	*Server
	URL string
}

// Do runs a command on a connection of its own, and returns its reply as text.
func (r *Redis) Do(args ...any) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: r.Address, Password: Password, Protocol: 2, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	reply, err := client.Do(context.Background(), args...).Result()
	return fmt.Sprint(reply), err
}

// Stat returns a number from INFO.
func (r *Redis) Stat(name string) int {
	info, err := r.Do("INFO", "all")
	check(r.t, err)
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(value)
	check(r.t, err)
	return n
}

func (r *Redis) awaitReply(wanted string, args ...any) {
	r.await(func() error {
		reply, err := r.Do(args...)
		if err == nil && !strings.Contains(reply, wanted) {
			return fmt.Errorf("%v gives %s, without %q", args, reply, wanted)
		}
		return err
	})
}

// StartRedis starts a node that keeps nothing on disk, unless these lines of its config say so.
func StartRedis(t T, config ...string) *Redis { return startRedis(t, nil, config...) }

func startRedis(t T, args []string, config ...string) *Redis {
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		Missing(t, "this needs redis-server: install the package of that name, or redis")
	}
	r := &Redis{Server: newServer(t)}
	r.URL = "redis://:" + Password + "@" + r.Address
	path := filepath.Join(r.dir, "redis.conf")
	config = append([]string{"bind 127.0.0.1", "port " + portOf(r.Address), `save ""`, "requirepass " + Password, "masterauth " + Password}, config...)
	check(t, os.WriteFile(path, []byte(strings.Join(config, "\n")+"\n"), 0o600))
	r.command = func() *exec.Cmd {
		return exec.CommandContext(context.Background(), binary, append([]string{path}, args...)...)
	}
	r.ready = func() error {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", r.Address) // go-redis would log each failure
		if err == nil {
			_ = conn.Close()
			_, err = r.Do("PING")
		}
		return err
	}
	r.Start()
	return r
}

// Sentinel is a master and its replica, watched by one sentinel.
type Sentinel struct {
	URL             string
	Master, Replica *Redis
	watcher         *Redis
}

// StartSentinel returns once a failover is possible. config is for master and replica.
func StartSentinel(t T, config ...string) *Sentinel {
	config = append(config, "repl-diskless-sync-delay 0")
	s := &Sentinel{Master: StartRedis(t, config...)}
	port := portOf(s.Master.Address)
	s.Replica = StartRedis(t, append(config, "replicaof 127.0.0.1 "+port)...)
	s.Replica.awaitReply("master_link_status:up", "INFO", "replication")
	s.watcher = startRedis(t, []string{"--sentinel"}, "sentinel monitor main 127.0.0.1 "+port+" 1", "sentinel auth-pass main "+Password,
		"sentinel down-after-milliseconds main 3000", "sentinel failover-timeout main 5000")
	s.watcher.awaitReply("master-link-status ok", "SENTINEL", "REPLICAS", "main")
	s.URL = s.watcher.URL + "?master_name=main&sentinel_password=" + Password
	return s
}

// FailOver kills the master, and returns once the replica has taken its place.
func (s *Sentinel) FailOver() {
	s.Replica.awaitReply("master_link_status:up", "INFO", "replication")
	s.Master.Kill()
	s.Master, s.Replica = s.Replica, s.Master
	s.watcher.awaitReply(portOf(s.Master.Address), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
}

// StartRedisCluster starts three masters, and returns their URL.
func StartRedisCluster(t T) string {
	const masters, slots = 3, 16384
	var nodes []*Redis
	for i := range masters {
		bus := portOf(FreeAddress())
		node := StartRedis(t, "cluster-enabled yes", "cluster-port "+bus)
		add := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slots / masters; slot < (i+1)*slots/masters; slot++ {
			add = append(add, slot)
		}
		_, err := node.Do(add...)
		for _, other := range nodes {
			_, failed := other.Do("CLUSTER", "MEET", "127.0.0.1", portOf(node.Address), bus)
			err = errors.Join(err, failed)
		}
		check(t, err)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes[0].URL + "?cluster=true&addr=" + nodes[1].Address
}

// Topologies starts each kind of Redis, and returns its URL. That of "memory" is empty.
var Topologies = map[string]func(T) string{
	"memory":   func(T) string { return "" },
	"single":   func(t T) string { return StartRedis(t).URL + "/3" },
	"sentinel": func(t T) string { return StartSentinel(t).URL },
	"cluster":  StartRedisCluster,
	"tls":      StartRedisTLS,
}
