-- Format 1. Times are milliseconds since 1970.
--
-- Table and column names are part of the format, so some differ from the names in the code:
--   `shelves`  has one row for each version of each space.
--   `shelf`    is the id of such a row, a `SpaceVersionId`.
--   `lead`     is the hash of a tuple's first field.
--   `draw`     is a tuple's checksum, a hash of its id and fields. It also gives a random order.

-- The id of a backup is empty until it is first opened.
CREATE TABLE store (id BLOB NOT NULL, last_tuple INTEGER NOT NULL) STRICT;

-- Every change, in order. The tables below result from applying them. The oldest are dropped.
-- A position counts the bytes of all changes so far.
CREATE TABLE log (position INTEGER PRIMARY KEY, shelf INTEGER, change BLOB NOT NULL) STRICT;

CREATE TABLE users (name TEXT PRIMARY KEY, password_hash TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The rights at the host have the empty name for their space.
CREATE TABLE grants (
    space TEXT NOT NULL, user TEXT NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (space, user, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE shelves (
    id INTEGER PRIMARY KEY, space TEXT NOT NULL, major INTEGER NOT NULL, minor INTEGER NOT NULL,
    author TEXT, description TEXT NOT NULL, created INTEGER NOT NULL,
    UNIQUE (space, major, minor)
) STRICT;

-- `pair` is the hash of the first two fields, and `signature` the hash of all the types.
CREATE TABLE tuples (
    shelf INTEGER NOT NULL, id INTEGER NOT NULL, draw INTEGER NOT NULL, expires INTEGER,
    lead INTEGER NOT NULL, pair INTEGER, signature INTEGER NOT NULL, fields BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX by_id ON tuples (shelf, id);
CREATE INDEX by_draw ON tuples (shelf, draw);
CREATE INDEX by_lead_id ON tuples (shelf, lead, id);
CREATE INDEX by_lead_draw ON tuples (shelf, lead, draw);
CREATE INDEX by_pair ON tuples (shelf, pair) WHERE pair IS NOT NULL;
CREATE INDEX by_signature ON tuples (shelf, signature, id);
CREATE INDEX by_expiry ON tuples (expires) WHERE expires IS NOT NULL;

-- The answers to calls that a client may still repeat.
CREATE TABLE answers (
    client BLOB NOT NULL, number INTEGER NOT NULL, floor INTEGER NOT NULL, at INTEGER NOT NULL,
    answer BLOB NOT NULL,
    UNIQUE (client, number)
) STRICT;
