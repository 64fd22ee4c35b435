//! Rows to CSV.

use std::sync::Once;

use ::csv::{QuoteStyle, WriterBuilder};
use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use tracing::warn;
use wasmhost_core::declaration::{OptionReader, flag};
use wasmhost_core::format::RecordEncoder;
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_functions::json::Notation;

use super::SEPARATORS;
use crate::framing::Framing;
use crate::framing::dialect::Dialect;
use crate::times::time_notation;

pub struct Writer {
    header: bool,
    dialect: Dialect,
    null: String,
    notation: Notation,
    escape_formulas: bool,
    warned: Once,
}

impl RecordEncoder for Writer {
    fn encode(&self, table: &RecordBatch, _: &mut Failures) -> Result<BinaryArray> {
        let lines = self.write(table)?;
        let (framing, mut rest) = (Framing::Csv(self.dialect), lines.as_slice());
        let next = || {
            let (record, length) = framing.first(rest)?;
            rest.split_off(..length).map(|line| Some(&line[record]))
        };
        Ok(std::iter::from_fn(next).collect::<Vec<_>>().into())
    }
}

impl Writer {
    pub fn new(options: &mut OptionReader) -> Self {
        Self {
            header: options.get("header", flag).unwrap_or(true),
            escape_formulas: options.get("escapeFormulas", flag).unwrap_or(true),
            ..Self::for_values(options)
        }
    }

    /// For rows that go one by one to programs, and not to a spreadsheet.
    pub fn for_values(options: &mut OptionReader) -> Self {
        let dialect = super::dialects(options)[0];
        if dialect.quote.is_none() {
            options
                .refuse(Diagnostic::new("CSV needs a `quote` for values that hold its separator"));
        }
        Self {
            header: false,
            dialect,
            null: super::null(options).unwrap_or_default(),
            notation: time_notation(options),
            escape_formulas: false,
            warned: Once::new(),
        }
    }

    /// What each file begins with.
    pub fn header(&self, schema: &Schema) -> Result<Vec<u8>> {
        let names = schema.fields().iter().map(|field| {
            let mut name = field.name().clone().into_bytes();
            self.defuse(&mut name);
            self.escape(&mut name);
            name
        });
        let mut out = Vec::new();
        if self.header {
            self.records(&mut out, QuoteStyle::Necessary, |writer| writer.write_record(names))?;
        }
        Ok(out)
    }

    pub fn write(&self, table: &RecordBatch) -> Result<Vec<u8>> {
        let columns = table.columns().iter().map(|column| {
            let is_text = matches!(column.data_type(), DataType::Utf8);
            Ok((column.logical_nulls(), self.notation.printer(column)?, is_text))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let (mut out, mut field) = (Vec::new(), Vec::new());
        let mut write = |rows: &[usize], writer: &mut ::csv::Writer<&mut Vec<u8>>| {
            for row in rows {
                for (nulls, print, is_text) in &columns {
                    field.clear();
                    if nulls.as_ref().is_some_and(|nulls| nulls.is_null(*row)) {
                        field.extend(self.null.bytes());
                    } else {
                        print(*row, &mut field);
                        if *is_text {
                            self.defuse(&mut field);
                        }
                    }
                    self.escape(&mut field);
                    writer.write_field(&field)?;
                }
                writer.write_record(None::<&[u8]>)?;
            }
            Ok(())
        };
        // Without quotes a reader would pass over such a row.
        let is_blank = |row: &usize| table.columns().iter().all(|it| self.is_blank(it, *row));
        // A header of one name shows no separator, so a reader would try any.
        let only = table.columns().first().filter(|_| table.num_columns() == 1);
        let texts = only.and_then(|column| column.as_string_opt::<i32>());
        let is_misleading = |row: usize| match texts {
            Some(texts) => texts.value(row).bytes().any(|byte| SEPARATORS.contains(&byte)),
            None => only.is_some() && self.dialect.separator != b',',
        };
        let needs_quotes = |row: &usize| is_misleading(*row) || is_blank(row);
        let rows = Vec::from_iter(0..table.num_rows());
        for run in rows.chunk_by(|a, b| needs_quotes(a) == needs_quotes(b)) {
            let style =
                if needs_quotes(&run[0]) { QuoteStyle::Always } else { QuoteStyle::Necessary };
            self.records(&mut out, style, |writer| write(run, writer))?;
        }
        Ok(out)
    }

    fn is_blank(&self, column: &dyn Array, row: usize) -> bool {
        let text = match column.data_type() {
            of if of.is_null() || column.is_null(row) => self.null.as_bytes(),
            DataType::Utf8 => column.as_string::<i32>().value(row).as_bytes(),
            DataType::Binary => return column.as_binary::<i32>().value(row).is_empty(),
            _ => return false,
        };
        Framing::Csv(self.dialect).is_blank(text)
    }

    fn records(
        &self,
        out: &mut Vec<u8>,
        style: QuoteStyle,
        write: impl FnOnce(&mut ::csv::Writer<&mut Vec<u8>>) -> ::csv::Result<()>,
    ) -> Result<()> {
        let Dialect { separator, quote, escape, .. } = self.dialect;
        let mut builder = WriterBuilder::new();
        builder.delimiter(separator).quote(quote.unwrap_or_default()).quote_style(style);
        builder.double_quote(escape.is_none()).escape(escape.unwrap_or_default());
        write(&mut builder.from_writer(out)).map_err(|cause| Error::Internal(cause.to_string()))
    }

    /// The writer quotes a field that holds the escape, but does not escape it in turn.
    fn escape(&self, field: &mut Vec<u8>) {
        if let Some(escape) = self.dialect.escape.filter(|escape| field.contains(escape)) {
            *field = field.split(|byte| *byte == escape).collect::<Vec<_>>().join(&[escape; 2][..]);
        }
    }

    fn defuse(&self, text: &mut Vec<u8>) {
        if self.escape_formulas && is_formula(text) {
            self.warned.call_once(|| {
                warn!(
                    "text that a spreadsheet would run as a formula is written with ' \
                     before it; set escapeFormulas = false to write it as it is"
                );
            });
            text.insert(0, b'\'');
        }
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
