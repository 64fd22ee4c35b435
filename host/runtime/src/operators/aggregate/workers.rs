//! How the groups of all workers come together.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_core::{Result, lock};
use wasmhost_sql::plan;

use super::distinct::{self, Ranks, Seen};
use super::due::Due;
use super::groups::{Finished, Groups};
use super::{Aggregate, slides};
use crate::dataflow::context::Context;

/// A worker with more groups than this adds them to those of all, so that a key is held only once.
const MAX_OWN_BYTES: usize = 4 << 20;

/// One chunk can make any number of groups, as with sliding windows. Beyond this they are stored at once.
const MAX_SHARED_BYTES: usize = 160 << 20;

pub struct Worker {
    pub partial: Mutex<Partial>,
    pub bytes: AtomicUsize,
}

/// What one worker has folded.
pub struct Partial {
    pub groups: Groups,
    /// One for each of the aggregate's sets of distinct values.
    pub seen: Vec<Seen>,
}

impl Partial {
    pub fn new(spec: &plan::Aggregate) -> Result<Self> {
        let seen = spec.distinct.iter().map(|_| Seen::default()).collect();
        Ok(Self { groups: Groups::new(spec)?, seen })
    }
}

impl Aggregate<'_> {
    /// Notes how much a worker holds, and has it share its groups if that is much.
    pub(super) fn settle(
        &self,
        Partial { groups, seen }: &mut Partial,
        context: &mut Context,
    ) -> Result<()> {
        self.watermark.fetch_min(context.watermark, Relaxed);
        // Distinct values know their groups by the worker's own numbers.
        if groups.size() > MAX_OWN_BYTES && seen.is_empty() {
            self.share(std::mem::replace(groups, Groups::new(self.spec)?), context)?;
        }
        let bytes = groups.size() + seen.iter().map(Seen::size).sum::<usize>();
        self.workers[context.worker].bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// Adds the groups of a worker to those of all.
    fn share(&self, groups: Groups, context: &mut Context) -> Result<()> {
        let (spec, groups) = (self.spec, groups.finish()?);
        let mut absorb = |groups| {
            self.shard_bytes.fetch_add(self.shards.absorb(groups, context.worker)?, Relaxed);
            self.spill_if_full(context)
        };
        match spec.slides {
            Some(slides) => {
                slides::repeat(spec, slides, &groups, self.watermark.load(Relaxed), absorb)
            }
            None => absorb(groups),
        }
    }

    fn spill_if_full(&self, context: &mut Context) -> Result<()> {
        let spec = self.spec;
        if spec.has_sessions || !spec.folds.is_empty() || spec.irreversible.is_some() {
            return Ok(());
        }
        let mut has_spilled = lock(&self.has_spilled);
        if self.shard_bytes.load(Relaxed) <= MAX_SHARED_BYTES {
            return Ok(());
        }
        self.shard_bytes.store(0, Relaxed);
        *has_spilled = true;
        let groups = self.shards.finish(&self.pool)?;
        self.store(&groups, false, &mut Due::default(), context, &mut |_, _| Ok(()))
    }

    /// All groups of the batch.
    pub(super) fn gather(&self, has_input: bool, context: &mut Context) -> Result<Finished> {
        let (mut groups, mut seen) =
            (Vec::new(), Vec::from_iter(self.spec.distinct.iter().map(|_| Vec::new())));
        for worker in &self.workers {
            let partial = std::mem::replace(&mut *lock(&worker.partial), Partial::new(self.spec)?);
            worker.bytes.store(0, Relaxed);
            groups.push(partial.groups);
            seen.iter_mut().zip(partial.seen).for_each(|(all, own)| all.push(own));
        }
        if has_input && self.spec.keys.is_empty() {
            // Without GROUP BY there is one group even if no row reaches it.
            groups[0].keys.add(&[]);
        }
        if self.stored.corrections.is_none() && groups.iter().any(|it| !it.keys.is_empty()) {
            self.add_distinct(&mut groups, seen)?;
        }
        groups.into_iter().try_for_each(|groups| self.share(groups, context))?;
        self.shard_bytes.store(0, Relaxed);
        self.shards.finish(&self.pool)
    }

    /// Stores the values that were `seen`, and adds the new ones to the workers' `groups`.
    fn add_distinct(&self, groups: &mut [Groups], seen: Vec<Vec<Seen>>) -> Result<()> {
        if seen.is_empty() {
            return Ok(());
        }
        let ranks = Ranks::of(groups.iter().map(|it| it.keys.keys()), &self.pool);
        let sets = Vec::from_iter(seen.into_iter().zip(&self.stored.distinct));
        let saved =
            self.pool.map(sets, |(seen, store)| distinct::save(&seen, &ranks, store, &self.pool));
        for (set, of_workers) in self.spec.distinct.iter().zip(saved) {
            for (Groups { keys, totals }, fresh) in groups.iter_mut().zip(of_workers?) {
                for (total, input) in set.totals.iter().zip(&fresh.inputs) {
                    totals.0[*total].add(input, &fresh.groups, keys.len());
                }
            }
        }
        Ok(())
    }
}
