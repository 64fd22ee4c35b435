//! JSON: an object for each row.

mod members;
mod read;
mod write;

pub use members::Entries;
pub use read::{Parser, check_keys, explain, from_json};
pub use write::{notation, to_json, values};
