//! Bounds the results that a chunk piles up in the host.

use bytesize::ByteSize;

use crate::{Fault, Limits};

/// The memory that is left for one chunk's results.
///
/// Every row is sure of an equal share, so that a greedy neighbour cannot fail an ordinary row.
/// Larger results draw on a reserve.
pub(crate) struct Room {
    share_bytes: usize,
    reserve_bytes: usize,
    limit: ByteSize,
}

impl Room {
    pub(crate) fn new(limits: Limits, rows: usize) -> Self {
        let reserve_bytes = limits.result_bytes();
        Self { share_bytes: reserve_bytes / rows.max(1), reserve_bytes, limit: limits.memory }
    }

    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), Fault> {
        self.take_for(1, bytes)
    }

    pub(crate) fn take_for(&mut self, rows: usize, bytes: usize) -> Result<(), Fault> {
        let left = self.reserve_bytes.checked_sub(bytes.saturating_sub(rows * self.share_bytes));
        self.reserve_bytes = left.ok_or(Fault::Memory(self.limit))?;
        Ok(())
    }

    /// For results that replace as much.
    pub(crate) fn add(&mut self, bytes: usize) {
        self.reserve_bytes += bytes;
    }
}
