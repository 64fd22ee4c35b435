//! CSV records to columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::{Failures, Result};

use super::numbers::Notation;

/// How the records of one file are read.
pub struct Parser {
    pub separator: u8,
    /// How many fields a record has.
    pub(super) width: usize,
    /// For each column that is read, the field that holds it.
    pub(super) places: Vec<usize>,
    pub(super) notation: Notation,
}

impl Parser {
    pub fn read(
        &self,
        records: &[Option<&str>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let bytes =
            records.iter().flatten().map(|record| record.len()).sum::<usize>() / self.width.max(1);
        let mut texts: Vec<_> =
            columns.iter().map(|_| StringBuilder::with_capacity(records.len(), bytes)).collect();
        let is_text: Vec<bool> =
            columns.iter().map(|column| *column.data_type() == DataType::Utf8).collect();
        let mut fields = Record::new(self.separator);
        for (row, record) in records.iter().enumerate() {
            let split = record.map(|record| fields.split(record, self.width)).transpose();
            let split = split.unwrap_or_else(|reason| {
                failures.push(row, reason);
                None
            });
            for ((texts, place), is_text) in texts.iter_mut().zip(&self.places).zip(&is_text) {
                let field =
                    split.and_then(|(text, bounds)| text.get(bounds[*place]..bounds[place + 1]));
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
        let values = match column.data_type() {
            DataType::Binary => crate::format::json::from_base64(&texts, &mut own),
            other => cast(&(Arc::new(texts) as ArrayRef), other, &mut own)?,
        };
        failures.absorb(own.within(&format!("column `{}`", column.name())), |row| row);
        Ok(values)
    }
}

/// The fields of one record at a time.
struct Record {
    reader: Reader,
    bytes: Vec<u8>,
    /// 0, then where each field ends.
    bounds: Vec<usize>,
}

impl Record {
    fn new(separator: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(separator).build();
        // The reader drops a byte order mark from the first input that it sees, so it sees this.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        Self { reader, bytes: Vec::new(), bounds: Vec::new() }
    }

    /// The fields end to end, and their bounds. Empty ones after the last are a spreadsheet's habit.
    fn split(&mut self, record: &str, width: usize) -> Result<(&str, &[usize]), String> {
        if self.bytes.len() <= record.len() {
            self.bytes.resize(record.len() + 1, 0);
            self.bounds.resize(record.len() + 3, 0);
        }
        let (_, _, length, fields) =
            self.reader.read_record(record.as_bytes(), &mut self.bytes, &mut self.bounds[1..]);
        let (ended, .., last) = self.reader.read_record(
            b"\n",
            &mut self.bytes[length..],
            &mut self.bounds[1 + fields..],
        );
        debug_assert_eq!(ended, ReadRecordResult::Record, "framing passes on only whole records");
        let fields = fields + last;
        if fields < width || self.bounds[width] < length {
            return Err(format!("it has {fields} fields where {width} are expected"));
        }
        Ok((
            str::from_utf8(&self.bytes[..length]).map_err(|cause| cause.to_string())?,
            &self.bounds,
        ))
    }
}
