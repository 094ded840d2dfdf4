-- +goose Up

-- The notes of the built-in memory. A book is a digest of the server and the user or session.
-- expires is in Unix milliseconds, and 0 for a book that lasts.
CREATE TABLE memory_books (
    id      TEXT    PRIMARY KEY,
    expires INTEGER NOT NULL
);
CREATE INDEX memory_books_expires ON memory_books (expires);

CREATE TABLE memory_notes (
    book TEXT    NOT NULL,
    name TEXT    NOT NULL,
    size INTEGER NOT NULL,
    body BLOB    NOT NULL,
    PRIMARY KEY (book, name)
);
