//! Switches to another version of a plugin, between two batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::batches::Batches;
use super::feed::Work;
use super::lock;
use super::states::BatchStates;
use super::turnstile::Turnstile;
use super::worker::Worker;
use crate::Result;
use crate::checkpoint::Checkpoint;
use crate::failure_point::FailurePoint;
use crate::plugins::{
    Candidate, Instances, LONGEST_TRIAL, Look, MOST_TRIED_ROWS, Plugins, Refusal, Slot, Starting,
    Verdict, Watched,
};

pub struct Swaps {
    pub slots: Vec<Arc<Slot>>,
    /// For each plugin, a version that waits for records to be tried on.
    untried: Vec<Option<Candidate>>,
}

impl Swaps {
    /// Has the checkpoint keep the versions that the run begins with.
    pub fn start(plugins: &Plugins, checkpoint: &mut Checkpoint) -> Result<Self> {
        let (components, mut hashes) = (checkpoint.components(), Vec::new());
        let commit = checkpoint.begin()?;
        for Starting { slot, running, .. } in &plugins.0 {
            if let Some(components) =
                components.as_ref().filter(|it| it.get(running.sha256()).is_none())
            {
                components.keep(components.draft(running)?, running.sha256())?;
            }
            commit.set_plugin_version(&slot.key, running.sha256())?;
            hashes.push(running.sha256().to_owned());
        }
        commit.finish()?;
        components.iter().try_for_each(|components| components.retain(&hashes))?;
        Ok(Self { slots: plugins.slots(), untried: plugins.0.iter().map(|_| None).collect() })
    }

    pub fn awaits_records(&self) -> bool {
        self.untried.iter().any(Option::is_some)
    }
}

impl Batches<'_> {
    /// Deals with the files that held another version at the start, and gives a watch on each.
    pub fn examine_files(&mut self, plugins: Plugins) -> Result<Vec<Watched>> {
        let mut all = Vec::new();
        for (index, Starting { slot, running, other }) in plugins.0.into_iter().enumerate() {
            *lock(&slot.refused) = self.checkpoint.refused_hashes(&slot.key)?;
            let mut watched = Watched::new(slot.clone(), self.checkpoint.components());
            match other.map(|wasm| watched.examine(&wasm, Duration::ZERO)) {
                Some(Look::Examined(version)) => self.consider(index, version)?,
                Some(_) => info!(
                    "plugin {} runs version {:.12} from the checkpoint, and not its file; \
                     `wasmhost status` says why",
                    slot.file.name,
                    running.sha256()
                ),
                None => {}
            }
            all.push(watched);
        }
        Ok(all)
    }

    /// Acts on what the file of the `index`th plugin was found to hold.
    pub fn consider(&mut self, index: usize, version: Result<Candidate, Refusal>) -> Result<()> {
        let candidate = match version {
            Ok(candidate) => candidate,
            Err(refusal) => return self.refuse(index, refusal),
        };
        self.swaps.untried[index] = None;
        let slot = &self.swaps.slots[index];
        if candidate.plugin.sha256() == slot.running().sha256() {
            return Ok(());
        }
        if candidate.is_tried {
            return self.swap(index, candidate);
        }
        let (name, sha256) = (&slot.file.name, candidate.plugin.sha256());
        info!("plugin {name}: version {sha256:.12} will be tried on the next records");
        self.swaps.untried[index] = Some(candidate);
        Ok(())
    }

    /// Decides on the versions that were waiting for records, now that the `next` ones are here.
    pub fn swap_on_trial(&mut self, next: &[Work]) -> Result<()> {
        let mut waiting = self.swaps.slots.iter().zip(&self.swaps.untried);
        if waiting.any(|(slot, untried)| untried.is_some() && slot.recent.is_empty()) {
            next.iter().try_for_each(|work| self.rehearse(work))?;
        }
        for index in 0..self.swaps.slots.len() {
            let Some(candidate) = self.swaps.untried[index].take() else { continue };
            match self.swaps.slots[index].try_out(&candidate.plugin) {
                Verdict::Refused(reason) => self
                    .refuse(index, Refusal { sha256: candidate.plugin.sha256().into(), reason })?,
                // If the running version handles none of these records, no other can do worse.
                Verdict::Passed | Verdict::Untried => self.swap(index, candidate)?,
            }
        }
        Ok(())
    }

    /// Takes the first records of a chunk through the running versions, for a trial to repeat
    /// their calls. Nothing else comes of it. It starts small, since any of them may hang.
    fn rehearse(&mut self, work: &Work) -> Result<()> {
        let (decoded, began) = (work.chunk.decode()?, Instant::now());
        let mut worker = Worker::new(self.plan, &self.swaps.slots);
        let mut states = BatchStates::new(&mut self.checkpoint);
        let states = Turnstile::new(&mut states);
        let (turn, frame) = (states.ticket(0), decoded.parsed()?);
        let (rows, mut done) = (frame.rows().min(MOST_TRIED_ROWS), 0);
        while done < rows && began.elapsed() < LONGEST_TRIAL {
            let part = frame.slice(done, done.clamp(1, rows - done))?;
            for query in work.queries(self.plan) {
                let lookups = &self.tables.lookups;
                worker.run_query(self.plan, query, &part, lookups, &turn, &mut |_, _| Ok(()))?;
            }
            done += part.rows();
        }
        Ok(())
    }

    fn swap(&mut self, index: usize, Candidate { plugin, draft, .. }: Candidate) -> Result<()> {
        let (slot, sha256) = (self.swaps.slots[index].clone(), plugin.sha256().to_owned());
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
        let (batch, commit) = (self.checkpoint.next_batch()?, self.checkpoint.begin()?);
        commit.set_plugin_version(&slot.key, &sha256)?;
        commit.finish()?;
        FailurePoint::Swapped.pass();
        info!("plugin {}: version {sha256:.12} runs from batch {batch}", slot.file.name);
        components.iter().try_for_each(|components| components.remove(old.sha256()))
    }

    /// Brings the rest of the job in line with a new version of the `index`th plugin, if it can be.
    fn follow(&mut self, index: usize) -> Result<Result<(), String>> {
        let (slots, new) = (&self.swaps.slots, self.swaps.slots[index].running());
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
        self.tables.rebuild(index, &mut Instances::new(slots))
    }

    fn refuse(&mut self, index: usize, Refusal { sha256, reason }: Refusal) -> Result<()> {
        let (slot, commit) = (&self.swaps.slots[index], self.checkpoint.begin()?);
        commit.refuse_plugin_version(&slot.key, &sha256, &reason)?;
        commit.finish()?;
        lock(&slot.refused).insert(sha256.clone());
        warn!(
            "plugin {}: refused version {sha256:.12}, and {:.12} goes on: {}. \
             A restart with --force-plugins would run it",
            slot.file.name,
            slot.running().sha256(),
            reason.replace(char::is_control, " ")
        );
        Ok(())
    }
}
