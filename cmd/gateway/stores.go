package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// stores is Redis and the database, for a command that looks on and does not join.
type stores struct {
	config   *config.Config
	db       *database.DB
	replicas *cluster.Cluster
}

func openStores(c *config.Config) (s *stores, err error) {
	secrets, _ := readSecrets(c) // with none it differs from every replica
	s = &stores{config: c}
	if s.db, err = database.Open(c.DatabaseURL, c.DataDir); err != nil {
		return nil, err
	}
	if s.replicas, err = cluster.New(cluster.Options{RedisURL: c.RedisURL, Secrets: secrets}); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func (s *stores) close() {
	s.replicas.Close()
	_ = s.db.Close()
}

// probe says what is wrong with the database, and what with Redis or would have the live replicas refuse the config.
func (s *stores) probe(ctx context.Context) (dbErr, redisErr, differs error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	id, dbErr := s.db.Identify(ctx)
	if dbErr != nil {
		id = ""
	}
	if s.replicas.Shared() {
		if redisErr = s.replicas.Probe(); redisErr == nil {
			differs = explainSecret(s.config, s.replicas.Compare(id))
		}
	}
	return dbErr, redisErr, differs
}

func explainSecret(c *config.Config, err error) error {
	if c.Secret == "" && errors.Is(err, cluster.ErrOtherSecret) {
		return fmt.Errorf("%w (this config has no secret key, so each dataDir makes its own)", err)
	}
	return err
}
