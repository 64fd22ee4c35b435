//! Bytes that can be read in any order, as a format with a footer needs them.

use std::io;

/// The bytes of a file, or of anything like one.
pub trait RandomAccess: Send + Sync {
    /// How many there are.
    fn size(&self) -> io::Result<u64>;
    /// Reads some of them from `offset` on, and says how many. It gives 0 at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}
