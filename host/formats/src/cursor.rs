//! How much of a stream has been taken.

use encoding_rs::Encoding;
use wasmhost_core::checksum::Checksum;

/// How many of the last bytes that were taken are kept.
pub const TAIL_BYTES: usize = 1024;

/// How much of a stream has been taken, with enough about it to know it again.
#[derive(Debug, Clone, Default)]
pub struct Cursor {
    /// What the stream was decoded from. Its lengths count the bytes that this gave.
    pub encoding: Option<&'static Encoding>,
    /// All the bytes that were taken.
    pub taken: Checksum,
    /// A checksum of the first record that does not depend on its quotes, padding or separators.
    pub first: Option<u32>,
    /// The last bytes that were taken.
    pub tail: Vec<u8>,
    /// Lines, or the records of Parquet or Avro.
    pub lines: u64,
    /// Some record was rejected, and not all of it was kept.
    pub has_lost: bool,
}

impl Cursor {
    /// Moves on over `bytes`, without counting their lines.
    pub fn pass(&mut self, bytes: &[u8]) {
        self.taken = self.taken.and(bytes);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}
