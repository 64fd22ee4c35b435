//! The streaming operators: what a worker does to the rows of a chunk.

pub mod aggregate;
pub mod buffer;
pub mod changes;
pub mod clock;
pub mod context;
pub mod distinct;
pub mod join;
pub mod lookup;
pub mod pipeline;
mod sessions;
pub mod sort;
pub mod stateful;
pub mod stream_join;
mod union;

/// How many stored rows or groups go through the rest of a query at a time.
const PAGE: usize = 4096;
