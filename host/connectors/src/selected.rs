//! Some of the records of a chunk.

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use wasmhost_core::connector::{Chunk, Decoded, Original};
use wasmhost_core::{Failures, Result};

pub struct Selected {
    pub chunk: Box<dyn Chunk>,
    /// Their numbers, in order.
    pub kept: UInt32Array,
}

impl Selected {
    fn of(&self, all: Decoded) -> Result<Decoded> {
        let mut failures = Failures::default();
        for (row, reason) in all.failures.into_sorted() {
            if let Ok(place) = self.kept.values().binary_search(&(row as u32)) {
                failures.push(place, reason);
            }
        }
        Ok(Decoded { rows: take_record_batch(&all.rows, &self.kept)?, failures })
    }
}

impl Chunk for Selected {
    fn size(&self) -> usize {
        self.chunk.size()
    }

    fn decode(&self) -> Result<Decoded> {
        self.of(self.chunk.decode()?)
    }

    fn decode_only(&self, is_used: &[bool]) -> Result<Decoded> {
        self.of(self.chunk.decode_only(is_used)?)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        self.chunk
            .originals(&Vec::from_iter(numbers.iter().map(|at| self.kept.value(*at) as usize)))
    }
}
