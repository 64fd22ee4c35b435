//! Files and folders, local or in an object store, as sources, tables and sinks.
//!
//! The `connector` makes all three, and keeps their `claims` apart. `table_formats` refuses what
//! only looks like a plain folder.
//!
//! A `source` has a `watcher` and its own `pace` to say when to look. It then takes a `listing`,
//! has `review` match that with the `ledger` of each file's `position`, and opens a `reader` on
//! what is unread. Of a file that is gone the ledger keeps a `digest`, and `problems` has those
//! that were not read whole. A `stamp` tells files and their states apart, and `rotation` knows the
//! names of a log's copies. A `burst` of new files holds the watermark back. The `cleaner` deletes
//! what has been read, or moves it to the `archive`. A `replay` reads it again for a rebuild.
//!
//! `input` is what a source shares with a `table`: a file's `content`, and the columns of its
//! `provenance`, such as those of its `hive` folders. A `spark_log` hides the files that Spark has
//! not committed, and a `sample` describes the files for `--master`. The `sink` has a tour of its own.
//!
//! In an object store a `prefix` gives the listing, and readers open its `downloads`.

mod archive;
mod burst;
mod claims;
mod cleaner;
pub(crate) mod connector;
pub(crate) mod content;
mod digest;
pub(crate) mod downloads;
pub(crate) mod hive;
mod input;
mod ledger;
mod listing;
mod pace;
mod position;
mod prefix;
mod problems;
pub(crate) mod provenance;
mod reader;
mod replay;
mod review;
mod rotation;
mod sample;
mod sink;
mod source;
mod spark_log;
mod stamp;
pub(crate) mod table;
pub(crate) mod table_formats;
mod watcher;

pub use claims::Claims;
pub use connector::{BY_NAME, Files, Location, format_of_oldest, parse_path};
pub use position::Position;
pub use problems::{FileState, Problem};
