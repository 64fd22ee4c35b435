//! Computes window functions for the affected rows of some segments.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, UInt32Array, new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, FrameBound, Rank, SortKey, WindowFunction};
use wasmhost_state::entries::OrderedRow;

use super::segments::{Segment, Segments};
use crate::dataflow::context::Context;
use crate::operators::ordering::sort_bytes;
use crate::operators::outlet::frame;

/// For each row of the segments, packed. Only those of the affected rows mean anything.
pub struct Computed {
    pub results: Packed,
    /// For each function that begins with the partition, what it has up to and with the row.
    pub running: Packed,
}

/// The rows of some segments.
struct Rows<'a> {
    segments: &'a [Segment],
    orders: Vec<&'a [u8]>,
    columns: Frame,
    are_anchors: BooleanArray,
}

pub fn compute(spec: &plan::Over, segments: &Segments, context: &mut Context) -> Result<Computed> {
    let stored = segments.rows.values.iter().map(OrderedRow::read).collect::<Result<Vec<_>>>()?;
    let orders =
        stored.iter().zip(segments.rows.keys.iter()).map(|(row, key)| Ok(row.place(key)?.1));
    let mut anchors = vec![&[][..]; stored.len()];
    for Segment { rows, affected } in
        segments.list.iter().filter(|it| it.rows.start < it.affected.start)
    {
        anchors[rows.start] = if affected.is_empty() { &[] } else { stored[rows.start].results };
    }
    let rows = Rows {
        segments: &segments.list,
        orders: orders.collect::<Result<_>>()?,
        columns: frame(&spec.rows.columns, stored.iter().map(|row| row.columns).collect())?,
        are_anchors: anchors.iter().map(|it| Some(!it.is_empty())).collect(),
    };
    let mut carried = unpack(anchors, &stored_fields(spec))?.into_iter().skip(spec.functions.len());
    let (mut results, mut running) = (Vec::new(), Vec::new());
    for function in &spec.functions {
        let is_running = function.frame()[0] == FrameBound::Unbounded;
        let carried = is_running.then(|| carried.next()).flatten();
        match function {
            WindowFunction::Rank(rank) => {
                let [numbers, both] = rows.ranks(*rank, carried.as_ref());
                results.push(numbers);
                running.push(both);
            }
            WindowFunction::Shift(slot, by) => {
                let frames = rows.frames([FrameBound::Rows(*by); 2], &spec.rows.order)?;
                let places = frames.into_iter().map(|mut it| Some(it.next()? as u32));
                results.push(take(
                    rows.columns.column(*slot)?,
                    &UInt32Array::from_iter(places),
                    None,
                )?);
            }
            WindowFunction::Total(accumulator, input, bounds) => {
                // A row on which this would fail has been rejected.
                let mut inputs =
                    input.evaluate(&rows.columns, context, &mut Failures::default())?;
                if let Some(carried) = carried {
                    inputs = zip(&rows.are_anchors, &carried, &inputs)?;
                }
                let totals = |bounds| {
                    over_frames(accumulator, &inputs, rows.frames(bounds, &spec.rows.order)?)
                };
                let (own, so_far) =
                    (totals(*bounds)?, [FrameBound::Unbounded, FrameBound::Rows(0)]);
                running.extend(match bounds {
                    [_, FrameBound::Unbounded] if is_running => {
                        Some(new_null_array(own.data_type(), own.len()))
                    }
                    _ if *bounds == so_far => Some(own.clone()),
                    _ => is_running.then(|| totals(so_far)).transpose()?,
                });
                results.push(own);
            }
        }
    }
    Ok(Computed {
        results: Packed::new(&results, stored.len())?,
        running: Packed::new(&running, stored.len())?,
    })
}

/// The results, and then the running totals.
fn stored_fields(spec: &plan::Over) -> Fields {
    let each = spec.functions.iter().zip(&spec.results.fields);
    let running = each.filter_map(|(function, result)| match function {
        WindowFunction::Rank(_) => Some(Field::new("", DataType::Int64, true).into()),
        _ => (function.frame()[0] == FrameBound::Unbounded).then(|| result.clone()),
    });
    spec.results.fields.iter().cloned().chain(running).collect()
}

