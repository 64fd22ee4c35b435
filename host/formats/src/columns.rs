//! The names of columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use foldhash::HashMap;
use wasmhost_core::declaration::Declaration;
use wasmhost_core::types;

/// STRING columns of these names.
pub fn strings(names: impl IntoIterator<Item = String>) -> SchemaRef {
    let fields = names.into_iter().map(|name| Field::new(name, DataType::Utf8, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Whether two names of columns are the same one.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The index of the first of `fields` that has this name, in any letter case.
pub fn place_of(fields: &[FieldRef], name: &str) -> Option<usize> {
    fields.iter().position(|field| same_name(field.name(), name))
}

/// The indices of the columns of a primary key, in ascending order.
pub fn primary_key(declared: &Declaration) -> Vec<usize> {
    let columns = declared.columns.iter().flat_map(|it| it.fields()).enumerate();
    let is_in_key = |name: &str| declared.primary_key.iter().any(|it| same_name(&it.text, name));
    columns.filter(|(_, column)| is_in_key(column.name())).map(|(at, _)| at).collect()
}

/// Where each of `names` stands among them.
pub fn places_by(names: impl Iterator<Item = String>) -> HashMap<String, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::default();
    names.enumerate().for_each(|(place, name)| places.entry(name).or_default().push(place));
    places
}

pub fn describe(field: &Field) -> String {
    format!("column `{}` is {}", field.name(), types::name(field.data_type()))
}

/// So many `bytes` of rows, or more if each of many `columns` would then get only a few values.
pub fn scaled_to(columns: usize, bytes: usize) -> usize {
    bytes.max(columns.min(4096) * 2048)
}
