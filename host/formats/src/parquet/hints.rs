//! What Spark and Arrow note in a footer, where Parquet's own types do not tell what a value means.

use std::collections::HashMap;

use ::parquet::arrow::ARROW_SCHEMA_META_KEY;
use ::parquet::file::metadata::FileMetaData;
use arrow::datatypes::{DataType, Field};
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::footer::guarded;
use super::times::Calendar;

const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";
const SPARK_VERSION: &str = "org.apache.spark.version";
const SPARK_ZONE: &str = "org.apache.spark.timeZone";

/// The notes of one file.
pub struct Notes {
    arrow: Option<Field>,
    spark: Option<Value>,
    /// That of its dates, and of its timestamps in UTC other than INT96.
    pub calendar: Calendar,
    pub int96_calendar: Calendar,
}

/// The types that the notes give one column, or a part of one.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    arrow: Option<&'a Field>,
    spark: Option<&'a Value>,
}

impl Notes {
    pub fn of(file: &FileMetaData) -> Self {
        let note = |key: &str| {
            let found = file.key_value_metadata()?.iter().find(|pair| pair.key == key)?;
            Some(found.value.as_deref().unwrap_or_default())
        };
        // Until 2.4.6 Spark noted its schema, but not its version.
        let is_sparks = note(SPARK_SCHEMA).is_some()
            && file.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"));
        let version = note(SPARK_VERSION).and_then(version).or(is_sparks.then_some([2, 4]));
        let calendar = |gregorian_since: [u32; 2], legacy_key: &str| {
            if version.is_some_and(|it| it < gregorian_since) || note(legacy_key).is_some() {
                Calendar::hybrid(note(SPARK_ZONE))
            } else {
                Calendar::Gregorian
            }
        };
        Self {
            arrow: note(ARROW_SCHEMA_META_KEY).and_then(arrow_row),
            spark: note(SPARK_SCHEMA).and_then(|json| serde_json::from_str(json).ok()),
            calendar: calendar([3, 0], "org.apache.spark.legacyDateTime"),
            int96_calendar: calendar([3, 1], "org.apache.spark.legacyINT96"),
        }
    }

    /// Those of a whole row.
    pub fn hints(&self) -> Hints<'_> {
        Hints { arrow: self.arrow.as_ref(), spark: self.spark.as_ref() }
    }
}

fn version(text: &str) -> Option<[u32; 2]> {
    let mut parts = text.split('.').map(str::parse);
    Some([parts.next()?.ok()?, parts.next()?.ok()?])
}

fn arrow_row(encoded: &str) -> Option<Field> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let schema = guarded(|| try_schema_from_ipc_buffer(&bytes)).ok()?;
    Some(Field::new_struct("", schema.fields().clone(), false))
}

impl<'a> Hints<'a> {
    pub fn arrow_type(self) -> Option<&'a DataType> {
        self.arrow.map(|field| match field.data_type() {
            DataType::Dictionary(_, values) => values,
            DataType::RunEndEncoded(_, values) => values.data_type(),
            plain => plain,
        })
    }

    pub fn arrow_extension(self) -> Option<&'a str> {
        self.arrow?.extension_type_name()
    }

    /// Such as `interval day to second`.
    pub fn spark_type(self) -> Option<&'a str> {
        self.spark?.as_str()
    }

    /// Those of a struct's fields, by name: a program that rewrites a file may drop or reorder its
    /// columns, and keep its notes.
    pub fn fields(self) -> HashMap<&'a str, Self> {
        let mut all = HashMap::<_, Self>::new();
        if let Some(DataType::Struct(fields)) = self.arrow_type() {
            for field in fields {
                all.entry(field.name().as_str()).or_default().arrow = Some(field);
            }
        }
        for field in self.spark.and_then(|it| it["fields"].as_array()).into_iter().flatten() {
            let name = field["name"].as_str().unwrap_or_default();
            all.entry(name).or_default().spark = field.get("type");
        }
        all
    }

    /// Those of a list's items.
    pub fn item(self) -> Self {
        use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
        let arrow = match self.arrow_type() {
            Some(List(item) | LargeList(item) | FixedSizeList(item, _)) => Some(&**item),
            Some(ListView(item) | LargeListView(item)) => Some(&**item),
            _ => None,
        };
        Self { arrow, spark: self.spark.and_then(|it| it.get("elementType")) }
    }

    /// Those of a map's keys, 0, or of its values.
    pub fn entry_part(self, place: usize) -> Self {
        let arrow = match self.arrow_type() {
            Some(DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
                pair.get(place).map(|part| &**part)
            }
            _ => None,
        };
        let name = if place == 0 { "keyType" } else { "valueType" };
        Self { arrow, spark: self.spark.and_then(|it| it.get(name)) }
    }
}
