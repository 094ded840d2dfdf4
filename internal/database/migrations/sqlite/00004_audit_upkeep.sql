-- +goose Up

-- kind is 1 for a handshake or a list, 2 for a call of a server, and otherwise 0.
ALTER TABLE audit_late ADD COLUMN kind INTEGER NOT NULL DEFAULT 0;

-- How many of a journal's records began in one minute since 1970 and ended alike.
-- bucket is a range of durations, and 0 for what was not a call that ran.
CREATE TABLE audit_counts (
    minute  INTEGER NOT NULL,
    journal INTEGER NOT NULL,
    kind    INTEGER NOT NULL,
    outcome TEXT    NOT NULL,
    bucket  INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    PRIMARY KEY (minute, journal, kind, outcome, bucket)
) WITHOUT ROWID;

-- Retention has removed a journal's entries up to seq. No record that began before
-- the latest horizon, in microseconds since 1970, is shown.
CREATE TABLE audit_cuts (
    journal   INTEGER NOT NULL PRIMARY KEY,
    seq       INTEGER NOT NULL,
    mac       TEXT    NOT NULL,
    key_id    TEXT    NOT NULL,
    earlier   TEXT    NOT NULL,
    horizon   INTEGER NOT NULL,
    signature TEXT    NOT NULL
);
CREATE INDEX audit_cuts_horizon ON audit_cuts (horizon);

-- How far a sink has a journal, and until when, in Unix milliseconds, one process sees to that.
-- The journal -1 marks a sink that is known.
CREATE TABLE audit_deliveries (
    sink       TEXT    NOT NULL,
    journal    INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    held_until INTEGER NOT NULL,
    PRIMARY KEY (sink, journal)
) WITHOUT ROWID;

CREATE INDEX audit_journals_stopped ON audit_journals (stopped);
