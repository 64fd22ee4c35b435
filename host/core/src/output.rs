//! What a sink is told of the rows that it will be given.

use std::collections::HashMap;
use std::ops::Range;

use arrow::datatypes::{DataType, Field, SchemaRef};

use crate::declaration::{Declaration, OutputMode};

/// The connector of the sink that a bare `SELECT` gets.
pub const STANDARD_OUTPUT: &str = "stdout";

/// The last column of a query that has a key, whose sink is keyed, and that has no column `key`: that
/// key as text.
pub const GROUP_KEY: &str = "(group)";

/// The name of the column that says what kind of change a row is.
pub const CHANGE_TYPE: &str = "_change_type";

/// The column that follows a query's own in update mode, if a row can cease to be. It is `delete` in
/// such a row, which has only its key, and NULL in all others.
pub fn delete_field() -> Field {
    // The mark tells it from a query's own column of that name.
    Field::new(CHANGE_TYPE, DataType::Utf8, true)
        .with_metadata(HashMap::from([("deletes".to_owned(), String::new())]))
}

/// Whether a column is one that the query does not have.
pub fn is_added(field: &Field) -> bool {
    field.name() == GROUP_KEY || *field == delete_field()
}

/// A sink, and what it will be given.
#[derive(Debug, Clone)]
pub struct Output {
    /// The sink as it was declared.
    pub declaration: Declaration,
    /// The columns of its rows.
    pub schema: SchemaRef,
    /// For each of them, whether it is part of a row's key, or depends on that alone.
    pub is_key: Vec<bool>,
    /// The places of columns that tell its rows apart, if those are known.
    pub key: Option<Vec<usize>>,
    /// Which rows each batch gives it.
    pub mode: OutputMode,
    /// For a sink that prints, the rows that it is to print. The job ends after the last.
    pub limit: Option<Range<usize>>,
    /// A column that has another type in a later query than in the first, if there is one.
    pub mixed_column: Option<String>,
}
