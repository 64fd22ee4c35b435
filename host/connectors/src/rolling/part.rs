//! What an encoder hands to a roller.

use arrow::array::{Array, RecordBatch};
use wasmhost_core::connector::Payload;

/// What an array takes besides its values.
const ARRAY_BYTES: usize = 256;

/// The folders of each partition, each with a slash after it, and the rows that go there.
pub type Routes = Vec<(String, Vec<u32>)>;

pub enum FilePart {
    /// The route of one partition, and some of its file.
    Text(String, Vec<u8>),
    /// For Parquet. Without routes, there are no partitions.
    Rows(RecordBatch, Routes),
}

impl Payload for FilePart {
    fn size(&self) -> usize {
        match self {
            Self::Text(_, bytes) => bytes.len(),
            Self::Rows(rows, _) => size_of(rows),
        }
    }
}

/// About how much memory `rows` hold.
pub fn size_of(rows: &RecordBatch) -> usize {
    let sizes = rows.columns().iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0));
    sizes.map(|size| size + ARRAY_BYTES).sum()
}
