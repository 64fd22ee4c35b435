//! The text of a field as a value of its column's type.
//!
//! That is `CAST`, but for where programs that write files have other habits than SQL.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::{Failures, Result};

pub fn typed(mut texts: StringArray, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    if *to == DataType::Binary {
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| "expected Base64".into());
        return Ok(Arc::new(failures.map::<_, _, BinaryArray>(&texts, decode)));
    }
    if to.is_temporal() {
        texts = failures.map(&texts, date);
    } else if to.is_integer() && memchr::memchr(b'.', texts.value_data()).is_some() {
        texts = texts.iter().map(|text| text.map(whole_number)).collect();
    }
    cast(&(Arc::new(texts) as ArrayRef), to, failures)
}

/// A cast would take a spreadsheet's count of days, such as 45351, for a year.
fn date(text: &str) -> Result<Cow<'_, str>, String> {
    let text = text.trim();
    match text.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.') {
        Some(4) if text[4..].starts_with('/') => Ok(text.replacen('/', "-", 2).into()),
        Some(0 | 4) => Ok(text.into()),
        _ => Err(format!("'{text:.40}' does not begin with a date such as 2024-02-29")),
    }
}

/// Data frames write 7 as `7.0` once a column has a gap in it.
fn whole_number(text: &str) -> &str {
    text.trim_end_matches('0').strip_suffix('.').unwrap_or(text)
}
