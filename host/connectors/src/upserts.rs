//! What the sinks that upsert have in common.

use arrow::array::{ArrayRef, RecordBatch};
use wasmhost_core::output::delete_field;

/// The column of `rows` that is not NULL for a delete, if they have one.
pub fn deletes(rows: &RecordBatch) -> Option<&ArrayRef> {
    let place = rows.schema_ref().fields().iter().position(|field| **field == delete_field())?;
    Some(rows.column(place))
}
