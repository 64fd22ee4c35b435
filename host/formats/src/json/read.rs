//! JSON records to columns.
//!
//! Each record is first taken apart into the text of its fields, and each column is then converted
//! as a whole. Nothing of a bad record is ever half appended, so it cannot spoil the next.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray, StructArray, TimestampMicrosecondArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use wasmhost_core::declaration::{Declaration, OptionReader, RESCUED_COLUMN, UnreadFields, flag};
use wasmhost_core::lists::{Lists, entries, owner_of};
use wasmhost_core::{Diagnostic, Failures, Result, texts, types};
use wasmhost_functions::cast::cast;

use super::members::{Entries, Keys, Object, unless_null};
use super::rescue::rescued;
use super::scalars::{quote_non_numbers, text};
use super::size::{MAX_VALUES, is_too_large, item_width};
use crate::columns::{describe, same_name};
use crate::framing::brackets::{first_value, nests_deeper, start_of_value};
use crate::framing::{Framing, count_lines};
use crate::limits::{USUAL_DEPTH, max_depth};
use crate::remarks::listed;
use crate::times::{Epoch, Times};
use crate::typed::typed;

/// For each row, the JSON of a value unless it is null.
type Texts<'a> = [Option<&'a str>];

#[derive(Debug, Clone)]
pub struct Parser {
    times: Times,
    max_depth: usize,
    /// Whether an object may span lines. `None` leaves it to the first one to show.
    is_multi_line: Option<bool>,
    /// The column that takes the members which no other does.
    rescued: Option<String>,
    unread: UnreadFields,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            times: Times::default(),
            max_depth: USUAL_DEPTH,
            is_multi_line: None,
            rescued: None,
            unread: UnreadFields::default(),
        }
    }
}

impl Parser {
    pub fn new(options: &mut OptionReader) -> Self {
        Self { is_multi_line: options.get("multiLine", flag), ..Self::for_values(options) }
    }

    /// For records that come one by one.
    pub fn for_values(options: &mut OptionReader) -> Self {
        let max_depth = max_depth(options);
        Self { times: Times::new(options), max_depth, ..Self::default() }
    }

    /// The same for a source of these records, which has a place for the members that it does not declare.
    pub fn of_source(self, declared: &Declaration, options: &mut OptionReader) -> Self {
        let rescued = options.get(RESCUED_COLUMN, |name| {
            let mut columns = declared.columns.iter().flat_map(|it| it.fields());
            match columns.find(|it| same_name(it.name(), name)) {
                Some(column) if *column.data_type() != DataType::Utf8 => {
                    Err("it must be a STRING".into())
                }
                column => Ok(column.map_or(name, |it| it.name()).to_owned()),
            }
        });
        Self { rescued, unread: declared.unread.clone(), ..self }
    }

    /// How a file that begins with `head` is framed. `None` if it is too early to tell.
    pub fn framing(&self, head: &[u8], is_enough: bool) -> Option<Framing> {
        let text = head.trim_ascii_start();
        let after_first = text.get(1..).unwrap_or_default();
        let second = after_first.trim_ascii_start();
        let is_indented = text.starts_with(b"{")
            && second.starts_with(b"\"")
            && count_lines(&after_first[..after_first.len() - second.len()]) > 0;
        // Its first object spans lines, or another follows on the same one.
        let is_not_a_line = || {
            let first = first_value(text)?;
            serde_json::from_slice::<IgnoredAny>(&text[first.clone()]).ok()?;
            let next = start_of_value(&text[first.end..]).map(|start| first.end + start);
            let shares_line =
                next.is_some_and(|at| text[at] == b'{' && count_lines(&text[..at]) == 0);
            Some(text.starts_with(b"{") && (shares_line || count_lines(&text[first]) > 0))
        };
        let opens_list = || {
            text.split(|byte| *byte == b'\n')
                .next()
                .is_some_and(|it| it.trim_ascii().ends_with(b"["))
        };
        Some(match (text.first(), second.first()) {
            (_, None) if !is_enough => return None,
            (Some(b'{'), _) if !is_enough && opens_list() && first_value(text).is_none() => {
                return None;
            }
            (Some(b'['), None | Some(b'{' | b']')) => Framing::JsonValues { in_array: true },
            _ if self
                .is_multi_line
                .unwrap_or_else(|| is_indented || is_not_a_line() == Some(true)) =>
            {
                Framing::JsonValues { in_array: false }
            }
            _ => Framing::JsonLines,
        })
    }

