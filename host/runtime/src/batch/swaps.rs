//! Switches to another version of a plugin, between two batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Result, lock};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::Origin;
use wasmhost_state::Checkpoint;

use super::Batches;
use super::feed::Work;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Page};
use crate::plugins::{
    Candidate, Instances, LONGEST_TRIAL, Look, NOT_PINNED, PluginSlot, Plugins, Refusal, Starting,
    Verdict, Watched,
};

/// Of each page of groups, since any of them may hang too.
const REHEARSED_GROUPS: usize = 16;

pub struct Swaps {
    pub slots: Vec<Arc<PluginSlot>>,
    /// For each plugin, a version that waits for records to be tried on.
    untried: Vec<Option<Candidate>>,
}

impl Swaps {
    /// Has the checkpoint keep the versions that the run begins with.
    pub fn start(plugins: &Plugins, checkpoint: &mut Checkpoint) -> Result<Self> {
        let components = checkpoint.components();
        let mut hashes = Vec::new();
        let commit = checkpoint.begin()?;
        for Starting { slot, running, .. } in &plugins.0 {
            if let Some(components) =
                components.as_ref().filter(|it| it.get(running.sha256()).is_none())
            {
                components.keep(components.draft(running)?, running.sha256())?;
            }
            commit.set_plugin_version(&slot.key, running.sha256())?;
            if slot.file.pin.is_none() {
                commit.pardon_plugin_versions(&slot.key, NOT_PINNED)?;
            }
            hashes.push(running.sha256().to_owned());
        }
        commit.finish()?;
        components.iter().try_for_each(|components| components.retain(&hashes))?;
        Ok(Self { slots: plugins.slots(), untried: plugins.0.iter().map(|_| None).collect() })
    }

    pub fn awaits_records(&self) -> bool {
        self.untried.iter().any(Option::is_some)
    }

    /// The plugins that have a version waiting.
    pub fn waiting(&self) -> Vec<Arc<PluginSlot>> {
        let pairs = self.slots.iter().zip(&self.untried);
        pairs.filter(|(_, untried)| untried.is_some()).map(|(slot, _)| slot.clone()).collect()
    }
}

