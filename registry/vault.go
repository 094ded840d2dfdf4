package registry

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Filing is what a record in a [Vault] is found by.
type Filing struct {
	ID      string
	Owner   wire.Owner
	Expires time.Time // zero for one that lasts
}

// Filed is a record that says so itself.
type Filed interface{ Filing() Filing }

// Vault holds sealed records of one kind. One that no secret in use opens is as good as missing.
// Its errors are [ErrNotFound], or else fit for a client.
type Vault[T Filed] struct {
	store *Store
	kind  string
}

// NewVault returns the records of a kind, which is a stored format, as T is.
func NewVault[T Filed](store *Store, kind string) *Vault[T] { return &Vault[T]{store, kind} }

func (v *Vault[T]) binding(row string) []byte { return []byte(v.kind + " " + row) }

func (v *Vault[T]) fault(err error) error {
	if err == nil {
		return nil
	}
	return wire.Errorf(wire.CodeUnavailable, "the gateway cannot reach the database that has its sign-ins and connections: try again shortly").
		Because(wire.OutcomeError, v.store.db.Explain(err).Error())
}

func (v *Vault[T]) find(ctx context.Context, where string, args ...any) (all []*T, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = database.EachRow(ctx, v.store.db, func(rows *sql.Rows) error {
		var row string
		var body []byte
		if err := rows.Scan(&row, &body); err != nil {
			return err
		} else if plain, err := v.store.vault.Open(body, v.binding(row)); err == nil {
			all = append(all, new(T))
			return json.Unmarshal(plain, all[len(all)-1], jsonOptions)
		}
		return nil
	}, `SELECT id, body FROM registry_vault WHERE kind = $1 AND (expires = 0 OR expires > $2) `+where, append([]any{v.kind, time.Now().UnixMilli()}, args...)...)
	return all, v.fault(err)
}

// Get returns one record.
func (v *Vault[T]) Get(ctx context.Context, id string) (*T, error) {
	found, err := v.find(ctx, `AND id = $3`, idOf(id))
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, ErrNotFound
	}
	return found[0], nil
}

// Of returns an owner's records.
func (v *Vault[T]) Of(ctx context.Context, owner wire.Owner) ([]*T, error) {
	return v.find(ctx, `AND owner = $3`, idOf(owner.Issuer, owner.Subject))
}

// All returns everyone's.
func (v *Vault[T]) All(ctx context.Context) ([]*T, error) { return v.find(ctx, "") }

// exec reports whether a statement, whose first two parameters are the kind and the row, has changed anything.
func (v *Vault[T]) exec(ctx context.Context, statement, id string, args ...any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	result, err := v.store.db.ExecContext(ctx, statement, append([]any{v.kind, idOf(id)}, args...)...)
	if err != nil {
		return false, v.fault(err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, v.fault(err)
}

func (v *Vault[T]) seal(record *T) (f Filing, expires int64, body []byte) {
	if f = (*record).Filing(); !f.Expires.IsZero() {
		expires = f.Expires.UnixMilli()
	}
	plain, _ := json.Marshal(record, jsonOptions) // it has no type that cannot be
	return f, expires, v.store.vault.SealAsOf(v.store.Behind(), plain, v.binding(idOf(f.ID)))
}

// Put stores a record in place of any with its id. A change to that one which is under way is lost.
func (v *Vault[T]) Put(ctx context.Context, record *T) error {
	f, expires, body := v.seal(record)
	_, err := v.exec(ctx, `INSERT INTO registry_vault VALUES ($1, $2, $3, $4, '', 0, $5) ON CONFLICT (kind, id) DO UPDATE
		SET owner = excluded.owner, expires = excluded.expires, holder = '', held = 0, body = excluded.body`, f.ID, idOf(f.Owner.Issuer, f.Owner.Subject), expires, body)
	return err
}

const deleteFromVault = `DELETE FROM registry_vault WHERE kind = $1 AND id = $2`

// Delete removes a record, if it is there.
func (v *Vault[T]) Delete(ctx context.Context, id string) error {
	_, err := v.exec(ctx, deleteFromVault, id)
	return err
}

// Revoke also has every replica refuse the credential with the record's id, until its last token has expired.
func (v *Vault[T]) Revoke(ctx context.Context, id string, until time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return v.fault(v.store.change(ctx, func(tx *database.Tx) error {
		_, err := tx.ExecContext(ctx, deleteFromVault, v.kind, idOf(id))
		return errors.Join(err, put(ctx, tx, revokedKind, idOf(id), revoked{id, until.UTC()}))
	}))
}

// A change has changeTime for its work. Its lock, which only a crash leaves behind, lasts for holdTime.
const changeTime, holdTime = 15 * time.Second, 30 * time.Second

// Change has change work on a record while no other process does, and stores the record if it says so, even with an error.
// Once change has begun it goes on whatever becomes of ctx, since it may spend a token that is good only once.
// The record is returned whenever it could be read and kept.
func (v *Vault[T]) Change(ctx context.Context, id string, change func(context.Context, *T) (store bool, _ error)) (*T, error) {
	holder, lasting := rand.Text(), context.WithoutCancel(ctx)
	var held time.Time
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		held = time.Now().Add(holdTime)
		locked, err := v.exec(lasting, `UPDATE registry_vault SET holder = $3, held = $4 WHERE kind = $1 AND id = $2 AND held < $5`, id, holder, held.UnixMilli(), time.Now().UnixMilli())
		if locked {
			break
		} else if err == nil {
			_, err = v.Get(ctx, id)
		}
		if err != nil {
			return nil, err
		} else if !wire.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
	work, cancel := context.WithTimeout(lasting, changeTime)
	defer cancel()
	store := false
	record, err := v.Get(work, id)
	if err == nil {
		store, err = change(work, record)
	}
	const release = `UPDATE registry_vault SET holder = '', held = 0`
	if !store {
		_, _ = v.exec(lasting, release+` WHERE kind = $1 AND id = $2 AND holder = $3`, id, holder) // or else it lapses
		return record, err
	}
	for _, expires, body := v.seal(record); ; time.Sleep(time.Second) {
		switch stored, failed := v.exec(lasting, release+`, expires = $4, body = $5 WHERE kind = $1 AND id = $2 AND holder = $3`, id, holder, expires, body); {
		case stored:
			return record, err
		case failed == nil:
			return nil, ErrNotFound // it was removed or replaced meanwhile
		case time.Now().After(held):
			return nil, failed
		}
	}
}

// revoked is a credential whose tokens replicas may still know.
type revoked struct {
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
}

// sweepVault deletes what has expired.
func (s *Store) sweepVault(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM registry_vault WHERE expires > 0 AND expires <= $1`, time.Now().UnixMilli())
	all, _ := entries[revoked](ctx, s.db, revokedKind)
	for _, r := range all {
		if err == nil && time.Now().After(r.Until) { // which no mirror needs to hear of
			_, err = s.db.ExecContext(ctx, `DELETE FROM registry_entries WHERE kind = $1 AND id = $2`, revokedKind, idOf(r.ID))
		}
	}
	return s.explain(err)
}
