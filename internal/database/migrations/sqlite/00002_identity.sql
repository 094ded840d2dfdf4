-- +goose Up

-- One row, by which replicas tell whether they have the same database.
CREATE TABLE gateway_identity (id TEXT NOT NULL);
INSERT INTO gateway_identity VALUES (lower(hex(randomblob(8))));
