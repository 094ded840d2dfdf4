CREATE TABLE orders (
    id       INTEGER PRIMARY KEY,
    customer TEXT    NOT NULL,
    item     TEXT    NOT NULL,
    cents    INTEGER NOT NULL
);
INSERT INTO orders VALUES (1, 'me', 'kettle', 3900), (2, 'me', 'tea', 450), (3, 'other', 'teapot', 2500);
