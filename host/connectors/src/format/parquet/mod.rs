//! Parquet.
//!
//! A [`Reader`] decodes a file's pages in order, a few rows at a time. Their `chunk` then gives
//! them the declared `types`, on any worker.

mod chunk;
mod depth;
mod footer;
mod read;
mod types;
mod write;

pub use footer::Footer;
pub use read::Reader;
pub use write::{Writer, check, draft};
