//! CSV records to columns.

use std::ops::{Range, RangeInclusive};

use arrow::array::{ArrayRef, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use serde::Serialize;
use serde_json::Value;
use wasmhost_engine::job::OptionReader;
use wasmhost_engine::texts::Texts;
use wasmhost_engine::{Failures, Result};

use super::dialect::{Record, Split};
use super::numbers::Notation;
use super::{Dialect, Options};
use crate::format::Origin;
use crate::format::typed::{Patterns, trim};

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

/// Where a file has which column, for a reader other than ours.
#[derive(Serialize)]
pub struct Arrangement {
    separator: char,
    spaced: bool,
    header: Option<Value>,
    width: usize,
    /// The name of each column that is read, and the field that holds it.
    places: Vec<(String, usize)>,
}

/// The texts of a column so far.
struct Wanted {
    column: usize,
    /// Among the fields of a record.
    place: usize,
    is_text: bool,
    texts: Texts,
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

    pub fn arrangement(&self, origin: &Origin) -> Arrangement {
        let names = origin.wanted().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
        Arrangement {
            separator: self.dialect.separator.into(),
            spaced: self.spaced,
            header: origin.context.get("header").cloned(),
            width: *self.widths.end(),
            places: names.into_iter().zip(self.places.clone()).collect(),
        }
    }

    /// For records that have no header: `width` fields, by position.
    pub fn headless(options: &mut OptionReader, width: usize) -> Self {
        let options = Options::headless(options);
        Self::new(&options, options.dialects[0], (0..width).collect())
    }

    /// Any text is a STRING, so such a column is left NULL unless it `is_used`.
    pub fn read(
        &self,
        records: &[Option<&str>],
        columns: &Fields,
        is_used: &[bool],
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let bytes = records.iter().flatten().map(|record| record.len()).sum::<usize>()
            / self.widths.end().max(&1);
        let mut wanted = Vec::new();
        for (column, (field, place)) in columns.iter().zip(&self.places).enumerate() {
            let is_text = *field.data_type() == DataType::Utf8;
            if !is_text || is_used.get(column) != Some(&false) {
                let texts = Texts::with_capacity(records.len(), bytes);
                wanted.push(Wanted { column, place: *place, is_text, texts });
            }
        }
        let (mut parser, mut fields) = (None, Vec::new());
        for (row, record) in records.iter().enumerate() {
            let text = record.and_then(|record| {
                self.split(record, &mut parser, &mut fields)
                    .map_err(|why| failures.push(row, why))
                    .ok()
            });
            for Wanted { place, is_text, texts, .. } in &mut wanted {
                let field = text.and_then(|text| text.get(fields.get(*place)?.clone()));
                let field = field.map(|field| if *is_text { field } else { trim(field) });
                texts.push(field.filter(|it| !it.is_empty() && Some(*it) != self.null.as_deref()));
            }
        }
        let mut typed = vec![new_null_array(&DataType::Utf8, records.len()); columns.len()];
        for Wanted { column, texts, .. } in wanted {
            typed[column] = self.convert(texts.finish()?, &columns[column], failures)?;
        }
        Ok(typed)
    }

    /// Some text, and in `fields` where those of `record` lie in it. Empty ones after the last are
    /// a spreadsheet's habit, and no fault.
    #[inline]
    fn split<'a>(
        &self,
        record: &'a str,
        parser: &'a mut Option<Record>,
        fields: &mut Vec<Range<usize>>,
    ) -> Result<&'a str, String> {
        let mut text = record;
        if self.spaced || self.dialect.find_fields(record.as_bytes(), fields).is_none() {
            // Making one costs as much as reading hundreds of records, and most chunks need none.
            let parser = parser.get_or_insert_with(|| Record::new(self.dialect));
            let Split { bytes, bounds, fault } = parser.split(record.as_bytes(), self.spaced);
            fault.map_or(Ok(()), Err)?;
            fields.clear();
            fields.extend(bounds.windows(2).map(|ends| ends[0]..ends[1]));
            text = str::from_utf8(bytes).map_err(|cause| cause.to_string())?;
        }
        let (found, (fewest, most)) = (fields.len(), self.widths.clone().into_inner());
        if found < fewest || fields.iter().skip(most).any(|field| !field.is_empty()) {
            return Err(match most {
                1 => format!("expected 1 field, found {found}; if it is one, set the option `sep`"),
                _ => format!("expected {fewest} fields, found {found}"),
            });
        }
        Ok(text)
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
