//! A rejected row is kept as JSON, whose parser rounds as a cast does. A retry must not.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, Field};
use wasmhost_core::connector::{Decoded, Original};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::cast::cast;
use wasmhost_functions::exact::would_change;

use crate::json::from_json;

/// Fails those of `records` that have lost digits in being `decoded` again.
pub fn check_again(records: &[Original], mut decoded: Decoded) -> Result<Decoded> {
    let rows: ArrayRef = Arc::new(StructArray::from(decoded.rows.clone()));
    let as_written = with_texts(rows.data_type());
    for (row, record) in records.iter().enumerate() {
        let json = String::from_utf8_lossy(&record.bytes);
        let written = from_json(&json, &as_written, &mut Failures::default())?;
        compare(&written, &rows.slice(row, 1), "", &mut |reason| {
            decoded.failures.push(row, reason);
        })?;
    }
    Ok(decoded)
}

fn may_round(of: &DataType) -> bool {
    of.is_temporal() || of.is_numeric() && !of.is_integer()
}

/// With STRING for each type within it that [may round](may_round).
fn with_texts(of: &DataType) -> DataType {
    match of {
        DataType::List(item) => DataType::new_list(with_texts(item.data_type()), true),
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|it| Field::new(it.name(), with_texts(it.data_type()), true))
                .collect(),
        ),
        _ if let Some((key, value)) = types::map_parts(of) => {
            types::map(&with_texts(key), &with_texts(value))
        }
        _ if may_round(of) => DataType::Utf8,
        _ => of.clone(),
    }
}

/// Tells `fail` of each part of `column` that was `read` as other than it was `written`.
fn compare(
    written: &ArrayRef,
    read: &ArrayRef,
    column: &str,
    fail: &mut dyn FnMut(String),
) -> Result<()> {
    match read.data_type() {
        DataType::Struct(fields) => {
            let pairs = written.as_struct().columns().iter().zip(read.as_struct().columns());
            for (field, (written, read)) in fields.iter().zip(pairs) {
                compare(
                    written,
                    read,
                    if column.is_empty() { field.name() } else { column },
                    fail,
                )?;
            }
        }
        DataType::List(_) | DataType::Map(..) => {
            compare(&Lists::of(written)?.items, &Lists::of(read)?.items, column, fail)?;
        }
        of if may_round(of) => {
            let printed = cast(read, &DataType::Utf8, &mut Failures::default())?;
            let pairs = written.as_string::<i32>().iter().zip(printed.as_string::<i32>());
            if pairs.filter_map(|(a, b)| a.zip(b)).any(|(a, b)| significant(a) != significant(b)) {
                fail(format!("column `{column}`: {}", would_change(of)));
            }
        }
        _ => {}
    }
    Ok(())
}

/// The digits of a number or a time, without an exponent and the zeros at either end.
fn significant(text: &str) -> String {
    let digits = text.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit);
    String::from_iter(digits).trim_matches('0').into()
}
