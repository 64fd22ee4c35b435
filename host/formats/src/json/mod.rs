//! JSON: an object for each row.

mod members;
mod read;
mod rescue;
mod scalars;
pub mod size;
mod write;

pub use members::Entries;
pub use read::{Parser, check_keys, explain, from_json, from_objects};
pub use write::{Writer, to_json, to_json_texts};
