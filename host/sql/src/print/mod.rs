//! A plan as text: its `outline` for people, and its `translation` for Spark.

mod outline;
mod translation;

pub use outline::{Outline, Way};
pub use translation::{Translation, not_on_spark, type_name};
