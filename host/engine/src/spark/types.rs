//! SQL's types as Arrow types, and how Spark reconciles two of them.

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};

use super::cast::convert;
use super::decimal::Digits;
use super::{Bound, Unfit};
use crate::Diagnostic;
use crate::expr::Expr;

/// TIMESTAMP: microseconds since 1970, in UTC.
pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub(super) const ENTRIES: &str = "entries";

/// `MAP<key, value>`.
pub fn map(key: &DataType, value: &DataType) -> DataType {
    let entry = DataType::Struct(entry_fields(key, value));
    DataType::Map(Field::new(ENTRIES, entry, false).into(), false)
}

/// The types of a MAP's keys and values.
pub fn map_parts(of: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entry, _) = of else { return None };
    let DataType::Struct(pair) = entry.data_type() else { return None };
    Some((pair[0].data_type(), pair[1].data_type()))
}

/// The type of an ARRAY's items, or a STRUCT of a MAP's key and value.
pub(crate) fn item(of: &DataType) -> Option<DataType> {
    match of {
        DataType::List(item) => Some(item.data_type().clone()),
        _ => map_parts(of).map(|(key, value)| DataType::Struct(pair_fields(key, value))),
    }
}

/// `ARRAY<item>`.
pub(crate) fn array(item: &DataType) -> DataType {
    DataType::new_list(item.clone(), true)
}

/// Whether it is DATE or TIMESTAMP.
pub(crate) fn is_time(of: &DataType) -> bool {
    matches!(of, DataType::Date32 | DataType::Timestamp(..))
}

pub(crate) fn is_interval(of: &DataType) -> bool {
    matches!(of, DataType::Duration(_) | DataType::Interval(_))
}

/// Whether it, or any type within it, passes `test`.
pub(crate) fn has(of: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(of)
        || match of {
            DataType::Struct(fields) => fields.iter().any(|field| has(field.data_type(), test)),
            _ => item(of).is_some_and(|item| has(&item, test)),
        }
}

/// The names of types, with commas between them.
pub(crate) fn listed<'a>(of: impl IntoIterator<Item = &'a DataType>) -> String {
    of.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// The fields of a map's entry, within the map.
pub(super) fn entry_fields(key: &DataType, value: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), false), Field::new("value", value.clone(), true)].into()
}

/// The same as a STRUCT, all of whose fields can be NULL.
pub(super) fn pair_fields(key: &DataType, value: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), true), Field::new("value", value.clone(), true)].into()
}

/// The name of a type in SQL.
pub fn name(of: &DataType) -> String {
    match of {
        DataType::Null => "NULL".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int8 => "TINYINT".into(),
        DataType::Int16 => "SMALLINT".into(),
        DataType::Int32 => "INT".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::Float32 => "FLOAT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            format!("DECIMAL({precision},{scale})")
        }
        DataType::Utf8 => "STRING".into(),
        DataType::Binary => "BINARY".into(),
        DataType::Date32 => "DATE".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::Duration(TimeUnit::Second) => "INTERVAL DAY".into(),
        DataType::Duration(TimeUnit::Microsecond) => "INTERVAL DAY TO SECOND".into(),
        DataType::Duration(_) => "INTERVAL".into(),
        DataType::Interval(IntervalUnit::YearMonth) => "INTERVAL YEAR TO MONTH".into(),
        DataType::List(item) => format!("ARRAY<{}>", name(item.data_type())),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|f| format!("{}: {}", f.name(), name(f.data_type())));
            format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        _ if let Some((key, value)) = map_parts(of) => {
            format!("MAP<{}, {}>", name(key), name(value))
        }
        other => other.to_string(),
    }
}

pub(crate) fn from_sql(written: &ast::DataType) -> Result<DataType, Diagnostic> {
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
                 DECIMAL(p, s), DATE, TIMESTAMP, BINARY, ARRAY<…>, MAP<…> and STRUCT<…>",
            ));
        }
    })
}

/// The type that values of both `a` and `b` become when they meet.
pub(crate) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Duration, Float64, Int64, List, Null, Struct, Timestamp, Utf8};
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        _ if is_interval(a) || is_interval(b) => return None,
        (Utf8, other) | (other, Utf8) if other.is_integer() => Int64,
        (Utf8, other) | (other, Utf8) if other.is_numeric() => Float64,
        (Utf8, other) | (other, Utf8) if !other.is_nested() => other.clone(),
        (Date32, Timestamp(..)) | (Timestamp(..), Date32) => timestamp(),
        _ if a.is_integer() && b.is_integer() => {
            std::cmp::max_by_key(a, b, |of| of.primitive_width()).clone()
        }
        _ if a.is_numeric() && b.is_numeric() => match (Digits::of(a), Digits::of(b)) {
            (Some(a), Some(b)) => a.wider(b).data_type(),
            _ => Float64,
        },
        (List(a), List(b)) => DataType::new_list(wider(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                let both = wider(a.data_type(), b.data_type())?;
                a.name().eq_ignore_ascii_case(b.name()).then(|| Field::new(a.name(), both, true))
            });
            Struct(fields.collect::<Option<_>>()?)
        }
        _ => {
            let (a, b) = (map_parts(a)?, map_parts(b)?);
            map(&wider(a.0, b.0)?, &wider(a.1, b.1)?)
        }
    })
}

/// False for a string beside a number or a time, which some functions do not reconcile.
pub(super) fn is_like(a: &DataType, b: &DataType) -> bool {
    ![(a, b), (b, a)].iter().any(|(a, b)| **a == DataType::Utf8 && b.is_primitive())
}

/// Converts all of `values` to the one type that can hold each of them.
pub(crate) fn widen(values: Vec<Expr>) -> Bound<(Vec<Expr>, DataType)> {
    // Strings come first, so that the order of the others does not change the outcome.
    let (strings, others): (Vec<_>, Vec<_>) =
        values.iter().map(|value| &value.data_type).partition(|of| **of == DataType::Utf8);
    let common = strings.into_iter().chain(others).try_fold(DataType::Null, |a, b| wider(&a, b));
    let common = common.ok_or(Unfit::Types)?;
    let values = values.into_iter().map(|value| convert(value, &common)).collect::<Bound<_>>()?;
    Ok((values, common))
}

/// Converts a function's argument to the type of its parameter, where Spark does that unasked.
pub(crate) fn coerce(argument: Expr, to: &DataType) -> Bound {
    let from = &argument.data_type;
    let unasked = match (from, to) {
        (DataType::Null, _) => true,
        (DataType::Utf8, other) | (other, DataType::Utf8) => !other.is_nested(),
        _ => {
            from == to
                || from.is_nested()
                || from.is_numeric() && to.is_numeric()
                || is_time(from) && is_time(to)
                || is_interval(from) && is_interval(to)
        }
    };
    if unasked { convert(argument, to) } else { Err(Unfit::Types) }
}

/// The argument, if it is of a type of whole numbers that `widest` holds, or a string.
pub(crate) fn integer(argument: Expr, widest: &DataType) -> Bound {
    let of = &argument.data_type;
    let fits = of.is_integer() && of.primitive_width() <= widest.primitive_width();
    if fits || !of.is_numeric() { coerce(argument, widest) } else { Err(Unfit::Types) }
}

/// The argument as a number. A string or a bare NULL counts as a DOUBLE.
pub(crate) fn numeric(argument: Expr) -> Bound {
    if argument.data_type.is_numeric() {
        Ok(argument)
    } else {
        coerce(argument, &DataType::Float64)
    }
}
