//! The text of a field as a value of its column's type.
//!
//! That is `CAST`, but for where programs that write files have other habits than SQL.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmhost_core::types::TIMESTAMP_NTZ;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::cast::cast;

use crate::times::Times;

pub fn typed(
    mut texts: StringArray,
    to: &DataType,
    times: &Times,
    failures: &mut Failures,
) -> Result<ArrayRef> {
    match to {
        DataType::Binary => {
            let bytes = |text| BASE64_STANDARD.decode(text).or(Err("expected Base64".into()));
            return Ok(Arc::new(failures.map::<_, _, BinaryArray>(&texts, bytes)));
        }
        DataType::Date32 => return times.dates(texts, failures),
        &TIMESTAMP_NTZ => return times.clocks(texts, failures),
        DataType::Timestamp(..) => return times.timestamps(texts, failures),
        _ if to.is_integer() && memchr::memchr(b'.', texts.value_data()).is_some() => {
            texts = texts.iter().map(|text| text.map(whole_number)).collect();
        }
        _ => {}
    }
    cast(&(Arc::new(texts) as ArrayRef), to, failures)
}

/// As `str::trim`, which decodes characters even where there is nothing to trim.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

/// Data frames write 7 as `7.0` once a column has a gap in it.
fn whole_number(text: &str) -> &str {
    text.trim_end_matches('0').strip_suffix('.').unwrap_or(text)
}
