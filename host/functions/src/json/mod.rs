//! JSON, as Spark's functions read it and as Spark writes it.

mod document;
mod lines;
mod path;
mod read;
mod write;

pub(super) use document::{Json, Keys, Wanted};
pub use lines::lines;
pub(super) use path::Path;
pub(super) use read::{CORRUPT, Reader};
pub use write::{Notation, value};
