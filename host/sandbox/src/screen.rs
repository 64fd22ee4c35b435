//! Finds the values that an Arrow type can hold and its WIT type cannot.

use std::collections::HashSet;
use std::fmt;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{Decimal128Type, DecimalType, Int32Type, Int64Type};
use arrow::row::{RowConverter, SortField};

use crate::error::shorten;
use crate::lists;
use crate::shape::Shape;

const MAX_QUOTE_BYTES: usize = 60;

#[derive(Clone, Copy)]
pub(crate) enum Misfit<'a> {
    Null,
    OutOfRange { value: i64, wit_type: &'static str },
    NotOneCharacter(&'a str),
    UnknownCase { value: &'a str, cases: &'a [String] },
    TooManyDigits,
    RepeatedKey,
}

/// Told of a row and what is wrong in it. A row may be reported more than once.
type Report<'r> = &'r mut dyn FnMut(usize, Misfit<'_>);

/// Reports every row that is not a value of `shape`.
pub(crate) fn rows(shape: &Shape, array: &dyn Array, report: Report) {
    if !shape.is_optional() && array.null_count() > 0 {
        (0..array.len())
            .filter(|&row| array.is_null(row))
            .for_each(|row| report(row, Misfit::Null));
    }
    present_rows(shape, array, report);
}

/// As [`rows`], but passes over the rows that are NULL as a whole.
pub(crate) fn present_rows(shape: &Shape, array: &dyn Array, report: Report) {
    // What lies under a NULL is arbitrary.
    let report: Report = &mut |row, misfit| {
        if array.is_valid(row) {
            report(row, misfit);
        }
    };
    match shape {
        Shape::S8 => integers::<Int32Type>(array, "s8", i8::MIN.into()..=i8::MAX.into(), report),
        Shape::U8 => integers::<Int32Type>(array, "u8", 0..=u8::MAX.into(), report),
        Shape::S16 => {
            integers::<Int32Type>(array, "s16", i16::MIN.into()..=i16::MAX.into(), report)
        }
        Shape::U16 => integers::<Int32Type>(array, "u16", 0..=u16::MAX.into(), report),
        Shape::U32 => integers::<Int64Type>(array, "u32", 0..=u32::MAX.into(), report),
        Shape::U64 => integers::<Int64Type>(array, "u64", 0..=i64::MAX, report),
        Shape::Char => strings(array)
            .filter(|(_, value)| value.parse::<char>().is_err())
            .for_each(|(row, value)| report(row, Misfit::NotOneCharacter(value))),
        Shape::Enum(cases) => strings(array)
            .filter(|(_, value)| !cases.iter().any(|case| case == value))
            .for_each(|(row, value)| report(row, Misfit::UnknownCase { value, cases })),
        Shape::Decimal => {
            let decimals = array.as_primitive::<Decimal128Type>().values().iter().enumerate();
            decimals
                .filter(|(_, value)| !Decimal128Type::is_valid_decimal_precision(**value, 38))
                .for_each(|(row, _)| report(row, Misfit::TooManyDigits));
        }
        Shape::List(item) | Shape::Map(item) => {
            let (offsets, items) = lists::parts(array);
            let first = offsets.first() as usize;
            rows(item, &items, &mut |item, misfit| {
                let row = offsets.partition_point(|&start| start as usize <= first + item) - 1;
                report(row, misfit);
            });
            if let Shape::Map(_) = shape {
                repeated_keys(offsets.lengths(), items.as_struct().column(0), report);
            }
        }
        Shape::Record { fields, .. } | Shape::Tuple(fields) => {
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                rows(field, column, report);
            }
        }
        Shape::Option(value) => present_rows(value, array, report),
        Shape::Bool | Shape::S32 | Shape::S64 | Shape::F32 | Shape::F64 => {}
        Shape::String | Shape::Bytes | Shape::Date | Shape::Timestamp => {}
    }
}

fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &dyn Array,
    wit_type: &'static str,
    range: RangeInclusive<i64>,
    report: Report,
) {
    for (row, &value) in array.as_primitive::<T>().values().iter().enumerate() {
        let value = value.into();
        if !range.contains(&value) {
            report(row, Misfit::OutOfRange { value, wit_type });
        }
    }
}

/// `lengths` says how many of `keys` each row has.
fn repeated_keys(lengths: impl Iterator<Item = usize>, keys: &ArrayRef, report: Report) {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())]);
    let Ok(keys) = converter.and_then(|it| it.convert_columns(std::slice::from_ref(keys))) else {
        return;
    };
    let mut keys = keys.iter();
    for (row, length) in lengths.enumerate() {
        if keys.by_ref().take(length).collect::<HashSet<_>>().len() < length {
            report(row, Misfit::RepeatedKey);
        }
    }
}

fn strings(array: &dyn Array) -> impl Iterator<Item = (usize, &str)> {
    array.as_string::<i32>().iter().enumerate().filter_map(|(row, value)| Some((row, value?)))
}

impl Misfit<'_> {
    /// The problem, for a value that came from the guest.
    pub(crate) fn in_result(self) -> String {
        match self {
            // A `u64` travels in 64 signed bits, where the values that are too large look negative.
            Self::OutOfRange { value, wit_type: "u64" } => {
                format!("{} is out of range for BIGINT", value.cast_unsigned())
            }
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quote = |value| shorten(value, MAX_QUOTE_BYTES);
        match *self {
            Self::Null => write!(f, "holds a NULL where its type has no option"),
            Self::OutOfRange { value, wit_type } => {
                write!(f, "{value} is out of range for {wit_type}")
            }
            Self::TooManyDigits => write!(f, "holds a number too large for DECIMAL(38,18)"),
            Self::RepeatedKey => write!(f, "holds a MAP with the same key twice"),
            Self::NotOneCharacter(value) => write!(f, "{:?} is not one character", quote(value)),
            Self::UnknownCase { value, cases } => {
                write!(f, "{:?} is not one of {}", quote(value), cases.join(", "))
            }
        }
    }
}
