-- A store of format 1 may lack this table until it is opened.
-- The open transactions that outlast a restart, each with the tuples that it has taken.
CREATE TABLE IF NOT EXISTS prepared (
    client BLOB NOT NULL, number INTEGER NOT NULL, takes BLOB NOT NULL,
    PRIMARY KEY (client, number)
) STRICT, WITHOUT ROWID;
