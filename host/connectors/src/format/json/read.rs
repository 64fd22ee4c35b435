//! JSON records to columns.
//!
//! Each record is first taken apart into the text of its fields, and each column is then converted
//! as a whole. Nothing of a bad record is ever half appended, so it cannot spoil the next.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use wasmhost_engine::spark::lists::owner_of;
use wasmhost_engine::{Failures, Result};

use crate::format::typed::typed;
use crate::format::{Framing, same_name};

/// How a file that begins with `head` is framed, and where its records begin. `None` if it is too
/// early to tell.
pub fn framing(head: &[u8], is_all: bool) -> Option<(Framing, usize)> {
    let text = head.trim_ascii_start();
    let after_first = text.get(1..).unwrap_or_default();
    Some(match (text.first(), after_first.trim_ascii_start().first()) {
        (_, None) if !is_all => return None,
        (Some(b'['), None | Some(b'{' | b']')) => {
            (Framing::JsonValues { in_array: true }, head.len() - after_first.len())
        }
        (Some(b'{'), Some(b'"')) if matches!(after_first, [b'\r' | b'\n', ..]) => {
            (Framing::JsonValues { in_array: false }, 0)
        }
        _ => (Framing::JsonLines, 0),
    })
}

/// The columns of `fields`, from the text of one object for each row.
pub fn read(
    objects: &[Option<&str>],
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
    let columns = texts.iter().zip(fields).map(|(texts, field)| {
        let mut own = Failures::default();
        let column = convert(texts, field.data_type(), &mut own);
        failures.absorb(own.within(&format!("field `{}`", field.name())), |row| row);
        column
    });
    columns.collect()
}

/// An array of one value of type `to`, from its JSON.
pub fn from_json(text: &str, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let value = serde_json::from_str(text).map_err(|cause| failures.push(0, explain(&cause)));
    convert(&[value.ok().and_then(unless_null)], to, failures)
}

fn convert(values: &[Option<&str>], to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    match to {
        DataType::Struct(fields) => Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            read(values, fields, failures)?,
            nulls(),
        )?)),
        DataType::List(item) => {
            let lists: Vec<Option<Vec<&RawValue>>> = failures.map(values.iter().copied(), |list| {
                serde_json::from_str(list).map_err(|cause| explain(&cause))
            });
            let offsets = OffsetBuffer::from_lengths(
                lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)),
            );
            let items: Vec<_> =
                lists.iter().flatten().flatten().map(|item| unless_null(item)).collect();
            let mut own = Failures::default();
            let items = convert(&items, item.data_type(), &mut own)?;
            failures.absorb(own, |item| owner_of(&offsets, item));
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls())?))
        }
        _ => {
            let present = values
                .iter()
                .map(|value| value.filter(|value| *to == DataType::Utf8 || *value != r#""""#));
            let texts: StringArray = failures.map(present, |value| text(value, to));
            typed(texts, to, failures)
        }
    }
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

fn unless_null(value: &RawValue) -> Option<&str> {
    Some(value.get()).filter(|text| *text != "null")
}

fn explain(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    match message.rsplit_once(", expected ") {
        Some((_, "a sequence")) if cause.is_data() => "expected a JSON array".into(),
        Some((_, expected)) if cause.is_data() => format!("expected {expected}"),
        _ => format!("malformed JSON: {message} at column {}", cause.column()),
    }
}

/// Notes the text of each wanted field of one object.
struct Object<'a, 'de> {
    fields: &'a Fields,
    texts: &'a mut [Vec<Option<&'de str>>],
    row: usize,
}

impl<'de> Visitor<'de> for Object<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key_seed(Key(self.fields))? {
            match key {
                // A key in other letters does not displace a value that the field has.
                Some((field, exact)) if exact || self.texts[field][self.row].is_none() => {
                    self.texts[field][self.row] = unless_null(object.next_value()?);
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Finds the field that a key names, and says whether in the same letter case.
struct Key<'a>(&'a Fields);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        let exact = self.0.iter().position(|field| field.name() == key);
        let any_case = || self.0.iter().position(|field| same_name(field.name(), key));
        Ok(exact.or_else(any_case).map(|field| (field, exact.is_some())))
    }
}
