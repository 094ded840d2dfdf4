package cluster

import (
	"context"
	"errors"
	"slices"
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

// Change is one to a log, in the order of its fields. The least that it does is start the log's time anew.
type Change[T any] struct {
	Name      string
	Delete    bool
	DropTo    int // the entries before this position go, but for those up to 0
	DropFrom  int // those from this position on go, unless it is 0
	Position  int
	Entry     *T
	Supersede bool // then those after its position go, up to 0
}

// Write makes changes in one round trip. It names the logs whose changes may not all have been made.
func (l *Logs[T]) Write(changes []Change[T]) (failed map[string]bool, err error) {
	commands := map[string][]redis.Cmder{}
	err = l.cluster.redis.within(bulkTimeout, func(ctx context.Context, r redis.UniversalClient) error {
		_, err := r.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, change := range changes {
				before := pipe.Len()
				l.queue(ctx, pipe, change)
				commands[change.Name] = append(commands[change.Name], pipe.Cmds()[before:]...)
			}
			return nil
		})
		return err
	})
	if err == nil {
		return nil, nil
	}
	failed = map[string]bool{}
	for _, change := range changes {
		sent := commands[change.Name]
		if sent == nil || slices.ContainsFunc(sent, func(c redis.Cmder) bool { return c.Err() != nil }) {
			failed[change.Name] = true
		}
	}
	return failed, err
}

func (l *Logs[T]) queue(ctx context.Context, pipe redis.Pipeliner, change Change[T]) {
	name := l.cluster.key(l.kind, change.Name)
	key := l.cluster.redis.prefix + name
	if change.Delete {
		pipe.Unlink(ctx, key)
	}
	if change.DropTo > 0 {
		pipe.ZRemRangeByScore(ctx, key, "(0", "("+strconv.Itoa(change.DropTo))
	}
	if change.DropFrom > 0 {
		pipe.ZRemRangeByScore(ctx, key, strconv.Itoa(change.DropFrom), "+inf")
	}
	if change.Entry != nil {
		pipe.ZAdd(ctx, key, redis.Z{Score: float64(change.Position), Member: l.cluster.seal(name, change.Entry)})
	}
	if change.Supersede {
		pipe.ZRemRangeByScore(ctx, key, "("+strconv.Itoa(change.Position), "0")
	}
	if change.Entry != nil || !change.Delete {
		pipe.PExpire(ctx, key, l.ttl)
	}
}

// ErrNoEntry says that a log has nothing that can be read at or after a position.
var ErrNoEntry = errors.New("the log has no further entry")

// Read returns the first entry at or after a position, and where that is.
func (l *Logs[T]) Read(name string, from int) (entry T, position int, _ error) {
	entries, position, err := l.read(name, strconv.Itoa(from), 1)
	if err != nil {
		return entry, 0, err
	}
	return entries[0], position, nil
}

// ReadAll returns all the entries, in their order.
func (l *Logs[T]) ReadAll(name string) ([]T, error) {
	entries, _, err := l.read(name, "-inf", -1)
	return entries, err
}

func (l *Logs[T]) read(name, from string, count int64) (entries []T, first int, _ error) {
	c, key := l.cluster, l.cluster.key(l.kind, name)
	var found []redis.Z
	err := c.redis.within(bulkTimeout, func(ctx context.Context, r redis.UniversalClient) (err error) {
		found, err = r.ZRangeByScoreWithScores(ctx, c.redis.prefix+key, &redis.ZRangeBy{Min: from, Max: "+inf", Count: count}).Result()
		return err
	})
	if err != nil {
		return nil, 0, err
	} else if len(found) == 0 {
		return nil, 0, ErrNoEntry
	}
	for _, one := range found {
		sealed, _ := one.Member.(string)
		entry, err := open[T](c, key, []byte(sealed))
		if err != nil {
			return nil, 0, ErrNoEntry
		}
		entries = append(entries, entry)
	}
	return entries, int(found[0].Score), nil
}
