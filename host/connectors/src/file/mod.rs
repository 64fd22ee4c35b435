//! Files and folders, as sources, tables and sinks.
//!
//! A `source` has a `watcher` and its own `pace` to say when to look. It then takes a `listing`,
//! has `review` match that with the `ledger` of each file's `position`, and opens a `reader` on
//! what is unread. Of a file that is gone the ledger keeps a `digest`, and `problems` has those
//! that were not read whole. `input` is what a source shares with a `table`.

mod archive;
mod burst;
mod cleaner;
mod content;
mod digest;
mod hive;
mod input;
mod ledger;
mod listing;
mod pace;
mod position;
mod problems;
mod provenance;
mod reader;
mod review;
mod rotation;
mod sample;
mod sink;
mod source;
mod spark_log;
mod table;
mod watcher;

pub use input::Input;
pub use listing::{Selection, format_by_name, is_partition, would_list};
pub use position::describe;
pub use problems::{FileState, Problem};
pub use sink::FileSink;
pub use source::FileSource;
pub use table::FileTable;
