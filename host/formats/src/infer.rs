//! The types that a sample of records shows.
//!
//! A type is chosen only if it holds every value as it was written. So `011` is a STRING, and so is
//! whatever is now a number and now a word.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Fields};
use foldhash::HashMap;
use serde_json::value::RawValue;
use wasmhost_core::{Failures, types};
use wasmhost_functions::cast::cast;

use crate::json::Entries;

/// Anything deeper is left as its JSON.
const MAX_DEPTH: usize = 12;
/// An object with more keys than this, in all records together, has data for keys.
const MAX_STRUCT_FIELDS: usize = 200;
/// A DOUBLE holds no more, not counting the zeros at either end.
const MAX_DOUBLE_DIGITS: usize = 17;
/// Stands for a BIGINT with values that a DOUBLE would round.
const LARGE_INTEGER: DataType = DataType::UInt64;

/// What is known of a column, or of a part of one.
#[derive(Default)]
pub enum InferredType {
    /// It has only been NULL.
    #[default]
    Unknown,
    /// All its values have this type, which is not nested.
    Plain(DataType),
    /// Of its items.
    List(Box<Self>),
    /// Of its members.
    Object(Members),
}

/// The members of objects, in the order in which they were met. Letter case does not count.
#[derive(Default)]
pub struct Members {
    all: Vec<(String, InferredType)>,
    places: HashMap<String, usize>,
}

impl Members {
    /// That of one name.
    pub fn entry(&mut self, name: &str) -> &mut InferredType {
        let place = *self.places.entry(name.to_lowercase()).or_insert(self.all.len());
        if place == self.all.len() {
            self.all.push((name.into(), InferredType::Unknown));
        }
        &mut self.all[place].1
    }

    /// Takes in a record, and says whether it is a JSON object.
    pub fn see_json(&mut self, object: &str) -> bool {
        self.see_members(object, 0)
    }

    fn see_members(&mut self, object: &str, depth: usize) -> bool {
        let Ok(Entries(members)) = serde_json::from_str(object) else { return false };
        for (name, value) in members {
            let inferred = self.entry(&name);
            value.into_iter().for_each(|value| inferred.see_json(value, depth + 1));
        }
        true
    }

    /// A column for each.
    pub fn fields(&self) -> Fields {
        self.all
            .iter()
            .map(|(name, inferred)| Field::new(name, inferred.data_type(), true))
            .collect()
    }
}

impl InferredType {
    /// Takes in a value of CSV, or of a folder's name.
    pub fn see_text(&mut self, text: &str) {
        let of = match text {
            "" => return,
            _ if ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text)) => {
                DataType::Boolean
            }
            _ => number(text).unwrap_or_else(|| self.of_string(text)),
        };
        self.see_plain(of)
    }

    fn see_json(&mut self, value: &str, depth: usize) {
        let first = value.bytes().next().filter(|_| depth <= MAX_DEPTH);
        match (&mut *self, first) {
            (_, Some(b'n')) => {}
            (Self::Unknown, Some(b'{' | b'[')) => {
                *self = if first == Some(b'{') {
                    Self::Object(Members::default())
                } else {
                    Self::List(Box::default())
                };
                self.see_json(value, depth)
            }
            (Self::Object(members), Some(b'{')) => _ = members.see_members(value, depth),
            (Self::List(item), Some(b'[')) => {
                let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
                items.iter().for_each(|it| item.see_json(it.get(), depth + 1))
            }
            (_, Some(b't' | b'f')) => self.see_plain(DataType::Boolean),
            (_, Some(b'"')) => self.see_plain(self.of_string(value.trim_matches('"'))),
            (_, Some(b'-' | b'0'..=b'9')) => {
                // Here `12E45` is no code.
                let pointed = if value.contains('.') {
                    value.into()
                } else {
                    value.replace(['e', 'E'], ".0e")
                };
                self.see_plain(number(&pointed).unwrap_or(DataType::Utf8))
            }
            _ => self.see_plain(DataType::Utf8),
        }
    }

    /// Only a time in ISO 8601 counts as one, since a cast takes even a bare year.
    fn of_string(&self, text: &str) -> DataType {
        let is_like_a_date = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]);
        if !is_like_a_date || matches!(self, Self::Plain(DataType::Utf8)) {
            return DataType::Utf8;
        }
        let of = if text.len() == 10 { DataType::Date32 } else { types::timestamp() };
        let (values, mut failures) =
            (Arc::new(StringArray::from(vec![text])) as ArrayRef, Failures::default());
        if cast(&values, &of, &mut failures).is_ok() && failures.is_empty() {
            of
        } else {
            DataType::Utf8
        }
    }

    fn see_plain(&mut self, new: DataType) {
        use DataType::{Date32, Float64, Int64, Timestamp, Utf8};
        *self = Self::Plain(match (&*self, new) {
            (Self::Unknown, new) => new,
            (Self::Plain(old), new) if *old == new => new,
            (Self::Plain(Int64 | LARGE_INTEGER), Int64 | LARGE_INTEGER) => LARGE_INTEGER,
            (Self::Plain(Int64 | Float64), Int64 | Float64) => Float64,
            (Self::Plain(Date32 | Timestamp(..)), Date32 | Timestamp(..)) => types::timestamp(),
            _ => Utf8,
        });
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Plain(LARGE_INTEGER) => DataType::Int64,
            Self::Plain(of) => of.clone(),
            Self::List(item) => types::array(&item.data_type()),
            Self::Object(members) if (1..=MAX_STRUCT_FIELDS).contains(&members.all.len()) => {
                DataType::Struct(members.fields())
            }
            Self::Object(_) => types::map(&DataType::Utf8, &DataType::Utf8),
            Self::Unknown => DataType::Utf8,
        }
    }
}

/// That of a number which is written as numbers are, with no zero or plus before it. `12E45` may be a code,
/// so an exponent needs a point or a sign.
fn number(text: &str) -> Option<DataType> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
    let is_whole = !digits.contains('.') && !exponent.starts_with(['+', '-']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    if !are_digits(whole) || !are_digits(fraction) || whole.len() > 1 && whole.starts_with('0') {
        return None;
    } else if is_whole {
        let is_large = text.parse::<i64>().ok()?.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
        return Some(if is_large { LARGE_INTEGER } else { DataType::Int64 });
    }
    let fits = [whole, fraction].concat().trim_matches('0').len() <= MAX_DOUBLE_DIGITS;
    (fits && text.parse().is_ok_and(f64::is_finite)).then_some(DataType::Float64)
}
