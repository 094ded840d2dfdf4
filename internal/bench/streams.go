package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const streamUsers, sessionsEach = 10, 1000

// holdStreams opens many sessions, each with its GET stream, on the first so many of three
// replicas, and reports what they cost while they last and afterwards.
func holdStreams(binary, dir string, replicas int) (string, error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, err := newStage(ctx, binary, dir, workload{server: "legacy", replicas: true})
	defer s.close()
	if err != nil {
		return "", err
	}
	used := s.gateways[:replicas]
	time.Sleep(time.Second)
	before, clients := used.mib("VmRSS"), make([]*client, streamUsers)
	sessions, streams := make([][]string, streamUsers), make([][]*client, streamUsers)
	eachUser := func(do func(u int) error) error {
		var group errgroup.Group
		for u := range streamUsers {
			group.Go(func() error { return do(u) })
		}
		return group.Wait()
	}
	if err := eachUser(func(u int) error {
		token, err := s.token(fmt.Sprint("user", u))
		if err == nil {
			clients[u], err = target{processes: used, tokens: []string{token}}.dial(legacy)
		}
		for i := 0; i < sessionsEach && err == nil; i++ {
			var stream *client
			if err = clients[u].open(); err == nil {
				stream, err = target{processes: used[i%replicas:][:1], tokens: []string{token}}.listen(clients[u].session)
			}
			sessions[u], streams[u] = append(sessions[u], clients[u].session), append(streams[u], stream)
		}
		return err
	}); err != nil {
		return "", err
	}
	time.Sleep(20 * time.Second) // for a round of keep-alives
	open, connections := used.mib("VmHWM"), s.redis.Stat("connected_clients")-1
	err = eachUser(func(u int) (err error) {
		for i, session := range sessions[u] {
			clients[u].session = session
			err = errors.Join(err, clients[u].send(http.MethodDelete, "", ""))
			streams[u][i].close()
		}
		return err
	})
	time.Sleep(15 * time.Second)
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%d", replicas, before, open, used.mib("VmRSS"), used[0].lastGoroutines(), connections), err
}

// listen opens a session's GET stream, and leaves it unread.
func (t target) listen(session string) (*client, error) {
	c, err := t.dial(legacy)
	if err != nil {
		return nil, err
	}
	c.session, c.conns[0].reader = session, bufio.NewReaderSize(c.conns[0], 256)
	resp, err := c.begin(http.MethodGet, "", "")
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("a GET got HTTP %d", resp.StatusCode)
	}
	return c, err
}

// lastGoroutines ends the process, and counts the goroutines that Go then prints.
func (p *process) lastGoroutines() int {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	_ = p.cmd.Wait()
	return bytes.Count(p.stderr.Bytes(), []byte("\ngoroutine "))
}
