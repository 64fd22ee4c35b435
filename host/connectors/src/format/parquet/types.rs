//! The types of a file as those of SQL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::compute::kernels::cmp::neq;
use arrow::compute::{and, cast as arrow_cast, is_null, nullif};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Fields, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::spark::lists::{Lists, entries};
use wasmhost_engine::spark::types;
use wasmhost_engine::{Failures, Result};

use crate::format::same_name;

/// The type that holds what a file has as `stored`. What SQL has no type for is a STRING.
pub fn natural(stored: &DataType) -> DataType {
    use DataType::*;
    match stored {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 => stored.clone(),
        Decimal128(1..=38, 0..) => stored.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Timestamp(..) => types::timestamp(),
        BinaryView | FixedSizeBinary(_) => Binary,
        List(item) => DataType::new_list(natural(item.data_type()), true),
        Struct(fields) => Struct(natural_fields(fields)),
        _ if let Some((key, value)) = types::map_parts(stored) => {
            types::map(&natural(key), &natural(value))
        }
        _ => Utf8,
    }
}

pub fn natural_fields(stored: &Fields) -> Fields {
    stored.iter().map(|field| Field::new(field.name(), natural(field.data_type()), true)).collect()
}

/// The place of the field with this name, in the same letter case if there is one.
pub fn find(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| same_name(field.name(), name)))
}

/// Whether what a file has as `stored` can be read as `declared`.
pub fn fits(stored: &DataType, declared: &DataType) -> bool {
    use DataType::{Binary, List, Null, Struct, Utf8};
    match (stored, declared) {
        (Null, _) => true,
        (List(stored), List(declared)) => fits(stored.data_type(), declared.data_type()),
        (Struct(stored), Struct(declared)) => declared.iter().all(|field| {
            find(stored, field.name())
                .is_none_or(|at| fits(stored[at].data_type(), field.data_type()))
        }),
        _ if let Some((from, to)) = types::map_parts(stored).zip(types::map_parts(declared)) => {
            fits(from.0, to.0) && fits(from.1, to.1)
        }
        _ if stored.is_nested() => false,
        _ => match (natural(stored), declared) {
            (_, Utf8) | (Utf8, Binary) => true,
            (from, to) => {
                from == *to
                    || from.is_numeric() && to.is_numeric()
                    || from.is_temporal() && to.is_temporal()
            }
        },
    }
}

/// `values` in a type that they [fit](fits).
pub fn conform(values: &ArrayRef, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    match (values.data_type(), to) {
        (DataType::Null, _) => Ok(new_null_array(to, values.len())),
        (_, DataType::List(item)) => {
            let each = |items: &_, failures: &mut _| conform(items, item.data_type(), failures);
            Lists::of(values)?.map(failures, each)?.into_arrays()
        }
        _ if let Some((key, value)) = types::map_parts(to) => {
            let each = |pairs: &ArrayRef, failures: &mut _| {
                let [keys, values] = [0, 1].map(|at| pairs.as_struct().column(at));
                entries(conform(keys, key, failures)?, conform(values, value, failures)?)
            };
            Lists::of(values)?.map(failures, each)?.into_maps(failures)
        }
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let (rows, absent) = (values.as_struct(), is_null(values)?);
            let columns = fields.iter().map(|field| {
                match find(stored, field.name()).map(|at| rows.column(at)) {
                    Some(column) if !column.data_type().is_null() => {
                        conform(&nullif(column, &absent)?, field.data_type(), failures)
                    }
                    _ => Ok(new_null_array(field.data_type(), rows.len())),
                }
            });
            let (columns, nulls) = (columns.collect::<Result<_>>()?, rows.nulls().cloned());
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
        }
        _ => exactly(&naturally(values, failures), to, failures),
    }
}

/// As a cast, which would however take 7.5 for 7.
fn exactly(values: &ArrayRef, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let (from, converted) = (values.data_type(), cast(values, to, failures)?);
    if to.is_integer() && !from.is_integer() {
        // Only a whole number is the same after the way back. Zero may have lost its sign.
        let differs = neq(values, &cast(&converted, from, failures)?)?;
        let differs = and(&differs, cast(values, &DataType::Boolean, failures)?.as_boolean())?;
        for row in (0..values.len()).filter(|row| differs.is_valid(*row) && differs.value(*row)) {
            failures.push(row, "it is not a whole number");
        }
    }
    Ok(converted)
}

/// Plain values in their [`natural`] type.
fn naturally(values: &ArrayRef, failures: &mut Failures) -> ArrayRef {
    let to = natural(values.data_type());
    let converted = match values.data_type() {
        DataType::Timestamp(unit, _) => microseconds(values, *unit),
        DataType::Decimal128(precision, _) if *values.data_type() == to => {
            let decimals = values.as_primitive::<Decimal128Type>();
            let sound = decimals.null_if_overflow_precision(*precision);
            Ok(Arc::new(sound.with_data_type(to.clone())) as ArrayRef)
        }
        _ => arrow_cast(values, &to),
    };
    let converted = converted.unwrap_or_else(|_| new_null_array(&to, values.len()));
    if converted.null_count() > values.null_count() {
        for row in (0..values.len()).filter(|row| converted.is_null(*row) && values.is_valid(*row))
        {
            failures.push(row, format!("its value is not a valid {}", types::name(&to)));
        }
    }
    converted
}

fn microseconds(values: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef, ArrowError> {
    let counts = arrow_cast(values, &DataType::Int64)?;
    let micros =
        counts.as_primitive::<Int64Type>().unary_opt::<_, TimestampMicrosecondType>(|count| {
            match unit {
                TimeUnit::Second => count.checked_mul(1_000_000),
                TimeUnit::Millisecond => count.checked_mul(1000),
                TimeUnit::Microsecond => Some(count),
                TimeUnit::Nanosecond => Some(count.div_euclid(1000)),
            }
        });
    Ok(Arc::new(micros.with_data_type(types::timestamp())))
}
