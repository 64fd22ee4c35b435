-- What only a checkpoint in an object store has in its database: its other files. Any change needs a
-- new format of the head.

CREATE TABLE packed_files (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;

-- In the order of their row ids.
CREATE TABLE packed_parts (file INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
CREATE INDEX packed_parts_by_file ON packed_parts (file);
