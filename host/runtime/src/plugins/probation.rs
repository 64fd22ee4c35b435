//! Judges a version that has just taken over, by whether the one before it takes what it rejects.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use wasmhost_core::versions::{Cost, History};
use wasmhost_sandbox::{Failure, Instance, Plugin};

use super::granted::with_current_files;
use super::instances::Calls;
use super::trial::{LONGEST_TRIAL, TOLERATED_SHARE};
use crate::recent_share::{RecentShare, Share};

/// Of the rows that a function rejects in a batch, so many are given to the version before.
const MAX_REPEATED_ROWS: usize = 100;

/// Fewer than this may be chance, in a slow stream.
const MIN_REGRESSIONS: u64 = 5;

pub struct Judge {
    previous: Plugin,
    /// Of that version. It calls no service unless it is granted `trialCalls`.
    instance: Instance,
    /// What each function has cost in that version.
    usual: BTreeMap<String, Cost>,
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
    /// The `history` of the plugin says how the `previous` version has done.
    pub fn new(previous: Plugin, history: &History) -> Self {
        let mut ran = history.versions.iter().rev();
        let usual = ran.find(|it| it.sha256 == previous.sha256()).map(|it| it.functions.clone());
        let instance = previous.offline().instance();
        Self { previous, instance, usual: usual.unwrap_or_default(), recent: HashMap::new() }
    }

    pub fn previous(&self) -> &Plugin {
        &self.previous
    }

    /// Gives the version before the files that the running one has now. Says whether it can start on
    /// them, and so could take over again.
    pub fn follow_files(&mut self) -> bool {
        let Some(previous) = with_current_files(&self.previous) else { return false };
        if previous.snapshot() != self.previous.snapshot() {
            self.instance = previous.offline().instance();
            self.previous = previous;
        }
        true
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
                     version {:.12} is likely to take",
                    self.previous.sha256()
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
        let (mut repeated, mut taken, mut unknown) = (0, 0, 0);
        for (sample, row) in failed.step_by(step).take_while(|_| began.elapsed() < LONGEST_TRIAL) {
            repeated += 1;
            match sample.repeat_in_order(row, &mut self.instance) {
                None => taken += 1,
                Some(Failure::Offline) => unknown += 1,
                Some(_) => {}
            }
        }
        let Share { all, bad } = calls.rejected;
        let scaled = |count: u64| (bad * count).checked_div(repeated).unwrap_or(0);
        // Where it would need a service, it is taken to reject as large a share as it used to.
        let usual = self.usual.get(function).copied().unwrap_or_default();
        let expected = (all * usual.rejected).div_ceil(usual.calls.max(1));
        scaled(taken) + scaled(unknown).saturating_sub(expected)
    }
}
