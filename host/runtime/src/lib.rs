//! Runs a plan in batches that commit exactly once.

mod operators;
pub mod plan;
pub mod plugins;
pub mod retry;
pub mod run;
