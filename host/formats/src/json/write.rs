//! Rows to JSON Lines, as Spark writes them.

use arrow::array::{Array, BinaryArray, RecordBatch};
use wasmhost_core::Result;
use wasmhost_core::declaration::{OptionReader, flag};
use wasmhost_functions::json::{Notation, lines, value};

use crate::times::time_notation;

/// How the options of a sink want values written.
pub fn notation(options: &mut OptionReader) -> Notation {
    let null_fields = options.get("ignoreNullFields", flag) == Some(false);
    Notation { null_fields, ..time_notation(options) }
}

/// Each row by itself, without a line's end.
pub fn values(table: &RecordBatch, notation: &Notation) -> Result<BinaryArray> {
    let lines = lines(table, notation)?;
    Ok(BinaryArray::from_vec(lines.split(|byte| *byte == b'\n').take(table.num_rows()).collect()))
}

/// The value in one row of `array`.
pub fn to_json(array: &dyn Array, row: usize) -> Result<String> {
    let mut out = Vec::new();
    value(array, &Notation::default())?(row, &mut out);
    Ok(String::from_utf8_lossy(&out).into_owned())
}
