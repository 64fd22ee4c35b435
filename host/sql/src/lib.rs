//! From the text of a job to its plan. Whatever cannot be run is refused here, and nothing is run.
//!
//! 1. [`job`] parses the text into declarations and queries.
//! 2. `bind` resolves each query's names and types, and writes it down as a graph, just as it stands.
//! 3. `rules` rewrite that graph, so that it computes no more than it must.
//! 4. The result is a [`plan`], which is plain data.
//! 5. `print` puts a plan in words for `check`, and in Spark's SQL for `--master`.

mod bind;
mod condition;
pub mod job;
pub mod plan;
mod print;
mod rules;

pub use bind::Ends;
pub use condition::plan_condition;
pub use print::{
    Branch, DistinctView, Node, Outline, Translation, Way, not_on_spark, quoted_name, quoted_text,
    type_name,
};
