//! The streaming operators: what a worker does to the rows of a chunk.

pub mod aggregate;
pub mod frame;
pub mod join;
mod key_set;
mod packed;
pub mod pipeline;
pub mod stateful;
