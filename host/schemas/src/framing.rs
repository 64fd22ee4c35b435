//! Confluent's wire format: the id of a schema, and for Protobuf the place of a message in it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use wasmhost_core::format::Decoder;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::avro::{long, put_long};
use wasmhost_functions::protobuf::path_of;

use super::Part;
use super::schema::{Language, Schema};

/// The first byte says which of these follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Guid(guid) => write!(f, "{}", uuid::Uuid::from_u128(*guid)),
        }
    }
}

/// Takes the framing off `framed`, and shows `visit` each place on the way to a message of Protobuf.
pub fn take(
    framed: &mut &[u8],
    language: Language,
    mut visit: impl FnMut(usize),
) -> Result<SchemaId, &'static str> {
    let id = take_id(framed).ok_or("it does not begin with the id of a schema")?;
    if language == Language::Protobuf {
        let mut next =
            || long(framed).ok().and_then(|it| it.try_into().ok()).ok_or("its framing is damaged");
        match next()? {
            0 => visit(0),
            count => (0..count).try_for_each(|_| next().map(&mut visit))?,
        }
    }
    Ok(id)
}

fn take_id(framed: &mut &[u8]) -> Option<SchemaId> {
    let (id, rest) = match framed.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaId::Guid(u128::from_be_bytes(*id)), rest)),
        _ => None,
    }?;
    *framed = rest;
    Some(id)
}

/// What goes before each value of a schema that has this id.
pub fn prefix(id: u32, schema: &Schema) -> Vec<u8> {
    let mut prefix = [&[0][..], &id.to_be_bytes()].concat();
    if let Schema::Protobuf(message) = schema {
        let path = Some(path_of(message)).filter(|path| *path != [0]).unwrap_or_default();
        [path.len()]
            .into_iter()
            .chain(path)
            .for_each(|number| put_long(number as i64, &mut prefix));
    }
    prefix
}

/// One part of a message, with the framing that its producer may have put in a header instead.
pub fn with_header<'a>(
    bytes: &'a [u8],
    part: Part,
    headers: &[(String, Option<Vec<u8>>)],
) -> Cow<'a, [u8]> {
    let is_own = |name: &str| {
        name.strip_prefix("__").and_then(|it| it.strip_suffix("_schema_id")) == Some(part.name)
    };
    match headers.iter().rfind(|(name, _)| is_own(name)) {
        Some((_, Some(framing))) => [framing, bytes].concat().into(),
        _ => bytes.into(),
    }
}

/// JSON without its framing, if it has any.
pub fn unframed(mut json: &[u8]) -> &[u8] {
    take_id(&mut json);
    json
}

/// Reads JSON whether it is framed or not. It needs no schema for that.
pub struct Unframed(pub Arc<dyn Decoder>);

impl Decoder for Unframed {
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        keys: &[Option<&[u8]>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let [values, keys] =
            [values, keys].map(|all| Vec::from_iter(all.iter().map(|it| it.map(unframed))));
        self.0.decode(&values, &keys, columns, failures)
    }

    fn split(&self, value: &[u8], max: usize) -> Option<Vec<Range<usize>>> {
        let json = unframed(value);
        let (parts, start) = (self.0.split(json, max)?, value.len() - json.len());
        Some(parts.into_iter().map(|part| start + part.start..start + part.end).collect())
    }
}
