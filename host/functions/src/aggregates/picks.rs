//! Aggregates that keep some of the values themselves, packed so that they sort as bytes.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::types;

use super::{blob, items, push_item, push_parts};
use crate::accumulators::Accumulator;
use crate::builtins::AggregateBuilder;
use crate::cast::convert;
use crate::compare::{canonical, missing, packed};
use crate::expr::{Expr, Node};
use crate::per_row::{Defaults, constant};
use crate::scalars::conditionals::case;
use crate::scalars::constant_number;
use crate::scalars::maps::{field_at, structure};
use crate::{Bound, Unfit, exactly};

pub fn extreme(
    name: &str,
    accumulator: Accumulator,
    value: Expr,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let (of, value) = (value.data_type.clone(), canonical(value)?);
    let kept_as = match of {
        DataType::Decimal128(..) | DataType::Date32 | DataType::Timestamp(..) => of.clone(),
        _ if of.is_integer() || of == DataType::Boolean => DataType::Int64,
        _ if of.is_floating() => DataType::Float64,
        _ => return Ok(unpacked(builder.keep(&typed(name, &of), accumulator, packed(value))?, of)),
    };
    convert(builder.keep(name, accumulator, convert(value, &kept_as)?)?, &of)
}

/// The name of an accumulator of packed values, which mean nothing without their type.
pub fn typed(name: &str, of: &DataType) -> String {
    format!("{name}<{}>", types::name(of))
}

pub fn unpacked(bytes: Expr, of: DataType) -> Expr {
    bytes.map(of.clone(), move |bytes, _| {
        let mut rows: Vec<_> =
            bytes.as_binary::<i32>().iter().map(Option::unwrap_or_default).collect();
        packed::column(&mut rows, &of)
    })
}

/// `then`, or NULL if `value` is.
pub fn unless_null(value: Expr, then: Expr) -> Bound {
    case(vec![missing(vec![value])?, Expr::null(&DataType::Null), then])
}

pub fn by(
    name: &str,
    accumulator: Accumulator,
    [value, rank]: [Expr; 2],
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let pair = structure([("rank", canonical(rank.clone())?), ("value", value)])?;
    let of = pair.data_type.clone();
    let kept = builder.keep(&typed(name, &of), accumulator, unless_null(rank, packed(pair))?)?;
    field_at(unpacked(kept, of), 1)
}

fn arrival() -> Expr {
    Expr::leaf(Node::Arrival, DataType::Binary)
}

pub fn by_arrival(
    name: &str,
    accumulator: Accumulator,
    arguments: Vec<Expr>,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let [value, ignore_nulls] = exactly(arguments.or(1, false))?;
    let ignore_nulls = constant_number(&ignore_nulls).ok_or(Unfit::Types)? != 0.0;
    let rank = if ignore_nulls { unless_null(value.clone(), arrival())? } else { arrival() };
    by(name, accumulator, [value, rank], builder)
}

/// The bytes of a moment of [`arrival`].
const STAMP: usize = 20;

pub fn list(value: Expr, builder: &mut dyn AggregateBuilder) -> Bound {
    collect("collect_list", arrival(), STAMP, value, builder)
}

pub fn set(value: Expr, builder: &mut dyn AggregateBuilder) -> Bound {
    collect("collect_set", constant(Vec::<u8>::new()), 0, canonical(value)?, builder)
}

/// Keeps each value after a `prefix` of `width` bytes, in order. Without a prefix it keeps no
/// repeats. With one it does, since the branches of a union give a record's rows the same stamp.
fn collect(
    name: &str,
    prefix: Expr,
    width: usize,
    value: Expr,
    builder: &mut dyn AggregateBuilder,
) -> Bound {
    let of = value.data_type.clone();
    let alone = Expr::call(vec![prefix, packed(value)], DataType::Binary, |inputs, _| {
        let (prefixes, values, mut blobs) = (inputs.array(0)?, inputs.array(1)?, Packed::default());
        for (row, value) in values.as_binary::<i32>().iter().enumerate() {
            let prefix = prefixes.as_binary::<i32>().value(row);
            blobs.push(|out| value.into_iter().for_each(|it| push_parts(out, &[prefix, it])));
        }
        blobs.into_column(values.logical_nulls())
    });
    let tidy = blob(move |blob| {
        if items(&blob).is_sorted_by(|a, b| packed::compare(a, b).is_lt()) {
            return blob;
        }
        let (mut all, mut tidy) = (Vec::from_iter(items(&blob)), Vec::with_capacity(blob.len()));
        all.sort_by(|a, b| packed::compare(a, b));
        if width == 0 {
            all.dedup();
        }
        all.into_iter().for_each(|item| push_item(&mut tidy, item));
        tidy
    });
    Ok(builder.keep(&typed(name, &of), tidy, alone)?.map(types::array(&of), move |blobs, _| {
        let (mut values, mut rows) = (Vec::new(), Vec::new());
        for blob in blobs.as_binary::<i32>() {
            let start = values.len();
            values.extend(items(blob.unwrap_or_default()).filter_map(|item| item.get(width..)));
            rows.push(Some(start..values.len()));
        }
        Lists::gather(&packed::column(&mut values, &of)?, rows)?.into_arrays()
    }))
}
