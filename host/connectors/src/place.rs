//! How far a source has read, in a form for people.

use std::fmt;

use serde::Serialize;

use crate::{file, kafka};

/// One of a source's positions.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Place {
    /// In a file.
    File {
        /// Its path within the source's.
        file: String,
        /// The lines that have been read, or the rows of Parquet.
        lines: u64,
        /// Their bytes, unpacked and as UTF-8. For Parquet, those of the whole file.
        bytes: u64,
        /// Whether that was all of it.
        finished: bool,
    },
    /// In a partition of a topic.
    Partition {
        /// The topic's name.
        topic: String,
        /// The partition's number.
        partition: i32,
        /// The offset to read next.
        next_offset: i64,
    },
}

impl Place {
    /// What a source has stored under `key`, if that is a position.
    pub fn of(key: &str, stored: &str) -> Option<Self> {
        file::describe(stored).or_else(|| kafka::describe(key, stored))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { file, finished: true, .. } => write!(f, "{file}: read to its end"),
            Self::File { file, lines, .. } => write!(f, "{file}: read to line {lines}"),
            Self::Partition { topic, partition, next_offset } => {
                write!(f, "{topic}:{partition}: the next offset is {next_offset}")
            }
        }
    }
}
