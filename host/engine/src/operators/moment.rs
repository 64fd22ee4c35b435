//! When some rows came, by the clock and among all others.

use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::ArrayRef;

use super::frame::Frame;
use crate::Result;
use crate::packed::Packed;

#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// When their batch began, in microseconds since 1970.
    pub micros: i64,
    pub batch: i64,
    /// The place of their chunk in it.
    pub chunk: u64,
}

impl Moment {
    /// The start of this batch.
    pub fn now(batch: i64) -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { micros: since.as_micros() as i64, batch, chunk: 0 }
    }

    /// For the rows of `frame` at these places, bytes that sort in the order of arrival.
    pub fn arrivals(&self, frame: &Frame, rows: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        let mut stamps = Packed::default();
        for row in rows {
            let within = [self.chunk as u32, frame.records()[row as usize], row];
            stamps.push(|out| {
                out.extend(self.batch.to_be_bytes());
                out.extend(within.into_iter().flat_map(u32::to_be_bytes));
            });
        }
        stamps.into_column(None)
    }
}
