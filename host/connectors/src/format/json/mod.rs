//! JSON: an object for each row.

mod read;
mod write;

pub use read::{framing, from_base64, read};
pub use write::write;
