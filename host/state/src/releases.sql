-- When the version took over, in UTC.
ALTER TABLE plugin_versions ADD COLUMN since TEXT;

-- For each row of plugin_versions, and each function that was called.
CREATE TABLE plugin_costs (
    plugin TEXT,
    first_batch INTEGER,
    function TEXT,
    calls INTEGER NOT NULL,
    rejected INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (plugin, first_batch, function)
) STRICT, WITHOUT ROWID;

-- JSON: the versions that a rollback can return to, the probation and the shadow.
CREATE TABLE releases (plugin TEXT PRIMARY KEY, release TEXT NOT NULL) STRICT, WITHOUT ROWID;
