//! What no column takes of a record, for `rescuedDataColumn`.

use arrow::datatypes::{DataType, Fields};

use super::members::{Entries, Keys};

/// The members of `object` that none of the `fields` takes, as JSON, if it has any. Of a STRUCT, those are
/// its own such members.
pub fn rescued(object: &str, fields: &Fields, keys: &Keys) -> Option<String> {
    let Entries(members) = serde_json::from_str(object).ok()?;
    let left = members.into_iter().filter_map(|(key, value)| {
        let left = match keys.find(&key) {
            None => value.unwrap_or("null").into(),
            Some((place, _)) => within(value?, fields[place].data_type())?,
        };
        Some(format!("{}:{left}", serde_json::Value::String(key)))
    });
    let left = Vec::from_iter(left);
    (!left.is_empty()).then(|| format!("{{{}}}", left.join(",")))
}

/// Of a list, each item keeps its place.
fn within(value: &str, of: &DataType) -> Option<String> {
    match of {
        DataType::Struct(fields) => rescued(value, fields, &Keys::new(fields)),
        DataType::List(item) if item.data_type().is_nested() => {
            let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(value).ok()?;
            let left = Vec::from_iter(items.iter().map(|it| within(it.get(), item.data_type())));
            let texts = Vec::from_iter(left.iter().map(|it| it.as_deref().unwrap_or("null")));
            left.iter().any(Option::is_some).then(|| format!("[{}]", texts.join(",")))
        }
        _ => None,
    }
}
