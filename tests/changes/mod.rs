//! Changing code under a job: swaps, rollbacks, retries, and what `status` and `plugin diff` say of them.

mod diff;
mod folders;
pub mod guests;
mod migration;
mod releases;
mod retry;
pub mod storm;
mod swap;
pub mod tallies;
