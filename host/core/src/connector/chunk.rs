//! Records on their way from a source to a worker.

use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::{Failures, Result};

/// Consecutive records as the source got them, few enough to fit a core's cache.
pub trait Chunk: Send {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Parses the records.
    fn decode(&self) -> Result<Decoded>;
    /// As [`decode`](Self::decode), and the same records fail. A column that is not used may be
    /// NULL.
    fn decode_only(&self, _is_used: &[bool]) -> Result<Decoded> {
        self.decode()
    }
    /// The records with these ascending numbers, in a form fit to keep.
    fn originals(&self, numbers: &[usize]) -> Vec<Original>;
}

/// The records of a chunk, as columns.
#[derive(Debug, Clone)]
pub struct Decoded {
    /// One row for each record, in order. Those that failed hold nothing of use.
    pub rows: RecordBatch,
    /// The records that cannot be parsed.
    pub failures: Failures,
}

/// A record as it came, with all that is needed to read it again.
#[derive(Debug, Clone)]
pub struct Original {
    /// Where it was found, such as `orders/a.csv:12`.
    pub position: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// What its reading depends on besides, such as the header of its file.
    pub context: Arc<serde_json::Map<String, serde_json::Value>>,
    /// False if it is cut short or stands in for something else, and cannot be fed in again.
    pub is_whole: bool,
}

impl Original {
    /// For what is rejected and is no record.
    pub fn stand_in(position: String, text: String) -> Self {
        Self { position, bytes: text.into(), context: Arc::default(), is_whole: false }
    }
}
