//! Converts between Arrow arrays and the values of a plain, per-record call.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, PrimitiveArray,
    StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use wasmtime::component::Val;

use crate::screen::{self, Misfit};
use crate::shape::{DATE_FIELD, DECIMAL_FIELDS, Shape, TIMESTAMP_FIELD};
use crate::signature::Function;
use crate::{Failure, lists};

/// The value in `row`, which has passed the screen, so that no cast here loses anything.
pub(crate) fn from_array(shape: &Shape, array: &dyn Array, row: usize) -> Val {
    let int = || array.as_primitive::<Int32Type>().value(row);
    let long = || array.as_primitive::<Int64Type>().value(row);
    let text = || array.as_string::<i32>().value(row);
    let each_field = |fields: &[Shape]| -> Vec<Val> {
        let columns = array.as_struct().columns();
        fields.iter().zip(columns).map(|(field, column)| from_array(field, column, row)).collect()
    };
    match shape {
        Shape::Bool => Val::Bool(array.as_boolean().value(row)),
        Shape::S8 => Val::S8(int() as i8),
        Shape::U8 => Val::U8(int() as u8),
        Shape::S16 => Val::S16(int() as i16),
        Shape::U16 => Val::U16(int() as u16),
        Shape::S32 => Val::S32(int()),
        Shape::U32 => Val::U32(long() as u32),
        Shape::S64 => Val::S64(long()),
        Shape::U64 => Val::U64(long() as u64),
        Shape::F32 => Val::Float32(array.as_primitive::<Float32Type>().value(row)),
        Shape::F64 => Val::Float64(array.as_primitive::<Float64Type>().value(row)),
        Shape::Char => Val::Char(text().chars().next().unwrap_or_default()),
        Shape::String => Val::String(text().to_owned()),
        Shape::Enum(_) => Val::Enum(text().to_owned()),
        Shape::Bytes => {
            Val::List(array.as_binary::<i32>().value(row).iter().copied().map(Val::U8).collect())
        }
        Shape::Date => {
            let days = array.as_primitive::<Date32Type>().value(row);
            Val::Record(vec![(DATE_FIELD.into(), Val::S32(days))])
        }
        Shape::Timestamp => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            Val::Record(vec![(TIMESTAMP_FIELD.into(), Val::S64(micros))])
        }
        Shape::Decimal => {
            let unscaled = array.as_primitive::<Decimal128Type>().value(row);
            let halves = [Val::U64(unscaled as u64), Val::S64((unscaled >> 64) as i64)];
            Val::Record(DECIMAL_FIELDS.map(String::from).into_iter().zip(halves).collect())
        }
        Shape::List(item) | Shape::Map(item) => {
            let (_, items) = lists::parts(&array.slice(row, 1));
            Val::List((0..items.len()).map(|index| from_array(item, &items, index)).collect())
        }
        Shape::Record { names, fields } => {
            Val::Record(names.iter().cloned().zip(each_field(fields)).collect())
        }
        Shape::Tuple(fields) => Val::Tuple(each_field(fields)),
        Shape::Option(value) => {
            Val::Option(array.is_valid(row).then(|| Box::new(from_array(value, array, row))))
        }
    }
}

/// The array of `values`, whose WIT type maps to `data_type`. `None` becomes NULL.
pub(crate) fn to_array(
    data_type: &DataType,
    values: &mut dyn Iterator<Item = Option<&Val>>,
) -> Result<ArrayRef, ArrowError> {
    let values = values.map(|value| match value? {
        Val::Option(option) => option.as_deref(),
        value => Some(value),
    });
    Ok(match data_type {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(
            values.map(|value| Some(matches!(value?, Val::Bool(true)))),
        )),
        DataType::Int32 => numbers::<Int32Type>(data_type, values, int),
        DataType::Date32 => numbers::<Date32Type>(data_type, values, |date| int(field(date, 0)?)),
        DataType::Int64 => numbers::<Int64Type>(data_type, values, long),
        DataType::Timestamp(..) => {
            numbers::<TimestampMicrosecondType>(data_type, values, |time| long(field(time, 0)?))
        }
        DataType::Decimal128(..) => numbers::<Decimal128Type>(data_type, values, |decimal| {
            let (low, high) = (long(field(decimal, 0)?)?, long(field(decimal, 1)?)?);
            Some(i128::from(high) << 64 | i128::from(low.cast_unsigned()))
        }),
        DataType::Float32 => numbers::<Float32Type>(data_type, values, |value| match value {
            Val::Float32(number) => Some(*number),
            _ => None,
        }),
        DataType::Float64 => numbers::<Float64Type>(data_type, values, |value| match value {
            Val::Float64(number) => Some(*number),
            _ => None,
        }),
        DataType::Utf8 => Arc::new(StringArray::from_iter(values.map(|value| text(value?)))),
        DataType::Binary => Arc::new(BinaryArray::from_iter(values.map(|value| bytes(value?)))),
        DataType::List(item) | DataType::Map(item, _) => {
            let lists: Vec<_> = values.map(|value| items(value?)).collect();
            let lengths = lists.iter().map(|list| list.map_or(0, <[Val]>::len));
            let mut all_items = lists.iter().copied().flatten().flatten().map(Some);
            lists::assemble(
                data_type,
                OffsetBuffer::from_lengths(lengths),
                to_array(item.data_type(), &mut all_items)?,
                Some(NullBuffer::from_iter(lists.iter().map(Option::is_some))),
            )?
        }
        DataType::Struct(fields) => {
            let records: Vec<_> = values.collect();
            let columns = fields.iter().enumerate().map(|(index, column)| {
                let mut values = records.iter().map(|&record| field(record?, index));
                to_array(column.data_type(), &mut values)
            });
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns.collect::<Result<_, _>>()?,
                Some(NullBuffer::from_iter(records.iter().map(Option::is_some))),
            )?)
        }
        other => return Err(ArrowError::SchemaError(format!("no WIT type maps to {other}"))),
    })
}

