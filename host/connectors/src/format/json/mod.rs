//! JSON: an object for each row.

mod members;
mod read;
mod write;

pub use read::{Parser, check_keys, from_json};
pub use write::{notation, to_json, values, write};
