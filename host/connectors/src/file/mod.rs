//! Files and folders, as sources, tables and sinks.

mod again;
mod hive;
mod input;
mod ledger;
mod listing;
mod sink;
mod source;
mod table;
mod watcher;

pub use input::Input;
pub use ledger::describe;
pub use listing::{holds_csv, would_list};
pub use sink::FileSink;
pub use source::FileSource;
pub use table::FileTable;