fn numbers<'a, T: ArrowPrimitiveType>(
    data_type: &DataType,
    values: impl Iterator<Item = Option<&'a Val>>,
    number: impl Fn(&Val) -> Option<T::Native>,
) -> ArrayRef {
    let array = PrimitiveArray::<T>::from_iter(values.map(|value| number(value?)));
    Arc::new(array.with_data_type(data_type.clone()))
}

fn int(value: &Val) -> Option<i32> {
    match *value {
        Val::S8(number) => Some(number.into()),
        Val::U8(number) => Some(number.into()),
        Val::S16(number) => Some(number.into()),
        Val::U16(number) => Some(number.into()),
        Val::S32(number) => Some(number),
        _ => None,
    }
}

fn long(value: &Val) -> Option<i64> {
    match *value {
        Val::U32(number) => Some(number.into()),
        Val::S64(number) => Some(number),
        // Only a state can be large enough to turn negative, and it turns back.
        Val::U64(number) => Some(number.cast_signed()),
        _ => None,
    }
}

fn text(value: &Val) -> Option<Cow<'_, str>> {
    match value {
        Val::String(text) | Val::Enum(text) => Some(text.into()),
        Val::Char(character) => Some(character.to_string().into()),
        _ => None,
    }
}

fn bytes(value: &Val) -> Option<Vec<u8>> {
    items(value)?.iter().map(|byte| u8::try_from(int(byte)?).ok()).collect()
}

fn items(value: &Val) -> Option<&[Val]> {
    match value {
        Val::List(items) => Some(items),
        _ => None,
    }
}

fn field(value: &Val, index: usize) -> Option<&Val> {
    match value {
        Val::Record(fields) => fields.get(index).map(|(_, value)| value),
        Val::Tuple(fields) => fields.get(index),
        _ => None,
    }
}

/// Separates a `result`'s two cases; any other value is a success.
#[inline]
pub(crate) fn outcome(returned: Val) -> Result<Val, String> {
    match returned {
        Val::Result(Ok(Some(value))) => Ok(*value),
        Val::Result(Err(Some(error))) => Err(describe(&error)),
        Val::Result(_) => Err(String::new()),
        value => Ok(value),
    }
}

/// An error value of any type, in words.
pub(crate) fn describe(error: &Val) -> String {
    match error {
        Val::Variant(case, None) => case.clone(),
        Val::Variant(case, Some(detail)) => format!("{case}: {}", describe(detail)),
        Val::Record(fields) => {
            join(fields.iter().map(|(name, value)| format!("{name}: {}", describe(value))))
        }
        Val::List(items) | Val::Tuple(items) => join(items.iter().map(describe)),
        Val::Option(value) => value.as_deref().map_or_else(|| "none".into(), describe),
        Val::U64(number) => number.to_string(),
        other => text(other)
            .map(String::from)
            .or_else(|| Some(int(other).map(i64::from).or(long(other))?.to_string()))
            .unwrap_or_else(|| format!("{other:?}")),
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// Refuses a result of `function` that SQL cannot hold.
pub(crate) fn check_result(function: &Function, value: &Val) -> Result<(), Failure> {
    check_integers(value)?;
    let (mut checked, returns) = (Ok(()), &function.returns);
    if (returns.is_nested() || returns.is_decimal())
        && let Ok(alone) = to_array(returns, &mut [Some(value)].into_iter())
    {
        screen::present_rows(&function.result, &alone, &mut |_, misfit| {
            checked = Err(Failure::Result(misfit.in_result()));
        });
    }
    checked
}

/// Refuses a `u64` that BIGINT cannot hold.
fn check_integers(value: &Val) -> Result<(), Failure> {
    match value {
        Val::U64(number) if number.cast_signed() < 0 => {
            let misfit = Misfit::OutOfRange { value: number.cast_signed(), wit_type: "u64" };
            Err(Failure::Result(misfit.in_result()))
        }
        Val::List(items) | Val::Tuple(items) => items.iter().try_for_each(check_integers),
        Val::Record(fields) if fields.iter().map(|(name, _)| name).eq(DECIMAL_FIELDS) => Ok(()),
        Val::Record(fields) => fields.iter().try_for_each(|(_, value)| check_integers(value)),
        Val::Option(Some(value)) => check_integers(value),
        _ => Ok(()),
    }
}

/// Roughly how much of the host's memory `value` takes, and never less than its text and items.
pub(crate) fn size_bytes(value: &Val) -> usize {
    size(value, size_of::<Val>())
}

/// Its text, and a byte for each item: the order of what it takes in an array.
pub(crate) fn content_bytes(value: &Val) -> usize {
    size(value, 1)
}

fn size(value: &Val, item_bytes: usize) -> usize {
    let inside = match value {
        Val::String(text) | Val::Enum(text) => text.len(),
        Val::List(items) | Val::Tuple(items) => {
            items.iter().map(|item| size(item, item_bytes)).sum()
        }
        Val::Record(fields) => {
            fields.iter().map(|(name, value)| name.len() + size(value, item_bytes)).sum()
        }
        Val::Option(Some(value)) => size(value, item_bytes),
        _ => 0,
    };
    item_bytes + inside
}
