//! Rows to CSV.

use std::sync::Once;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use tracing::warn;
use wasmhost_engine::job::{OptionReader, flag};
use wasmhost_engine::spark::print::{Style, or_else, printer};
use wasmhost_engine::{Error, Result};

use crate::format::Framing;

pub struct Writer {
    header: bool,
    separator: u8,
    escape_formulas: bool,
    warned: Once,
}

impl Writer {
    pub fn new(options: &mut OptionReader) -> Self {
        Self {
            header: options.get("header", flag).unwrap_or(true),
            separator: super::separator(options).unwrap_or(b','),
            escape_formulas: options.get("escapeFormulas", flag).unwrap_or(true),
            warned: Once::new(),
        }
    }

    /// For rows that go one by one to programs, and not to a spreadsheet.
    pub fn for_values(options: &mut OptionReader) -> Self {
        let separator = super::separator(options).unwrap_or(b',');
        Self { header: false, separator, escape_formulas: false, warned: Once::new() }
    }

    /// Each row by itself, without a line's end.
    pub fn values(&self, table: &RecordBatch) -> Result<BinaryArray> {
        let lines = self.write(table, &(0..table.num_rows()).collect::<Vec<_>>())?;
        let (framing, mut rest) = (Framing::Csv { separator: self.separator }, lines.as_slice());
        let next = || {
            let (record, length) = framing.first(rest)?;
            rest.split_off(..length).map(|line| Some(&line[record]))
        };
        Ok(std::iter::from_fn(next).collect::<Vec<_>>().into())
    }

    /// What each file begins with.
    pub fn header(&self, schema: &Schema) -> Result<Vec<u8>> {
        self.records(|writer| {
            let names =
                schema.fields().iter().map(|field| self.defused(field.name().clone().into_bytes()));
            if self.header { writer.write_record(names) } else { Ok(()) }
        })
    }

    pub fn write(&self, table: &RecordBatch, rows: &[usize]) -> Result<Vec<u8>> {
        let columns = table.columns().iter().map(|column| {
            let is_text = matches!(column.data_type(), DataType::Utf8);
            Ok((or_else(column, "", printer(column, Style::File)?), is_text))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut field = Vec::new();
        self.records(|writer| {
            for row in rows {
                for (print, is_text) in &columns {
                    field.clear();
                    print(*row, &mut field);
                    if *is_text {
                        field = self.defused(std::mem::take(&mut field));
                    }
                    writer.write_field(&field)?;
                }
                writer.write_record(None::<&[u8]>)?;
            }
            Ok(())
        })
    }

    fn records(
        &self,
        write: impl FnOnce(&mut ::csv::Writer<&mut Vec<u8>>) -> ::csv::Result<()>,
    ) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let written =
            write(&mut ::csv::WriterBuilder::new().delimiter(self.separator).from_writer(&mut out));
        written.map(|()| out).map_err(|cause| Error::Internal(cause.to_string()))
    }

    fn defused(&self, mut text: Vec<u8>) -> Vec<u8> {
        if self.escape_formulas && is_formula(&text) {
            self.warned.call_once(|| {
                warn!(
                    "text that a spreadsheet would run as a formula is written with ' \
                     before it; set escapeFormulas = false to write it as it is"
                );
            });
            text.insert(0, b'\'');
        }
        text
    }
}

/// Signed numbers, phone numbers and `@names` begin like formulas, but can call nothing.
fn is_formula(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'=', ..] => true,
        [b'+' | b'-', rest @ ..] => {
            let is_number = str::from_utf8(rest).is_ok_and(|rest| rest.parse::<f64>().is_ok());
            !is_number
                && !rest.iter().all(|byte| byte.is_ascii_digit() || b" ().,-/%".contains(byte))
        }
        [b'@', rest @ ..] => rest.iter().any(|byte| b"(|!=+&".contains(byte)),
        _ => false,
    }
}
