//! Where one plugin of a running job stands among its versions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use wasmhost_core::Result;
use wasmhost_core::control::Control;
use wasmhost_sandbox::{Direction, Plugin};
use wasmhost_state::{Commit, Components, Contents, Probation, Release};

use crate::plugins::{Calls, Candidate, Judge, PluginSlot, Regression, ShadowRun};

/// With the running one.
const KEPT_VERSIONS: usize = 5;

/// From the first call of a version.
const PROBATION: Duration = Duration::from_secs(60);

pub struct Standing {
    pub slot: Arc<PluginSlot>,
    /// As the checkpoint has it, but for what has changed since the last commit.
    pub release: Release,
    /// The hash of what its file was last seen to hold.
    pub in_file: String,
    /// A version that waits for records to be tried on.
    pub untried: Option<Candidate>,
    pub shadow: Option<ShadowRun>,
    /// Present during a probation.
    judge: Option<Judge>,
    /// Whether a batch has rejected many records that the version before rejects too.
    has_bad_input: bool,
}

/// How a version comes to take over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    /// It has passed a trial, and is put on probation.
    Swap,
    /// The user has chosen it.
    Promotion,
    /// It ran before, and the running one is dropped.
    Rollback,
}

impl Switch {
    pub fn direction(self) -> Direction {
        if self == Self::Rollback { Direction::Back } else { Direction::Forward }
    }
}

/// Where the releases stand once version `sha256` has taken over.
pub fn switched(release: &Release, sha256: &str, switch: Switch) -> Release {
    let mut kept = release.kept.clone();
    if switch == Switch::Rollback {
        kept.pop();
    }
    kept.retain(|other| other != sha256);
    kept.push(sha256.into());
    kept.drain(..kept.len().saturating_sub(KEPT_VERSIONS));
    Release { kept, probation: (switch == Switch::Swap).then(Probation::default), shadow: None }
}

impl Standing {
    /// Goes on with the probation of the last run, if there is one.
    pub fn new(
        slot: Arc<PluginSlot>,
        release: Release,
        components: Option<&Components>,
        stored: &Contents,
    ) -> Result<Self> {
        let in_file = slot.running().sha256().into();
        let mut standing = Self {
            slot,
            release,
            in_file,
            untried: None,
            shadow: None,
            judge: None,
            has_bad_input: false,
        };
        standing.end_probation_if_due();
        if standing.release.probation.is_some() {
            let previous = standing.previous().and_then(|sha256| components?.get(sha256));
            let previous =
                previous.and_then(|wasm| standing.slot.load_fitting(&wasm, Direction::Back).ok());
            standing.judge = previous.map(|it| standing.judge_by(it, stored)).transpose()?;
        }
        Ok(standing)
    }

    fn judge_by(&self, previous: Plugin, stored: &Contents) -> Result<Judge> {
        let history = stored.histories()?.remove(&self.slot.key).unwrap_or_default();
        Ok(Judge::new(previous, &history))
    }

    /// The hash of the version that a rollback returns to.
    pub fn previous(&self) -> Option<&str> {
        self.release.kept.iter().rev().nth(1).map(String::as_str)
    }

    /// Notes that another version has taken over from `old`.
    pub fn take_over(&mut self, release: Release, old: Plugin, stored: &Contents) -> Result<()> {
        // A version that cannot be gone back to is no use as a judge.
        let is_judged =
            release.probation.is_some() && self.slot.check_fit(&old, Direction::Back).is_ok();
        self.judge = is_judged.then(|| self.judge_by(old, stored)).transpose()?;
        (self.release, self.shadow, self.has_bad_input) = (release, None, false);
        Ok(())
    }

    /// Has a shadow read the same granted files as the running version.
    pub fn follow_files(&mut self, job: &Control) -> Result<()> {
        self.shadow = self.shadow.take().map(|shadow| shadow.follow_files(job)).transpose()?;
        Ok(())
    }

    /// Whether a batch is to end as soon as it rejects many records, so that they stay few.
    pub fn is_wary(&self) -> bool {
        self.judge.is_some() && !self.has_bad_input
    }

    /// Hears the `calls` of a batch, as [`Judge::hear`] does.
    pub fn hear(
        &mut self,
        calls: &BTreeMap<String, Calls>,
        stops_the_job: bool,
    ) -> Option<Regression> {
        let rejects_many = self.slot.rejects_many.swap(false, Ordering::Relaxed);
        if calls.is_empty() {
            return None;
        }
        self.release.probation.as_mut()?.began.get_or_insert_with(SystemTime::now);
        self.has_bad_input |= rejects_many;
        self.judge.take_if(|judge| !judge.follow_files());
        let regression = self.judge.as_mut().and_then(|judge| judge.hear(calls, stops_the_job));
        if regression.is_none() {
            self.end_probation_if_due();
        }
        regression
    }

    /// Gives the version before, if there was a probation to end.
    pub fn end_probation(&mut self) -> Option<Plugin> {
        self.release.probation = None;
        self.judge.take().map(|judge| judge.previous().clone())
    }

    fn end_probation_if_due(&mut self) {
        let began = self.release.probation.and_then(|probation| probation.began);
        if began.is_some_and(|began| began.elapsed().is_ok_and(|time| time >= PROBATION)) {
            self.end_probation();
        }
    }

    /// Stores its release, with what a shadow has counted so far.
    pub fn save(&mut self, commit: &Commit) -> Result<()> {
        if let Some(shadow) = &self.shadow {
            self.release.shadow = Some(shadow.counts());
        }
        commit.set_release(&self.slot.key, &self.release)
    }
}
