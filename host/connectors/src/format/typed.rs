//! The text of a field as a value of its column's type.
//!
//! That is `CAST`, but for where programs that write files have other habits than SQL.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmhost_engine::job::OptionReader;
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::spark::json::Notation;
use wasmhost_engine::spark::time_pattern::TimePattern;
use wasmhost_engine::{Failures, Result};

const DATE_FORMAT: &str = "dateFormat";
const TIMESTAMP_FORMAT: &str = "timestampFormat";

/// How the options of a sink want dates and timestamps written.
pub fn time_notation(options: &mut OptionReader) -> Notation {
    Notation {
        date: options.get(DATE_FORMAT, TimePattern::for_writing),
        timestamp: options.get(TIMESTAMP_FORMAT, TimePattern::for_writing),
        ..Notation::default()
    }
}

/// How dates and timestamps are read. Without a pattern they must begin with their year.
#[derive(Debug, Clone, Default)]
pub struct Patterns {
    date: Option<TimePattern>,
    timestamp: Option<TimePattern>,
}

impl Patterns {
    pub fn new(options: &mut OptionReader) -> Self {
        Self {
            date: options.get(DATE_FORMAT, TimePattern::for_reading),
            timestamp: options.get(TIMESTAMP_FORMAT, TimePattern::for_reading),
        }
    }

    pub fn typed(
        &self,
        mut texts: StringArray,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        match to {
            DataType::Binary => {
                let bytes = |text| BASE64_STANDARD.decode(text).or(Err("expected Base64".into()));
                return Ok(Arc::new(failures.map::<_, _, BinaryArray>(&texts, bytes)));
            }
            DataType::Date32 | DataType::Timestamp(..) => return self.times(&texts, to, failures),
            _ if to.is_integer() && memchr::memchr(b'.', texts.value_data()).is_some() => {
                texts = texts.iter().map(|text| text.map(whole_number)).collect();
            }
            _ => {}
        }
        cast(&(Arc::new(texts) as ArrayRef), to, failures)
    }

    /// Each reason names the option that would settle it.
    fn times(&self, texts: &StringArray, to: &DataType, all: &mut Failures) -> Result<ArrayRef> {
        let (is_date, mut failures) = (*to == DataType::Date32, Failures::default());
        let (option, pattern, example) = match is_date {
            true => (DATE_FORMAT, &self.date, "dd/MM/yyyy"),
            false => (TIMESTAMP_FORMAT, &self.timestamp, "dd/MM/yyyy HH:mm"),
        };
        let values: ArrayRef = match pattern {
            Some(pattern) if is_date => {
                Arc::new(failures.map::<_, _, Date32Array>(texts, |text| pattern.read_date(text)))
            }
            Some(pattern) => {
                let micros: TimestampMicrosecondArray = failures.map(texts, |it| pattern.read(it));
                Arc::new(micros.with_data_type(to.clone()))
            }
            None => {
                let texts = match texts.iter().flatten().all(is_usual) {
                    true => texts.clone(),
                    false => failures.map(texts, year_first),
                };
                cast(&(Arc::new(texts) as ArrayRef), to, &mut failures)?
            }
        };
        for (row, reason) in failures.into_sorted() {
            let remedy = match pattern {
                Some(_) => format!(" of `{option}`"),
                None => format!("; set the option `{option}`, such as to '{example}'"),
            };
            all.push(row, reason + &remedy);
        }
        Ok(values)
    }
}

/// As `str::trim`, which decodes characters even where there is nothing to trim.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

/// Whether [`year_first`] is sure to leave it as it is.
fn is_usual(text: &str) -> bool {
    let [a, b, c, d, b'-', .., b'!'..=b'~'] = text.as_bytes() else { return false };
    [a, b, c, d].into_iter().all(u8::is_ascii_digit)
}

/// A cast would take a spreadsheet's count of days, such as 45351, for a year.
fn year_first(text: &str) -> Result<Cow<'_, str>, String> {
    let text = trim(text);
    match text.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.') {
        Some(4) if text[4..].starts_with('/') => Ok(text.replacen('/', "-", 2).into()),
        Some(4) => Ok(text.into()),
        Some(0) if text.starts_with(['+', '-']) && text[1..].contains('-') => Ok(text.into()),
        _ => Err(format!("'{text:.40}' does not begin with a date such as 2024-02-29")),
    }
}

/// Data frames write 7 as `7.0` once a column has a gap in it.
fn whole_number(text: &str) -> &str {
    text.trim_end_matches('0').strip_suffix('.').unwrap_or(text)
}
