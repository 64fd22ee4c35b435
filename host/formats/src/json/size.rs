//! How many values JSON makes. Each declared field of each item takes room, even if it is absent,
//! so a few bytes such as `{},` can stand for many.

use arrow::datatypes::{DataType, Fields};
use serde_json::value::RawValue;
use wasmhost_core::types;

use super::members::Entries;
use crate::columns::same_name;

/// The most values that a record may make, unless it has more bytes than that.
pub const MAX_VALUES: usize = 10_000_000;

/// How many values a row with these fields has, without those within its ARRAYs and MAPs.
pub fn width(fields: &Fields) -> usize {
    fields.iter().map(|field| width_of(field.data_type())).sum()
}

/// The most values that one item of any ARRAY or MAP among `fields` has.
pub fn item_width(fields: &Fields) -> usize {
    fields.iter().map(|field| item_width_of(field.data_type())).max().unwrap_or(0)
}

/// Whether a record would make too many values. `item_width` is that of `fields`.
#[inline]
pub fn is_too_large(record: &str, fields: &Fields, item_width: usize) -> bool {
    let max = MAX_VALUES.max(record.len());
    record.len().saturating_mul(item_width) > max && in_object(record, fields) > max
}

fn width_of(of: &DataType) -> usize {
    if let DataType::Struct(fields) = of { 1 + width(fields) } else { 1 }
}

fn item_type(of: &DataType) -> Option<&DataType> {
    match of {
        DataType::List(item) => Some(item.data_type()),
        _ => types::map_parts(of).map(|(_, value)| value),
    }
}

fn item_width_of(of: &DataType) -> usize {
    match (of, item_type(of)) {
        (DataType::Struct(fields), _) => item_width(fields),
        (_, Some(item)) => width_of(item).max(item_width_of(item)),
        _ => 0,
    }
}

/// The values within the ARRAYs and MAPs of an object.
fn in_object(json: &str, fields: &Fields) -> usize {
    let Entries(members) = serde_json::from_str(json).unwrap_or_default();
    let nested = members.iter().filter_map(|(key, value)| {
        let value = value.filter(|value| value.starts_with(['[', '{']))?;
        let named = fields.iter().filter(|field| same_name(field.name(), key));
        named.map(|field| in_value(value, field.data_type())).max()
    });
    nested.sum()
}

fn in_value(json: &str, of: &DataType) -> usize {
    let items: Vec<_> = match (of, item_type(of)) {
        (DataType::Struct(fields), _) => return in_object(json, fields),
        (DataType::List(_), _) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().map(RawValue::get).collect()
        }
        (_, Some(_)) => {
            let Entries(members) = serde_json::from_str(json).unwrap_or_default();
            members.into_iter().map(|(_, value)| value.unwrap_or_default()).collect()
        }
        _ => return 0,
    };
    item_type(of).map_or(0, |item| {
        items.len() * width_of(item) + items.iter().map(|json| in_value(json, item)).sum::<usize>()
    })
}
