-- Format 1. Each checksum is XXH3 of the row's value, seeded with XXH3 of its key.

-- The rows 'identity', 'log' and 'applied', in postcard.
CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID;

-- Raft's log. The checksum's key is the position, as eight big-endian bytes.
CREATE TABLE log (position INTEGER PRIMARY KEY, entry BLOB NOT NULL, checksum INTEGER NOT NULL);

-- The replicated state. A row has either its value, or the id of the blob that holds it.
CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB, blob INTEGER, checksum INTEGER NOT NULL) WITHOUT ROWID;

-- Long values. Each is written once, with its log entry, and the state then refers to it too.
-- Its id is made of that entry's position and of its own position in the entry.
CREATE TABLE blobs (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
