package puppet

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"
)

// ServeStdio serves on stdin and stdout until stdin ends.
func (s *Server) ServeStdio() {
	o := &s.options
	appendLine(o.Starts, os.Getpid())
	pause(context.Background(), o.StartDelayMs)
	var mu sync.Mutex
	send := func(line []byte) {
		mu.Lock()
		defer mu.Unlock()
		if !o.Noisy {
			_, _ = os.Stdout.Write(append(line, '\n'))
			return
		}
		for _, c := range fmt.Appendf(nil, "Server v1 is up\r\n\r\n{\"level\":\"info\",\"id\":1}\r\n%s\r\n", line) {
			_, _ = os.Stdout.Write([]byte{c})
		}
	}
	s.stateless.push = send
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		r := &request{session: s.stateless, send: send}
		if err := json.Unmarshal(lines.Bytes(), &r.Message); err != nil {
			fmt.Fprintln(os.Stderr, "not one message on a line:", err)
			os.Exit(9)
		}
		_ = json.Unmarshal(r.Params, &r.params)
		switch probed := r.Method == "server/discover"; {
		case probed && o.OnDiscover == "exit":
			os.Exit(1)
		case probed && o.OnDiscover == "silent":
			continue
		case probed && o.OnDiscover == "invalid":
			send(r.fail(-32602, "Invalid request parameters", nil))
			continue
		case probed && o.OnDiscover == "stuck", containsText(r.params.Arguments, `"deaf":true`):
			time.Sleep(time.Hour)
		}
		go func() {
			if response := s.serve(context.Background(), r); response != nil {
				send(response)
			}
		}()
	}
}

func appendLine(path string, line any) {
	if path == "" {
		return
	}
	if file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file, line)
		_ = file.Close()
	}
}
