//! Named moments of a commit, at which a test can have the process killed.
//!
//! With `WASMHOST_CRASH_AT=committed:2` the process dies, as by `kill -9`, on reaching
//! `committed` for the second time. The points are in every build, so what is tested is what ships.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Signal, getpid, kill_process};

/// The environment variable that arms a failure point.
pub const VARIABLE: &str = "WASMHOST_CRASH_AT";

/// A moment in the stage, commit, publish protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailurePoint {
    /// A sink has been given rows, and has not staged them.
    Written,
    /// One sink has staged its part of the batch.
    Staged,
    /// An object store has the pages of a commit, and its checkpoint does not list them.
    Uploaded,
    /// The checkpoint holds the batch, and nothing of it is visible.
    Committed,
    /// A transaction holds the batch's messages or rows, and has not committed.
    Sent,
    /// An output has been given the batch's mark, and shows none of its rows.
    Marked,
    /// One staged file has become visible.
    Renamed,
    /// One sink has published its part of the batch.
    Published,
    /// The checkpoint knows that the batch is published.
    Recorded,
    /// The checkpoint has a new version of a plugin, which has run no batch yet.
    Swapped,
    /// Some or all of an older checkpoint, or of a plugin's states, has been converted, and none of
    /// that is committed.
    Migrated,
}

impl FailurePoint {
    /// The points that a batch passes, in order.
    pub const OF_A_BATCH: [Self; 8] = [
        Self::Written,
        Self::Staged,
        Self::Committed,
        Self::Sent,
        Self::Marked,
        Self::Renamed,
        Self::Published,
        Self::Recorded,
    ];

    /// Those, and the one of a swap.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::OF_A_BATCH.into_iter().chain([Self::Swapped])
    }

    /// The name that [`VARIABLE`] takes.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Kills the process if this is the moment that it was told to die at.
    pub fn pass(self) {
        static ARMED: LazyLock<Option<(FailurePoint, AtomicU64)>> = LazyLock::new(|| {
            let setting = std::env::var(VARIABLE).ok()?;
            let (name, passes) = setting.split_once(':').unwrap_or((&setting, "1"));
            let point = FailurePoint::all()
                .chain([FailurePoint::Migrated, FailurePoint::Uploaded])
                .find(|it| it.name() == name)?;
            Some((point, AtomicU64::new(passes.parse().ok()?)))
        });
        if let Some((point, passes)) = &*ARMED
            && *point == self
            && passes.fetch_sub(1, Ordering::Relaxed) == 1
        {
            let _ = kill_process(getpid(), Signal::KILL);
            std::process::abort();
        }
    }
}
