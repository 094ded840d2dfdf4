package upstream

import (
	"strings"
	"time"
)

// Trouble is what helps an operator when a server fails. It may name addresses, and never holds a secret.
type Trouble struct {
	LastError string    // of any of its links
	At        time.Time // when that was
	// Stderr is the end of what its catalog's process has written. That of a user's own process is theirs.
	Stderr string
}

func (s *Server) noteTrouble(text string) {
	s.trouble.Store(&Trouble{LastError: text, At: time.Now().UTC()})
}

// Trouble returns none for a nil server.
func (s *Server) Trouble() (t Trouble) {
	if s == nil {
		return t
	} else if last := s.trouble.Load(); last != nil {
		t = *last
	}
	const shown = 8 << 10
	text := s.scrub(s.stderr.String())
	t.Stderr = strings.ToValidUTF8(text[max(len(text)-shown, 0):], "")
	return t
}

const stderrFollows = "; stderr: "

// WithoutStderr returns what is said of a process without what it has written, which may repeat the arguments of a call.
func WithoutStderr(text string) string {
	text, _, _ = strings.Cut(text, stderrFollows)
	return text
}
