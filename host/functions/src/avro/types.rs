//! The SQL type of a schema.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use wasmhost_core::types;

use super::schema::{Id, Kind, Logical, Schema, Type};
use crate::wire::{MAX_DEPTH, MAX_FIELDS};

/// What the fields of the struct for a union are called, before their numbers.
const MEMBER: &str = "member";

/// The number of the union's member that a field stands for.
pub(super) fn member_number(field: &Field) -> Option<usize> {
    field.name().to_lowercase().strip_prefix(MEMBER)?.parse().ok()
}

impl Schema {
    /// The type that Spark gives its values. A record may be within itself `recursion` times in all,
    /// and is left out below that.
    pub fn sql_type(&self, recursion: Option<usize>) -> Result<DataType, String> {
        let mut walk = Walk { recursion, within: Vec::new(), fields: 0 };
        walk.any(self.root())?.ok_or("it has no field that a column could hold".into())
    }

    /// The fields of a record, or else one column `value`.
    pub fn columns(&self) -> Result<Fields, String> {
        Ok(match self.sql_type(None)? {
            DataType::Struct(fields) => fields,
            other => vec![Field::new("value", other, true)].into(),
        })
    }
}

struct Walk {
    recursion: Option<usize>,
    within: Vec<Id>,
    fields: usize,
}

impl Walk {
    fn any(&mut self, of: Type) -> Result<Option<DataType>, String> {
        self.fields += 1;
        if self.fields > MAX_FIELDS || self.within.len() > MAX_DEPTH {
            return Err("it has too many fields, or is nested too deeply".into());
        }
        self.within.push(of.id);
        let found = self.nested(of);
        self.within.pop();
        found
    }

    fn nested(&mut self, of: Type) -> Result<Option<DataType>, String> {
        let fields: Vec<_> = match of.kind() {
            Kind::Array(item) => return Ok(self.any(of.at(*item))?.map(|it| types::array(&it))),
            Kind::Map(value) => {
                return Ok(self.any(of.at(*value))?.map(|it| types::map(&DataType::Utf8, &it)));
            }
            Kind::Union(_) => match &of.members()[..] {
                [] => return Ok(Some(DataType::Null)),
                [only] => return self.any(*only),
                [a, b] if let Some(wider) = wider(a.kind(), b.kind()) => return Ok(Some(wider)),
                all => all.iter().zip(0..).map(|(it, at)| (format!("{MEMBER}{at}"), *it)).collect(),
            },
            Kind::Record(fields) => {
                let times = self.within.iter().filter(|id| **id == of.id).count();
                match self.recursion {
                    None if times > 1 => return Err(format!("`{}` is within itself", of.name)),
                    Some(max) if times > max => return Ok(None),
                    _ => fields.iter().map(|it| (it.name.clone(), of.at(it.of))).collect(),
                }
            }
            _ => return Ok(Some(plain_type(of))),
        };
        let mut typed = Vec::new();
        for (name, of) in fields {
            typed.extend(self.any(of)?.map(|of| Field::new(name, of, true)));
        }
        Ok((!typed.is_empty()).then(|| DataType::Struct(typed.into())))
    }
}

fn wider(a: &Kind, b: &Kind) -> Option<DataType> {
    match (a, b) {
        (Kind::Int, Kind::Long) | (Kind::Long, Kind::Int) => Some(DataType::Int64),
        (Kind::Float, Kind::Double) | (Kind::Double, Kind::Float) => Some(DataType::Float64),
        _ => None,
    }
}

/// That of a type with no other within it.
pub(super) fn plain_type(of: Type) -> DataType {
    match (of.logical, of.kind()) {
        (Some(Logical::Decimal { precision, scale }), _) => DataType::Decimal128(precision, scale),
        (Some(Logical::Date), _) => DataType::Date32,
        (Some(Logical::Timestamp { unit, is_local }), _) if unit != TimeUnit::Nanosecond => {
            timestamp(is_local)
        }
        (Some(Logical::BigDecimal | Logical::Uuid), _) => DataType::Utf8,
        (_, Kind::String | Kind::Enum(_)) => DataType::Utf8,
        (_, Kind::Boolean) => DataType::Boolean,
        (_, Kind::Int) => DataType::Int32,
        (_, Kind::Long) => DataType::Int64,
        (_, Kind::Float) => DataType::Float32,
        (_, Kind::Double) => DataType::Float64,
        (_, Kind::Bytes | Kind::Fixed(_)) => DataType::Binary,
        _ => DataType::Null,
    }
}

pub(super) fn timestamp(is_local: bool) -> DataType {
    if is_local { types::TIMESTAMP_NTZ } else { types::timestamp() }
}
