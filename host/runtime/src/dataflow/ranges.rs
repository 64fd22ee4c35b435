//! Finds the ranges that have a value in them.

use std::ops::Range;
use std::slice::from_ref;

use arrow::array::ArrayRef;
use wasmhost_core::Result;
use wasmhost_core::packed::Packed;

/// The packed ends of the rows of an index. Those of one key are in the order of their low ends.
pub struct Ranges {
    lows: Packed,
    highs: Packed,
    /// For each row, how many there are up to and with the last one before it that reaches higher.
    higher: Vec<u32>,
}

impl Ranges {
    pub fn new(lows: &ArrayRef, highs: &ArrayRef) -> Result<Self> {
        let (lows, highs) =
            (Packed::new(from_ref(lows), lows.len())?, Packed::new(from_ref(highs), highs.len())?);
        let mut higher: Vec<u32> = Vec::with_capacity(highs.len());
        for (row, high) in highs.iter().enumerate() {
            let mut end = row;
            while end > 0 && highs.get(end - 1) <= high {
                end = higher[end - 1] as usize;
            }
            higher.push(end as u32);
        }
        Ok(Self { lows, highs, higher })
    }

    /// Those of the `rows` of one key that have `probe` in them.
    pub fn around(&self, probe: &[u8], rows: Range<u32>) -> Vec<u32> {
        let (mut end, mut beyond) = (rows.start, rows.end);
        while end < beyond {
            let middle = end.midpoint(beyond);
            if self.lows.get(middle as usize) <= probe { end = middle + 1 } else { beyond = middle }
        }
        let mut found = Vec::new();
        while end > rows.start {
            let has_probe = self.highs.get(end as usize - 1) >= probe;
            found.extend(has_probe.then_some(end - 1));
            end = if has_probe { end - 1 } else { self.higher[end as usize - 1] };
        }
        found.reverse();
        found
    }
}
