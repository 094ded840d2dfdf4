-- +goose Up

CREATE TABLE registry_vault (
    kind    text,
    id      text,
    owner   text   NOT NULL,
    expires bigint NOT NULL,
    holder  text   NOT NULL,
    held    bigint NOT NULL,
    body    bytea  NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX registry_vault_owner ON registry_vault (kind, owner);
CREATE INDEX registry_vault_expires ON registry_vault (expires);
