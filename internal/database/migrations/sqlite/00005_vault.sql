-- +goose Up

-- What holds tokens: sign-ins, accounts at servers, and the gateway's registrations as a client.
-- owner is a digest of the user, and body is sealed JSON. Times are Unix milliseconds, and
-- expires is 0 for what lasts. holder is changing the row, and may until held.
CREATE TABLE registry_vault (
    kind    TEXT    NOT NULL,
    id      TEXT    NOT NULL,
    owner   TEXT    NOT NULL,
    expires INTEGER NOT NULL,
    holder  TEXT    NOT NULL,
    held    INTEGER NOT NULL,
    body    BLOB    NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX registry_vault_owner ON registry_vault (kind, owner);
CREATE INDEX registry_vault_expires ON registry_vault (expires);
