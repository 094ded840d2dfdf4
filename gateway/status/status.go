// Package status has each running gateway say how it is doing, for gateway status to read.
package status

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Replica is how one gateway is doing. It is a stored format, and holds no secret.
type Replica struct {
	Name          string    `json:"name"`
	State         State     `json:"state"`
	Version       string    `json:"version"`
	Started       time.Time `json:"started"`
	ConfigDigest  string    `json:"configDigest"`
	ReloadError   string    `json:"reloadError"`
	Journal       string    `json:"journal"`
	AuditBacklog  int64     `json:"auditBacklog"`
	AuditError    string    `json:"auditError"`
	DeliveryError string    `json:"deliveryError"`
	Servers       []Server  `json:"servers"`
}

// Config is how the reading of a replica's config has gone.
type Config struct {
	Digest   string    // of the one in use
	Loaded   time.Time // when one was last taken
	Problem  string    // why the last one that was read, or a part of it, is not in use
	Rejected bool      // none of it is
}

// State is that of a replica.
type State string

// The states.
const (
	Ready    State = "ready"
	Unready  State = "unready"
	Stopping State = "stopping"
	Silent   State = "silent" // it has missed heartbeats
)

// Server is how a server is doing for one replica.
type Server struct {
	Key      string `json:"key"`
	State    string `json:"state"`
	Protocol string `json:"protocol"`
	Problem  string `json:"problem"`
}

const (
	// A report is written within interval of a change, and at least every longestPause.
	interval, longestPause = 500 * time.Millisecond, 5 * time.Second
	lifetime               = 6 * longestPause
)

// Board holds the reports: in Redis if there is one, and always in the data folder.
type Board struct {
	cluster *cluster.Cluster
	table   *cluster.Table[Replica]
	dir     string
}

// NewBoard returns the board of a cluster.
func NewBoard(c *cluster.Cluster, dataDir string) *Board {
	return &Board{c, cluster.NewTable[Replica](c, "status", lifetime), filepath.Join(dataDir, "status")}
}

// Keep posts what report returns until ctx ends. What fails is tried again.
func (b *Board) Keep(ctx context.Context, report func() Replica) {
	self := string(b.cluster.Self())
	path := filepath.Join(b.dir, self+".json")
	defer os.Remove(path)
	var last Replica
	for posted := (time.Time{}); ctx.Err() == nil; wire.Sleep(ctx, interval) {
		if now := report(); time.Since(posted) >= longestPause || !reflect.DeepEqual(now, last) {
			if last, posted = now, time.Now(); errors.Join(b.table.Put(self, &now), write(path, &now)) != nil {
				posted = time.Time{}
			}
		}
	}
}

func write(path string, r *Replica) error {
	text, err := json.Marshal(r, jsontext.AllowInvalidUTF8(true))
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", text, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Shared returns the reports of the replicas that Redis lists.
func (b *Board) Shared() (all []Replica, _ error) {
	members, err := b.cluster.Members()
	for _, m := range members {
		row, failed := b.table.Get(string(m.Replica))
		if !row.Exists {
			row.Value = Replica{Name: m.Name, State: Unready} // it has only just joined
		}
		if m.Suspect() {
			row.Value.State = Silent
		}
		all, err = append(all, row.Value), errors.Join(err, failed)
	}
	return all, err
}

// Local returns the reports in the data folder of the gateways that are running, and deletes old ones.
func (b *Board) Local() (all []Replica) {
	files, _ := os.ReadDir(b.dir) // with no folder there are none
	for _, file := range files {
		var r Replica
		path := filepath.Join(b.dir, file.Name())
		if text, err := os.ReadFile(path); err != nil || filepath.Ext(path) != ".json" || json.Unmarshal(text, &r) != nil {
			continue
		} else if audit.Running(filepath.Dir(b.dir), r.Journal) {
			all = append(all, r)
		} else {
			_ = os.Remove(path) // or else the next reader does
		}
	}
	return all
}

// All returns the reports of all replicas, or if Redis fails of those that share the data folder.
func (b *Board) All() ([]Replica, error) {
	if !b.cluster.Shared() {
		return b.Local(), nil
	}
	all, err := b.Shared()
	if all == nil && err != nil {
		all = b.Local()
	}
	return all, err
}

// LeftBehind returns those of the journals that none of the replicas writes.
func LeftBehind(unclosed []audit.Unclosed, replicas []Replica) []audit.Unclosed {
	return slices.DeleteFunc(unclosed, func(j audit.Unclosed) bool {
		return slices.ContainsFunc(replicas, func(r Replica) bool { return r.Journal == j.Journal || r.Journal == "" && r.Name == j.Replica })
	})
}

// Advice says what to do about a journal that is left behind.
func Advice(j audit.Unclosed) string {
	return fmt.Sprintf("replica %s left the journal %s open, and nothing writes to it any more: start a gateway on its data folder, "+
		"or give that to gateway audit ship; if it is lost, as after a restore, use gateway audit write-off", j.Replica, j.Journal)
}
