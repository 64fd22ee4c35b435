//! Columns to messages. The same row always gives the same bytes, as a key needs.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray, new_empty_array};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, Int64Type};
use chrono::Datelike;
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Error, Failures, Result, types};

use super::{DATE, DECIMAL, DURATION, TIMESTAMP, wrapped_field};
use crate::cast::cast;
use crate::wire::{Writer, bytes_of, columns_for, decimals, put, write_rows};

/// Refuses a type whose values such a message cannot hold.
pub fn check(of: &MessageDescriptor, values: &DataType) -> Result<(), String> {
    message(of, &new_empty_array(values)).map(drop)
}

/// A message after `prefix` for each value that is not NULL. Their type must have been checked.
pub fn write(
    of: &MessageDescriptor,
    values: &ArrayRef,
    prefix: &[u8],
    failures: &mut Failures,
) -> Result<BinaryArray> {
    write_rows(values, prefix, &message(of, values).map_err(Error::Internal)?, failures)
}

/// The fields of a message, without its length.
fn message(of: &MessageDescriptor, column: &ArrayRef) -> Result<Writer<'static>, String> {
    let micros = || counts(column);
    Ok(match (of.full_name(), column.data_type()) {
        (_, DataType::Struct(_)) => fields(of, column.as_struct())?,
        (TIMESTAMP, DataType::Timestamp(..)) => {
            let micros = micros()?;
            numbers(move |row| {
                Some([micros(row).div_euclid(1_000_000), micros(row).rem_euclid(1_000_000) * 1000])
            })
        }
        (DATE, DataType::Date32) => {
            let days = column.as_primitive::<Date32Type>().clone();
            let parts = |date: chrono::NaiveDate| {
                [date.year().into(), date.month().into(), date.day().into()]
            };
            numbers(move |row| days.value_as_date(row).map(parts))
        }
        (DECIMAL, _) if let Some((digits, scale)) = decimals::digits_of(column) => {
            Box::new(move |row, out| {
                let (bytes, length) = decimals::shortest(digits.value(row));
                out.extend([1 << 3 | WireType::LengthDelimited as u8, length as u8]);
                out.extend(&bytes[bytes.len() - length..]);
                put_numbers(2, [digits.precision().into(), scale.into()], out);
                Ok(())
            })
        }
        _ if let Some(value) = wrapped_field(of) => field(&value, column)?,
        (_, DataType::Utf8) => of_json(of.clone(), column),
        (name, other) => {
            return Err(format!("{} cannot be written as a `{name}`", types::name(other)));
        }
    })
}

/// Takes what a source reads such a message as.
fn of_json(of: MessageDescriptor, column: &ArrayRef) -> Writer<'static> {
    let texts = column.as_string::<i32>().clone();
    let is_string = [TIMESTAMP, DURATION, "google.protobuf.FieldMask"].contains(&of.full_name());
    Box::new(move |row, out| {
        let text = texts.value(row);
        let json = if is_string { Ok(text.into()) } else { serde_json::from_str(text) };
        let parsed =
            json.and_then(|it: serde_json::Value| DynamicMessage::deserialize(of.clone(), it));
        put(
            &parsed.map_err(|cause| format!("it is no `{}`: {cause}", of.name()))?.encode_to_vec(),
            out,
        )
    })
}

fn fields(of: &MessageDescriptor, rows: &StructArray) -> Result<Writer<'static>, String> {
    let all = Vec::from_iter(of.fields());
    let within = |field: &FieldDescriptor, cause| format!("field `{}`: {cause}", field.name());
    let (mut writers, columns) =
        (Vec::new(), columns_for(rows, all.iter().map(FieldDescriptor::name))?);
    for (own, column) in all.iter().zip(columns) {
        match column.filter(|it| !it.data_type().is_null()) {
            Some(column) => {
                let write = field(own, column).map_err(|cause| within(own, cause))?;
                let rivals = own.containing_oneof().filter(|it| it.fields().len() > 1);
                writers.push((own.clone(), own.is_required(), rivals, column.clone(), write));
            }
            None if own.is_required() => return Err(format!("`{}` is required", own.name())),
            None => {}
        }
    }
    Ok(Box::new(move |row, out| {
        let mut chosen = Vec::new();
        for (field, is_required, rivals, column, write) in &writers {
            let written = match rivals {
                _ if column.is_null(row) && *is_required => Err("it is NULL, and required".into()),
                _ if column.is_null(row) => continue,
                Some(oneof) if chosen.contains(&oneof) => {
                    Err(format!("`{}` has a value already", oneof.name()))
                }
                _ => write(row, out),
            };
            chosen.extend(rivals);
            written.map_err(|cause| within(field, cause))?;
        }
        Ok(())
    }))
}

