-- +goose Up

-- The tables are those of SQLite, whose migrations describe them.
CREATE TABLE audit_journals (
    id       bigint  PRIMARY KEY,
    last_seq bigint  NOT NULL,
    last_mac text    NOT NULL,
    stopped  boolean NOT NULL
);

CREATE TABLE audit_blocks (
    journal   bigint,
    first_seq bigint,
    entries   bytea NOT NULL,
    PRIMARY KEY (journal, first_seq)
);
ALTER TABLE audit_blocks ALTER entries SET STORAGE EXTERNAL; -- compressed already

CREATE TABLE audit_index (
    key      bigint,
    newest   bigint,
    journal  bigint,
    seq      bigint,
    postings bytea NOT NULL,
    PRIMARY KEY (key, newest, journal, seq)
);

CREATE TABLE audit_late (
    journal bigint,
    seq     bigint,
    began   bigint NOT NULL,
    end_seq bigint NOT NULL,
    PRIMARY KEY (journal, seq)
);
