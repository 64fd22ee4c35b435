//! A schema for a SQL type.

use arrow::datatypes::DataType;
use serde_json::{Value, json};
use wasmhost_core::types;

use super::schema::Schema;
use crate::wire::check_name;

/// What Spark calls the record of a row.
pub const USUAL_NAME: &str = "topLevelRecord";

impl Schema {
    /// One that holds values of the type `of`. Its outermost record has this `name`.
    pub fn for_type(of: &DataType, name: &str, style: &Style) -> Result<Self, String> {
        let root = style.plain(of, name)?;
        let root = if *style == Style::Evolving { root } else { style.nullable(root) };
        Self::parse(&root.to_string(), &[])
    }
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
