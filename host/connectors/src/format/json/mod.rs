//! JSON: an object for each row.

mod read;
mod write;

pub use read::{framing, from_json, read};
pub use write::{to_json, values, write};
