//! What each stateless step does to a frame.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, UInt32Array};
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
    let bytes = frame.sizes().iter().enumerate().map(|(row, size)| size * items(row).len()).sum();
    if bytes > room {
        return Ok(Outcome::TooLarge(bytes));
    }
    let (mut rows, mut places) = (Vec::new(), Vec::with_capacity(lists.values().len()));
    let mut nulls = NullBufferBuilder::new(0);
    for row in 0..frame.rows() {
        places.extend(items(row));
        nulls.append_n_non_nulls(items(row).len());
        if outer && items(row).is_empty() {
            places.push(0);
            nulls.append_null();
        }
        rows.resize(places.len(), row as u32);
    }
    let mut exploded = frame.take(&rows.into())?;
    exploded
        .set(item, take(lists.values(), &UInt32Array::new(places.into(), nulls.finish()), None)?);
    Ok(Outcome::Rows(exploded, Failures::default()))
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
