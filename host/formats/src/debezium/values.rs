//! Debezium's encodings of values, as the plain JSON that says the same.

use std::borrow::Cow;

use arrow::datatypes::{DataType, Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use wasmhost_core::declaration::{OptionReader, flag, one_of};
use wasmhost_functions::wire::decimals;

use super::event::{Schema, parse};
use super::times::{self, UNITS, Unit};
use crate::columns::same_name;

/// What Debezium writes for a long value that PostgreSQL has left out since it did not change.
const UNAVAILABLE: [&str; 8] = [
    // Text, JSON and XML, and bytes.
    r#""__debezium_unavailable_value""#,
    r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    // An hstore, as JSON and as a map.
    r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    // Arrays of text, of bytes, of UUIDs, and of integers or dates.
    r#"["__debezium_unavailable_value"]"#,
    r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#,
    r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#,
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,\
     108,117,101]",
];

pub fn is_unavailable(json: &str) -> bool {
    // A program that passed the event on may have put spaces in an array or an object.
    let is_nested = json.starts_with(['[', '{']);
    let squeezed = || json.bytes().filter(|byte| !byte.is_ascii_whitespace());
    UNAVAILABLE.iter().any(|it| *it == json || is_nested && squeezed().eq(it.bytes()))
}

const NO_UNIT: &str = "no schema says what its number counts; set timestampUnit = 'microseconds', \
                       'milliseconds' or 'nanoseconds'";

/// What the options say of one column's values, where events do not say it.
#[derive(Debug, Clone, Copy)]
pub struct Hints {
    unit: Option<Unit>,
    is_base64: Option<bool>,
    /// The user has said whether Kafka Connect writes a NULL as its column's default.
    trusts_defaults: bool,
}

impl Hints {
    /// Those of each column.
    pub fn new(columns: &Fields, options: &mut OptionReader) -> Vec<Self> {
        let is_base64 =
            options.get("decimalEncoding", one_of(&[("base64", true), ("string", false)]));
        let unit = options.get("timestampUnit", one_of(&UNITS));
        let trusts_defaults = options.get("replaceNullWithDefault", flag).is_some();
        let mut hints = vec![Self { unit, is_base64, trusts_defaults }; columns.len()];
        let own_units = options.all_under("timestampunit.", |name, unit| {
            let column = columns.iter().position(|column| same_name(column.name(), name));
            Ok((column.ok_or("there is no such column")?, one_of(&UNITS)(unit)?))
        });
        own_units.into_iter().for_each(|(column, unit)| hints[column].unit = Some(unit));
        hints
    }

    /// Refuses a value that Kafka Connect may have written in place of a NULL.
    pub fn check_default(self, json: &str, schema: Option<&Schema>) -> Result<(), String> {
        if self.trusts_defaults || !schema.is_some_and(|it| it.optional && it.is_default(json)) {
            return Ok(());
        }
        Err(format!(
            "{json:.40} is the column's default, which Kafka Connect also writes for NULL; set \
             value.converter.replace.null.with.default=false there and replaceNullWithDefault = \
             false here, or accept such values with replaceNullWithDefault = true"
        ))
    }

    /// A value as a reader of ordinary JSON must see it, to get what was in the database.
    pub fn plain<'a>(
        self,
        json: &'a str,
        schema: Option<&Schema>,
        to: &DataType,
    ) -> Result<Cow<'a, str>, String> {
        let text = json.strip_prefix('"').and_then(|json| json.strip_suffix('"'));
        let name = schema.and_then(|schema| schema.name.as_deref()?.rsplit('.').next());
        let plain = match (to, text, name) {
            _ if json == "null" => return Ok(json.into()),
            (DataType::List(item), None, _) => self.array(json, schema, item)?,
            (_, Some(_), Some("Decimal")) => {
                let scale = schema.and_then(|it| it.parameters.scale.as_ref()?.parse().ok());
                decimal(&parse::<String>(json)?, scale.ok_or("its schema has no usable scale")?)?
            }
            (_, None, Some("VariableScaleDecimal")) => scaled(json)?,
            (_, None, None) if to.is_numeric() && json.starts_with('{') => scaled(json)?,
            (_, Some(_), _) if to.is_numeric() && schema.is_none() => self.number(json, to)?,
            (DataType::Binary, ..) if schema.is_some_and(|it| it.written_as != "bytes") => {
                return Err("it is not bytes; set Debezium's binary.handling.mode=bytes".into());
            }
            (DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8, None, _) => {
                let Ok(count) = json.parse() else { return Ok(json.into()) };
                let Some(unit) = self.unit(count, name, to)? else { return Ok(json.into()) };
                unit.read(count)?
            }
            (DataType::Date32 | DataType::Timestamp(..), Some(text), _) => {
                return Ok(times::rewritten(text, to).map_or(json.into(), Cow::Owned));
            }
            _ => return Ok(json.into()),
        };
        Ok(plain.into())
    }

    fn array(self, json: &str, schema: Option<&Schema>, item: &Field) -> Result<String, String> {
        let (items, schema) =
            (parse::<Vec<&RawValue>>(json)?, schema.and_then(|it| it.items.as_deref()));
        let items = items.iter().map(|it| self.plain(it.get(), schema, item.data_type()));
        Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")))
    }

    /// A number that has come as a string, with no schema. `1234` could be digits or Base64.
    fn number(self, json: &str, to: &DataType) -> Result<String, String> {
        let text: String = parse(json)?;
        let may_be_base64 = text != "Infinity" && BASE64_STANDARD.decode(&text).is_ok();
        match (self.is_base64, to) {
            _ if !may_be_base64 => Ok(json.into()),
            (Some(false), _) => Ok(json.into()),
            (Some(true), DataType::Decimal128(_, scale)) => decimal(&text, *scale),
            _ => Err(format!(
                "the event has no schema to say what '{text:.40}' means; declare the column as \
                 DECIMAL with the database's scale and set decimalEncoding = 'base64', or set \
                 decimalEncoding = 'string' if that is Debezium's decimal.handling.mode"
            )),
        }
    }

    /// What a whole number counts, if it is a time. `name` ends the name of its schema.
    fn unit(self, count: i64, name: Option<&str>, to: &DataType) -> Result<Option<Unit>, String> {
        Ok(Some(match (name, to) {
            (Some("Date"), _) | (None, DataType::Date32) => Unit::Days,
            (Some("Timestamp"), _) => Unit::Milliseconds,
            (Some("MicroTimestamp"), _) => Unit::Microseconds,
            (Some("NanoTimestamp"), _) => Unit::Nanoseconds,
            (_, DataType::Utf8) => return Ok(None),
            (Some(other), _) => return Err(format!("it is a {other:.40}; declare it as BIGINT")),
            (None, _) => self.unit.ok_or(NO_UNIT)?.check(count)?,
        }))
    }
}

/// A NUMERIC without a declared scale, each value of which brings its own.
fn scaled(json: &str) -> Result<String, String> {
    #[derive(Deserialize)]
    #[serde(expecting = "a number")]
    struct Scaled {
        scale: i8,
        value: String,
    }
    let Scaled { scale, value } = parse(json).or(Err("expected a number"))?;
    decimal(&value, scale)
}

fn decimal(base64: &str, scale: i8) -> Result<String, String> {
    decimals::text(&BASE64_STANDARD.decode(base64).or(Err("expected Base64"))?, scale)
}
