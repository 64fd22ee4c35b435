//! Percentiles: exact, or from the summaries of Greenwald and Khanna, as Spark keeps them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use wasmhost_core::lists::Lists;
use wasmhost_core::types;

use super::order::Order;
use super::{blob, doubles, from_doubles, items, push_item};
use crate::builtins::AggregateBuilder;
use crate::cast::convert;
use crate::coercion::{coerce, numeric};
use crate::expr::Expr;
use crate::per_row::{Defaults, Timestamp, constant, per_row};
use crate::scalars::arrays::{array, subscript};
use crate::scalars::constant_number;
use crate::{Bound, Unfit, because, exactly};

/// A blob is summarised once it has this many bytes, which is about 10,000 values.
const MAX_BLOB_BYTES: usize = 120_000;

/// Gives the value at a share of sorted values.
type Pick = fn(&[f64], f64) -> Option<f64>;

pub fn exact(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    of_all(exactly(arguments)?, false, interpolated, builder)
}

pub fn continuous(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    within_group("percentile_cont", arguments, interpolated, builder)
}

pub fn discrete(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let first_to_reach: Pick = |values, share| {
        let rank = (values.len() as f64 * share).ceil() as usize;
        values.get(rank.saturating_sub(1)).copied()
    };
    within_group("percentile_disc", arguments, first_to_reach, builder)
}

fn within_group(
    name: &str,
    mut arguments: Vec<Expr>,
    pick: Pick,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let (Some(order), Ok([shares])) = (Order::take(&mut arguments), exactly(arguments)) else {
        return Err(because(format!("write it as `{name}(share) WITHIN GROUP (ORDER BY x)`")));
    };
    let (value, descending) = order.only_key(name)?;
    let value = numeric(value).map_err(|_| because(format!("`{name}` must order by a number")))?;
    of_all([value, shares], descending, pick, builder)
}

fn of_all(
    [value, shares]: [Expr; 2],
    descending: bool,
    pick: Pick,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let alone = per_row(vec![value], f64::to_le_bytes)?;
    builder.values_end_at(1);
    let all = builder.keep("values", blob(|blob| from_doubles(sorted(doubles(&blob)))), alone)?;
    at_shares(all, shares, &DataType::Float64, move |blob, share| {
        let mut values: Vec<f64> = doubles(blob).collect();
        if descending {
            values.reverse();
        }
        pick(&values, share)
    })
}

fn interpolated(values: &[f64], share: f64) -> Option<f64> {
    let place = (values.len().checked_sub(1)? as f64) * share;
    let [below, above] = [place.floor(), place.ceil()];
    let [low, high] = [values[below as usize], values[above as usize]];
    Some(if low == high { low } else { (above - place) * low + (place - below) * high })
}

/// An item of its blob is one value, or the samples of a summary.
pub fn approximate(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let [value, shares, accuracy] = exactly(arguments.or(2, 10_000))?;
    let accuracy = constant_number(&accuracy).filter(|accuracy| *accuracy >= 1.0);
    let accuracy =
        accuracy.ok_or_else(|| because("the accuracy must be a constant of at least 1"))?;
    let value = if types::is_time(&value.data_type) { value } else { numeric(value)? };
    let of = value.data_type.clone();
    let number = match of {
        DataType::Date32 | DataType::Timestamp(..) => {
            per_row(vec![value], |time: Timestamp| time.0 as f64)?
        }
        _ => convert(value, &DataType::Float64)?,
    };
    let alone = per_row(vec![number], |x: f64| as_blob([x]))?;
    let tidy = blob(move |blob| match blob.len() {
        ..MAX_BLOB_BYTES => blob,
        _ => Summary::of(&blob, accuracy).to_blob(),
    });
    builder.values_end_at(1);
    let kept = builder.keep(&format!("summary<{}, {accuracy}>", types::name(&of)), tidy, alone)?;
    at_shares(kept, shares, &of, move |blob, share| Summary::of(blob, accuracy).at(share))
}

fn as_blob(numbers: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let mut blob = Vec::new();
    push_item(&mut blob, &from_doubles(numbers));
    blob
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.map(|x| if x.is_nan() { f64::NAN } else { x }).collect();
    values.sort_by(f64::total_cmp);
    values
}

/// What `find` gives for a share, or an array of that for an array of shares, in the type `of`.
fn at_shares(
    blobs: Expr,
    shares: Expr,
    of: &DataType,
    find: impl Fn(&[u8], f64) -> Option<f64> + Send + Sync + 'static,
) -> Bound {
    let is_one = !shares.data_type.is_nested();
    let shares = coerce(
        if is_one { array(vec![shares])? } else { shares },
        &types::array(&DataType::Float64),
    )?;
    let shares = shares.as_constant().and_then(|shares| {
        let shares = Lists::of(shares).ok()?.items;
        let shares = shares.as_primitive::<Float64Type>().iter();
        shares
            .map(|share| share.filter(|share| (0.0..=1.0).contains(share)))
            .collect::<Option<Vec<_>>>()
    });
    let shares =
        shares.ok_or(Unfit::Because("each share must be a constant from 0 to 1".into()))?;

    // Times were counted in microseconds.
    let found_as = if types::is_time(of) { types::timestamp() } else { DataType::Float64 };
    let found = blobs.map(types::array(&found_as), move |blobs, _| {
        let (mut values, mut rows) = (Vec::new(), Vec::new());
        for blob in blobs.as_binary::<i32>() {
            let start = values.len();
            values.extend(
                blob.into_iter().flat_map(|blob| shares.iter().map(|share| find(blob, *share))),
            );
            rows.push(blob.map(|_| start..values.len()));
        }
        let mut values: ArrayRef = Arc::new(Float64Array::from(values));
        if found_as != DataType::Float64 {
            values = cast(&cast(&values, &DataType::Int64)?, &found_as)?;
        }
        Lists::gather(&values, rows)?.into_arrays()
    });
    let found = convert(found, &types::array(of))?;
    if is_one { subscript(vec![found, constant(0)]) } else { Ok(found) }
}

