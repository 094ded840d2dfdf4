-- +goose Up

-- Each run of a gateway process writes one journal. last_seq is how far it has been shipped.
CREATE TABLE audit_journals (
    id       INTEGER NOT NULL PRIMARY KEY,
    last_seq INTEGER NOT NULL,
    last_mac TEXT    NOT NULL,
    stopped  INTEGER NOT NULL
);

-- Consecutive lines of a journal, exactly as they were signed, in one Zstandard frame.
CREATE TABLE audit_blocks (
    journal   INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    entries   BLOB    NOT NULL,
    PRIMARY KEY (journal, first_seq)
);

-- The records that have one value in one field. key is a hash of the two, newest
-- and seq describe the newest record of the row, and postings lists them all.
CREATE TABLE audit_index (
    key      INTEGER NOT NULL,
    newest   INTEGER NOT NULL,
    journal  INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    postings BLOB    NOT NULL,
    PRIMARY KEY (key, newest, journal, seq)
) WITHOUT ROWID;

-- Calls that were shipped while they ran. end_seq is 0 until their outcome follows.
CREATE TABLE audit_late (
    journal INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    began   INTEGER NOT NULL,
    end_seq INTEGER NOT NULL,
    PRIMARY KEY (journal, seq)
) WITHOUT ROWID;