    /// The columns of `fields`, from the text of one object for each row.
    pub fn read(
        &self,
        objects: &Texts,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let mut first = Failures::default();
        let columns = self.records(objects, fields, &mut first)?;
        let mut failed =
            first.clone().into_sorted().into_iter().filter_map(|(row, _)| objects[row]);
        if !failed.any(|object| matches!(quote_non_numbers(object), Cow::Owned(_))) {
            failures.absorb(first, |row| row);
            return Ok(columns);
        }
        let mended: Vec<_> = objects.iter().map(|object| object.map(quote_non_numbers)).collect();
        self.records(&mended.iter().map(Option::as_deref).collect::<Vec<_>>(), fields, failures)
    }

    fn records(
        &self,
        objects: &Texts,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let (max, item_width) = (self.max_depth, item_width(fields));
        let objects: Vec<_> = failures.map(objects.iter().copied(), |object| {
            if nests_deeper(object.as_bytes(), max) {
                return Err(format!("it is nested deeper than maxNestingDepth, which is {max}"));
            }
            if is_too_large(object, fields, item_width) {
                return Err(format!(
                    "it makes over {} million values, counting each declared field of each item",
                    MAX_VALUES / 1_000_000
                ));
            }
            Ok(object)
        });
        let Some((place, _)) = self.rescued.as_ref().and_then(|name| fields.find(name)) else {
            return self.columns(&objects, fields, true, failures);
        };
        let others = fields.iter().enumerate().filter(|(at, _)| *at != place);
        let others: Fields = others.map(|(_, field)| field.clone()).collect();
        let (mut columns, keys) =
            (self.columns(&objects, &others, true, failures)?, Keys::new(&others));
        let left = objects.iter().map(|object| rescued((*object)?, &others, &keys));
        columns.insert(place, Arc::new(StringArray::from_iter(left)));
        Ok(columns)
    }

    /// If the objects `are_records`, one fails unless it is empty or has one of the fields.
    fn columns(
        &self,
        objects: &Texts,
        fields: &Fields,
        are_records: bool,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let (mut texts, keys) = (vec![vec![None; objects.len()]; fields.len()], &Keys::new(fields));
        for (row, object) in objects.iter().enumerate() {
            let Some(object) = object else { continue };
            let mut parser = serde_json::Deserializer::from_str(object);
            let parsed = parser.deserialize_map(Object { keys, texts: &mut texts, row });
            match parsed.and_then(|is_foreign| parser.end().map(|()| is_foreign)) {
                Ok(true) if are_records && !fields.is_empty() && self.rescued.is_none() => {
                    let Entries(members) = serde_json::from_str(object).unwrap_or_default();
                    let keys = listed(members.iter().map(|(key, _)| key));
                    failures.push(row, format!("it has none of the declared columns, only {keys}"));
                }
                Ok(_) => {}
                Err(cause) => failures.push(row, explain(&cause)),
            }
        }
        if are_records {
            keys.report(&self.unread);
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
                let columns = self.columns(values, fields, false, failures)?;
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
            DataType::Timestamp(_, Some(_)) if !self.times.has_timestamp_format() => {
                self.timestamps(values, to, failures)
            }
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
        let mut texts =
            texts::Texts::with_capacity(present.size_hint().0, 8 * present.size_hint().0);
        for (row, value) in present.enumerate() {
            let value =
                value.and_then(|it| text(it, to).map_err(|why| failures.push(row, why)).ok());
            texts.push(value.as_deref());
        }
        typed(texts.finish()?, to, &self.times, failures)
    }

    /// As in Spark, a whole number counts seconds since 1970.
    fn timestamps(
        &self,
        values: &Texts,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let numbers = values.iter().map(|value| value.filter(|it| it.parse::<i64>().is_ok()));
        if numbers.clone().all(|it| it.is_none()) {
            return self.plain(values.iter().copied(), to, failures);
        }
        let is_number: BooleanArray = numbers.clone().map(|it| Some(it.is_some())).collect();
        let counted: TimestampMicrosecondArray =
            failures.map(numbers, |it| Epoch::SECONDS.read(it));
        let others = values.iter().zip(is_number.values()).map(|(it, is)| it.filter(|_| !is));
        let written = self.plain(others, to, failures)?;
        Ok(zip(&is_number, &counted.with_data_type(to.clone()), &written)?)
    }
}

/// Refuses a MAP whose keys no key of an object could give.
pub fn check_keys(schema: &Schema) -> Result<(), Diagnostic> {
    let has_nested_keys = |field: &&Field| {
        types::map_parts(field.data_type()).is_some_and(|(key, _)| key.is_nested())
    };
    schema.flattened_fields().into_iter().find(has_nested_keys).map_or(Ok(()), |field| {
        Err(Diagnostic::new(format!("{}, but the keys of JSON are text", describe(field))))
    })
}

/// The columns of `fields`, from the text of one object for each row.
pub fn from_objects(
    objects: &[Option<&str>],
    fields: &Fields,
    failures: &mut Failures,
) -> Result<Vec<ArrayRef>> {
    Parser::default().read(objects, fields, failures)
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

fn nulls(values: &Texts) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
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
