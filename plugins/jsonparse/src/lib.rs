//! Takes values out of JSON documents.
//!
//! Both functions read the whole document, so a malformed one is an error even if the value asked
//! for comes before the damage.

mod scan;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;

use wasmhost_sdk::udf;

pub use crate::scan::Error;
use crate::scan::Key;
use crate::value::Value;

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
pub fn json_fields(json: &str) -> Result<Vec<Field<'_>>, Error> {
    let mut fields = Vec::new();
    let document = scan::document(json, |key, value| {
        if let Key::Name(name) = key {
            fields.push(Field { name: name.text(), value: value.to_sql() });
        }
    })?;
    if document.is_object() { Ok(fields) } else { Err(Error::NotAnObject) }
}

/// The value at `path`, which is a key or a path such as `a.b[0]`.
///
/// A string gives its text, `null` or a missing value gives `None`, and anything else gives its
/// JSON as written.
#[udf]
pub fn jsonparse<'a>(json: &'a str, path: &str) -> Result<Option<Cow<'a, str>>, Error> {
    let (mut json, mut path) = (json, path);
    loop {
        match first_step(json, path)? {
            None => return Ok(None),
            Some((value, "")) => return Ok(value.to_sql()),
            Some((value, rest)) => {
                (json, path) = (value.json(), rest.strip_prefix('.').unwrap_or(rest));
            }
        }
    }
}

/// The child of `json` that `path` starts with, and the rest of the path.
///
/// The longest key wins, so that keys with dots can be reached. Of equal keys the last one wins.
#[inline]
fn first_step<'a, 'p>(json: &'a str, path: &'p str) -> Result<Option<(Value<'a>, &'p str)>, Error> {
    let mut best: Option<(Value, &str)> = None;
    let subscript = subscript(path);
    scan::document(json, |key, value| {
        let rest = match key {
            Key::Name(name) => name.strip_from(path),
            Key::Index(index) => subscript.and_then(|(at, rest)| (at == index).then_some(rest)),
        };
        if let Some(rest) = rest
            && matches!(rest.as_bytes().first(), None | Some(b'.' | b'['))
            && best.is_none_or(|(_, shortest)| rest.len() <= shortest.len())
        {
            best = Some((value, rest));
        }
    })?;
    Ok(best)
}

/// Splits a path that starts like `[3]` into the index and the rest.
#[inline]
fn subscript(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}
