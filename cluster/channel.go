package cluster

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// A packet carries up to packetSize, and window may be on its way at once. So Redis
	// never holds much, even for a replica that has stopped reading.
	packetSize, window = 512 << 10, 4 << 20
	// maxBacklog bounds what waits to be sent to one replica.
	maxBacklog = 256 << 20
	// resendAfter is how long bytes may go unconfirmed before they are taken for lost.
	resendAfter = 500 * time.Millisecond
	// tick is how long a confirmation waits for a packet that goes the same way.
	tick     = 100 * time.Millisecond
	inboxTTL = time.Minute
)

// packet is an element of the Redis list that is a replica's inbox.
type packet struct {
	From   Replica
	Life   int
	Offset int64 // of Data, among all that was ever sent this way
	Data   []byte
	Got    int64 // how much has arrived the other way
}

// channel carries frames to one replica and back: in order, and each once. Redis can
// lose or repeat packets when it restarts or fails over, so as in TCP the sender keeps
// bytes until they are confirmed.
type channel struct {
	wake wire.Signal

	mu        sync.Mutex
	out       []byte    // not confirmed yet
	confirmed int64     // the offset of out
	sent      int       // how much of out is on its way
	waiting   time.Time // since out was last sent from its start, or shrank
	stuck     time.Time // since it was last empty, or shrank
	got, told int64
	owes      bool // a confirmation
	heard     time.Time

	in []byte // the start of a frame; owned by the receiving goroutine
}

// queue adds a frame, unless it may be left out and too much is waiting.
func (ch *channel) queue(frame []byte, optional bool) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if optional && len(ch.out) > maxBacklog {
		return false
	}
	if len(ch.out) == 0 {
		ch.stuck = time.Now()
	}
	ch.out = append(binary.BigEndian.AppendUint64(ch.out, uint64(len(frame))), frame...)
	ch.wake.Raise()
	return true
}

// next returns what there is to send. Only on a tick does it repeat or merely confirm.
func (ch *channel) next(ticked bool) (_ packet, ok bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	limit := window
	if ticked && ch.sent > 0 && time.Since(ch.waiting) > resendAfter {
		ch.sent = 0
	}
	if time.Since(ch.heard) > resendAfter {
		limit = packetSize // until it shows that it is there
	}
	start, end := ch.sent, max(min(len(ch.out), ch.sent+packetSize, limit), ch.sent)
	if start == end && (!ticked || !ch.owes) && ch.got-ch.told < packetSize {
		return packet{}, false
	}
	if start == 0 {
		ch.waiting = time.Now()
	}
	ch.sent, ch.told, ch.owes = end, ch.got, false
	return packet{Offset: ch.confirmed + int64(start), Data: ch.out[start:end], Got: ch.got}, true
}

// take returns the frames that a packet completes.
func (ch *channel) take(p *packet) (frames [][]byte) {
	ch.mu.Lock()
	if n := int(p.Got - ch.confirmed); 0 < n && n <= len(ch.out) {
		ch.out, ch.confirmed, ch.sent, ch.waiting = ch.out[n:], p.Got, max(ch.sent-n, 0), time.Now()
		if ch.stuck = ch.waiting; len(ch.out) == 0 {
			ch.out = nil
		}
	}
	var fresh []byte
	if seen := ch.got - p.Offset; 0 <= seen && seen < int64(len(p.Data)) {
		fresh = p.Data[seen:]
	}
	ch.got, ch.owes, ch.heard = ch.got+int64(len(fresh)), ch.owes || len(p.Data) > 0, time.Now()
	if ch.sent < len(ch.out) || ch.got-ch.told >= packetSize {
		ch.wake.Raise()
	}
	ch.mu.Unlock()

	const header = 8
	for ch.in = append(ch.in, fresh...); len(ch.in) >= header && uint64(len(ch.in)-header) >= binary.BigEndian.Uint64(ch.in); {
		end := header + int(binary.BigEndian.Uint64(ch.in))
		frames, ch.in = append(frames, ch.in[header:end]), ch.in[end:]
	}
	if len(ch.in) == 0 {
		ch.in = nil
	}
	return frames
}

// silence returns how long one of the two ways has carried nothing, and whether all that was sent has arrived.
func (ch *channel) silence() (_ time.Duration, settled bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if len(ch.out) > 0 {
		return max(time.Since(ch.heard), time.Since(ch.stuck)), false
	}
	return time.Since(ch.heard), true
}

// transmit puts the peer's packets in its inbox until it is gone.
func (p *peer) transmit() {
	c, ticker := p.cluster, time.NewTicker(tick)
	defer ticker.Stop()
	for {
		ticked := false
		select {
		case <-p.ctx.Done():
			return
		case <-p.wake:
		case <-ticker.C:
			ticked = true
			p.check()
		}
		for packet, ok := p.next(ticked); ok; packet, ok = p.next(false) {
			packet.From, packet.Life = p.self.replica, p.self.n
			c.post(p.other, c.seal(p.other.String(), &packet))
		}
	}
}

// post puts a packet in an inbox. What fails is sent again, like what is lost.
func (c *Cluster) post(to life, sealed []byte) {
	key := c.redis.inboxKey(to)
	_ = c.redis.do(func(ctx context.Context, r redis.UniversalClient) error {
		_, err := r.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.RPush(ctx, key, sealed)
			pipe.PExpire(ctx, key, inboxTTL)
			return nil
		})
		return err
	})
}

// receive hands each packet in this replica's inbox to its peer.
func (c *Cluster) receive() {
	for c.ctx.Err() == nil {
		self := c.members.Load().self
		var popped []string
		err := c.redis.within(beatInterval+redisTimeout, func(ctx context.Context, r redis.UniversalClient) (err error) {
			popped, err = r.BLPop(ctx, beatInterval, c.redis.inboxKey(self)).Result()
			return err
		})
		if err != nil {
			wire.Sleep(c.ctx, tick)
		} else if len(popped) == 2 {
			if packet, err := open[packet](c, self.String(), []byte(popped[1])); err == nil {
				c.deliver(self, &packet)
			}
		}
	}
}

func (c *Cluster) deliver(self life, packet *packet) {
	p := c.members.Load().peers[packet.From]
	if (p == nil || p.other.n < packet.Life) && c.refresh() == nil {
		p = c.members.Load().peers[packet.From]
	}
	if p != nil && p.self == self && p.other.n == packet.Life {
		for _, frame := range p.take(packet) {
			p.handle(frame)
		}
	}
}
