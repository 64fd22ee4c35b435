-- The tables of checkpoint.db, in formats 1 and 2. Any change to them needs a new number and a migration.

-- One row.
CREATE TABLE job (
    next_batch INTEGER NOT NULL,
    -- The first batch since the job last started over.
    first_batch INTEGER NOT NULL,
    -- JSON: what the stored positions and groups mean.
    shape TEXT NOT NULL,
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

CREATE TABLE aggregates (
    id INTEGER PRIMARY KEY,
    query TEXT NOT NULL,
    -- Among the aggregates of its query.
    place INTEGER NOT NULL,
    -- The first batch whose changes no complete table shows yet.
    owed_since INTEGER,
    UNIQUE (query, place)
) STRICT;

-- Keys and totals are packed as packed.rs describes.
CREATE TABLE groups (
    aggregate INTEGER,
    key BLOB,
    totals BLOB NOT NULL,
    batch INTEGER NOT NULL,
    -- The watermark that closes it. All times are microseconds since 1970.
    expires INTEGER,
    PRIMARY KEY (aggregate, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX closing ON groups (aggregate, expires) WHERE expires IS NOT NULL;

-- What keeps a state for each key: a plugin's aggregate or scan, DISTINCT, or a side of a
-- stream join. Each is named by its query and its meaning.
CREATE TABLE stores (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- Packed in the same way. A join has the blocks of its log here, as operators/buffer.rs describes.
CREATE TABLE states (
    store INTEGER,
    key BLOB,
    state BLOB NOT NULL,
    -- The watermark at which it is forgotten.
    expires INTEGER,
    PRIMARY KEY (store, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX expiring ON states (store, expires) WHERE expires IS NOT NULL;

-- For each WATERMARK that a query uses, and each source that feeds it.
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
    meaning TEXT NOT NULL,
    -- Where its last truncation stands among the database's changes, as rows.rs writes it.
    truncated BLOB
) STRICT;

-- Keys and rows are packed. `written` is as `truncated`.
CREATE TABLE live_rows (
    owner INTEGER,
    key BLOB,
    row BLOB NOT NULL,
    written BLOB,
    PRIMARY KEY (owner, key)
) STRICT, WITHOUT ROWID;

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
-- table.
CREATE TABLE counters (
    counter TEXT,
    subject TEXT,
    count INTEGER NOT NULL,
    PRIMARY KEY (counter, subject)
) STRICT, WITHOUT ROWID;
