//! JSON, as Spark's functions read it and as Spark writes it.

mod write;

pub use write::{Notation, object, value};
