//! What a sink is told of the rows that it will be given.

use arrow::datatypes::SchemaRef;

use crate::declaration::{Declaration, OutputMode};

/// The connector of the sink that a bare `SELECT` gets.
pub const STANDARD_OUTPUT: &str = "stdout";

/// The last column of an aggregate whose sink is keyed and that has no column `key`: its group's
/// keys as text.
pub const GROUP_KEY: &str = "(group)";

/// A sink, and what it will be given.
#[derive(Debug, Clone)]
pub struct Output {
    /// The sink as it was declared.
    pub declaration: Declaration,
    /// The columns of its rows.
    pub schema: SchemaRef,
    /// For each of them, whether it belongs to a group and depends on none of its totals.
    pub is_key: Vec<bool>,
    /// Which rows each batch gives it.
    pub mode: OutputMode,
    /// A column that has another type in a later query than in the first, if there is one.
    pub mixed_column: Option<String>,
}
