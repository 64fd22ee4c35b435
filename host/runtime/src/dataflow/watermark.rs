//! Notes how far the records of each split have got in event time.

use arrow::array::{Array, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::connector::Split;

/// The watermark before any record has moved it.
pub const NO_WATERMARK: i64 = i64::MIN;

/// The watermark of the batch that ends a drain. Every operator gives all the rows that it holds.
/// It is never stored, and the job may go on afterwards from an earlier one.
pub const END_OF_TIME: i64 = i64::MAX;

/// A time that is further ahead of the clock than clocks differ is a mistake, and moves nothing.
const MAX_AHEAD_MICROS: i64 = 60 * 1_000_000;

/// The oldest and the newest time that one watermark's assigner has seen in one split.
#[derive(Debug, Clone, Copy)]
pub struct ObservedTime {
    pub assigner: usize,
    pub split: Split,
    pub oldest: i64,
    pub newest: i64,
}

/// What `assigner` sees in the `times` of rows that came from `records`, when it is `now`.
pub fn observe(
    assigner: usize,
    times: &dyn Array,
    mut records: &[u32],
    splits: &[(Split, usize)],
    now: i64,
) -> Vec<ObservedTime> {
    let observed = splits.iter().rev().filter_map(|&(split, first)| {
        let start = records.partition_point(|record| (*record as usize) < first);
        let own =
            times.as_primitive::<TimestampMicrosecondType>().slice(start, records.len() - start);
        records = &records[..start];
        let sound = own.iter().flatten().filter(|time| *time <= now + MAX_AHEAD_MICROS);
        // The watermark never passes the clock, so no time in the future makes the present late.
        let ends = sound.map(|time| (time.min(now), time.min(now)));
        let (oldest, newest) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some(ObservedTime { assigner, split, oldest, newest })
    });
    observed.collect()
}
