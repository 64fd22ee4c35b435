//! The columns that connectors and the planner must agree on.

use arrow::datatypes::{DataType, Field, Fields, Schema};

use crate::declaration::Kind;
use crate::types;

/// The name of the column that tells where a record came from. `*` leaves it out.
pub const METADATA: &str = "_metadata";

/// The last column of a source of files whose declaration
/// [wants it](crate::declaration::Declaration::wants_metadata).
pub fn metadata_field() -> Field {
    let parts = ["file_path", "file_name"].map(|name| Field::new(name, DataType::Utf8, true));
    Field::new_struct(METADATA, parts.to_vec(), true)
}

/// The same for a source of messages whose declared columns are read from their values.
pub fn message_metadata_field() -> Field {
    Field::new_struct(METADATA, message_fields(), true)
}

/// The parts of a message besides its value, as Spark has them.
pub fn message_fields() -> Fields {
    let parts = [
        ("key", DataType::Binary),
        ("topic", DataType::Utf8),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        ("timestamp", types::timestamp()),
        ("headers", DataType::new_list(DataType::Struct(header_fields()), true)),
    ];
    parts.into_iter().map(|(name, of)| Field::new(name, of, true)).collect()
}

/// The parts of one header of a message.
pub fn header_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]
        .into()
}

/// The columns that a changelog format gives for the `declared` ones: [`edits_schema`] for a table,
/// and [`changes_schema`] for a source.
pub fn changelog_schema(kind: Kind, declared: &Schema) -> Schema {
    if kind == Kind::Table { edits_schema(declared) } else { changes_schema(declared) }
}

/// The columns of a source of database changes: a row as it was, and as it is now. Either is NULL
/// if there is none.
pub fn changes_schema(declared: &Schema) -> Schema {
    let row = |name| Field::new_struct(name, declared.fields().clone(), true);
    Schema::new(vec![row("before"), row("after")])
}

/// The columns of the changes to a live table.
///
/// | Column | Holds |
/// |---|---|
/// | `before` | The key of a row to take away. |
/// | `after` | A row to put in. |
/// | `_kept` | If `after` is not whole, a byte for each column: 1 if it keeps its old value. |
/// | `_truncates` | Whether all rows go. |
/// | `_order` | A number that is larger for a later change, if that is known. |
pub fn edits_schema(declared: &Schema) -> Schema {
    let more = [
        ("_kept", DataType::Binary),
        ("_truncates", DataType::Boolean),
        ("_order", DataType::Decimal128(38, 0)),
    ];
    let more = more.map(|(name, of)| Field::new(name, of, true).into());
    Schema::new([&changes_schema(declared).fields()[..], &more].concat())
}
