//! CSV records to columns.

use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields};
use csv_core::{Reader, ReaderBuilder};

use wasmhost_engine::job::OptionReader;
use wasmhost_engine::{Failures, Result};

use super::numbers::Notation;
use crate::format::framing::{Framing, has_stray_quote};
use crate::format::typed::typed;

/// How the records of one file are read.
pub struct Parser {
    pub separator: u8,
    /// How many fields a record has. Those after the fewest have no name in the header.
    pub(super) widths: RangeInclusive<usize>,
    /// For each column that is read, the field that holds it.
    pub(super) places: Vec<usize>,
    pub(super) notation: Notation,
    /// The header has a space after every separator, so the records are taken to have one too.
    pub(super) spaced: bool,
}

impl Parser {
    /// For records that have no header: `width` fields, by position.
    pub fn headless(options: &mut OptionReader, width: usize) -> Self {
        let separator = super::separator(options).unwrap_or(b',');
        let notation = Notation::new(super::locale(options), separator);
        Self {
            separator,
            widths: width..=width,
            places: (0..width).collect(),
            notation,
            spaced: false,
        }
    }

    pub fn read(
        &self,
        records: &[Option<&str>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let bytes = records.iter().flatten().map(|record| record.len()).sum::<usize>()
            / self.widths.end().max(&1);
        let mut texts: Vec<_> =
            columns.iter().map(|_| StringBuilder::with_capacity(records.len(), bytes)).collect();
        let is_text: Vec<bool> =
            columns.iter().map(|column| *column.data_type() == DataType::Utf8).collect();
        let mut fields = Record::new(self.separator);
        for (row, record) in records.iter().enumerate() {
            let split = record.map(|record| self.split(record.as_bytes(), &mut fields)).transpose();
            let split = split.unwrap_or_else(|reason| {
                failures.push(row, reason);
                None
            });
            for ((texts, place), is_text) in texts.iter_mut().zip(&self.places).zip(&is_text) {
                let field = split.and_then(|(text, bounds)| {
                    text.get(*bounds.get(*place)?..*bounds.get(place + 1)?)
                });
                let field = field.map(|field| if *is_text { field } else { field.trim() });
                texts.append_option(field.filter(|field| !field.is_empty()));
            }
        }
        let typed = texts
            .iter_mut()
            .zip(columns)
            .map(|(texts, column)| self.convert(texts.finish(), column, failures));
        typed.collect()
    }

    /// A record's fields. Empty ones after the last are a spreadsheet's habit, and no fault.
    fn split<'a>(
        &self,
        record: &[u8],
        fields: &'a mut Record,
    ) -> Result<(&'a str, &'a [usize]), String> {
        let tight = self.spaced.then(|| unspaced(record, self.separator)).transpose()?;
        let record = tight.as_deref().unwrap_or(record);
        let (bytes, bounds) = fields.split(record);
        // Only quotes make the fields shorter than the record without its separators.
        if bytes.len() + bounds.len() - 2 < record.len() && has_stray_quote(record, self.separator)
        {
            return Err("a quoted field goes on after its closing quote; a quote within one is \
                 written twice"
                .into());
        }
        let (fields, (fewest, most)) = (bounds.len() - 1, self.widths.clone().into_inner());
        if fields < fewest || bounds.get(most).is_some_and(|end| *end < bytes.len()) {
            return Err(format!("expected {fewest} fields, found {fields}"));
        }
        Ok((str::from_utf8(bytes).map_err(|cause| cause.to_string())?, bounds))
    }

    fn convert(
        &self,
        mut texts: StringArray,
        column: &Field,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut own = Failures::default();
        if column.data_type().is_numeric() && !self.notation.leaves_alone(texts.value_data()) {
            texts = own.map(&texts, |number| self.notation.plain(number));
        }
        let values = typed(texts, column.data_type(), &mut own)?;
        failures.absorb(own.within(&format!("column `{}`", column.name())), |row| row);
        Ok(values)
    }
}

/// Drops the space after each separator, which would also keep a quote from opening.
fn unspaced(record: &[u8], separator: u8) -> Result<Vec<u8>, String> {
    let (mut tight, mut is_quoted, mut after_separator) = (Vec::new(), false, false);
    for &byte in record {
        if !(after_separator && byte == b' ') {
            tight.push(byte);
        }
        is_quoted ^= byte == b'"';
        after_separator = byte == separator && !is_quoted;
    }
    let is_one_record = Framing::Csv { separator }.is_one_record(&tight);
    if is_one_record { Ok(tight) } else { Err("a quote in it is not closed".into()) }
}

/// The fields of one record at a time.
pub(super) struct Record {
    reader: Reader,
    bytes: Vec<u8>,
    /// 0, then where each field ends.
    bounds: Vec<usize>,
}

impl Record {
    pub fn new(separator: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(separator).build();
        // The reader drops a byte order mark from the first input that it sees, so it sees this.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        Self { reader, bytes: Vec::new(), bounds: Vec::new() }
    }

    /// The fields end to end, and their bounds.
    pub fn split(&mut self, record: &[u8]) -> (&[u8], &[usize]) {
        if self.bytes.len() <= record.len() {
            self.bytes.resize(record.len() + 1, 0);
            self.bounds.resize(record.len() + 3, 0);
        }
        let (_, _, length, fields) =
            self.reader.read_record(record, &mut self.bytes, &mut self.bounds[1..]);
        let (bytes, bounds) = (&mut self.bytes[length..], &mut self.bounds[1 + fields..]);
        let (.., last) = self.reader.read_record(b"\n", bytes, bounds);
        (&self.bytes[..length], &self.bounds[..=fields + last])
    }
}
