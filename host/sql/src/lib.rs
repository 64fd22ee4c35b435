//! From the text of a job to its plan.

pub mod job;
