package wire

// Tally counts something for each user, and in all. Its zero value is ready for use.
// It is not safe for concurrent use.
type Tally struct {
	total int
	of    map[Owner]int
}

// Add changes a user's count by n.
func (t *Tally) Add(user Owner, n int) {
	if t.total += n; t.of == nil {
		t.of = map[Owner]int{}
	}
	if t.of[user] += n; t.of[user] == 0 {
		delete(t.of, user)
	}
}

// Of returns a user's count.
func (t *Tally) Of(user Owner) int { return t.of[user] }

// Total returns the sum of all users' counts.
func (t *Tally) Total() int { return t.total }
