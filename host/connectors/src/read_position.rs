//! How far a source has read, in a form for people.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use crate::file::{FileState, Position, Problem};

/// One of a source's positions.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum ReadPosition {
    /// In a file.
    File {
        /// Its path within the source's.
        file: String,
        /// The lines that have been read, or the records of Parquet or Avro.
        lines: u64,
        /// Their bytes, decompressed and as UTF-8. For Parquet or Avro, those of the whole file.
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
    /// In a Delta table.
    Version {
        /// The first version that has not been read to its end.
        next_version: u64,
    },
    /// In a file that has not been read whole.
    Problem(Problem),
}

impl ReadPosition {
    /// The positions and then the problems among what a source has stored, by its keys.
    pub fn all(stored: &[(String, String)]) -> [Vec<Self>; 2] {
        let problems = Vec::from_iter(stored.iter().filter_map(|(key, it)| Problem::of(key, it)));
        let present = problems.iter().filter(|problem| problem.state != FileState::Gone);
        let unread: HashSet<_> = present.map(|problem| &problem.file).collect();
        let positions = stored.iter().filter_map(|(key, stored)| {
            let mut position = Self::of(key, stored)?;
            // What was read to its end is no longer what has this name.
            if let Self::File { file, finished, .. } = &mut position {
                *finished &= !unread.contains(file);
            }
            Some(position)
        });
        [positions.collect(), problems.into_iter().map(Self::Problem).collect()]
    }

    fn of(_key: &str, stored: &str) -> Option<Self> {
        #[cfg(feature = "kafka")]
        if let Some((partition, next_offset)) = crate::kafka::next_offset(_key, stored) {
            let topic = partition.topic.to_string();
            return Some(Self::Partition { topic, partition: partition.number, next_offset });
        }
        #[cfg(feature = "delta")]
        if let Some(next_version) = crate::delta::next_version(_key, stored) {
            return Some(Self::Version { next_version });
        }
        let Position { name, lines, taken, finished, .. } = serde_json::from_str(stored).ok()?;
        Some(Self::File { file: name, lines, bytes: taken.length, finished })
    }
}

impl fmt::Display for ReadPosition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { file, finished: true, .. } => write!(f, "{file}: read to its end"),
            Self::File { file, lines, .. } => write!(f, "{file}: read to line {lines}"),
            Self::Version { next_version } => write!(f, "the next version is {next_version}"),
            Self::Problem(Problem { file, state, reason }) => {
                write!(f, "{file} is {}: {reason}", format!("{state:?}").to_lowercase())
            }
            Self::Partition { topic, partition, next_offset } => {
                write!(f, "{topic}:{partition}: the next offset is {next_offset}")
            }
        }
    }
}
