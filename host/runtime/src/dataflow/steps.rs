//! What each stateless step does to a frame.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan::{Operation, Step, WatermarkAssigner};

use super::context::Context;
use super::operator::Outcome;
use super::stages::{self, Stage, by_record};
use super::{lookup_join, watermark};

/// It may take `frame`, but only if it gives [`Outcome::Rows`]. So a step costs no more for the many columns
/// that it has nothing to do with.
pub fn apply(
    step: &Step,
    frame: &mut Frame,
    room: usize,
    context: &mut Context,
) -> Result<Outcome> {
    let Step { operation, live, shared, .. } = step;
    let mut failures = Failures::default();
    match operation {
        Operation::Compute(slot, expr) => {
            let column = context.evaluate(expr, *shared, frame, &mut failures)?;
            let (mut frame, mut read) = (std::mem::take(frame), BTreeSet::new());
            frame.set(*slot, column);
            expr.reads(&mut read);
            read.into_iter()
                .filter(|it| live.binary_search(it).is_err())
                .for_each(|it| frame.remove(it));
            if frame.width() > live.len() {
                frame.retain(live);
            }
            let failures = by_record(&frame, failures);
            Ok(Outcome::Rows(frame, failures))
        }
        Operation::Filter(filter) => {
            let keep = context.evaluate(&filter.condition, *shared, frame, &mut failures)?;
            let mut frame = frame.clone();
            frame.retain(live);
            let failures = by_record(&frame, failures);
            Ok(Outcome::Rows(frame.filter(keep.as_boolean())?, failures))
        }
        Operation::Explode { array, item, outer, .. } => {
            let (lists, mut frame) = (frame.column(*array)?.clone(), frame.clone());
            frame.retain(live);
            explode(&frame, &lists, *item, *outer, room)
        }
        Operation::Join(join) => lookup_join::apply(join, frame.clone(), live, room, context),
        Operation::Watermark(WatermarkAssigner { number, input, output }) => {
            let (times, mut frame) = (frame.column(*input)?.clone(), std::mem::take(frame));
            let now = context.moment.micros;
            let observed =
                watermark::observe(*number, &times, frame.records(), context.splits, now);
            context.observations.extend(observed);
            frame.set(*output, times);
            frame.retain(live);
            Ok(Outcome::Rows(frame, failures))
        }
        Operation::Union(branches) => union(branches, frame, live, room, context),
    }
}

fn explode(
    frame: &Frame,
    lists: &ArrayRef,
    item: Slot,
    outer: bool,
    room: usize,
) -> Result<Outcome> {
    let lists = lists.as_list::<i32>();
    let items = |row: usize| match lists.value_offsets() {
        offsets if lists.is_valid(row) => offsets[row] as u32..offsets[row + 1] as u32,
        _ => 0..0,
    };
    // Each row has one item, as with tumbling windows, so it need not be copied.
    if lists.null_count() == 0 && lists.offsets().lengths().all(|length| length == 1) {
        let mut exploded = frame.clone();
        exploded.set(item, lists.values().slice(lists.value_offsets()[0] as usize, frame.rows()));
        return Ok(Outcome::Rows(exploded, Failures::default()));
    }
    let bytes = frame.sizes().iter().enumerate().map(|(row, size)| size * items(row).len()).sum();
    if bytes > room {
        return Ok(Outcome::TooLarge(bytes));
    }
    let (first, last) = (lists.offsets().first() as usize, lists.offsets().last() as usize);
    let mut lengths = (0..frame.rows()).map(|row| items(row).len());
    // A NULL may stand in front of some items.
    let takes_all = lists.null_count() == 0 || lengths.clone().sum::<usize>() == last - first;
    let (rows, values) = if takes_all && !(outer && lengths.any(|it| it == 0)) {
        (owners(lists.offsets()), lists.values().slice(first, last - first))
    } else {
        let mut picks = Vec::new();
        for row in 0..frame.rows() {
            picks.extend(items(row).map(|place| (row as u32, Some(place))));
            picks.extend((outer && items(row).is_empty()).then_some((row as u32, None)));
        }
        let places = UInt32Array::from_iter(picks.iter().map(|(_, place)| *place));
        (picks.iter().map(|(row, _)| *row).collect(), take(lists.values(), &places, None)?)
    };
    let mut exploded = frame.take(&rows.into())?;
    exploded.set(item, values);
    Ok(Outcome::Rows(exploded, Failures::default()))
}

/// For each item, the number of its list. It has no branch that depends on a list's length.
fn owners(offsets: &OffsetBuffer<i32>) -> Vec<u32> {
    let first = offsets.first();
    let mut owners = vec![0; (offsets.last() - first) as usize + 1];
    offsets[1..].iter().for_each(|end| owners[(end - first) as usize] += 1);
    owners.pop();
    let mut row = 0;
    for owner in &mut owners {
        row += *owner;
        *owner = row;
    }
    owners
}

fn union(
    branches: &[Vec<Step>],
    frame: &Frame,
    live: &[Slot],
    room: usize,
    context: &mut Context,
) -> Result<Outcome> {
    let mut parts = Vec::new();
    let mut bytes = 0;
    let mut failures = Failures::default();
    for branch in branches {
        let branch = Vec::from_iter(branch.iter().map(Stage::Step));
        let failed = stages::run(&branch, frame.clone(), context, &mut |part, _, _| {
            let mut part = part.clone();
            part.retain(live);
            bytes += part.sizes().iter().sum::<usize>();
            parts.extend((bytes <= room).then_some(part));
            Ok(())
        })?;
        failures.absorb(failed, |record| record);
    }
    Ok(if bytes > room {
        Outcome::TooLarge(bytes)
    } else {
        Outcome::Rows(Frame::merged(&parts, live)?, failures)
    })
}
