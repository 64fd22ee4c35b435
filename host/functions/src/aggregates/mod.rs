//! Aggregate functions, each made of accumulators whose states can be stored and merged.

mod cardinality;
mod frequencies;
mod listagg;
mod moments;
pub(super) mod order;
mod percentiles;
mod picks;
mod sums;

use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::accumulators::Accumulator;
use crate::builtins::{AggregateBuilder, Builtin, builtins};
use crate::cast::convert;
use crate::compare::condition;
use crate::expr::Expr;
use crate::per_row::per_row;
use crate::scalars::conversions::or_null;
use crate::{Bound, Unfit, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// How many rows there are with `*`, or in how many none of the values is NULL.
    "count(value, …)" => Aggregate(sums::count);
    /// In how many rows the condition holds.
    "count_if(condition)" => Aggregate(|args, builder| {
        let holds = per_row(vec![condition(only(args)?)?], |holds: bool| i64::from(holds))?;
        sums::or_zero(builder.keep("count_if", Accumulator::Sum, holds)?)
    });
    /// Their sum.
    "sum(x)" => Aggregate(|args, builder| sums::sum(only(args)?, builder).and_then(|(states, result)| result(states)));
    /// The same, but NULL if it overflows.
    "try_sum(x)" => Aggregate(|args, builder| sums::sum(only(args)?, builder).and_then(|(states, result)| or_null(states, result)));
    /// Their mean.
    "avg(x)" or "mean" => Aggregate(|args, builder| sums::average(only(args)?, builder).and_then(|(states, result)| result(states)));
    /// The same, but NULL if it overflows.
    "try_avg(x)" => Aggregate(|args, builder| sums::average(only(args)?, builder).and_then(|(states, result)| or_null(states, result)));
    /// The smallest.
    "min(value)" => Aggregate(|args, builder| picks::extreme("min", Accumulator::Min, only(args)?, builder));
    /// The largest.
    "max(value)" => Aggregate(|args, builder| picks::extreme("max", Accumulator::Max, only(args)?, builder));
    /// The value of a row with the smallest `rank`.
    "min_by(value, rank)" => Aggregate(|args, builder| picks::by("min_by", Accumulator::Min, exactly(args)?, builder));
    /// The value of a row with the largest `rank`.
    "max_by(value, rank)" => Aggregate(|args, builder| picks::by("max_by", Accumulator::Max, exactly(args)?, builder));
    /// The value that arrived first. With `true` or `IGNORE NULLS`, the first that is not NULL.
    "first(value[, ignore_nulls])" or "first_value" or "any_value" => Aggregate(|args, builder| {
        picks::by_arrival("first", Accumulator::Min, args, builder)
    });
    /// The value that arrived last, likewise.
    "last(value[, ignore_nulls])" or "last_value" => Aggregate(|args, builder| picks::by_arrival("last", Accumulator::Max, args, builder));
    /// An array of those that are not NULL, in the order of their arrival.
    "collect_list(value)" or "array_agg" => Aggregate(|args, builder| picks::list(only(args)?, builder));
    /// The same without repeats, in their own order.
    "collect_set(value)" => Aggregate(|args, builder| picks::set(only(args)?, builder));
    /// Their text end to end, with a constant separator: in the order of the keys, and otherwise of
    /// their arrival. BINARY values give BINARY.
    "listagg(value[, separator]) [WITHIN GROUP (ORDER BY …)]" or "string_agg" => Aggregate(listagg::listagg);
    /// The most frequent value, and of several the smallest. `mode() WITHIN GROUP (ORDER BY value DESC)`
    /// picks the largest. It keeps a count for each value.
    "mode([value[, deterministic]]) [WITHIN GROUP (ORDER BY value)]" => Aggregate(frequencies::mode);
    /// The `k` most frequent values, or 5, as an array of `item` and `count`. NULL counts as a value,
    /// and ties are in the order of their values. It is exact up to `tracked` distinct values, or
    /// 10,000. Beyond that a count is too high by at most the number of rows over `tracked`, and may
    /// differ from Spark's.
    "approx_top_k(value[, k[, tracked]])" => Aggregate(frequencies::top);
    /// Whether the condition holds in every row.
    "bool_and(condition)" or "every" => Aggregate(|args, builder| picks::extreme("min", Accumulator::Min, condition(only(args)?)?, builder));
    /// Whether it holds in any.
    "bool_or(condition)" or "any" or "some" => Aggregate(|args, builder| picks::extreme("max", Accumulator::Max, condition(only(args)?)?, builder));
    /// `&` of them all.
    "bit_and(n)" => Aggregate(|args, builder| bits("bit_and", |a, b| a & b, only(args)?, builder));
    /// `\|` of them all.
    "bit_or(n)" => Aggregate(|args, builder| bits("bit_or", |a, b| a | b, only(args)?, builder));
    /// `^` of them all.
    "bit_xor(n)" => Aggregate(|args, builder| bits("bit_xor", |a, b| a ^ b, only(args)?, builder));
    /// Their standard deviation, as a sample.
    "stddev(x)" or "stddev_samp" or "std" => Aggregate(|args, builder| moments::of_one(args, builder, |it| it.of_sample().map(f64::sqrt)));
    /// Their standard deviation, as the whole population.
    "stddev_pop(x)" => Aggregate(|args, builder| moments::of_one(args, builder, |it| it.of_population().map(f64::sqrt)));
    /// Their variance, as a sample.
    "variance(x)" or "var_samp" => Aggregate(|args, builder| moments::of_one(args, builder, |it| it.of_sample()));
    /// Their variance, as the whole population.
    "var_pop(x)" => Aggregate(|args, builder| moments::of_one(args, builder, |it| it.of_population()));
    /// The covariance of the pairs, as a sample.
    "covar_samp(x, y)" => Aggregate(|args, builder| moments::of_pairs(args, builder, |it| Ok(it.of_sample())));
    /// The covariance of the pairs, as the whole population.
    "covar_pop(x, y)" => Aggregate(|args, builder| moments::of_pairs(args, builder, |it| Ok(it.of_population())));
    /// Pearson's correlation of the pairs.
    "corr(x, y)" => Aggregate(|args, builder| moments::of_pairs(args, builder, |it| it.correlation()));
    /// About how many distinct values there are, with this relative standard error, or 0.05.
    "approx_count_distinct(value[, error])" => Aggregate(cardinality::estimate);
    /// The value at a share from 0 to 1 of their order, or at each of an array of shares. Its rank
    /// is off by at most their number over `accuracy`, which is 10,000 by default.
    "percentile_approx(x, share[, accuracy])" or "approx_percentile" => Aggregate(percentiles::approximate);
    /// The exact percentile, between two values if need be. It keeps every value.
    "percentile(x, share)" => Aggregate(percentiles::exact);
    /// `percentile(x, share)`. With `DESC` the share counts from the largest.
    "percentile_cont(share) WITHIN GROUP (ORDER BY x)" => Aggregate(percentiles::continuous);
    /// The first value in that order to reach the share, as a DOUBLE. It keeps every value.
    "percentile_disc(share) WITHIN GROUP (ORDER BY x)" => Aggregate(percentiles::discrete);
    /// `percentile(x, 0.5)`.
    "median(x)" => Aggregate(|args, builder| percentiles::exact(vec![only(args)?, crate::per_row::constant(0.5)], builder));
};

