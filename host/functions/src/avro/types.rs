//! The SQL type of a schema, and a schema for a SQL type.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde_json::{Value, json};
use wasmhost_core::types;

use super::schema::{Id, Kind, Logical, Schema, Type};
use crate::wire::{MAX_DEPTH, MAX_FIELDS, check_name};

/// What Spark calls the record of a row.
pub const USUAL_NAME: &str = "topLevelRecord";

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

    /// One that holds values of the type `of`. Its outermost record has this `name`.
    pub fn for_type(of: &DataType, name: &str, style: &Style) -> Result<Self, String> {
        let root = style.plain(of, name)?;
        let root = if *style == Style::Evolving { root } else { style.nullable(root) };
        Self::parse(&root.to_string(), &[])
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

/// How a schema is made for a SQL type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Style {
    /// Each field is NULL by default, so that columns can come and go.
    Evolving,
    /// As Spark makes it for the columns of a stream.
    Spark,
    /// As Spark makes it for a constant.
    SparkNotNull,
    /// As Spark makes it for a value that is put together on the spot, and so is never NULL: with the
    /// style of each field of a STRUCT, or that of the elements.
    SparkBuilt(Vec<Self>),
}

impl Style {
    /// The schema of the field or the elements `at` this place in a value of this style.
    fn part(&self, at: usize, of: &DataType, name: &str) -> Result<Value, String> {
        let own = match self {
            Self::SparkBuilt(parts) => parts.get(at).unwrap_or(&Self::Spark),
            _ => self,
        };
        own.plain(of, name).map(|it| own.nullable(it))
    }

    /// `name` is the full name that it gets, if it needs one.
    fn plain(&self, of: &DataType, name: &str) -> Result<Value, String> {
        let logical = |kind: &str, name: &str| json!({"type": kind, "logicalType": name});
        Ok(match of {
            DataType::Null => "null".into(),
            DataType::Boolean => "boolean".into(),
            DataType::Int8 | DataType::Int16 | DataType::Int32 => "int".into(),
            DataType::Int64 => "long".into(),
            DataType::Float32 => "float".into(),
            DataType::Float64 => "double".into(),
            DataType::Utf8 => "string".into(),
            DataType::Binary => "bytes".into(),
            DataType::Date32 => logical("int", "date"),
            DataType::Timestamp(_, Some(_)) => logical("long", "timestamp-micros"),
            DataType::Timestamp(_, None) => logical("long", "local-timestamp-micros"),
            DataType::Decimal128(precision, scale) => {
                let mut decimal = logical("bytes", "decimal");
                (decimal["precision"], decimal["scale"]) = ((*precision).into(), (*scale).into());
                if *self != Self::Evolving {
                    let size = (10_u128.pow((*precision).into()).ilog2() + 2).div_ceil(8);
                    (decimal["type"], decimal["size"]) = ("fixed".into(), size.into());
                    decimal["name"] = name.into();
                }
                decimal
            }
            DataType::List(item) => {
                json!({"type": "array", "items": self.part(0, item.data_type(), name)?})
            }
            _ if let Some((DataType::Utf8, value)) = types::map_parts(of) => {
                json!({"type": "map", "values": self.part(0, value, name)?})
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().enumerate().map(|(at, field)| {
                    // Some names, such as `string`, are not allowed for a type.
                    let own = format!("{name}.{}_", check_name(field.name())?);
                    let of = self.part(at, field.data_type(), &own)?;
                    Ok(match self {
                        Self::Evolving => {
                            json!({"name": field.name(), "type": of, "default": null})
                        }
                        _ => json!({"name": field.name(), "type": of}),
                    })
                });
                let fields = fields.collect::<Result<Vec<_>, String>>()?;
                let (namespace, name) = name.rsplit_once('.').unwrap_or(("", name));
                let mut record = json!({"type": "record", "name": name, "fields": fields});
                if !namespace.is_empty() {
                    record["namespace"] = namespace.into();
                }
                record
            }
            _ => return Err(format!("Avro has no type for {}", types::name(of))),
        })
    }

    fn nullable(&self, plain: Value) -> Value {
        match self {
            Self::Evolving if plain != "null" => json!(["null", plain]),
            Self::Spark if plain != "null" => json!([plain, "null"]),
            _ => plain,
        }
    }
}
