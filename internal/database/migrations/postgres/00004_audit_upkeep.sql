-- +goose Up

ALTER TABLE audit_late ADD COLUMN kind smallint NOT NULL DEFAULT 0;

CREATE TABLE audit_counts (
    minute  bigint,
    journal bigint,
    kind    smallint,
    outcome text,
    bucket  smallint,
    count   bigint NOT NULL,
    PRIMARY KEY (minute, journal, kind, outcome, bucket)
);

CREATE TABLE audit_cuts (
    journal   bigint PRIMARY KEY,
    seq       bigint NOT NULL,
    mac       text   NOT NULL,
    key_id    text   NOT NULL,
    earlier   text   NOT NULL,
    horizon   bigint NOT NULL,
    signature text   NOT NULL
);
CREATE INDEX audit_cuts_horizon ON audit_cuts (horizon);

CREATE TABLE audit_deliveries (
    sink       text,
    journal    bigint,
    seq        bigint NOT NULL,
    held_until bigint NOT NULL,
    PRIMARY KEY (sink, journal)
);

CREATE INDEX audit_journals_stopped ON audit_journals (stopped);