fn only(arguments: Vec<Expr>) -> Bound {
    exactly(arguments).map(|[value]| value)
}

fn bits(
    name: &str,
    combine: fn(i64, i64) -> i64,
    value: Expr,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let of = Some(value.data_type.clone()).filter(DataType::is_integer).ok_or(Unfit::Types)?;
    convert(builder.keep(name, Accumulator::Bits(combine), convert(value, &DataType::Int64)?)?, &of)
}

fn blob(tidy: impl Fn(Vec<u8>) -> Vec<u8> + Send + Sync + 'static) -> Accumulator {
    Accumulator::Blob(Arc::new(tidy))
}

/// Adds `item` to a blob whose items differ in size.
fn push_item(blob: &mut Vec<u8>, item: &[u8]) {
    push_parts(blob, &[item]);
}

/// The same for an item that is made of `parts`.
fn push_parts(blob: &mut Vec<u8>, parts: &[&[u8]]) {
    blob.extend((parts.iter().map(|part| part.len() as u32).sum::<u32>()).to_le_bytes());
    parts.iter().for_each(|part| blob.extend_from_slice(part));
}

/// The items of such a blob.
fn items(mut blob: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(blob.split_off(..4)?.try_into().ok()?);
        blob.split_off(..length as usize)
    })
}

/// The doubles of a blob.
fn doubles(blob: &[u8]) -> impl Iterator<Item = f64> {
    blob.as_chunks().0.iter().copied().map(f64::from_le_bytes)
}

fn from_doubles(values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    Vec::from_iter(values.into_iter().map(f64::to_le_bytes)).into_flattened()
}
