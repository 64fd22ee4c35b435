//! Aggregates that count how often each value comes.
//!
//! An item of their blob is a count and then a packed value. The item without a value says how much
//! has been taken off every count, to make room.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, StructArray};
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::{packed, types};

use super::order::Order;
use super::picks::{typed, unpacked};
use super::{blob, items, push_item};
use crate::builtins::AggregateBuilder;
use crate::compare::{self, canonical};
use crate::expr::Expr;
use crate::per_row::{Defaults, per_row};
use crate::scalars::constant_number;
use crate::scalars::maps::fields;
use crate::{Bound, Unfit, because, exactly};

/// Spark tracks no more values than this.
const MAX_TRACKED: f64 = 1_000_000.0;

/// A packed NULL.
const NULL: &[u8] = &[0];

pub fn mode(mut arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let (value, prefers_largest) = match Order::take(&mut arguments) {
        Some(order) if arguments.is_empty() => order.only_key("mode")?,
        Some(_) => return Err(because("with WITHIN GROUP, `mode` takes no argument")),
        None => {
            let [value, is_deterministic] = exactly(arguments.or(1, false))?;
            if is_deterministic.data_type != DataType::Boolean
                || constant_number(&is_deterministic).is_none()
            {
                return Err(because("the second argument of `mode` must be `true` or `false`"));
            }
            (value, false)
        }
    };
    let of = value.data_type.clone();
    let alone = per_row(vec![compare::packed(canonical(value)?)], |value: &[u8]| once(value))?;
    builder.values_end_at(1);
    let tidy = blob(|blob| Counts::of(&blob).to_blob());
    let counts = builder.keep(&typed("counts", &of), tidy, alone)?;
    let commonest = per_row(vec![counts], move |blob: &[u8]| {
        // Of equal counts, `max_by_key` gives the last.
        let all = Counts::of(blob).by_value.into_iter();
        match prefers_largest {
            true => all.max_by_key(|(_, count)| *count),
            false => all.rev().max_by_key(|(_, count)| *count),
        }
        .map(|(value, _)| value.to_vec())
    })?;
    Ok(unpacked(commonest, of))
}

pub fn top(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let [value, k, tracked] = exactly(arguments.or(1, 5).or(2, 10_000))?;
    let of = value.data_type.clone();
    if of.is_nested() || of.is_null() || of == DataType::Binary || types::is_interval(&of) {
        return Err(Unfit::Types);
    }
    let (k, tracked) = match [k, tracked].map(|it| constant_number(&it).map(f64::trunc)) {
        [Some(k), Some(tracked)] if 1.0 <= k && k <= tracked && tracked <= MAX_TRACKED => {
            (k as usize, tracked as usize)
        }
        _ => {
            return Err(because(
                "`approx_top_k` needs constants with 1 <= k <= tracked <= 1000000",
            ));
        }
    };
    let alone =
        per_row(vec![compare::packed(value)], |value: Option<&[u8]>| once(value.unwrap_or(NULL)))?;
    builder.values_end_at(1);
    let tidy = blob(move |blob| Counts::of(&blob).bounded(tracked).to_blob());
    let name = format!("frequent<{}, {tracked}>", types::name(&of));
    let fields = fields([("item".into(), of.clone()), ("count".into(), DataType::Int64)]);
    let result = types::array(&DataType::Struct(fields.clone()));
    Ok(builder.keep(&name, tidy, alone)?.map(result, move |blobs, _| {
        let (mut values, mut counts, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for blob in blobs.as_binary::<i32>() {
            let start = values.len();
            for (value, count) in Counts::of(blob.unwrap_or_default()).commonest().take(k) {
                values.push(value);
                counts.push(count);
            }
            rows.push(Some(start..values.len()));
        }
        let columns = vec![packed::column(&mut values, &of)?, Arc::new(Int64Array::from(counts))];
        Lists::gather(&StructArray::try_new(fields.clone(), columns, None)?, rows)?.into_arrays()
    }))
}

/// The blob of one row.
fn once(value: &[u8]) -> Vec<u8> {
    let mut blob = Vec::new();
    push_count(&mut blob, value, 1);
    blob
}

fn push_count(blob: &mut Vec<u8>, value: &[u8], count: i64) {
    push_item(blob, &[&count.to_le_bytes(), value].concat());
}

struct Counts<'a> {
    by_value: BTreeMap<&'a [u8], i64>,
    /// No count is too low by more than this.
    taken: i64,
}

impl<'a> Counts<'a> {
    fn of(blob: &'a [u8]) -> Self {
        let mut by_value = BTreeMap::new();
        for (count, value) in items(blob).filter_map(<[u8]>::split_first_chunk) {
            *by_value.entry(value).or_default() += i64::from_le_bytes(*count);
        }
        Self { taken: by_value.remove(&[][..]).unwrap_or(0), by_value }
    }

    fn to_blob(&self) -> Vec<u8> {
        let mut blob = Vec::new();
        push_count(&mut blob, &[], self.taken);
        self.by_value.iter().for_each(|(value, count)| push_count(&mut blob, value, *count));
        blob
    }

    /// The summary of Misra and Gries: cuts back to `tracked` values once there are twice as many.
    /// Spark's sketch has begun to estimate by then too.
    fn bounded(mut self, tracked: usize) -> Self {
        if self.by_value.len() > 2 * tracked {
            let mut counts = Vec::from_iter(self.by_value.values().copied());
            let cut = *counts.select_nth_unstable_by_key(tracked, |count| Reverse(*count)).1;
            self.by_value.values_mut().for_each(|count| *count -= cut);
            self.by_value.retain(|_, count| *count > 0);
            self.taken += cut;
        }
        self
    }

    /// Each value with the most that its count can be, as in Spark. Ties are in the order of values.
    fn commonest(self) -> impl Iterator<Item = (&'a [u8], i64)> {
        let mut all = Vec::from_iter(self.by_value);
        all.sort_by_key(|(_, count)| Reverse(*count));
        all.into_iter().map(move |(value, count)| (value, count + self.taken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounded_summary_keeps_frequent_values_and_never_counts_too_few() {
        let (rows, tracked, mut random) = (40_000, 50, fastrand::Rng::with_seed(1));
        let mut skewed = |row| if row % 4 == 0 { random.u32(..3) } else { random.u32(3..) };
        let values = Vec::from_iter((0..rows).map(|row| skewed(row).to_be_bytes()));
        let mut stored = Vec::new();
        for batch in values.chunks(700) {
            stored.extend(batch.iter().flat_map(|value| once(value)));
            stored = Counts::of(&stored).bounded(tracked).to_blob();
            assert!(Counts::of(&stored).by_value.len() <= 2 * tracked);
        }
        let top = Vec::from_iter(Counts::of(&stored).commonest().take(3));
        assert_eq!(top.len(), 3);
        for (value, estimate) in top {
            let exact = values.iter().filter(|it| *it == value).count();
            assert!(exact > rows / 20, "{value:?}");
            assert!((exact..=exact + rows / tracked).contains(&(estimate as usize)), "{value:?}");
        }
    }
}
