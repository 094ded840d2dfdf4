-- +goose Up

CREATE TABLE gateway_identity (id text NOT NULL);
INSERT INTO gateway_identity VALUES (gen_random_uuid());
