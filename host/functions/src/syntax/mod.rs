//! Spark's grammar and tokens, on top of sqlparser. They are here because functions such as
//! `from_json` read types from text.

pub mod dialect;
pub mod keywords;
pub mod tokens;
pub mod types;

/// Planning and evaluation both recurse through an expression.
pub const MAX_EXPRESSION_DEPTH: usize = 200;
