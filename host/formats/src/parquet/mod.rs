//! Parquet.
//!
//! A file's `footer` and its writer's `hints` say what is `stored` in each column. A [`Reader`]
//! has a `scan` decode the columns that are used, a few rows at a time. Their `chunk` then gives them the declared
//! `types`, on any worker: `times` and `spans` as their writer meant them, and all values exact.
//! The file of a table takes its names from a `mapping`. A rejected row is checked `again` when it is
//! retried. A [`Writer`] makes files by way of drafts.

mod again;
mod bytes;
mod chunk;
mod depth;
mod footer;
mod hints;
mod mapping;
mod read;
mod scan;
mod spans;
mod stored;
mod times;
mod types;
mod write;

pub use again::check_again;
pub use footer::Footer;
pub use mapping::ColumnMapping;
pub use read::Reader;
pub use write::Writer;
pub(crate) use write::check;

/// The rows of a row group take about so much memory before they are encoded.
pub const GROUP_BYTES: usize = 16 << 20;
