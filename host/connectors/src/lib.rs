//! Where records come from and where rows go.
//!
//! | Connector | As | Guarantee |
//! |---|---|---|
//! | The five formats of files | source, table | Each record is read once, whatever crashes. |
//! | The same | sink | Each row is written once, and files appear whole. |
//! | `kafka` | source | Each record is read once, whatever crashes. |
//! | `kafka` | sink | Each row is sent once, as `read_committed` consumers see it. |
//! | `delta` | source, table, sink | As for files. |
//! | `postgres` | table, sink | Each row is written once, in a transaction with the sink's mark. |
//! | Any with Debezium's events | table | Each change is applied once, whatever crashes. |
//! | `stdin` | source | At most once: what was read cannot be read again. |
//! | `console`, `stdout` | sink | At least once: a batch that did not commit is printed again. |
//! | `statsd` | sink | Sent at least once, over UDP, which may lose it. |
//! | `noop` | sink | Every row is dropped. |
//!
//! A [`Registry`] lists the connectors and formats that jobs may name, and takes a program's own.
//! With it, [`Connectors`] makes the sources, tables and sinks of one job, or describes them to
//! Spark in `handover`.
//!
//! `file` finds, opens and tracks files and objects of any format. `delta`, `kafka`, `postgres`,
//! `stdin`, `statsd`, `printing`, `noop` and `one_row` are the other connectors. The sinks of files
//! and of Delta share `rolling`, which makes their files in a `store`, and `partitions`, which picks
//! the files that a rebuild replaces.
//!
//! `live` makes a table of a database's changes, `inference` finds a source's columns in a sample,
//! and [`ReadPosition`] tells people how far a source has read.
//!
//! The Cargo features `delta`, `kafka`, `parquet` and `postgres` are on by default.

#[cfg(feature = "delta")]
mod delta;
mod file;
mod grid;
mod handover;
mod idle_timeout;
mod inference;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
mod live;
mod lookup;
mod noop;
mod one_row;
mod partitions;
mod paths;
#[cfg(feature = "postgres")]
mod postgres;
mod printing;
mod read_position;
mod registry;
mod rolling;
mod selected;
mod statsd;
mod stdin;
mod store;
#[cfg(any(feature = "delta", feature = "kafka", feature = "postgres"))]
mod upserts;

pub use wasmhost_formats::{from_json, to_json};

pub use crate::handover::{check_for_spark, check_mode_for_spark};
pub use crate::idle_timeout::idle_timeout;
pub use crate::job::{Connectors, presumed_columns};
pub use crate::paths::{local_path, path_or_url};
pub use crate::read_position::ReadPosition;
pub use crate::registry::Registry;
