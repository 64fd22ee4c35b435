//! The columns of `binaryFile`, which has a record for each file.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use wasmhost_core::{Diagnostic, Error, Result, types};

use crate::columns::same_name;

/// The columns of `binaryFile`. The first two are the file's, and the others come from its bytes.
pub const FILE_COLUMNS: [&str; 4] = ["path", "modificationTime", LENGTH, CONTENT];
const LENGTH: &str = "length";
const CONTENT: &str = "content";

pub fn schema() -> Schema {
    let types = [DataType::Utf8, types::timestamp(), DataType::Int64, DataType::Binary];
    let fields = FILE_COLUMNS.into_iter().zip(types).map(|(name, of)| Field::new(name, of, true));
    Schema::new(Vec::from_iter(fields))
}

/// Any of its columns may be declared, and any other is for a partition's folder to fill.
pub fn check(declared: &Schema) -> Result<(), Diagnostic> {
    for own in schema().fields() {
        let namesake = declared.fields().iter().find(|it| same_name(it.name(), own.name()));
        if namesake.is_some_and(|it| it.data_type() != own.data_type()) {
            let (name, of) = (own.name(), types::name(own.data_type()));
            return Err(Diagnostic::new(format!("the column `{name}` of binaryFile must be {of}")));
        }
    }
    Ok(())
}

/// What the `contents` of files give each of `fields`.
pub fn columns(contents: &[&[u8]], fields: &Fields) -> Result<Vec<ArrayRef>> {
    let lengths = || contents.iter().map(|content| content.len() as i64);
    if lengths().sum::<i64>() > i32::MAX.into() {
        return Err(Error::Internal("a chunk of files has over 2 GiB".into()));
    }
    let columns = fields.iter().map(|field| match field.name() {
        name if same_name(name, LENGTH) => Arc::new(Int64Array::from_iter_values(lengths())) as _,
        name if same_name(name, CONTENT) => Arc::new(BinaryArray::from_iter_values(contents)) as _,
        _ => new_null_array(field.data_type(), contents.len()),
    });
    Ok(columns.collect())
}
