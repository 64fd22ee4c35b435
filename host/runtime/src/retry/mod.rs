//! Feeds rejected records through a job again.
//!
//! A retry is made of ordinary batches, whose input is lines of the files in `rejected/`. The
//! commit that holds their rows also holds the removal of those lines, so after any crash a record
//! is either still rejected or has gone through, and never both.

mod feed;
mod files;

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

pub(crate) use feed::Retry;
pub(crate) use files::parts;
pub use files::{Stored, each_stored};
use regex::Regex;
use serde::{Deserialize, Serialize};
use wasmhost_core::Result;

use crate::mailbox;

/// Which rejected records to take, and what to do with them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// Only those whose reason contains this, as it stands or as [`pattern`] gives it.
    pub reason: Option<String>,
    /// Delete them instead.
    pub discard: bool,
}

/// What a retry has done, in lines of `rejected/`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Those that went through.
    pub recovered: u64,
    /// Those that were rejected again.
    pub rejected: u64,
    /// Those that were deleted.
    pub discarded: u64,
    /// Those that were asked for, and cannot be fed in.
    pub left: u64,
}

impl Request {
    /// Whether it asks for a record that was rejected for this reason.
    pub fn asks_for(&self, reason: &str) -> bool {
        self.reason
            .as_ref()
            .is_none_or(|text| reason.contains(text) || pattern(reason).contains(text))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let others = [
            (self.rejected, "rejected again"),
            (self.discarded, "discarded"),
            (self.left, "cannot be retried"),
        ];
        write!(f, "retry: {} recovered", self.recovered)?;
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, how)| write!(f, ", {count} {how}"))
    }
}

/// Has the job that is running on `checkpoint` carry out `request`. `None` if there is none, or
/// if it ends before it has answered.
pub fn hand_over(checkpoint: &Path, request: &Request) -> Result<Option<Outcome>> {
    mailbox::hand_over(checkpoint, request)
}

/// A reason on one line, with `…` for the values and numbers in it, which vary between records.
pub fn pattern(reason: &str) -> String {
    static VALUES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\B'[^']*'\B|"[^"]*"|\b\d[\w.]*"#).expect("the pattern is fixed")
    });
    let line = reason.split_whitespace().collect::<Vec<_>>().join(" ");
    VALUES.replace_all(&line, "…").into_owned()
}
