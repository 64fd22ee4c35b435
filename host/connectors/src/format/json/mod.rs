//! JSON: an object for each row.

mod read;
mod write;

pub use read::{framing, read};
pub use write::{values, write};
