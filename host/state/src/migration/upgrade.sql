-- Once all entries have been copied to `blocks`.
CREATE TABLE owed (query TEXT PRIMARY KEY, since INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO owed SELECT query, owed_since FROM aggregates WHERE place = 0 AND owed_since NOTNULL;
DROP TABLE groups;
DROP TABLE aggregates;
DROP TABLE states;
DROP TABLE stores;
DROP TABLE live_rows;
ALTER TABLE job RENAME COLUMN shape TO layout;
