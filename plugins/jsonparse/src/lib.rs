//! Takes values out of JSON documents.
//!
//! Both functions read the whole document, so a malformed one is an error even if the value asked
//! for comes before the damage.

mod document;
mod path;
mod scan;
mod stops;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;

use wasmhost_sdk::udf;

pub use crate::document::Document;
pub use crate::scan::Error;
use crate::value::{Child, Kind};

/// One member of an object.
#[derive(Debug, PartialEq)]
pub struct Field<'a> {
    /// Its key.
    pub name: Cow<'a, str>,
    /// Its value, as [`jsonparse`] gives it.
    pub value: Option<Cow<'a, str>>,
}

/// The members of a JSON object, in the order written.
#[udf]
pub fn json_fields<'a>(json: &Document<'a>) -> Result<Vec<Field<'a>>, Error> {
    if json.kind != Kind::Object {
        return Err(Error::NotAnObject);
    }
    let mut fields = Vec::new();
    json.root().each_child(|Child { key, value, .. }, _| {
        let name = key.text(json.json).unwrap_or_default();
        fields.push(Field { name, value: value.text(json.json) });
    })?;
    Ok(fields)
}

/// The value at `path`, which is a key or a path such as `a.b[0]`.
///
/// A string gives its text, `null` or a missing value gives `None`, and anything else gives its
/// JSON as written.
#[udf]
#[inline(always)]
pub fn jsonparse<'a>(json: &Document<'a>, path: &str) -> Result<Option<Cow<'a, str>>, Error> {
    match json.root().member(path) {
        Some(value) => Ok(value.text(json.json)),
        None => path::follow(json.root(), path),
    }
}
