//! JSON records to columns.
//!
//! Each record is first taken apart into the text of its fields, and each column is then converted
//! as a whole. Nothing of a bad record is ever half appended, so it cannot spoil the next.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use wasmhost_engine::job::{OptionReader, flag};
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::spark::lists::{Lists, entries, owner_of};
use wasmhost_engine::spark::types;
use wasmhost_engine::{Failures, Mistake, Result};

use super::members::{Entries, Object, unless_null};
use crate::format::framing::{end_of_string, nests_deeper};
use crate::format::typed::Patterns;
use crate::format::{Framing, USUAL_DEPTH, describe, most_depth};

/// So many seconds after 1970 is the year 5138. A larger number counts some smaller unit.
const MOST_SECONDS: u64 = 100_000_000_000;

/// For each row, the JSON of a value unless it is null.
type Texts<'a> = [Option<&'a str>];

#[derive(Debug, Clone)]
pub struct Parser {
    patterns: Patterns,
    most_depth: usize,
    /// Whether an object may span lines. `None` leaves it to the first one to show.
    is_multi_line: Option<bool>,
}

impl Default for Parser {
    fn default() -> Self {
        Self { patterns: Patterns::default(), most_depth: USUAL_DEPTH, is_multi_line: None }
    }
}

impl Parser {
    pub fn new(options: &mut OptionReader) -> Self {
        Self { is_multi_line: options.get("multiLine", flag), ..Self::for_values(options) }
    }

    /// For records that come one by one.
    pub fn for_values(options: &mut OptionReader) -> Self {
        let most_depth = most_depth(options);
        Self { patterns: Patterns::new(options), most_depth, is_multi_line: None }
    }

    /// How a file that begins with `head` is framed, and where its records begin. `None` if it is
    /// too early to tell.
    pub fn framing(&self, head: &[u8], is_all: bool) -> Option<(Framing, usize)> {
        let text = head.trim_ascii_start();
        let after_first = text.get(1..).unwrap_or_default();
        let second = after_first.trim_ascii_start();
        let gap = &after_first[..after_first.len() - second.len()];
        let is_indented = text.starts_with(b"{")
            && second.starts_with(b"\"")
            && gap.iter().any(|byte| b"\r\n".contains(byte));
        Some(match (text.first(), second.first()) {
            (_, None) if !is_all => return None,
            (Some(b'['), None | Some(b'{' | b']')) => {
                (Framing::JsonValues { in_array: true }, head.len() - after_first.len())
            }
            _ if self.is_multi_line.unwrap_or(is_indented) => {
                (Framing::JsonValues { in_array: false }, 0)
            }
            _ => (Framing::JsonLines, 0),
        })
    }

    /// The columns of `fields`, from the text of one object for each row.
    pub fn read(
        &self,
        objects: &Texts,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let most = self.most_depth;
        let objects: Vec<_> =
            failures.map(objects.iter().copied(), |it| match nests_deeper(it.as_bytes(), most) {
                true => Err(format!("it is nested deeper than maxNestingDepth, which is {most}")),
                false => Ok(it),
            });
        let mut first = Failures::default();
        let columns = self.columns(&objects, fields, &mut first)?;
        let mut failed =
            first.clone().into_sorted().into_iter().filter_map(|(row, _)| objects[row]);
        if !failed.any(|object| matches!(quote_non_numbers(object), Cow::Owned(_))) {
            failures.absorb(first, |row| row);
            return Ok(columns);
        }
        let mended: Vec<_> = objects.iter().map(|object| object.map(quote_non_numbers)).collect();
        self.columns(&mended.iter().map(Option::as_deref).collect::<Vec<_>>(), fields, failures)
    }

    fn columns(
        &self,
        objects: &Texts,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let mut texts = vec![vec![None; objects.len()]; fields.len()];
        for (row, object) in objects.iter().enumerate() {
            let Some(object) = object else { continue };
            let mut parser = serde_json::Deserializer::from_str(object);
            let parsed = parser.deserialize_map(Object { fields, texts: &mut texts, row });
            if let Err(cause) = parsed.and_then(|()| parser.end()) {
                failures.push(row, explain(&cause));
            }
        }
        self.convert_each(&texts, fields, failures)
    }

    /// The columns of `fields`, from the JSON of each one's values.
    pub fn convert_each(
        &self,
        texts: &[Vec<Option<&str>>],
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let columns = texts.iter().zip(fields).map(|(texts, field)| {
            let mut own = Failures::default();
            let column = self.convert(texts, field.data_type(), &mut own);
            failures.absorb(own.within(&format!("field `{}`", field.name())), |row| row);
            column
        });
        columns.collect()
    }

