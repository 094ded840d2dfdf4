-- +goose Up

CREATE TABLE registry_version (version bigint NOT NULL);
INSERT INTO registry_version VALUES (0);

CREATE TABLE registry_entries (
    kind text,
    id   text,
    body bytea NOT NULL,
    PRIMARY KEY (kind, id)
);

CREATE TABLE registry_approvals (
    id      text   PRIMARY KEY,
    caller  text   NOT NULL,
    expires bigint NOT NULL,
    body    bytea  NOT NULL
);
CREATE INDEX registry_approvals_caller ON registry_approvals (caller);

CREATE TABLE registry_users (
    id   text  PRIMARY KEY,
    body bytea NOT NULL
);