/// All of a field that is not NULL, with its keys.
fn field(of: &FieldDescriptor, column: &ArrayRef) -> Result<Writer<'static>, String> {
    let (number, kind) = (of.number(), of.kind());
    let is_fit = match column.data_type() {
        DataType::Map(..) => of.is_map(),
        DataType::List(_) => of.is_list(),
        _ => !of.is_map() && !of.is_list(),
    };
    if !is_fit || of.is_group() {
        return Err(format!("it cannot hold {}", types::name(column.data_type())));
    } else if !of.is_map() && !of.is_list() {
        let (write, omits_zero) = (keyed(number, &kind, column)?, !of.supports_presence());
        let key_bytes = prost_reflect::prost::encoding::key_len(number);
        return Ok(Box::new(move |row, out| {
            let start = out.len();
            write(row, out)?;
            if omits_zero && out[start + key_bytes..].iter().all(|byte| *byte == 0) {
                out.truncate(start);
            }
            Ok(())
        }));
    }
    let lists = Lists::of(column).map_err(|cause| cause.to_string())?;
    let (item, nulls) = match &kind {
        Kind::Message(entry) if of.is_map() => {
            let [keys, values] = [0, 1].map(|at| lists.items.as_struct().column(at));
            let key = keyed(1, &entry.map_entry_key_field().kind(), keys)?;
            let value = keyed(2, &entry.map_entry_value_field().kind(), values)?;
            let both = move |at, out: &mut _| key(at, out).and_then(|()| value(at, out));
            (
                after_key(number, WireType::LengthDelimited, delimited(Box::new(both))),
                values.logical_nulls(),
            )
        }
        _ if of.is_packed() => (value(&kind, &lists.items)?, lists.items.logical_nulls()),
        _ => (keyed(number, &kind, &lists.items)?, lists.items.logical_nulls()),
    };
    let own = lists.clone();
    let all: Writer = Box::new(move |row, out| {
        own.row(row).unwrap_or_default().try_for_each(|at| match &nulls {
            Some(nulls) if nulls.is_null(at) => Err("Protobuf cannot hold its NULL".into()),
            _ => item(at, out),
        })
    });
    let all = if of.is_packed() {
        after_key(number, WireType::LengthDelimited, delimited(all))
    } else {
        all
    };
    Ok(Box::new(move |row, out| match lists.row(row) {
        Some(items) if !items.is_empty() => all(row, out),
        _ => Ok(()),
    }))
}

fn keyed(number: u32, kind: &Kind, column: &ArrayRef) -> Result<Writer<'static>, String> {
    Ok(after_key(number, kind.wire_type(), value(kind, column)?))
}

