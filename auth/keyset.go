package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// Keys that are in use are fetched anew in the background after refreshAfter. After a longer
	// rest a request waits for that, since a key may have been withdrawn meanwhile.
	refreshAfter, restedAfter = 5 * time.Minute, 10 * time.Minute
	// Anyone can send a token with an unknown key, so the provider is asked at a limited rate.
	fetchEvery, fetchBurst = 2 * time.Second, 3
	fetchTimeout           = 5 * time.Second
)

// keySet is an issuer's keys. The last good ones are kept for as long as it cannot be reached.
type keySet struct {
	provider provider
	limiter  *rate.Limiter
	keys     atomic.Pointer[keys] // nil before the first good fetch; the same while they do not change
	tried    atomic.Pointer[time.Time]

	mu       sync.Mutex
	fetching chan struct{}
	failure  error
}

func newKeySet(from *config.Issuer) *keySet {
	return &keySet{provider: provider{from.Issuer, from.JWKSURL, from.TLS}, limiter: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)}
}

// succeed returns the set to use in place of an earlier one, which may be nil.
func (s *keySet) succeed(earlier *keySet) *keySet {
	if earlier != nil && earlier.provider == s.provider {
		return earlier
	}
	return s
}

// current returns the keys, which may be nil.
func (s *keySet) current() *keys {
	if tried := s.tried.Load(); tried != nil {
		if age := time.Since(*tried); age > restedAfter {
			<-s.refresh()
		} else if age > refreshAfter {
			s.refresh()
		}
	}
	return s.keys.Load()
}

func (s *keySet) refreshUnlessTried() {
	if s.tried.Load() == nil {
		s.refresh()
	}
}

// refresh starts a fetch, unless one is running or there were too many. The channel is closed when none runs.
func (s *keySet) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fetching != nil {
		return s.fetching
	}
	done := make(chan struct{})
	if !s.limiter.Allow() {
		close(done)
		return done
	}
	s.fetching = done
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		defer cancel()
		s.fetched(s.provider.fetch(ctx))
	}()
	return done
}

func (s *keySet) fetched(fresh *keys, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch issuer := s.provider.issuer; {
	case err != nil && s.failure == nil:
		slog.Error("an issuer's keys cannot be fetched; those last known stay in use", "issuer", issuer, "error", err)
	case err == nil && s.failure != nil:
		slog.Info("an issuer's keys can be fetched again", "issuer", issuer)
	}
	if err == nil && !reflect.DeepEqual(fresh, s.keys.Load()) {
		s.keys.Store(fresh)
	}
	s.fetching, s.failure = nil, err
	s.tried.Store(new(time.Now()))
}

func (s *keySet) problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

var errNoKey = errors.New("the token was not signed with a key that its issuer publishes")

// explain adds an outage of the provider to errNoKey. With no keys at all, the token may well be good.
func (s *keySet) explain(refusal error) error {
	problem := s.problem()
	if problem == nil {
		return refusal
	}
	reason := fmt.Sprintf("the keys of %s cannot be fetched: %v", s.provider.issuer, problem)
	if s.keys.Load() == nil {
		return wire.Errorf(wire.CodeUnavailable, "the gateway cannot fetch the keys of the token's issuer: try again shortly").Because(wire.OutcomeUnauthenticated, reason)
	}
	return wire.Errorf(wire.CodeUnauthenticated, "%v", refusal).Because(wire.OutcomeUnauthenticated, refusal.Error()+", and "+reason)
}
