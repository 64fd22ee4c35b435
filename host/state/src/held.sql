-- What format 5 adds.

-- The notes of rows that are committed, and wait in drafts to be published with later ones. The sink ''
-- stands for the rejected records.
CREATE TABLE held (sink TEXT PRIMARY KEY, note TEXT NOT NULL) STRICT, WITHOUT ROWID;
