//! The columns that connectors and the planner must agree on.

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::declaration::Declaration;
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

/// The columns of a topic that is read without a format, as Spark has them.
pub fn raw_message_schema(with_headers: bool) -> SchemaRef {
    let mut fields = message_fields().to_vec();
    let headers = fields.pop().filter(|_| with_headers);
    fields.insert(1, Field::new("value", DataType::Binary, true).into());
    fields.push(Field::new("timestampType", DataType::Int32, true).into());
    fields.extend(headers);
    Schema::new(fields).into()
}

/// The parts of one header of a message.
pub fn header_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]
        .into()
}

/// What a changelog format gives for the `columns` of `declared`: [`edits_schema`] if that has a
/// primary key, and otherwise [`changes_schema`].
pub fn changelog_schema(declared: &Declaration, columns: &Schema) -> Schema {
    if declared.primary_key.is_empty() { changes_schema(columns) } else { edits_schema(columns) }
}

/// The columns of the changes to rows that have no primary key.
///
/// | Column | Holds |
/// |---|---|
/// | `before` | The row as it was, if there was one. |
/// | `after` | The row as it is now, if there is one. |
/// | `_event` | Bytes that only a copy of the event shares, if it says its place in the database's log: that place, and a hash of the change. |
pub fn changes_schema(declared: &Schema) -> Schema {
    let event = Field::new("_event", DataType::Binary, true).into();
    Schema::new([&images(declared)[..], &[event]].concat())
}

/// What to do about a delete whose primary key Debezium may have made up.
pub const HIDDEN_KEY: &str = "its `before` seems to hold the columns of another index in place of \
    the primary key; under REPLICA IDENTITY USING INDEX declare that index's columns as the PRIMARY \
    KEY, and otherwise set replicaIdentity = 'full' or 'default'";

/// The columns of the changes to rows that have a primary key.
///
/// | Column | Holds |
/// |---|---|
/// | `before` | The key of a row to take away. |
/// | `after` | A row to put in. |
/// | `_kept` | If `after` is not whole, a byte for each column: 1 if it keeps its old value. A table's delete has it if the key may be made up: the stored row must then equal `before` in each column with a 0. |
/// | `_truncates` | Whether all rows go. |
/// | `_order` | A number that is larger for a later change, if that is known. Compare two with [`Order::is_superseded_by`](super::Order::is_superseded_by). |
pub fn edits_schema(declared: &Schema) -> Schema {
    let more = [
        ("_kept", DataType::Binary),
        ("_truncates", DataType::Boolean),
        ("_order", DataType::Decimal128(38, 0)),
    ];
    let more = more.map(|(name, of)| Field::new(name, of, true).into());
    Schema::new([&images(declared)[..], &more].concat())
}

fn images(declared: &Schema) -> [FieldRef; 2] {
    ["before", "after"].map(|name| Field::new_struct(name, declared.fields().clone(), true).into())
}