#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    /// How much higher its lowest possible rank is than that of the sample before.
    gap: f64,
    /// How much higher than that its rank may be.
    slack: f64,
}

struct Summary {
    samples: Vec<Sample>,
    accuracy: f64,
}

impl Summary {
    fn of(blob: &[u8], accuracy: f64) -> Self {
        let is_value = |item: &&[u8]| item.len() == size_of::<f64>();
        let values = sorted(items(blob).filter(is_value).flat_map(doubles));
        let exact = values.into_iter().map(|value| Sample { value, gap: 1.0, slack: 0.0 });
        let summaries = items(blob).filter(|item| !is_value(item)).map(|item| {
            let numbers: Vec<f64> = doubles(item).collect();
            numbers
                .as_chunks()
                .0
                .iter()
                .map(|&[value, gap, slack]| Sample { value, gap, slack })
                .collect()
        });
        Self { samples: summaries.fold(exact.collect(), merge), accuracy }.compressed()
    }

    fn to_blob(&self) -> Vec<u8> {
        as_blob(self.samples.iter().flat_map(|it| [it.value, it.gap, it.slack]))
    }

    fn count(&self) -> f64 {
        self.samples.iter().map(|sample| sample.gap).sum()
    }

    /// Drops the samples that the error allows, but never the least or the greatest.
    fn compressed(self) -> Self {
        let (allowed, mut kept) = (2.0 * self.count() / self.accuracy, Vec::<Sample>::new());
        for (at, sample) in self.samples.iter().enumerate().rev() {
            match kept.last_mut() {
                Some(next) if at > 0 && sample.gap + next.gap + next.slack < allowed => {
                    next.gap += sample.gap
                }
                _ => kept.push(*sample),
            }
        }
        kept.reverse();
        Self { samples: kept, ..self }
    }

    fn at(&self, share: f64) -> Option<f64> {
        let widest =
            self.samples.iter().map(|sample| sample.gap + sample.slack).fold(0.0, f64::max);
        let (wanted, error, mut rank) =
            ((share * self.count()).ceil(), (widest / 2.0).floor(), 0.0);
        let is_near = |sample: &&Sample| {
            rank += sample.gap;
            rank + sample.slack - error <= wanted && wanted <= rank + error
        };
        let found = match share {
            _ if share <= 1.0 / self.accuracy => self.samples.first(),
            _ if share >= 1.0 - 1.0 / self.accuracy => None,
            _ => self.samples.iter().find(is_near),
        };
        found.or(self.samples.last()).map(|sample| sample.value)
    }
}

/// A sample's rank among the other side's values is as uncertain as that of the next of those.
fn merge(a: Vec<Sample>, b: Vec<Sample>) -> Vec<Sample> {
    let (mut all, mut sides) = (Vec::with_capacity(a.len() + b.len()), [&a[..], &b[..]]);
    while let Some(first) = (0..2)
        .filter(|at| !sides[*at].is_empty())
        .min_by(|x, y| sides[*x][0].value.total_cmp(&sides[*y][0].value))
    {
        let (sample, next) = (sides[first][0], sides[1 - first].first());
        all.push(Sample {
            slack: sample.slack + next.map_or(0.0, |it| it.gap + it.slack - 1.0),
            ..sample
        });
        sides[first] = &sides[first][1..];
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_keeps_its_accuracy_through_many_merges() {
        let (count, accuracy, mut random) = (60_000, 100.0, fastrand::Rng::with_seed(1));
        let mut values: Vec<u32> = (0..count).collect();
        random.shuffle(&mut values[..count as usize / 2]);
        let mut stored = Vec::new();
        for batch in values.chunks(700) {
            let own = Summary::of(
                &batch.iter().flat_map(|x| as_blob([f64::from(*x)])).collect::<Vec<_>>(),
                accuracy,
            );
            stored = Summary::of(&[stored, own.to_blob()].concat(), accuracy).to_blob();
        }
        let summary = Summary::of(&stored, accuracy);
        assert!(summary.samples.len() < 3000, "{}", summary.samples.len());
        for share in (0..=100).map(|percent| f64::from(percent) / 100.0) {
            let off = summary.at(share).unwrap() - share * f64::from(count);
            assert!(off.abs() <= f64::from(count) / accuracy + 1.0, "{share}: {off}");
        }
    }
}
