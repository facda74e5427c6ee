-- A store of format 1 may lack this table until it is opened.
-- The tuples that pages show at the page key `place`, and not at their ids. The row of a removed
-- tuple stays for a while, as a client may still ask for the page after it.
CREATE TABLE IF NOT EXISTS late_tuples (
    shelf INTEGER NOT NULL, id INTEGER NOT NULL, place INTEGER NOT NULL, at INTEGER NOT NULL,
    is_removed INTEGER NOT NULL,
    PRIMARY KEY (shelf, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS late_by_place ON late_tuples (shelf, place) WHERE is_removed = 0;