impl Rows<'_> {
    /// Each row's number by `rank`, and that beside its `row_number` in one BIGINT, as anchors have
    /// `carried` it.
    fn ranks(&self, rank: Rank, carried: Option<&ArrayRef>) -> [ArrayRef; 2] {
        let (mut numbers, mut both) = (Vec::new(), Vec::new());
        for Segment { rows, .. } in self.segments {
            let (mut count, mut number) = (0, 0);
            for at in rows.clone() {
                count += 1;
                number = match (rank, carried) {
                    (_, Some(carried)) if self.are_anchors.value(at) => {
                        let both = carried.as_primitive::<Int64Type>().value(at);
                        count = both >> 32;
                        both & 0xffff_ffff
                    }
                    (Rank::RowNumber, _) => count,
                    _ if at > rows.start && self.orders[at] == self.orders[at - 1] => number,
                    (Rank::WithGaps, _) => count,
                    (Rank::Dense, _) => number + 1,
                };
                numbers.push(number.min(i32::MAX.into()) as i32);
                both.push(count << 32 | number);
            }
        }
        [Arc::new(Int32Array::from(numbers)), Arc::new(Int64Array::from(both))]
    }

    /// The frame of each affected row, and an empty one for the others.
    fn frames(&self, bounds: [FrameBound; 2], order: &[SortKey]) -> Result<Vec<Range<usize>>> {
        let values = bounds.map(|bound| match bound {
            FrameBound::Value(slot) => sort_bytes(&[SortKey { slot, ..order[0] }], &self.columns),
            _ => Ok(Packed::default()),
        });
        let [firsts, lasts] = values;
        let (values, mut frames) = ([firsts?, lasts?], vec![0..0; self.orders.len()]);
        for Segment { rows, affected } in self.segments {
            let orders = &self.orders[rows.clone()];
            let place = |at: usize, end: usize| {
                let value = match bounds[end] {
                    FrameBound::Unbounded => return [rows.start, rows.end][end],
                    FrameBound::Rows(by) => {
                        return (at + end)
                            .saturating_add_signed(by as isize)
                            .clamp(rows.start, rows.end);
                    }
                    FrameBound::Peers => self.orders[at],
                    FrameBound::Value(_) => values[end].get(at),
                };
                rows.start + orders.partition_point(|it| *it < value || end == 1 && *it == value)
            };
            affected.clone().for_each(|at| frames[at] = place(at, 0)..place(at, 1));
        }
        Ok(frames)
    }
}

/// What `accumulator` makes of the `inputs` in each of the `frames`.
///
/// It climbs a segment tree, each level of which has the states of pairs from the one below. A frame
/// takes at most two states of each, so a long one costs little more than a short one.
fn over_frames(
    accumulator: &Accumulator,
    inputs: &ArrayRef,
    frames: Vec<Range<usize>>,
) -> Result<ArrayRef> {
    let (count, mut level) = (frames.len(), inputs.clone());
    let mut totals = accumulator.start(inputs.data_type())?;
    let mut open = Vec::from_iter(frames.into_iter().enumerate().filter(|(_, it)| !it.is_empty()));
    while !open.is_empty() {
        let (mut places, mut groups) = (Vec::new(), Vec::new());
        open.retain_mut(|(group, frame)| {
            let odd_ones = [frame.start, frame.end ^ 1].into_iter().zip([frame.start, frame.end]);
            for (place, _) in odd_ones.filter(|(_, bound)| bound % 2 == 1) {
                places.push(place as u32);
                groups.push(*group);
            }
            *frame = frame.start.div_ceil(2)..frame.end / 2;
            frame.start < frame.end
        });
        totals.add(&take(&level, &UInt32Array::from(places), None)?, &groups, count);
        if !open.is_empty() {
            let (mut pairs, size) =
                (accumulator.start(inputs.data_type())?, level.len().div_ceil(2));
            pairs.add(&level, &Vec::from_iter((0..level.len()).map(|at| at / 2)), size);
            level = pairs.finish(size)?;
        }
    }
    totals.finish(count)
}