impl Batches<'_> {
    /// Deals with the files that held another version at the start, and gives a watch on each.
    pub fn examine_files(&mut self, plugins: Plugins) -> Result<Vec<Watched>> {
        let mut all = Vec::new();
        for (index, Starting { slot, running, other }) in plugins.0.into_iter().enumerate() {
            *lock(&slot.refused) = self.checkpoint.refused_hashes(&slot.key)?;
            let mut watched = Watched::new(slot.clone(), self.checkpoint.components());
            if other.as_ref().is_some_and(|wasm| lock(&slot.refused).contains(wasm.sha256())) {
                info!(
                    "plugin {} runs version {:.12} from the checkpoint, and not its file; \
                     `wasmhost status` says why, and --force-plugins would try the file",
                    slot.file.name,
                    running.sha256()
                );
            }
            if let Some(Look::Examined(version)) =
                other.map(|it| watched.examine(&it, Duration::ZERO))
            {
                self.consider(index, version)?;
            }
            all.push(watched);
        }
        self.report_versions().map(|()| all)
    }

    /// Acts on what the file of the `index`th plugin was found to hold.
    pub fn consider(&mut self, index: usize, version: Result<Candidate, Refusal>) -> Result<()> {
        self.swaps.untried[index] = None;
        let candidate = match version {
            Ok(candidate) => candidate,
            Err(refusal) => return self.refuse(index, refusal),
        };
        let slot = &self.swaps.slots[index];
        if candidate.plugin.sha256() == slot.running().sha256() {
            return Ok(());
        }
        if candidate.is_tried {
            return self.swap(index, candidate);
        }
        let (name, sha256) = (&slot.file.name, candidate.plugin.sha256());
        info!("plugin {name}: version {sha256:.12} will be tried on the next records");
        slot.recent.forget_failures();
        self.swaps.untried[index] = Some(candidate);
        Ok(())
    }

    /// Decides on the versions that were waiting, as far as the records so far and the `next`
    /// allow.
    pub fn swap_on_trial(&mut self, next: &[Work]) -> Result<()> {
        if self.swaps.waiting().iter().any(|slot| slot.recent.is_empty()) {
            next.iter().try_for_each(|work| self.rehearse(work))?;
        }
        for index in 0..self.swaps.slots.len() {
            if !self.swaps.slots[index].recent.is_telling() {
                continue;
            }
            let Some(candidate) = self.swaps.untried[index].take() else { continue };
            match self.swaps.slots[index].try_out(&candidate.plugin) {
                Verdict::Refused(reason) => self
                    .refuse(index, Refusal { sha256: candidate.plugin.sha256().into(), reason })?,
                // If the running version fails on all that it is given, no other can do worse.
                Verdict::Passed | Verdict::Untried => self.swap(index, candidate)?,
            }
        }
        Ok(())
    }

    /// Takes the records of a chunk through the running versions, for a trial to repeat
    /// their calls. Nothing else comes of it. It starts small, since any of them may hang.
    fn rehearse(&mut self, work: &Work) -> Result<()> {
        let records = Frame::parsed(&work.chunk.decode()?)?;
        let began = Instant::now();
        // It is never finished.
        let commit = self.checkpoint.begin()?;
        let graphs = self.queries.dry_graphs(&commit)?;
        let graphs = Vec::from_iter(work.queries(self.plan).map(|query| &graphs[query]));
        let plugins = &mut Instances::new(&self.swaps.slots).offline();
        let context = &mut Context::new(plugins, &self.tables.lookups);
        context.moment.batch = commit.next_batch()?;
        let (rows, mut done) = (records.rows(), 0);
        while done < rows && began.elapsed() < LONGEST_TRIAL {
            let part = records.slice(done, done.clamp(1, rows - done))?;
            for graph in &graphs {
                graph.process(Origin::Source(work.source), &part, context, &mut |_, _| Ok(()))?;
            }
            done += part.rows();
        }
        graphs.iter().try_for_each(|graph| {
            graph.end_batch(BatchEnd::PREVIEW, context, &mut |from, page, context| {
                if began.elapsed() < 2 * LONGEST_TRIAL {
                    let first = page.rows.slice(0, page.rows.rows().min(REHEARSED_GROUPS))?;
                    graph.run_from(from, Page { rows: first, ..page }, context, &mut |_, _| {
                        Ok(())
                    })?;
                }
                Ok(())
            })
        })
    }

    fn swap(&mut self, index: usize, Candidate { plugin, draft, .. }: Candidate) -> Result<()> {
        let slot = self.swaps.slots[index].clone();
        let sha256 = plugin.sha256().to_owned();
        let old = slot.running();
        slot.set_running(plugin);
        if let Err(reason) = self.follow(index)? {
            slot.set_running(old);
            return self.refuse(index, Refusal { sha256, reason });
        }
        for worker in &mut self.workers {
            worker.plugins.renew(index);
        }

        let components = self.checkpoint.components();
        if let Some((components, draft)) = components.as_ref().zip(draft) {
            components.keep(draft, &sha256)?;
        }
        let batch = self.checkpoint.next_batch()?;
        let commit = self.checkpoint.begin()?;
        commit.set_plugin_version(&slot.key, &sha256)?;
        commit.finish()?;
        FailurePoint::Swapped.pass();
        let plugin = &slot.file.name;
        info!(
            plugin,
            sha256, batch, "plugin {plugin}: version {sha256:.12} runs from batch {batch}"
        );
        self.report_versions()?;
        components.iter().try_for_each(|components| components.remove(old.sha256()))
    }

    /// Brings the rest of the job in line with a new version of the `index`th plugin, if it can be.
    fn follow(&mut self, index: usize) -> Result<Result<(), String>> {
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
