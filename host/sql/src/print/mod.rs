//! A plan as text: its `outline` for people, and its `spark` for Spark.

mod outline;
mod spark;

pub use outline::{Outline, Way};
pub use spark::{Translation, not_on_spark, type_name};
