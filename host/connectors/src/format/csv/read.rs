//! CSV records to columns.

use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_engine::job::OptionReader;
use wasmhost_engine::{Failures, Result};

use super::dialect::{Record, Split};
use super::numbers::Notation;
use super::{Dialect, Options};
use crate::format::typed::Patterns;

/// How the records of one file are read.
pub struct Parser {
    pub dialect: Dialect,
    /// How many fields a record has. Those after the fewest have no name in the header.
    pub(super) widths: RangeInclusive<usize>,
    /// For each column that is read, the field that holds it.
    places: Vec<usize>,
    /// The header has a space after every separator, so the records are taken to have one too.
    pub(super) spaced: bool,
    notation: Notation,
    null: Option<String>,
    patterns: Patterns,
}

impl Parser {
    pub(super) fn new(options: &Options, dialect: Dialect, places: Vec<usize>) -> Self {
        Self {
            dialect,
            widths: places.len()..=places.len(),
            places,
            spaced: false,
            notation: Notation::new(options.locale, dialect.separator),
            null: options.null.clone(),
            patterns: options.patterns.clone(),
        }
    }

    /// For records that have no header: `width` fields, by position.
    pub fn headless(options: &mut OptionReader, width: usize) -> Self {
        let options = Options::headless(options);
        Self::new(&options, options.dialects[0], (0..width).collect())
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
        let (mut fields, null) = (Record::new(self.dialect), self.null.as_deref());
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
                texts.append_option(field.filter(|it| !it.is_empty() && Some(*it) != null));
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
        let Split { bytes, bounds, fault } = fields.split(record, self.spaced);
        fault.map_or(Ok(()), Err)?;
        let (fields, (fewest, most)) = (bounds.len() - 1, self.widths.clone().into_inner());
        if fields < fewest || bounds.get(most).is_some_and(|end| *end < bytes.len()) {
            return Err(match most {
                1 => {
                    format!("expected 1 field, found {fields}; if it is one, set the option `sep`")
                }
                _ => format!("expected {fewest} fields, found {fields}"),
            });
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
        let values = self.patterns.typed(texts, column.data_type(), &mut own)?;
        failures.absorb(own.within(&format!("column `{}`", column.name())), |row| row);
        Ok(values)
    }
}
