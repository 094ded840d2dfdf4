package registry

import (
	"context"
	"encoding/json/v2"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxApprovals bounds the open approvals of one user.
const maxApprovals = 20

// ApprovalState is how far an approval has come.
type ApprovalState string

// The states.
const (
	Pending  ApprovalState = "pending"
	Approved ApprovalState = "approved"
	Rejected ApprovalState = "denied"
)

// Approval is one call that needs an approver. It is deleted when the call runs or learns that it may not.
type Approval struct {
	ID        string        `json:"id"`
	State     ApprovalState `json:"state"`
	Issuer    string        `json:"issuer"`
	Subject   string        `json:"subject"`
	Email     string        `json:"email"`
	Server    string        `json:"server"`
	Tool      string        `json:"tool"`
	Arguments wire.Value    `json:"arguments,omitzero"` // canonical
	Rule      string        `json:"rule"`
	CallID    string        `json:"callId"` // the audit record of the call that first asked
	Created   time.Time     `json:"created"`
	Expires   time.Time     `json:"expires"`
	DecidedBy string        `json:"decidedBy,omitzero"`
	Comment   string        `json:"comment,omitzero"`
}

func (s *Store) approvals(ctx context.Context, from database.Querier, where string, args ...any) (all []*Approval, err error) {
	err = scan(ctx, from, func(body []byte) error {
		// One that another secret has sealed is as good as expired.
		if plain, err := s.cipher.Open(body, []byte("approval")); err == nil {
			all = append(all, new(Approval))
			return json.Unmarshal(plain, all[len(all)-1], jsonOptions)
		}
		return nil
	}, `SELECT body FROM registry_approvals WHERE expires > $1 `+where, append([]any{time.Now().UnixMilli()}, args...)...)
	return all, err
}

func (s *Store) approval(ctx context.Context, from database.Querier, id string) (*Approval, error) {
	found, err := s.approvals(ctx, from, `AND id = $2`, idOf(id))
	if err != nil {
		return nil, err
	} else if found == nil || found[0].ID != id {
		return nil, ErrNotFound
	}
	return found[0], nil
}

func (s *Store) putApproval(ctx context.Context, tx *database.Tx, a *Approval) error {
	plain, err := json.Marshal(a, jsonOptions)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO registry_approvals VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET body = excluded.body`,
			idOf(a.ID), idOf(a.Issuer, a.Subject), a.Expires.UnixMilli(), s.cipher.Seal(plain, []byte("approval")))
	}
	return err
}

// Approval returns an open approval.
func (s *Store) Approval(ctx context.Context, id string) (*Approval, error) {
	a, err := s.approval(ctx, s.db, id)
	return a, s.explain(err)
}

// Approvals returns the open ones, oldest first.
func (s *Store) Approvals(ctx context.Context) ([]*Approval, error) {
	all, err := s.approvals(ctx, s.db, "")
	slices.SortFunc(all, func(a, b *Approval) int { return a.Created.Compare(b.Created) })
	return all, s.explain(err)
}

// Request returns the open approval for the same user, tool and arguments as wanted.
// If there is none, it stores wanted and returns that.
func (s *Store) Request(ctx context.Context, wanted *Approval) (found *Approval, err error) {
	find := func(from database.Querier) error {
		open, err := s.approvals(ctx, from, `AND caller = $2`, idOf(wanted.Issuer, wanted.Subject))
		for _, a := range open {
			if a.Issuer == wanted.Issuer && a.Subject == wanted.Subject && a.Server == wanted.Server && a.Tool == wanted.Tool && slices.Equal(a.Arguments, wanted.Arguments) {
				found = a
			}
		}
		if found == nil && len(open) >= maxApprovals {
			return wire.Limited("you have %d calls that wait for an approver, which is the limit: retry when one has run or expired", maxApprovals)
		}
		return err
	}
	if err := find(s.db); err != nil || found != nil {
		return found, s.explain(err)
	}
	err = s.change(ctx, func(tx *database.Tx) error {
		if err := find(tx); err != nil || found != nil {
			return err
		}
		found, wanted.ID, wanted.State = wanted, newID(), Pending
		return s.putApproval(ctx, tx, wanted)
	})
	return found, err
}

// Decide has decide change an open approval, unless that fails.
func (s *Store) Decide(ctx context.Context, id string, decide func(*Approval) error) error {
	return s.change(ctx, func(tx *database.Tx) error {
		a, err := s.approval(ctx, tx, id)
		if err != nil {
			return err
		} else if err := decide(a); err != nil {
			return err
		}
		return s.putApproval(ctx, tx, a)
	})
}

// Spend deletes an approval that is in this state. Of all who try, one succeeds, and the others get [ErrNotFound].
func (s *Store) Spend(ctx context.Context, id string, state ApprovalState) error {
	return s.change(ctx, func(tx *database.Tx) error {
		if a, err := s.approval(ctx, tx, id); err != nil {
			return err
		} else if a.State != state {
			return ErrNotFound
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM registry_approvals WHERE id = $1`, idOf(id))
		return err
	})
}

func (s *Store) dropExpiredApprovals(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM registry_approvals WHERE expires <= $1`, time.Now().UnixMilli())
	return s.explain(err)
}
