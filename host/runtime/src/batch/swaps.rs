//! Switches to another version of a plugin, between two batches.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::versions::Shadow;
use wasmhost_core::{Error, Result, lock};
use wasmhost_sql::plan::Plan;
use wasmhost_state::Checkpoint;

use super::Batches;
use super::feed::Work;
use super::migration::{migrate, migrate_at_start};
use super::standing::{Standing, Switch, switched};
use crate::plugins::{
    Candidate, HELD_BACK, Instances, Look, NOT_PINNED, PluginSlot, Plugins, Refusal, ShadowRun,
    Starting, Swap, Verdict, Watched,
};
use crate::settings::Settings;

pub struct Swaps {
    pub slots: Vec<Arc<PluginSlot>>,
    /// One for each of those.
    pub standings: Vec<Standing>,
    swap: Swap,
}

impl Swaps {
    /// Has the checkpoint keep the versions that the run begins with.
    pub fn start(
        plan: &Plan,
        plugins: &Plugins,
        Settings { swap, start, .. }: &Settings,
        checkpoint: &mut Checkpoint,
    ) -> Result<Self> {
        let swap = *swap;
        let components = checkpoint.components();
        let mut standings = Vec::new();
        let commit = checkpoint.begin()?;
        migrate_at_start(plan, &plugins.slots(), start.rebuilt(), &commit)?;
        for Starting { slot, running, other } in &plugins.0 {
            if let Some(components) =
                components.as_ref().filter(|it| it.get(running.sha256()).is_none())
            {
                components.keep(components.draft(running)?, running.sha256())?;
            }
            let mut release = commit.release(&slot.key)?;
            if release.kept.is_empty() {
                release.kept.extend(commit.last_version(&slot.key)?);
            }
            if release.kept.last().is_none_or(|last| last != running.sha256()) {
                release = switched(&release, running.sha256(), Switch::Promotion);
            }
            if swap == Swap::Manual {
                release.probation = None;
            }
            let in_file = other.as_ref().unwrap_or(running).sha256();
            release.shadow.take_if(|shadow| shadow.sha256 != in_file);
            commit.set_release(&slot.key, &release)?;
            commit.set_plugin_version(&slot.key, running.sha256())?;
            if slot.file.pin.is_none() {
                commit.pardon_plugin_versions(&slot.key, NOT_PINNED, None)?;
            }
            commit.pardon_plugin_versions(&slot.key, HELD_BACK, Some(in_file))?;
            let refusals = commit.refusals(&slot.key)?.into_iter();
            let lasting = refusals.filter(|(_, reason)| reason != HELD_BACK);
            *lock(&slot.refused) = lasting.map(|(sha256, _)| sha256).collect();
            let mut standing = Standing::new(slot.clone(), release, components.as_ref(), &commit)?;
            standing.in_file = in_file.into();
            standings.push(standing);
        }
        commit.finish()?;
        let swaps = Self { slots: plugins.slots(), standings, swap };
        components.iter().try_for_each(|components| components.retain(&swaps.kept()))?;
        Ok(swaps)
    }

    pub fn awaits_records(&self) -> bool {
        self.standings.iter().any(|standing| standing.untried.is_some())
    }

    /// The plugins whose standing is as `wanted`.
    pub fn slots_that(&self, wanted: fn(&Standing) -> bool) -> Vec<Arc<PluginSlot>> {
        self.standings.iter().filter(|it| wanted(it)).map(|it| it.slot.clone()).collect()
    }

    /// The plugins that have a version waiting.
    pub fn waiting(&self) -> Vec<Arc<PluginSlot>> {
        self.slots_that(|standing| standing.untried.is_some())
    }

    /// The hashes of all versions whose bytes the checkpoint is to have.
    fn kept(&self) -> Vec<String> {
        self.standings.iter().flat_map(|standing| standing.release.kept.clone()).collect()
    }
}

