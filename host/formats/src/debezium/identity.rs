//! Guesses at how much of a deleted row an event really tells.
//!
//! PostgreSQL logs only the columns of a table's replica identity. Debezium makes up the others:
//! NULL if the column allows that, and otherwise its default or the zero of its type.

use super::event::Image;
use super::values::is_unavailable;
use crate::columns::same_name;

const ZEROS: [&str; 12] = [
    "0",
    "0.0",
    "false",
    "[]",
    r#""""#,
    r#""{}""#,
    r#""AA==""#,
    r#"{"scale":0,"value":"AA=="}"#,
    r#""1970-01-01Z""#,
    r#""1970-01-01T00:00:00Z""#,
    r#""1970-01-01T00:00:00.000000Z""#,
    r#""00000000-0000-0000-0000-000000000000""#,
];

pub fn is_zero(json: &str) -> bool {
    ZEROS.contains(&json)
}

/// The JSON of a column of a deleted row, unless Debezium may have made it up.
pub fn told<'a>(row: &Image<'a>, column: &str) -> Option<&'a str> {
    let value = row.value(column)?;
    let is_default = row.schema_of(column).is_some_and(|it| it.is_default(value));
    (!is_zero(value) && !is_default && !is_unavailable(value)).then_some(value)
}

/// Whether a deleted row looks as it does under the default replica identity, which tells only the
/// key. If the `key` of its message is not known, or may be made up too, it is taken to be one
/// column, or up to half of them.
pub fn tells_only_key(row: &Image, key: Option<Image>) -> bool {
    let width = row.values.len();
    match key.filter(|key| told_columns(key).next().is_some()) {
        Some(key) => key.values.len() < width && told_columns(row).all(|name| key.has(name)),
        None => width > 1 && told_columns(row).count() <= width / 2,
    }
}

/// Whether a deleted row looks as it does under `REPLICA IDENTITY USING INDEX`, which tells other
/// columns in place of some of `key`.
pub fn hides_key(row: &Image, key: &[&str]) -> bool {
    let is_in_key = |name: &str| key.iter().any(|it| same_name(it, name));
    key.iter().any(|name| told(row, name).is_none()) && !told_columns(row).all(is_in_key)
}

fn told_columns<'a>(row: &'a Image) -> impl Iterator<Item = &'a str> {
    row.values.iter().map(|(name, _)| name.as_str()).filter(|name| told(row, name).is_some())
}
