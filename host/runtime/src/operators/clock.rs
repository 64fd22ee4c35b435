//! Event time within a pipeline: noting how far records have got, and turning away late ones.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use wasmhost_core::connector::Split;
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::expr::{Expr, Frame, Node, Slot};
use wasmhost_functions::print::quote;

use super::context::Context;
use super::pipeline::Grown;

/// The watermark before any record has moved it.
pub const NO_WATERMARK: i64 = i64::MIN;

/// A time that is further ahead of the clock than any time zone is a mistake, and moves nothing.
const FURTHEST_AHEAD_MICROS: i64 = 24 * 3600 * 1_000_000;

/// The place of a `WATERMARK`. It passes the times in `input` on to `output`.
#[derive(Clone)]
pub struct WatermarkAssigner {
    /// Among those of its query.
    pub number: usize,
    pub input: Slot,
    pub output: Slot,
}

/// The oldest and the newest time that one clock has seen in one split.
#[derive(Debug, Clone, Copy)]
pub struct ObservedTime {
    pub clock: usize,
    pub split: Split,
    pub oldest: i64,
    pub newest: i64,
}

impl WatermarkAssigner {
    pub fn apply(&self, mut frame: Frame, live: &[Slot], context: &mut Context) -> Result<Grown> {
        let (times, now) = (frame.column(self.input)?.clone(), context.moment.micros);
        let mut rows = frame.rows();
        for (split, first) in context.splits.iter().rev() {
            let start =
                frame.records()[..rows].partition_point(|record| (*record as usize) < *first);
            let own = times.as_primitive::<TimestampMicrosecondType>().slice(start, rows - start);
            let sound = own.iter().flatten().filter(|time| *time <= now + FURTHEST_AHEAD_MICROS);
            // The watermark never passes the clock, so no time in the future makes the present
            // late.
            let ends = sound
                .map(|time| (time.min(now), time.min(now)))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            let observed = |(oldest, newest)| ObservedTime {
                clock: self.number,
                split: *split,
                oldest,
                newest,
            };
            context.observations.extend(ends.map(observed));
            rows = start;
        }
        frame.set(self.output, times);
        frame.retain(live);
        Ok(Grown::Rows(frame, Failures::default()))
    }
}

/// True, but a row fails if its `time` is NULL, or more than `lag` behind the watermark.
pub fn punctual(time: Expr, lag: i64) -> Expr {
    let inputs = vec![time, Expr::leaf(Node::Watermark, types::timestamp())];
    Expr::call(inputs, DataType::Boolean, move |inputs, failures| {
        let (times, watermarks) = (inputs.array(0)?, inputs.array(1)?);
        let earliest =
            watermarks.as_primitive::<TimestampMicrosecondType>().value(0).saturating_sub(lag);
        for (row, time) in times.as_primitive::<TimestampMicrosecondType>().iter().enumerate() {
            match time {
                None => failures.push(row, "its event time is NULL"),
                Some(time) if time < earliest => {
                    let [time, watermark] = [&times, &watermarks].map(|it| quote(it, row));
                    failures.push(
                        row,
                        format!(
                            "it is late: its time '{time}' is behind the watermark '{watermark}'"
                        ),
                    );
                }
                Some(_) => {}
            }
        }
        Ok(Arc::new(BooleanArray::from(vec![true; inputs.rows])))
    })
}

/// When something stored can be forgotten: once the watermark is `after` past its time.
#[derive(Debug, Clone, Copy)]
pub struct Expiry {
    /// Where that time is: a slot, or a place among keys. A window's time is its end.
    pub at: usize,
    pub after: i64,
}

impl Expiry {
    /// The watermark at which each of these times or windows expires.
    pub fn of(&self, column: &dyn Array) -> Vec<i64> {
        let times = column.as_struct_opt().map_or(column, |windows| windows.column(1));
        let times = times.as_primitive::<TimestampMicrosecondType>().values();
        times.iter().map(|time| time.saturating_add(self.after)).collect()
    }
}
