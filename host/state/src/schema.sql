-- The tables of checkpoint.db, besides keyed/schema.sql, releases.sql and held.sql. Any change needs
-- a new format and a migration.

-- One row.
CREATE TABLE job (
    next_batch INTEGER NOT NULL,
    -- The first batch since the job last started over.
    first_batch INTEGER NOT NULL,
    -- JSON: what the job reads and writes, and what each of its stores holds.
    layout TEXT NOT NULL,
    -- JSON: the numbers by which rejected records know their queries.
    lineage TEXT NOT NULL,
    -- Rejected records that are committed, and perhaps not yet visible.
    staged_rejections TEXT,
    -- How many commits have changed anything, as the witness counts them.
    commits INTEGER NOT NULL
) STRICT;

CREATE TABLE positions (
    source TEXT,
    key TEXT,
    position TEXT NOT NULL,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

-- For each query, the first batch whose changes its sink has not been shown yet.
CREATE TABLE owed (query TEXT PRIMARY KEY, since INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- For each WATERMARK that a query uses, and each source that feeds it. Times are microseconds.
CREATE TABLE watermarks (
    query TEXT,
    name TEXT,
    source TEXT,
    newest INTEGER NOT NULL,
    watermark INTEGER NOT NULL,
    PRIMARY KEY (query, name, source)
) STRICT, WITHOUT ROWID;

-- The tables that follow a database. Their positions and counters are under the same names.
CREATE TABLE live_tables (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The fingerprint of its declaration.
    meaning TEXT NOT NULL,
    -- Where its last truncation stands among the database's changes, as table_rows.rs writes it.
    truncated BLOB
) STRICT;

-- Marks are JSON. `pending` and `staged` are set from the commit until the publishing is recorded.
CREATE TABLE outputs (
    sink TEXT PRIMARY KEY,
    published TEXT,
    pending TEXT,
    staged TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE plugin_versions (
    plugin TEXT,
    first_batch INTEGER,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (plugin, first_batch)
) STRICT, WITHOUT ROWID;

CREATE TABLE refused_versions (
    plugin TEXT,
    sha256 TEXT,
    batch INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (plugin, sha256)
) STRICT, WITHOUT ROWID;

-- `records`, `rejected`, `recovered` and `discarded` for each source, and `unmatched` for each
-- table. One that begins with a colon is of status.rs.
CREATE TABLE counters (
    counter TEXT,
    subject TEXT,
    count INTEGER NOT NULL,
    PRIMARY KEY (counter, subject)
) STRICT, WITHOUT ROWID;
