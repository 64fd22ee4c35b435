//! Rows to JSON Lines, as Spark writes them.

use arrow::array::{Array, BinaryArray, RecordBatch, StringArray};
use wasmhost_core::declaration::{OptionReader, flag};
use wasmhost_core::format::RecordEncoder;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::json::{Notation, lines, value};

use crate::times::time_notation;

/// Writes rows as objects.
pub struct Writer(Notation);

impl Writer {
    /// As the options of a sink want values written.
    pub fn new(options: &mut OptionReader) -> Self {
        let null_fields = options.get("ignoreNullFields", flag) == Some(false);
        Self(Notation { null_fields, ..time_notation(options) })
    }

    /// A line for each row.
    pub fn write(&self, rows: &RecordBatch) -> Result<Vec<u8>> {
        lines(rows, &self.0)
    }
}

impl RecordEncoder for Writer {
    fn encode(&self, rows: &RecordBatch, _: &mut Failures) -> Result<BinaryArray> {
        let lines = self.write(rows)?;
        let records = lines.split(|byte| *byte == b'\n').take(rows.num_rows());
        Ok(BinaryArray::from_vec(records.collect()))
    }
}

/// The value in one row of `array`.
pub fn to_json(array: &dyn Array, row: usize) -> Result<String> {
    let mut out = Vec::new();
    value(array, &Notation::default())?(row, &mut out);
    Ok(String::from_utf8_lossy(&out).into_owned())
}

/// The same for each row. NULL stays NULL.
pub fn to_json_texts(array: &dyn Array) -> Result<StringArray> {
    let (notation, nulls, mut out) = (Notation::default(), array.logical_nulls(), Vec::new());
    let print = value(array, &notation)?;
    let texts = (0..array.len()).map(|row| {
        out.clear();
        nulls.as_ref().is_none_or(|it| it.is_valid(row)).then(|| print(row, &mut out))?;
        Some(String::from_utf8_lossy(&out).into_owned())
    });
    Ok(texts.collect())
}
