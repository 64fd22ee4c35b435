//! The text of one JSON value, as the programs that write JSON mean it.

use std::borrow::Cow;
use std::fmt;

use arrow::datatypes::DataType;
use serde::de::{Deserializer, Visitor};

use super::explain;
use crate::framing::brackets::end_of_string;

/// More digits than any integer has.
const MAX_EXPONENT: usize = 40;

/// A string's content, or any other value as it was written.
#[inline]
pub fn text<'a>(value: &'a str, to: &DataType) -> Result<Cow<'a, str>, String> {
    match value.strip_prefix('"').and_then(|value| value.strip_suffix('"')) {
        Some(content) if !content.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
            Ok(content.into())
        }
        Some(_) => {
            let content = serde_json::Deserializer::from_str(value).deserialize_bytes(Content);
            content.map(Cow::Owned).map_err(|cause| explain(&cause))
        }
        None if *to == DataType::Binary => Err("expected a string".into()),
        None if to.is_integer() => Ok(without_exponent(value).map_or(value.into(), Cow::Owned)),
        None => Ok(value.into()),
    }
}

/// Takes a string in which half of a surrogate pair may stand alone, as when JavaScript has cut an
/// emoji in two. That half becomes U+FFFD.
struct Content;

impl Visitor<'_> for Content {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        const FIRST_OF_A_SURROGATE: u8 = 0xED;
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if chunk.invalid().starts_with(&[FIRST_OF_A_SURROGATE]) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(text)
    }
}

/// `1.5E3` as `1500.`, digit for digit. Java writes whole numbers so once they have been doubles.
fn without_exponent(number: &str) -> Option<String> {
    let mark = number.bytes().position(|byte| matches!(byte, b'e' | b'E'))?;
    let exponent = number[mark + 1..].parse().ok().filter(|it| *it <= MAX_EXPONENT)?;
    let (whole, fraction) = number[..mark].split_once('.').unwrap_or((&number[..mark], ""));
    let fraction = format!("{fraction:0<exponent$}");
    let (moved, rest) = fraction.split_at_checked(exponent)?;
    Some(format!("{whole}{moved}.{rest}"))
}

/// Python writes a bare `NaN` or `Infinity`, and Spark reads it, though JSON has no such number.
pub fn quote_non_numbers(json: &str) -> Cow<'_, str> {
    let (mut quoted, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(rest @ [first, ..]) = json.as_bytes().get(at..) {
        let words = ["NaN", "Infinity", "-Infinity"];
        if *first == b'"' {
            at = end_of_string(json.as_bytes(), at).unwrap_or(json.len());
        } else if let Some(word) = words.iter().find(|word| rest.starts_with(word.as_bytes())) {
            quoted.extend([&json[copied..at], "\"", word, "\""]);
            (copied, at) = (at + word.len(), at + word.len() - 1);
        }
        at += 1;
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}
