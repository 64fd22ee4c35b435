//! Keeps a plugin's latest calls, and repeats them on a new version.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasmhost_core::lock;
use wasmhost_sandbox::{Failure, Instance, Plugin};

use super::sample::Sample;
use crate::recent_share::Share;

/// For each function, a trial ends at the first of these.
const MAX_TRIED_ROWS: usize = 1000;
pub const LONGEST_TRIAL: Duration = Duration::from_secs(1);

/// A version may reject this share of the records that the one before it takes.
pub const TOLERATED_SHARE: f64 = 0.1;

/// For each function, calls before the latest are kept only up to this size.
const MAX_BYTES: usize = 16 << 20;

/// What a trial has shown.
pub enum Verdict {
    Passed,
    /// The running version has handled no record to try it on.
    Untried,
    Refused(String),
}

/// The latest samples of each function of one plugin.
#[derive(Default)]
pub struct Recent {
    functions: Mutex<BTreeMap<String, Window>>,
    /// Whether any call has failed since [`forget_failures`](Self::forget_failures).
    has_failed: AtomicBool,
}

#[derive(Default, Clone)]
struct Window {
    /// The latest first.
    samples: VecDeque<Arc<Sample>>,
    rows: usize,
    bytes: usize,
}

impl Recent {
    pub fn add(&self, function: &str, sample: Arc<Sample>) {
        self.has_failed.fetch_or(!sample.failed.is_empty(), Ordering::Relaxed);
        if sample.rows() == 0 {
            return;
        }
        let mut functions = lock(&self.functions);
        let Window { samples, rows, bytes } = functions.entry(function.into()).or_default();
        (*rows, *bytes) = (*rows + sample.rows(), *bytes + sample.bytes());
        while let Some(oldest) = samples
            .pop_back_if(|oldest| *rows - oldest.rows() >= MAX_TRIED_ROWS || *bytes > MAX_BYTES)
        {
            (*rows, *bytes) = (*rows - oldest.rows(), *bytes - oldest.bytes());
        }
        samples.push_front(sample);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.functions).is_empty()
    }

    /// Whether the running version has shown what it can do, or that it can do nothing.
    pub fn is_telling(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || !self.is_empty()
    }

    pub fn forget_failures(&self) {
        self.has_failed.store(false, Ordering::Relaxed);
    }

    pub fn trial(&self, running: &Plugin, new: &Plugin) -> Verdict {
        // A copy, so that the workers are not held up.
        let functions = lock(&self.functions).clone();
        let mut instances = [running, new].map(|plugin| plugin.offline().instance());
        match functions.iter().find_map(|(name, window)| window.objection(name, &mut instances)) {
            Some(reason) => Verdict::Refused(reason),
            None if functions.is_empty() => Verdict::Untried,
            None => Verdict::Passed,
        }
    }
}

impl Window {
    fn objection(&self, function: &str, [running, new]: &mut [Instance; 2]) -> Option<String> {
        let rows = self.samples.iter().flat_map(|sample| {
            let rows = (0..sample.handled.len()).rev().filter(|row| sample.handled.value(*row));
            rows.map(move |row| (sample, row))
        });
        let began = Instant::now();
        let mut rejected = Share::default();
        let mut rejection = None;
        for (sample, row) in
            rows.take(MAX_TRIED_ROWS).take_while(|_| began.elapsed() < LONGEST_TRIAL)
        {
            match sample.repeat(row, new) {
                None => rejected.all += 1,
                Some(Failure::Offline) => {}
                // The row may date from a version before the running one, or need a later state.
                Some(_) if sample.repeat(row, running).is_some_and(|it| it != Failure::Offline) => {
                }
                Some(Failure::Fault(fault)) => {
                    return Some(format!(
                        "on a record that the running version handles, `{function}` {fault}"
                    ));
                }
                Some(failure) => {
                    rejected = Share { all: rejected.all + 1, bad: rejected.bad + 1 };
                    rejection = rejection.or(Some(failure));
                }
            }
        }
        let failure = rejection.filter(|_| rejected.is_over(TOLERATED_SHARE))?;
        let Share { all, bad } = rejected;
        let share = if bad == all { "all of the".into() } else { format!("{bad} of the {all}") };
        Some(format!("`{function}` rejects {share} records that it was tried on: {failure}"))
    }
}
