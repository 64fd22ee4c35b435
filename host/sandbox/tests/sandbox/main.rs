//! The sandbox against real components, all built from source.

// Clippy excuses `#[test]` functions, but not what they call.
#![allow(clippy::unwrap_used)]

mod agreement;
mod bundled;
mod columns;
mod faults;
mod harness;
mod loading;
mod proposals;
mod system;
mod types;
