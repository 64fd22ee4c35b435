//! Pairs of rows, of which a join's condition may hold.

use arrow::array::BooleanArray;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, truths};
use wasmhost_sql::plan::Pairing;

use crate::dataflow::context::Context;

/// The columns of both. Each row is a record of its own.
pub fn side_by_side(first: Frame, second: Frame) -> Frame {
    let records = (0..first.rows() as u32).collect();
    Frame::of(first.into_columns().into_iter().chain(second.into_columns()), records)
}

/// Whether the condition holds of each of the `pairs`, if there is one. A pair on which it fails is
/// no pair, and is rejected if it `is_new`.
pub fn holding(
    spec: &Pairing,
    pairs: &Frame,
    is_new: bool,
    context: &mut Context,
) -> Result<Option<BooleanArray>> {
    let Some(condition) = &spec.condition else { return Ok(None) };
    let mut failures = Failures::default();
    let holds = truths(&condition.evaluate(pairs, context, &mut failures)?);
    let holds = &holds & failures.survivors(pairs.rows()).values();
    if is_new {
        context.orphan(pairs, failures);
    }
    Ok(Some(holds.into()))
}
