//! JSON, as Spark's functions read it and as Spark writes it.

mod document;
mod path;
mod read;
mod write;

pub(super) use document::Json;
pub(super) use path::Path;
pub(super) use read::Reader;
pub use write::{Notation, object, value};
