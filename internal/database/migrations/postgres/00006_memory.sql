-- +goose Up

CREATE TABLE memory_books (
    id      text   PRIMARY KEY,
    expires bigint NOT NULL
);
CREATE INDEX memory_books_expires ON memory_books (expires);

CREATE TABLE memory_notes (
    book text,
    name text,
    size bigint NOT NULL,
    body bytea  NOT NULL,
    PRIMARY KEY (book, name)
);
