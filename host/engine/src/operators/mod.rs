//! The streaming operators: what a worker does to the rows of a chunk.

pub mod aggregate;
pub mod distinct;
pub mod frame;
pub mod join;
mod key_set;
pub mod moment;
pub mod pipeline;
pub mod sort;
pub mod stateful;
pub mod totals;
mod union;