/// One value, without its key.
fn value(kind: &Kind, column: &ArrayRef) -> Result<Writer<'static>, String> {
    use DataType::{Binary, Boolean, Decimal128, Float32, Float64, Int8, Int16, Int32, Null, Utf8};
    let converted = |to| cast(column, &to, &mut Failures::default()).map_err(|it| it.to_string());
    let unfit = || {
        format!("{} cannot be written as Protobuf's `{kind:?}`", types::name(column.data_type()))
    };
    Ok(match (kind, column.data_type()) {
        (_, Null) => Box::new(|_, _| Ok(())),
        (Kind::Message(of), _) => delimited(message(of, column)?),
        (Kind::Bool, Boolean) => {
            let flags = column.as_boolean().clone();
            Box::new(move |row, out| put(&[flags.value(row).into()], out))
        }
        (Kind::Float, Float32) => {
            let numbers = column.as_primitive::<Float32Type>().clone();
            Box::new(move |row, out| put(&numbers.value(row).to_le_bytes(), out))
        }
        (Kind::Double, Int8 | Int16 | Int32 | Float32 | Float64) => {
            let numbers = converted(Float64)?.as_primitive::<Float64Type>().clone();
            Box::new(move |row, out| put(&numbers.value(row).to_le_bytes(), out))
        }
        (Kind::Bytes, Binary) | (Kind::String, Utf8 | Decimal128(..) | &types::TIMESTAMP_NTZ) => {
            let to = if *kind == Kind::Bytes { Binary } else { Utf8 };
            let values = bytes_of(&converted(to)?).ok_or_else(unfit)?;
            Box::new(move |row, out| {
                encode_varint(values.value_length(row) as u64, out);
                put(values.value(row), out)
            })
        }
        (Kind::Enum(symbols), Utf8) => {
            let (symbols, texts) = (symbols.clone(), column.as_string::<i32>().clone());
            Box::new(move |row, out| {
                let text = texts.value(row);
                let unknown = || format!("'{text:.40}' is no value of `{}`", symbols.name());
                let symbol = symbols.get_value_by_name(text).ok_or_else(unknown)?;
                encode_varint(i64::from(symbol.number()) as u64, out);
                Ok(())
            })
        }
        (Kind::Bool | Kind::Float | Kind::Double | Kind::String | Kind::Bytes, _) => {
            return Err(unfit());
        }
        _ => whole(kind.clone(), column).ok_or_else(unfit)?,
    })
}

fn whole(kind: Kind, column: &ArrayRef) -> Option<Writer<'static>> {
    let (numbers, _) = decimals::digits_of(column).filter(|(_, scale)| *scale == 0)?;
    let (min, max): (i128, i128) = match kind {
        Kind::Uint32 | Kind::Fixed32 => (0, u32::MAX.into()),
        Kind::Uint64 | Kind::Fixed64 => (0, u64::MAX.into()),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => (i64::MIN.into(), i64::MAX.into()),
        _ => (i32::MIN.into(), i32::MAX.into()),
    };
    Some(Box::new(move |row, out| {
        let number = numbers.value(row);
        match kind {
            _ if !(min..=max).contains(&number) => {
                return Err(format!("{number} is out of range for `{kind:?}`"));
            }
            Kind::Fixed32 | Kind::Sfixed32 => out.extend((number as u32).to_le_bytes()),
            Kind::Fixed64 | Kind::Sfixed64 => out.extend((number as u64).to_le_bytes()),
            Kind::Sint32 | Kind::Sint64 => {
                encode_varint(((number << 1) ^ (number >> 127)) as u64, out)
            }
            _ => encode_varint(number as u64, out),
        }
        Ok(())
    }))
}

fn counts(column: &ArrayRef) -> Result<impl Fn(usize) -> i64 + use<>, String> {
    let counts = arrow_cast(column, &DataType::Int64).map_err(|cause| cause.to_string())?;
    let counts = counts.as_primitive::<Int64Type>().clone();
    Ok(move |row| counts.value(row))
}

/// A message whose fields are whole numbers.
fn numbers<const N: usize>(
    of_row: impl Fn(usize) -> Option<[i64; N]> + 'static,
) -> Writer<'static> {
    Box::new(move |row, out| {
        of_row(row).map(|it| put_numbers(1, it, out)).ok_or("it is out of range".into())
    })
}

fn put_numbers<const N: usize>(first: u32, numbers: [i64; N], out: &mut Vec<u8>) {
    for (field, number) in (first..).zip(numbers).filter(|(_, number)| *number != 0) {
        encode_key(field, WireType::Varint, out);
        encode_varint(number as u64, out);
    }
}

fn after_key(number: u32, wire_type: WireType, write: Writer<'static>) -> Writer<'static> {
    Box::new(move |row, out| {
        encode_key(number, wire_type, out);
        write(row, out)
    })
}

/// Puts its length before what `write` gives.
fn delimited(write: Writer<'static>) -> Writer<'static> {
    Box::new(move |row, out| {
        let start = out.len();
        write(row, out)?;
        let end = out.len();
        encode_varint((end - start) as u64, out);
        let added = out.len() - end;
        out[start..].rotate_right(added);
        Ok(())
    })
}
