//! What follows a swap: the account of each version, its rollback, and promotion by hand.

use std::collections::BTreeMap;

use tracing::warn;
use wasmhost_core::{Error, Result, lock};
use wasmhost_sandbox::{Direction, Plugin};
use wasmhost_state::Commit;

use super::Batches;
use super::standing::{Standing, Switch};
use super::swaps::Swaps;
use super::tally::Tally;
use super::worker::Worker;
use crate::output::rejections::RejectionLimit;
use crate::plugins::{Calls, Candidate, HELD_BACK, Refusal};

/// What one plugin has done in a batch.
pub struct Account {
    /// For each function, by name.
    pub calls: BTreeMap<String, Calls>,
    /// Why its version is to be rolled back, if it is.
    regression: Option<String>,
}

impl Swaps {
    /// Takes the account of each plugin from the `workers`, and notes it in `commit`. What a version
    /// is to be rolled back for is excused in `tally`, so that the job goes on past the `limit`.
    pub fn settle(
        &mut self,
        workers: &mut [Worker],
        tally: &mut Tally,
        limit: &RejectionLimit,
        commit: &Commit,
    ) -> Result<Vec<Account>> {
        let stops_the_job = limit.is_passed_by(tally.share_rejected());
        let mut accounts = Vec::new();
        for (index, standing) in self.standings.iter_mut().enumerate() {
            let mut calls = BTreeMap::<_, Calls>::new();
            let each =
                workers.iter_mut().flat_map(|it| std::mem::take(&mut it.plugins.calls[index]));
            each.for_each(|(function, more)| calls.entry(function).or_default().absorb(more));
            let regression = standing.hear(&calls, stops_the_job);
            tally.excused += regression.as_ref().map_or(0, |regression| regression.rows);
            standing.save(commit)?;
            for (function, calls) in &calls {
                commit.add_cost(&standing.slot.key, function, calls.cost)?;
            }
            accounts.push(Account { calls, regression: regression.map(|it| it.reason) });
        }
        Ok(accounts)
    }

    /// Adds the way back to an error of too many rejections. A probation does not see those of a later
    /// step, which a new version's results may cause.
    pub fn suspect_probation(&self, error: Error) -> Error {
        match (error, self.standings.iter().find(|it| it.release.probation.is_some())) {
            (Error::Failed(message), Some(Standing { slot, .. })) => Error::Failed(format!(
                "{message}. Plugin {} has just been swapped, which `wasmhost plugin rollback` undoes",
                slot.file.name
            )),
            (error, _) => error,
        }
    }
}

impl Batches<'_> {
    /// Acts on the `accounts` of a batch that is committed.
    pub(super) fn review(&mut self, accounts: Vec<Account>) -> Result<()> {
        self.report_accounts(&accounts);
        for (index, account) in accounts.into_iter().enumerate() {
            let Some(reason) = account.regression else { continue };
            let Some(previous) = self.swaps.standings[index].end_probation() else { continue };
            let slot = self.swaps.slots[index].clone();
            let (plugin, sha256) = (&slot.file.name, slot.running().sha256().to_owned());
            let left = Refusal { sha256, reason: format!("it was rolled back: {reason}") };
            let sha256 = &left.sha256;
            match self.switch(index, kept(previous), Switch::Rollback, Some(&left))? {
                Ok(()) => {
                    lock(&slot.refused).insert(sha256.clone());
                    warn!(
                        plugin,
                        sha256,
                        "plugin {plugin}: rolled back version {sha256:.12}: {reason}; \
                         `wasmhost retry` brings them back"
                    );
                }
                Err(cause) => warn!(
                    plugin,
                    sha256,
                    "plugin {plugin}: version {sha256:.12} goes on, although {reason}. \
                     That version cannot take over: {cause}"
                ),
            }
        }
        Ok(())
    }

    /// Returns the `index`th plugin to its version before, or says why it cannot. What its file holds
    /// now is held back.
    pub fn roll_back(&mut self, index: usize) -> Result<Result<(), String>> {
        let standing = &self.swaps.standings[index];
        let Some(previous) = standing.previous().map(str::to_owned) else {
            return Ok(Err("the checkpoint keeps no version before the running one".into()));
        };
        let cannot = |reason| format!("version {previous:.12} cannot take over again: {reason}");
        let wasm = self.checkpoint.components().and_then(|components| components.get(&previous));
        let wasm = wasm.ok_or("its copy in the checkpoint is gone or damaged".into());
        let plugin = match wasm.and_then(|wasm| standing.slot.load_fitting(&wasm, Direction::Back))
        {
            Ok(plugin) => plugin,
            Err(reason) => return Ok(Err(cannot(reason))),
        };
        let in_file = standing.in_file.clone();
        let is_held = in_file != previous && !lock(&standing.slot.refused).contains(&in_file);
        let left = is_held.then(|| Refusal { sha256: in_file, reason: HELD_BACK.into() });
        let switched = self.switch(index, kept(plugin), Switch::Rollback, left.as_ref())?;
        Ok(switched.map(|()| self.swaps.standings[index].untried = None).map_err(cannot))
    }

    /// Lets what the file of the `index`th plugin holds take over without a trial, or says why it
    /// cannot.
    pub fn promote(&mut self, index: usize) -> Result<Result<(), String>> {
        let slot = self.swaps.slots[index].clone();
        let wasm = match slot.file.provider.read() {
            Ok(wasm) => wasm,
            Err(cause) => return Ok(Err(format!("its file cannot be read: {cause}"))),
        };
        if wasm.sha256() == slot.running().sha256() {
            self.swaps.standings[index].end_probation();
            return self.save_releases().map(Ok);
        }
        let cannot = |reason| format!("version {:.12} cannot take over: {reason}", wasm.sha256());
        let plugin = match slot.load_fitting(&wasm, Direction::Forward) {
            Ok(plugin) => plugin,
            Err(reason) => return Ok(Err(cannot(reason))),
        };
        let draft = self.checkpoint.components().map(|it| it.draft(&wasm)).transpose()?;
        let candidate = Candidate { plugin, is_tried: false, draft };
        match self.switch(index, candidate, Switch::Promotion, None)? {
            Ok(()) => self.note_file(index, wasm.sha256()).map(Ok),
            Err(reason) => Ok(Err(cannot(reason))),
        }
    }

    /// Lets the shadows catch up, as the run ends.
    pub fn finish_shadows(&mut self) -> Result<()> {
        self.swaps.standings.iter().filter_map(|it| it.shadow.as_ref()).for_each(|it| it.finish());
        self.save_releases()
    }

    pub(super) fn save_releases(&mut self) -> Result<()> {
        let commit = self.checkpoint.begin()?;
        self.swaps.standings.iter_mut().try_for_each(|standing| standing.save(&commit))?;
        commit.finish()?;
        self.report_versions()
    }
}

/// A version whose bytes the checkpoint has already.
fn kept(plugin: Plugin) -> Candidate {
    Candidate { plugin, is_tried: true, draft: None }
}