impl Batches<'_> {
    /// Deals with the files that held another version at the start, and gives a watch on each.
    pub fn examine_files(&mut self, plugins: Plugins) -> Result<Vec<Watched>> {
        let mut all = Vec::new();
        for (index, Starting { slot, running, other }) in plugins.0.into_iter().enumerate() {
            let mut watched =
                Watched::new(slot.clone(), self.checkpoint.components(), self.swaps.swap);
            match other {
                Some(wasm) if self.checkpoint.refusals(&slot.key)?.contains_key(wasm.sha256()) => {
                    info!(
                        "plugin {} runs version {:.12} from the checkpoint, and not its file; \
                         `wasmhost status` says why, and `wasmhost plugin promote` takes the file",
                        slot.file.name,
                        running.sha256()
                    );
                    watched.pass_over(&wasm);
                }
                Some(wasm) => {
                    if let Look::Examined(version) = watched.examine(&wasm, Duration::ZERO) {
                        self.consider(index, version)?;
                    }
                }
                None => {}
            }
            all.push(watched);
        }
        self.save_releases().map(|()| all)
    }

    /// Acts on what the file of the `index`th plugin was found to hold.
    pub fn consider(&mut self, index: usize, version: Result<Candidate, Refusal>) -> Result<()> {
        let sha256 = version.as_ref().map_or_else(|it| &*it.sha256, |it| it.plugin.sha256());
        let counts = self.swaps.standings[index].release.shadow.take();
        let counts = counts.filter(|counts| counts.sha256 == sha256);
        self.note_file(index, sha256)?;
        match version {
            Ok(candidate) => self.admit(index, candidate, counts)?,
            Err(refusal) => self.refuse(index, refusal)?,
        }
        self.save_releases()
    }

    /// Forgets all that waited for the file of the `index`th plugin to change.
    pub(super) fn note_file(&mut self, index: usize, sha256: &str) -> Result<()> {
        let standing = &mut self.swaps.standings[index];
        (standing.in_file, standing.untried, standing.shadow) = (sha256.into(), None, None);
        let commit = self.checkpoint.begin()?;
        commit.pardon_plugin_versions(&standing.slot.key, HELD_BACK, Some(sha256))?;
        commit.finish()
    }

    /// It may have `counts` as a shadow from an earlier run.
    fn admit(&mut self, index: usize, candidate: Candidate, counts: Option<Shadow>) -> Result<()> {
        let standing = &mut self.swaps.standings[index];
        let (slot, sha256) = (&standing.slot, candidate.plugin.sha256());
        let name = &slot.file.name;
        if sha256 == slot.running().sha256() {
            return Ok(());
        }
        if self.swaps.swap == Swap::Manual {
            info!(
                "plugin {name}: version {sha256:.12} runs in the shadow; `wasmhost status` shows \
                 how it differs, and `wasmhost plugin promote` lets it take over"
            );
            let counts = counts.unwrap_or(Shadow { sha256: sha256.into(), ..Shadow::default() });
            standing.shadow = Some(ShadowRun::start(slot, candidate.plugin, counts, self.control)?);
        } else if candidate.is_tried {
            self.swap(index, candidate)?;
        } else {
            info!("plugin {name}: version {sha256:.12} will be tried on the next records");
            slot.recent.forget_failures();
            standing.untried = Some(candidate);
        }
        Ok(())
    }

    /// Decides on the versions that were waiting, as far as the timers that a drain will fire allow.
    /// The running version may be the one that fails them, and a timer cannot be retried.
    pub(super) fn swap_before_drain(&mut self) -> Result<()> {
        if !self.swaps.awaits_records() {
            return Ok(());
        }
        self.rehearse(None)?;
        self.swap_on_trial(&[])
    }

    /// Decides on the versions that were waiting, as far as the records so far and the `next`
    /// allow.
    pub fn swap_on_trial(&mut self, next: &[Work]) -> Result<()> {
        if self.swaps.waiting().iter().any(|slot| slot.recent.is_empty()) {
            next.iter().try_for_each(|work| self.rehearse(Some(work)))?;
        }
        for index in 0..self.swaps.slots.len() {
            if !self.swaps.slots[index].recent.is_telling() {
                continue;
            }
            let Some(candidate) = self.swaps.standings[index].untried.take() else { continue };
            match self.swaps.slots[index].try_out(&candidate.plugin) {
                Verdict::Refused(reason) => self
                    .refuse(index, Refusal { sha256: candidate.plugin.sha256().into(), reason })?,
                // If the running version fails on all that it is given, no other can do worse.
                Verdict::Passed | Verdict::Untried => self.swap(index, candidate)?,
            }
        }
        Ok(())
    }

    fn swap(&mut self, index: usize, candidate: Candidate) -> Result<()> {
        let sha256 = candidate.plugin.sha256().into();
        match self.switch(index, candidate, Switch::Swap, None)? {
            Ok(()) => Ok(()),
            Err(reason) => self.refuse(index, Refusal { sha256, reason }),
        }
    }

    /// Lets a version of the `index`th plugin take over, or says why it cannot. The same commit
    /// refuses the version that is `left`.
    pub(super) fn switch(
        &mut self,
        index: usize,
        Candidate { plugin, draft, .. }: Candidate,
        switch: Switch,
        left: Option<&Refusal>,
    ) -> Result<Result<(), String>> {
        let slot = self.swaps.slots[index].clone();
        let sha256 = plugin.sha256().to_owned();
        let old = slot.running();
        slot.set_running(plugin);
        if let Err(reason) = self.follow(index)? {
            slot.set_running(old);
            return Ok(Err(reason));
        }

        let components = self.checkpoint.components();
        let batch = self.checkpoint.next_batch()?;
        let commit = self.checkpoint.begin()?;
        if let Err(reason) =
            migrate(self.plan.queries.iter(), index, &slot.running(), switch.direction(), &commit)?
        {
            drop(commit);
            slot.set_running(old);
            self.follow(index)?.map_err(Error::Failed)?;
            return Ok(Err(reason));
        }
        for worker in &mut self.workers {
            worker.plugins.renew(index);
        }
        if let Some((components, draft)) = components.as_ref().zip(draft) {
            components.keep(draft, &sha256)?;
        }
        let release = switched(&self.swaps.standings[index].release, &sha256, switch);
        commit.set_plugin_version(&slot.key, &sha256)?;
        commit.set_release(&slot.key, &release)?;
        if let Some(Refusal { sha256, reason }) = left {
            commit.refuse_plugin_version(&slot.key, sha256, reason)?;
        }
        commit.finish()?;
        FailurePoint::Swapped.pass();
        lock(&slot.refused).remove(&sha256);
        let plugin = &slot.file.name;
        info!(
            plugin,
            sha256, batch, "plugin {plugin}: version {sha256:.12} runs from batch {batch}"
        );

        let were_kept = self.swaps.kept();
        self.swaps.standings[index].take_over(release, old, &self.checkpoint)?;
        let kept = self.swaps.kept();
        for dropped in were_kept.iter().filter(|sha256| !kept.contains(sha256)) {
            components.iter().try_for_each(|components| components.remove(dropped))?;
        }
        self.report_versions().map(Ok)
    }

    /// Brings the rest of the job in line with a new version of the `index`th plugin, if it can be.
    pub(super) fn follow(&mut self, index: usize) -> Result<Result<(), String>> {
        let slots = &self.swaps.slots;
        let new = self.swaps.slots[index].running();
        for other in
            slots.iter().enumerate().filter(|(at, _)| *at != index).map(|(_, it)| it.running())
        {
            if let Some(twin) = new.functions().iter().find(|it| other.function(&it.name).is_some())
            {
                return Ok(Err(format!(
                    "plugin {} has a function `{}` too",
                    other.name(),
                    twin.name
                )));
            }
        }
        self.tables.rebuild(index, &mut Instances::new(slots), &self.checkpoint)
    }

    fn refuse(&mut self, index: usize, Refusal { sha256, reason }: Refusal) -> Result<()> {
        let slot = &self.swaps.slots[index];
        if !lock(&slot.refused).insert(sha256.clone()) {
            return Ok(());
        }
        let commit = self.checkpoint.begin()?;
        commit.refuse_plugin_version(&slot.key, &sha256, &reason)?;
        commit.finish()?;
        warn!(
            plugin = slot.file.name,
            sha256,
            "plugin {}: refused version {sha256:.12}, and {:.12} goes on: {}",
            slot.file.name,
            slot.running().sha256(),
            reason.replace(char::is_control, " ")
        );
        self.report_versions()
    }
}
