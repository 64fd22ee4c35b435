//! What has become of the versions of a plugin, as the checkpoint and the monitor both tell it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The versions of one plugin.
#[derive(Debug, Default, Clone, Serialize)]
pub struct History {
    /// Those that have run, the oldest first.
    pub versions: Vec<Version>,
    /// Those that were not let run, or were rolled back, the oldest first.
    pub refused: Vec<RefusedVersion>,
    /// The one that waits to be promoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Shadow>,
}

/// A version of a plugin that has run.
#[derive(Debug, Clone, Serialize)]
pub struct Version {
    /// Its hash.
    pub sha256: String,
    /// It ran from this batch up to the next version's.
    pub first_batch: i64,
    /// When it took over, in UTC, if the checkpoint has that.
    pub since: Option<String>,
    /// What each of its functions has cost, by name.
    pub functions: BTreeMap<String, Cost>,
}

/// What the calls of a function have come to.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Cost {
    /// The rows that it was given.
    pub calls: u64,
    /// The rows and groups that it rejected.
    pub rejected: u64,
    /// The time that it took, added up over all workers.
    pub seconds: f64,
}

/// A version of a plugin that was not let run, or was rolled back.
#[derive(Debug, Clone, Serialize)]
pub struct RefusedVersion {
    /// Its hash.
    pub sha256: String,
    /// The first batch that it might have run.
    pub batch: i64,
    /// Why it did not.
    pub reason: String,
}

/// How a version that writes nothing has compared with the running one, on a sample of live calls.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    /// Its hash.
    pub sha256: String,
    /// The calls that both versions have made.
    pub compared: u64,
    /// Those of them with another outcome.
    pub different: u64,
    /// Those of the different ones that only the shadow rejects.
    pub rejected: u64,
    /// The time that the shadow took for them.
    pub seconds: f64,
    /// The time that the running version took for them.
    pub running_seconds: f64,
    /// The first difference. It quotes the call's arguments.
    pub example: Option<String>,
}

impl Version {
    /// That of all its functions.
    pub fn cost(&self) -> Cost {
        let mut all = Cost::default();
        self.functions.values().for_each(|cost| all.absorb(*cost));
        all
    }
}

impl Cost {
    /// Adds the counts of `other`.
    pub fn absorb(&mut self, other: Self) {
        self.calls += other.calls;
        self.rejected += other.rejected;
        self.seconds += other.seconds;
    }
}
