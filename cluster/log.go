package cluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// bulkTimeout bounds an operation that may carry a message of the largest size.
const bulkTimeout = 10 * time.Second

// Logs keeps, in Redis, what must outlast the replica that writes it. A log is a run of
// encrypted entries, each at a position that its one writer chooses.
type Logs[T any] struct {
	cluster *Cluster
	kind    string
	ttl     time.Duration
}

// NewLogs returns the logs of a kind, each of which lasts for ttl after its last change.
// The cluster must be shared.
func NewLogs[T any](c *Cluster, kind string, ttl time.Duration) *Logs[T] {
	return &Logs[T]{c, kind, ttl}
}

// Change is one to a log. The least that it does is start the log's time anew.
type Change[T any] struct {
	Name     string
	Delete   bool
	DropTo   int // the entries before this position go, but for the one at 0
	Position int
	Entry    *T
}

// Write makes changes in one round trip. If it fails, any of them may have been made.
func (l *Logs[T]) Write(changes []Change[T]) error {
	c := l.cluster
	return c.redis.within(bulkTimeout, func(ctx context.Context, r redis.UniversalClient) error {
		_, err := r.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, change := range changes {
				name := c.key(l.kind, change.Name)
				key := c.redis.prefix + name
				if change.Delete {
					pipe.Unlink(ctx, key)
					continue
				}
				if change.DropTo > 0 {
					pipe.ZRemRangeByScore(ctx, key, "(0", "("+strconv.Itoa(change.DropTo))
				}
				if change.Entry != nil {
					pipe.ZAdd(ctx, key, redis.Z{Score: float64(change.Position), Member: c.seal(name, change.Entry)})
				}
				pipe.PExpire(ctx, key, l.ttl)
			}
			return nil
		})
		return err
	})
}

// ErrNoEntry says that a log has nothing that can be read at or after a position.
var ErrNoEntry = errors.New("the log has no further entry")

// Read returns the first entry at or after a position, and where that is.
func (l *Logs[T]) Read(name string, from int) (entry T, position int, _ error) {
	c, key := l.cluster, l.cluster.key(l.kind, name)
	var found []redis.Z
	err := c.redis.within(bulkTimeout, func(ctx context.Context, r redis.UniversalClient) (err error) {
		found, err = r.ZRangeByScoreWithScores(ctx, c.redis.prefix+key, &redis.ZRangeBy{Min: strconv.Itoa(from), Max: "+inf", Count: 1}).Result()
		return err
	})
	if err != nil {
		return entry, 0, err
	} else if len(found) > 0 {
		sealed, _ := found[0].Member.(string)
		if entry, err = open[T](c, key, []byte(sealed)); err == nil {
			return entry, int(found[0].Score), nil
		}
	}
	return entry, 0, ErrNoEntry
}
