//! A plan as text: its `outline` for people, and its `spark` for Spark.

mod outline;
mod spark;

pub use outline::{Branch, Node, Outline, Way};
pub use spark::{DistinctView, Translation, not_on_spark, quoted_name, quoted_text, type_name};
