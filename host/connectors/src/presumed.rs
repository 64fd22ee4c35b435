//! What stands in for the parts of a job that have mistakes, so that the rest can be checked.

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use wasmhost_core::declaration::{Declaration, OutputMode};
use wasmhost_core::output::Output;

use crate::{KAFKA, STATSD};

/// The columns of a source or a table that could not be made, if its declaration alone tells them.
pub fn presumed_columns(declared: &Declaration) -> Option<SchemaRef> {
    declared.columns.clone().filter(|_| !declared.is_changelog() && !declared.wants_metadata)
}

/// For a sink that no sound query writes, columns that it would take, so that its options can be
/// checked all the same.
pub fn presumed_output(sink: &Declaration) -> Output {
    let partitions = sink.options.iter().filter(|it| it.key.key() == "partitionby");
    let names = partitions.flat_map(|it| it.value.text.split(',')).map(str::trim).chain(["value"]);
    let names = names.chain((sink.connector.key() == KAFKA).then_some("topic"));
    let of = if sink.connector.key() == STATSD { DataType::Int64 } else { DataType::Utf8 };
    let fields: Vec<_> = names.map(|name| Field::new(name, of.clone(), true)).collect();
    Output {
        declaration: sink.clone(),
        is_key: vec![false; fields.len()],
        schema: Schema::new(fields).into(),
        mode: sink.mode.unwrap_or(OutputMode::Append),
        mixed_column: None,
    }
}