    fn convert(&self, values: &Texts, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
        match to {
            DataType::Struct(fields) => {
                let columns = self.columns(values, fields, failures)?;
                Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls(values))?))
            }
            DataType::List(item) => {
                let items = |items: Vec<&RawValue>, failures: &mut _| {
                    let items: Vec<_> = items.into_iter().map(unless_null).collect();
                    self.convert(&items, item.data_type(), failures)
                };
                lists(values, failures, |list: Vec<_>| list, items)?.into_arrays()
            }
            _ if let Some((key, value)) = types::map_parts(to) => {
                let items = |members: Vec<(String, _)>, failures: &mut _| {
                    let (keys, values): (Vec<_>, Vec<_>) = members.into_iter().unzip();
                    let keys = cast(&(Arc::new(StringArray::from(keys)) as _), key, failures)?;
                    entries(keys, self.convert(&values, value, failures)?)
                };
                lists(values, failures, |Entries(members)| members, items)?.into_maps(failures)
            }
            DataType::Timestamp(..) => self.timestamps(values, to, failures),
            _ => self.plain(values.iter().copied(), to, failures),
        }
    }

    fn plain<'a>(
        &self,
        values: impl Iterator<Item = Option<&'a str>>,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let can_be_empty = matches!(to, DataType::Utf8 | DataType::Binary);
        let present = values.map(|value| value.filter(|value| can_be_empty || *value != r#""""#));
        let texts: StringArray = failures.map(present, |value| text(value, to));
        self.patterns.typed(texts, to, failures)
    }

    /// As in Spark, a whole number counts seconds since 1970.
    fn timestamps(
        &self,
        values: &Texts,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let numbers = values.iter().map(|value| value.and_then(|value| value.parse::<i64>().ok()));
        let is_number: BooleanArray = numbers.clone().map(|it| Some(it.is_some())).collect();
        let seconds: Int64Array = failures.map(numbers, |number| {
            (number.unsigned_abs() < MOST_SECONDS).then_some(number).ok_or_else(|| {
                format!("{number} is too large to count seconds since 1970; declare it as BIGINT")
            })
        });
        let others = values.iter().zip(is_number.values()).map(|(it, is)| it.filter(|_| !is));
        let written = self.plain(others, to, failures)?;
        Ok(zip(&is_number, &cast(&(Arc::new(seconds) as _), to, failures)?, &written)?)
    }
}

/// Refuses a MAP whose keys no key of an object could give.
pub fn check_keys(schema: &Schema) -> Result<(), Mistake> {
    let has_nested_keys = |field: &&Field| {
        types::map_parts(field.data_type()).is_some_and(|(key, _)| key.is_nested())
    };
    schema.flattened_fields().into_iter().find(has_nested_keys).map_or(Ok(()), |field| {
        Err(Mistake::new(format!("{}, but the keys of JSON are text", describe(field))))
    })
}

/// An array of one value of type `to`, from its JSON.
pub fn from_json(text: &str, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let value = serde_json::from_str(text).map_err(|cause| failures.push(0, explain(&cause)));
    Parser::default().convert(&[value.ok().and_then(unless_null)], to, failures)
}

/// Parses each of `values` as a whole that has `parts`, and has `convert` type all those at once.
fn lists<'a, Whole: Deserialize<'a>, Part>(
    values: &Texts<'a>,
    failures: &mut Failures,
    parts: impl Fn(Whole) -> Vec<Part>,
    convert: impl FnOnce(Vec<Part>, &mut Failures) -> Result<ArrayRef>,
) -> Result<Lists> {
    let lists: Vec<Option<Vec<Part>>> = failures.map(values.iter().copied(), |whole| {
        serde_json::from_str(whole).map(&parts).map_err(|cause| explain(&cause))
    });
    let offsets =
        OffsetBuffer::from_lengths(lists.iter().map(|it| it.as_ref().map_or(0, Vec::len)));
    let mut own = Failures::default();
    let items = convert(lists.into_iter().flatten().flatten().collect(), &mut own)?;
    failures.absorb(own, |item| owner_of(&offsets, item));
    Ok(Lists { offsets, items, nulls: nulls(values) })
}

/// Python writes a bare `NaN` or `Infinity`, and Spark reads it, though JSON has no such number.
fn quote_non_numbers(json: &str) -> Cow<'_, str> {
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

fn nulls(values: &Texts) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

/// A string's content, or any other value as it was written.
fn text<'a>(value: &'a str, to: &DataType) -> Result<Cow<'a, str>, String> {
    match value.strip_prefix('"').and_then(|value| value.strip_suffix('"')) {
        Some(content) if !content.contains('\\') => Ok(content.into()),
        Some(_) => {
            serde_json::from_str::<String>(value).map(Cow::Owned).map_err(|cause| explain(&cause))
        }
        None if *to == DataType::Binary => Err("expected a string".into()),
        None => Ok(value.into()),
    }
}

/// Why JSON could not be parsed, without a line number.
pub fn explain(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    match message.rsplit_once(", expected ") {
        Some((_, "a sequence")) if cause.is_data() => "expected a JSON array".into(),
        Some((_, expected)) if cause.is_data() => format!("expected {expected}"),
        _ => format!("malformed JSON: {message} at column {}", cause.column()),
    }
}
