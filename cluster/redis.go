package cluster

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// redisTimeout bounds an operation on records, which are small.
const redisTimeout = 2 * time.Second

// redisStore is the store that replicas share. Each command names one key, as Redis Cluster requires.
type redisStore struct {
	client redis.UniversalClient
	prefix string
	scrub  func(string) string
	// down is set while heartbeats fail, so that requests do not each wait to find that out.
	down atomic.Bool
}

func (s *redisStore) close() { _ = s.client.Close() }

func (s *redisStore) membersKey() string { return s.prefix + "replicas" }

func (s *redisStore) inboxKey(of life) string { return s.prefix + "inbox:" + of.String() }

func (s *redisStore) unavailable(err error) error {
	return ErrUnavailable.Because(wire.OutcomeError, "Redis: "+s.scrub(err.Error()))
}

func (s *redisStore) do(command func(context.Context, redis.UniversalClient) error) error {
	return s.within(redisTimeout, command)
}

func (s *redisStore) within(limit time.Duration, command func(context.Context, redis.UniversalClient) error) error {
	if s.down.Load() {
		return ErrUnavailable.Because(wire.OutcomeError, "Redis cannot be reached")
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := command(ctx, s.client); err != nil && !errors.Is(err, redis.Nil) {
		return s.unavailable(err)
	}
	return nil
}

// expiring runs commands that write to key, and has it expire. They are one transaction,
// so that no key is ever left without an expiry.
func (s *redisStore) expiring(key string, ttl time.Duration, commands func(context.Context, redis.Pipeliner)) error {
	return s.do(func(ctx context.Context, r redis.UniversalClient) error {
		_, err := r.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			commands(ctx, pipe)
			pipe.PExpire(ctx, key, ttl)
			return nil
		})
		return err
	})
}

func (s *redisStore) get(key string) (value []byte, err error) {
	err = s.do(func(ctx context.Context, r redis.UniversalClient) (err error) {
		value, err = r.Get(ctx, s.prefix+key).Bytes()
		return err
	})
	if len(value) == 0 {
		return nil, err
	}
	return value, err
}

//go:embed swap.lua
var swapSource string

var swapScript = redis.NewScript(swapSource)

func (s *redisStore) swap(key string, tag, value []byte, ttl time.Duration) (swapped bool, held []byte, err error) {
	err = s.do(func(ctx context.Context, r redis.UniversalClient) error {
		reply, err := swapScript.Run(ctx, r, []string{s.prefix + key}, tag, value, max(ttl.Milliseconds(), 1), tagSize).Result()
		switch reply := reply.(type) {
		case int64:
			swapped = true
		case string:
			// A command that is sent again after a broken connection finds its own work.
			if swapped = value != nil && bytes.Equal([]byte(reply), value); !swapped && reply != "" {
				held = []byte(reply)
			}
		default:
			if err == nil {
				err = fmt.Errorf("unexpected reply %T", reply)
			}
		}
		return err
	})
	return swapped, held, err
}

func (s *redisStore) remove(key string) error {
	return s.do(func(ctx context.Context, r redis.UniversalClient) error { return r.Del(ctx, s.prefix+key).Err() })
}

func (s *redisStore) add(key string, n int, ttl time.Duration) (int, error) {
	sum, key := new(redis.IntCmd), s.prefix+key
	err := s.expiring(key, ttl, func(ctx context.Context, pipe redis.Pipeliner) { sum = pipe.IncrBy(ctx, key, int64(n)) })
	return int(sum.Val()), err
}

func (s *redisStore) enter(key, member string, ttl time.Duration) (int, error) {
	size, key, now := new(redis.IntCmd), s.prefix+key, time.Now()
	err := s.expiring(key, ttl, func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.ZRemRangeByScore(ctx, key, "-inf", strconv.FormatInt(now.UnixMicro(), 10))
		pipe.ZAdd(ctx, key, redis.Z{Score: float64(now.Add(ttl).UnixMicro()), Member: member})
		size = pipe.ZCard(ctx, key)
	})
	return int(size.Val()), err
}

func (s *redisStore) exit(key, member string) error {
	return s.do(func(ctx context.Context, r redis.UniversalClient) error {
		return r.ZRem(ctx, s.prefix+key, member).Err()
	})
}

func (s *redisStore) size(key string) (int, error) {
	var n int64
	err := s.do(func(ctx context.Context, r redis.UniversalClient) (err error) {
		n, err = r.ZCount(ctx, s.prefix+key, strconv.FormatInt(time.Now().UnixMicro(), 10), "+inf").Result()
		return err
	})
	return int(n), err
}

func (s *redisStore) oldest(key string, n int) (members []string, err error) {
	err = s.do(func(ctx context.Context, r redis.UniversalClient) (err error) {
		members, err = r.ZRange(ctx, s.prefix+key, 0, int64(n-1)).Result()
		return err
	})
	return members, err
}
