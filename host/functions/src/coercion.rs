//! How Spark reconciles two types, and which conversions it makes unasked.

use arrow::datatypes::{DataType, Field};
use wasmhost_core::types::{is_interval, is_time, map, map_parts, timestamp};

use crate::cast::convert;
use crate::decimal::Digits;
use crate::expr::Expr;
use crate::{Bound, Unfit};

/// The type that values of both `a` and `b` become when they meet.
pub fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Duration, Float64, Int64, List, Null, Struct, Timestamp, Utf8};
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        _ if is_interval(a) || is_interval(b) => return None,
        (Utf8, other) | (other, Utf8) if other.is_integer() => Int64,
        (Utf8, other) | (other, Utf8) if other.is_numeric() => Float64,
        (Utf8, other) | (other, Utf8) if !other.is_nested() => other.clone(),
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        (Timestamp(..), Timestamp(..)) => timestamp(),
        _ if a.is_integer() && b.is_integer() => {
            std::cmp::max_by_key(a, b, |of| of.primitive_width()).clone()
        }
        _ if a.is_numeric() && b.is_numeric() => match (Digits::of(a), Digits::of(b)) {
            (Some(a), Some(b)) => a.wider(b).data_type(),
            _ => Float64,
        },
        (List(a), List(b)) => DataType::new_list(wider(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                let both = wider(a.data_type(), b.data_type())?;
                a.name().eq_ignore_ascii_case(b.name()).then(|| Field::new(a.name(), both, true))
            });
            Struct(fields.collect::<Option<_>>()?)
        }
        _ => {
            let (a, b) = (map_parts(a)?, map_parts(b)?);
            map(&wider(a.0, b.0)?, &wider(a.1, b.1)?)
        }
    })
}

/// False for a string beside a number or a time, which some functions do not reconcile.
pub fn is_like(a: &DataType, b: &DataType) -> bool {
    ![(a, b), (b, a)].iter().any(|(a, b)| **a == DataType::Utf8 && b.is_primitive())
}

/// Converts all of `values` to the one type that can hold each of them.
pub fn widen(values: Vec<Expr>) -> Bound<(Vec<Expr>, DataType)> {
    // Strings come first, so that the order of the others does not change the outcome.
    let (strings, others): (Vec<_>, Vec<_>) =
        values.iter().map(|value| &value.data_type).partition(|of| **of == DataType::Utf8);
    let common = strings.into_iter().chain(others).try_fold(DataType::Null, |a, b| wider(&a, b));
    let common = common.ok_or(Unfit::Types)?;
    let values = values.into_iter().map(|value| convert(value, &common)).collect::<Bound<_>>()?;
    Ok((values, common))
}

/// Converts a function's argument to the type of its parameter, where Spark does that unasked.
pub fn coerce(argument: Expr, to: &DataType) -> Bound {
    let from = &argument.data_type;
    let unasked = match (from, to) {
        (DataType::Null, _) => true,
        (DataType::Utf8, other) | (other, DataType::Utf8) => !other.is_nested(),
        _ => {
            from == to
                || from.is_nested()
                || from.is_numeric() && to.is_numeric()
                || is_time(from) && is_time(to)
                || is_interval(from) && is_interval(to)
        }
    };
    if unasked { convert(argument, to) } else { Err(Unfit::Types) }
}

/// The argument, if it is of a type of whole numbers that `widest` holds, or a string.
pub fn integer(argument: Expr, widest: &DataType) -> Bound {
    let of = &argument.data_type;
    let fits = of.is_integer() && of.primitive_width() <= widest.primitive_width();
    if fits || !of.is_numeric() { coerce(argument, widest) } else { Err(Unfit::Types) }
}

/// The argument as a number. A string or a bare NULL counts as a DOUBLE.
pub fn numeric(argument: Expr) -> Bound {
    if argument.data_type.is_numeric() {
        Ok(argument)
    } else {
        coerce(argument, &DataType::Float64)
    }
}
