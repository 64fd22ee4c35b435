//! Types as they are written.

use arrow::datatypes::{DataType, Field};
use sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
use wasmhost_core::Diagnostic;
use wasmhost_core::types::{TIMESTAMP_NTZ, map, timestamp};

use crate::syntax::dialect::Spark;
use crate::syntax::tokens::tokenize;

/// Reads a type, or columns such as `a INT, b STRING` as a STRUCT.
pub fn data_type(text: &str) -> Result<DataType, Diagnostic> {
    let read = |text: &str| {
        let mut parser = Parser::new(&Spark).with_tokens_with_locations(tokenize(text)?);
        let written = parser.parse_data_type()?;
        parser.expect_token(&Token::EOF)?;
        from_sql(&written)
    };
    read(text).or_else(|_| read(&format!("STRUCT<{text} >")))
}

/// The type that the parser has read.
pub fn from_sql(written: &ast::DataType) -> Result<DataType, Diagnostic> {
    use ast::DataType as Sql;
    Ok(match written {
        Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(None) => DataType::Int8,
        Sql::SmallInt(None) => DataType::Int16,
        Sql::Custom(..) if written.to_string().eq_ignore_ascii_case("byte") => DataType::Int8,
        Sql::Custom(..) if written.to_string().eq_ignore_ascii_case("short") => DataType::Int16,
        Sql::Int(None) | Sql::Integer(None) => DataType::Int32,
        Sql::BigInt(None) => DataType::Int64,
        Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::Float32,
        Sql::Double(ExactNumberInfo::None) => DataType::Float64,
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (10, 0),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
                let rule = "DECIMAL(p, s) needs p from 1 to 38, and s from 0 to p";
                return Err(Diagnostic::new(format!("there is no type {written}")).help(rule));
            }
            DataType::Decimal128(precision as u8, scale as i8)
        }
        Sql::String(None) | Sql::Varchar(Some(_)) => DataType::Utf8,
        Sql::Binary(None) => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(None, TimezoneInfo::None) => timestamp(),
        Sql::TimestampNtz(None) | Sql::Timestamp(None, TimezoneInfo::WithoutTimeZone) => {
            TIMESTAMP_NTZ
        }
        Sql::Array(ArrayElemTypeDef::AngleBracket(item)) => {
            DataType::new_list(from_sql(item)?, true)
        }
        Sql::Map(key, value, _) => map(&from_sql(key)?, &from_sql(value)?),
        Sql::Struct(fields, _) if !fields.is_empty() => {
            let fields = fields.iter().map(|field| {
                let name = field.field_name.as_ref();
                let name = name.ok_or_else(|| Diagnostic::new("a STRUCT's field needs a name"))?;
                Ok(Field::new(&name.value, from_sql(&field.field_type)?, true))
            });
            DataType::Struct(fields.collect::<Result<_, Diagnostic>>()?)
        }
        _ => {
            return Err(Diagnostic::unsupported(format!("the type {written}")).help(
                "the types are STRING, BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, \
                 DECIMAL(p, s), DATE, TIMESTAMP, TIMESTAMP_NTZ, BINARY, ARRAY<…>, MAP<…> and \
                 STRUCT<…>",
            ));
        }
    })
}
