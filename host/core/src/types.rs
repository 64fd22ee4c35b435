//! SQL's types as Arrow types.

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};

/// TIMESTAMP: microseconds since 1970, in UTC.
pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

/// TIMESTAMP_NTZ: what a clock shows, in no zone, as microseconds since it showed 1970.
pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The name of the field that holds a MAP's entries in Arrow.
pub(crate) const ENTRIES: &str = "entries";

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
pub fn item(of: &DataType) -> Option<DataType> {
    match of {
        DataType::List(item) => Some(item.data_type().clone()),
        _ => map_parts(of).map(|(key, value)| DataType::Struct(pair_fields(key, value))),
    }
}

/// `ARRAY<item>`.
pub fn array(item: &DataType) -> DataType {
    DataType::new_list(item.clone(), true)
}

/// Whether the type is DATE, TIMESTAMP or TIMESTAMP_NTZ.
pub fn is_time(of: &DataType) -> bool {
    matches!(of, DataType::Date32 | DataType::Timestamp(..))
}

/// Whether the type is an INTERVAL, of months or of days and less.
pub fn is_interval(of: &DataType) -> bool {
    matches!(of, DataType::Duration(_) | DataType::Interval(_))
}

/// Whether the type `of`, or any type within it, passes `test`.
pub fn has(of: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(of)
        || match of {
            DataType::Struct(fields) => fields.iter().any(|field| has(field.data_type(), test)),
            _ => item(of).is_some_and(|item| has(&item, test)),
        }
}

/// The names of types, with commas between them.
pub fn listed<'a>(of: impl IntoIterator<Item = &'a DataType>) -> String {
    of.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// The fields of a map's entry, within the map.
pub(crate) fn entry_fields(key: &DataType, value: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), false), Field::new("value", value.clone(), true)].into()
}

/// The fields of a map's entry as a STRUCT of its own, in which the key too can be NULL.
pub fn pair_fields(key: &DataType, value: &DataType) -> Fields {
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
        &TIMESTAMP_NTZ => "TIMESTAMP_NTZ".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::Duration(TimeUnit::Second) => "INTERVAL DAY".into(),
        DataType::Duration(TimeUnit::Microsecond) => "INTERVAL DAY TO SECOND".into(),
        DataType::Duration(_) => "INTERVAL".into(),
        DataType::Interval(IntervalUnit::YearMonth) => "INTERVAL YEAR TO MONTH".into(),
        DataType::Interval(IntervalUnit::MonthDayNano) => "INTERVAL".into(),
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
