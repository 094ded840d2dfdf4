package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// WriteOff closes a journal whose files are lost, where the database's part of it ends. Each
// call that is open there gets the outcome "unknown". No process may be writing the journal.
func (s *Store) WriteOff(ctx context.Context, j Unclosed, secrets seal.Secrets) error {
	id, _ := parseJournalID(j.Journal)
	shipped, _, err := s.shipped(ctx, id)
	if err != nil {
		return err
	}
	keys := secrets.Keys(seal.AuditChain)
	key := keys[0]
	if last, err := (&reader{db: s.db}).entry(ctx, ID{id, shipped.seq}); err == nil {
		var known bool
		if key, known = keys.Find(last.KeyID); !known {
			return fmt.Errorf("the journal is signed with the key %.20q, which none of this config's secrets gives", last.KeyID)
		}
	} else if !errors.Is(err, sql.ErrNoRows) { // as after retention
		return err
	}
	dir, err := os.MkdirTemp("", "gateway-journal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = (&shipper{store: s, id: id, dir: dir, owner: true}).retire(ctx, key, stop{Recovered: true})
	if errors.Is(err, errForked) {
		return errors.New("the journal is still being written")
	}
	return err
}
