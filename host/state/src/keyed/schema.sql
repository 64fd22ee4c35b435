-- The entries of all stores, as block.rs lays them out. The timers of store `n` are under `-n`,
-- and runs.rs says where the later runs of either are.
CREATE TABLE blocks (
    store INTEGER NOT NULL,
    -- The key of its last entry.
    last BLOB NOT NULL,
    entries INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (store, last)
) STRICT;
