//! Changing code under a job: swaps, retries, and what `status` and `plugin diff` say of them.

mod diff;
mod folders;
pub mod guests;
mod retry;
pub mod storm;
mod swap;
