//! Judges a version that has just taken over, by whether the one before it takes what it rejects.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use wasmhost_sandbox::{Instance, Plugin};

use super::instances::Calls;
use super::trial::{LONGEST_TRIAL, TOLERATED_SHARE};
use crate::recent_share::{RecentShare, Share};

/// Of the rows that a function rejects in a batch, so many are given to the version before.
const MAX_REPEATED_ROWS: usize = 100;

/// Fewer than this may be chance, in a slow stream.
const MIN_REGRESSIONS: u64 = 5;

pub struct Judge {
    /// Of the version before.
    previous: Instance,
    /// For each function, the rows that the version before takes, and those that this one does not.
    recent: HashMap<String, RecentShare>,
}

/// Why a version is to be rolled back.
pub struct Regression {
    pub reason: String,
    /// The rows of the batch that it alone has rejected.
    pub rows: u64,
}

impl Judge {
    pub fn new(previous: &Plugin) -> Self {
        Self { previous: previous.instance(), recent: HashMap::new() }
    }

    pub fn previous(&self) -> &Plugin {
        self.previous.plugin()
    }

    /// Hears the `calls` of one batch. If that batch `stops_the_job`, any regression is too many.
    pub fn hear(
        &mut self,
        calls: &BTreeMap<String, Calls>,
        stops_the_job: bool,
    ) -> Option<Regression> {
        let (mut reason, mut rows) = (None, 0);
        for (function, calls) in calls.iter().filter(|(_, calls)| calls.rejected.all > 0) {
            let regressions = self.regressions(function, calls);
            let handled = calls.rejected.all - calls.rejected.bad;
            let batch = Share { all: handled + regressions, bad: regressions };
            let recent = self.recent.entry(function.clone()).or_default();
            let share @ Share { all, bad } = recent.with(batch);
            recent.add(batch);
            let is_many = bad >= MIN_REGRESSIONS && share.is_over(TOLERATED_SHARE);
            if regressions > 0 && (is_many || stops_the_job) {
                reason.get_or_insert(format!(
                    "in its first minute, `{function}` rejected {bad} of {all} records that \
                     version {:.12} takes",
                    self.previous().sha256()
                ));
            }
            rows += regressions;
        }
        reason.map(|reason| Regression { reason, rows })
    }

    /// How many of the rejected rows the version before takes, going by an even sample of them.
    fn regressions(&mut self, function: &str, calls: &Calls) -> u64 {
        let failures = calls.failures.iter();
        let failed =
            failures.flat_map(|sample| sample.failed.iter().map(move |row| (sample, *row)));
        let step = failed.clone().count().div_ceil(MAX_REPEATED_ROWS).max(1);
        let began = Instant::now();
        let (mut repeated, mut taken) = (0, 0);
        for (sample, row) in failed.step_by(step).take_while(|_| began.elapsed() < LONGEST_TRIAL) {
            repeated += 1;
            taken += u64::from(sample.repeat(row, &mut self.previous, function).is_none());
        }
        (calls.rejected.bad * taken).checked_div(repeated).unwrap_or(0)
    }
}
