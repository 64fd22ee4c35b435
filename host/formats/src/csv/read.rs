//! CSV records to columns.

use std::ops::{Range, RangeInclusive};

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use serde::Serialize;
use serde_json::Value;
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::texts::Texts;
use wasmhost_core::{Failures, Result};

use super::Options;
use super::numbers::Notation;
use super::repeats::Repeats;
use crate::framing::dialect::{Dialect, Record, Tokenized};
use crate::origin::RecordOrigin;
use crate::times::Times;
use crate::typed::{trim, typed};

/// What people and programs write where there is no value, in lower case.
const PLACEHOLDERS: [&str; 12] =
    ["-", "--", ".", "?", "\\n", "#n/a", "n.a.", "n/a", "na", "nan", "none", "null"];

/// How the records of one file are read.
pub struct Parser {
    pub dialect: Dialect,
    /// How many fields a record has. Those after the fewest have no name in the header.
    widths: RangeInclusive<usize>,
    /// A record may have this many as well, if its columns are taken by position.
    pub(super) declared_width: Option<usize>,
    /// For each column that is read, the field that holds it, unless the file lacks it.
    places: Vec<Option<usize>>,
    /// `None` without a header, or if one could not be told from a record.
    pub repeats: Option<Box<Repeats>>,
    /// The header has a space after every separator, so the records are taken to have one too.
    pub(super) spaced: bool,
    notation: Notation,
    null: Option<String>,
    pads_with_null: bool,
    times: Times,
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
    pub(super) fn new(options: &Options, dialect: Dialect, places: Vec<Option<usize>>) -> Self {
        Self {
            dialect,
            widths: places.len()..=places.len(),
            declared_width: None,
            places,
            repeats: None,
            spaced: false,
            notation: Notation::new(options.locale, dialect.separator),
            null: options.null.clone(),
            pads_with_null: options.pads_with_null,
            times: options.times.clone(),
        }
    }

    pub(super) fn set_widths(&mut self, widths: RangeInclusive<usize>) {
        self.dialect.width = u32::try_from(*widths.end()).unwrap_or(0);
        self.widths = widths;
    }

    pub fn arrangement(&self, origin: &RecordOrigin) -> Arrangement {
        let names = origin.wanted().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
        Arrangement {
            separator: self.dialect.separator.into(),
            spaced: self.spaced,
            header: origin.context.get("header").cloned(),
            width: *self.widths.end(),
            places: (names.into_iter().zip(&self.places))
                .filter_map(|(name, at)| Some((name, (*at)?)))
                .collect(),
        }
    }

    /// For records that have no header: `width` fields, by position.
    pub fn headless(options: &mut OptionReader, width: usize) -> Self {
        let options = Options::headless(options);
        Self::new(&options, options.dialects[0], (0..width).map(Some).collect())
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
            if let Some(place) = place.filter(|_| !is_text || is_used.get(column) != Some(&false)) {
                let texts = Texts::with_capacity(records.len(), bytes);
                wanted.push(Wanted { column, place, is_text, texts });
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
        let no_texts = new_null_array(&DataType::Utf8, records.len());
        let mut wanted = wanted.into_iter().peekable();
        let typed = columns.iter().enumerate().map(|(column, field)| {
            match (wanted.next_if(|it| it.column == column), field.data_type()) {
                (Some(Wanted { texts, .. }), _) => self.convert(texts.finish()?, field, failures),
                (None, DataType::Utf8) => Ok(no_texts.clone()),
                (None, of) => Ok(new_null_array(of, records.len())),
            }
        });
        typed.collect()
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
            let Tokenized { bytes, bounds, fault } = parser.split(record.as_bytes(), self.spaced);
            fault.map_or(Ok(()), Err)?;
            fields.clear();
            fields.extend(bounds.windows(2).map(|ends| ends[0]..ends[1]));
            text = str::from_utf8(bytes).map_err(|cause| cause.to_string())?;
        }
        let (found, (fewest, max)) = (fields.len(), self.widths.clone().into_inner());
        if found < fewest && !self.pads_with_null && Some(found) != self.declared_width {
            // With most of its fields missing it is hardly a record, and padding would make it one.
            let advice = "; if it is the last ones that are left out, set nullPadding = true";
            let advice = if 2 * found >= fewest { advice } else { "" };
            return Err(format!("expected {fewest} fields, found {found}{advice}"));
        }
        if fields.iter().skip(max).any(|field| !field.is_empty()) {
            return Err(match max {
                1 => format!(
                    "expected 1 field, found {found}; if each line is one value, set `sep` to a \
                     character that no line has"
                ),
                _ => format!("expected {max} fields, found {found}"),
            });
        }
        if self.repeats.as_ref().is_some_and(|header| header.has_names(text, fields)) {
            return Err("it is another header, but the rows after it are read by the first".into());
        }
        Ok(text)
    }

    fn convert(&self, texts: StringArray, column: &Field, all: &mut Failures) -> Result<ArrayRef> {
        let (to, mut failures) = (column.data_type(), Failures::default());
        let values = match to.is_numeric() {
            true => self.numbers(&texts, to, &mut failures)?,
            false => typed(texts.clone(), to, &self.times, &mut failures)?,
        };
        for (row, reason) in failures.into_sorted() {
            let (name, text) = (column.name(), texts.value(row));
            let advice = match PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(text)) {
                true => {
                    format!("; if it stands for NULL, set nullValue = '{}'", text.escape_default())
                }
                false => String::new(),
            };
            all.push(row, format!("column `{name}`: {reason}{advice}"));
        }
        Ok(values)
    }

    fn numbers(&self, texts: &StringArray, to: &DataType, all: &mut Failures) -> Result<ArrayRef> {
        if self.notation.agrees_with_sql() {
            let mut failures = Failures::default();
            let values = typed(texts.clone(), to, &self.times, &mut failures)?;
            let mut failed = texts.iter().enumerate().filter(|(row, _)| values.is_null(*row));
            let is_other = |text| self.notation.plain(text).as_deref() != Ok(text);
            if failures.is_empty() || !failed.any(|(_, text)| text.is_some_and(is_other)) {
                all.absorb(failures, |row| row);
                return Ok(values);
            }
        }
        typed(all.map(texts, |number| self.notation.plain(number)), to, &self.times, all)
    }
}
