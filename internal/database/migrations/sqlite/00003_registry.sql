-- +goose Up

-- One row. Each change to the next two tables counts it up first, which puts changes in order.
CREATE TABLE registry_version (version INTEGER NOT NULL);
INSERT INTO registry_version VALUES (0);

-- API keys, blocks, and each server's tools and pins. body is JSON.
CREATE TABLE registry_entries (
    kind TEXT NOT NULL,
    id   TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (kind, id)
);

-- Calls that wait for an approver, until they are run or expire. caller is a digest of
-- the user, and body is sealed JSON.
CREATE TABLE registry_approvals (
    id      TEXT    NOT NULL PRIMARY KEY,
    caller  TEXT    NOT NULL,
    expires INTEGER NOT NULL,
    body    BLOB    NOT NULL
);
CREATE INDEX registry_approvals_caller ON registry_approvals (caller);

-- The claims with which each user of a provider, and each token or key of the gateway's own, was last seen.
CREATE TABLE registry_users (
    id   TEXT NOT NULL PRIMARY KEY,
    body BLOB NOT NULL
);
