package wire

import (
	"sync"
	"time"
)

// Party is someone outside the gateway for whom a request can wait.
type Party int

// The parties. A server that waits for a person counts as the person.
const (
	ForServer Party = iota
	ForPerson       // the user, their client's model, or an approver
)

// Clock adds up how long a request has waited for each party. The rest of its time is
// the gateway's. It is safe for concurrent use, and a nil one does nothing.
type Clock struct {
	mu      sync.Mutex
	waiting [2]int
	waited  [2]time.Duration
	since   time.Duration // since started
}

var started = time.Now()

// Start begins a wait, which may overlap others.
func (c *Clock) Start(p Party) { c.change(p, 1, 0) }

// Stop ends one.
func (c *Clock) Stop(p Party) { c.change(p, -1, 0) }

// Refund takes back a part of the wait for a server, which was spent between replicas.
func (c *Clock) Refund(d time.Duration) { c.change(ForServer, 0, d) }

// Read returns the times so far.
func (c *Clock) Read() (server, person time.Duration) {
	waited := c.change(ForServer, 0, 0)
	return waited[ForServer], waited[ForPerson]
}

func (c *Clock) change(p Party, by int, refund time.Duration) (waited [2]time.Duration) {
	if c == nil {
		return waited
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if by != 0 || c.waiting != [2]int{} {
		now := time.Since(started)
		if c.waiting[ForPerson] > 0 {
			c.waited[ForPerson] += now - c.since
		} else if c.waiting[ForServer] > 0 {
			c.waited[ForServer] += now - c.since
		}
		c.since = now
	}
	c.waiting[p] += by
	c.waited[p] = max(c.waited[p]-refund, 0)
	return c.waited
}
