//! Moves each query's watermark at the end of a batch.
//!
//! A watermark is the newest time seen, less its delay. But while some split of a source has input
//! that is not read yet, only what that split has shown counts: being behind makes nothing late. A
//! split that is caught up holds nothing back. A query with several watermarks goes by the earliest.

use std::collections::{HashMap, HashSet};

use wasmhost_core::Result;
use wasmhost_core::connector::{Chunk, Split};
use wasmhost_functions::expr::Frame;
use wasmhost_state::{Checkpoint, Commit};

use super::feed::Feed;
use super::worker::{Batch, Worker};
use crate::operators::clock::{NO_WATERMARK, ObservedTime};
use crate::operators::context::Context;
use crate::plan::{Origin, Plan, Query, WatermarkSpec};

/// How many records of a split that is not begun are asked for a time.
const PEEKED_RECORDS: usize = 1024;

/// With more splits than this that are caught up, those are forgotten.
const MAX_SPLITS: usize = 10_000;

/// For each query, the progress of each of its timers.
pub struct Watermarks(Vec<Vec<Progress>>);

struct Progress {
    newest: i64,
    watermark: i64,
    /// The newest time in each split. It is not stored, so after a restart a split must show it
    /// again.
    splits: HashMap<Split, i64>,
    is_changed: bool,
}

impl Watermarks {
    pub fn restore(plan: &Plan, checkpoint: &Checkpoint) -> Result<Self> {
        let restore = |query: &Query, timer: &WatermarkSpec| {
            let stored = checkpoint.watermark(
                query.state_name(),
                &timer.name,
                &plan.sources[timer.source].key(),
            )?;
            let (newest, watermark) = stored.unwrap_or((NO_WATERMARK, NO_WATERMARK));
            Ok(Progress { newest, watermark, splits: HashMap::new(), is_changed: false })
        };
        let all = plan
            .queries
            .iter()
            .map(|query| query.timers.iter().map(|it| restore(query, it)).collect());
        all.collect::<Result<_>>().map(Self)
    }

    /// That of each query.
    pub fn now(&self) -> Vec<i64> {
        self.0
            .iter()
            .map(|timers| timers.iter().map(|it| it.watermark).min().unwrap_or(NO_WATERMARK))
            .collect()
    }

    /// Whether a query that reads both sources has got further in the first.
    pub fn is_ahead(&self, plan: &Plan, first: usize, second: usize) -> bool {
        plan.queries.iter().zip(&self.0).any(|(query, timers)| {
            let of = |source| {
                query
                    .timers
                    .iter()
                    .zip(timers)
                    .filter(|(it, _)| it.source == source)
                    .map(|(_, it)| it.watermark)
                    .min()
            };
            of(first)
                .zip(of(second))
                .is_some_and(|(first, second)| first > second && second > NO_WATERMARK)
        })
    }

    /// Learns where in time the splits begin that are waiting for their turn. Until then they hold
    /// back everything, and a long backlog would close no window.
    pub fn look_ahead(
        &mut self,
        batch: &Batch,
        worker: &mut Worker,
        feed: &dyn Feed,
    ) -> Result<()> {
        for (query, timers) in batch.plan.queries.iter().zip(&mut self.0) {
            for (timer, progress) in query.timers.iter().zip(timers) {
                let mut found = Vec::new();
                feed.peek(
                    timer.source,
                    &|split| !progress.splits.contains_key(&split),
                    &mut |split, chunk| {
                        found
                            .push((split, oldest_time(chunk, split, query, timer, batch, worker)?));
                        Ok(())
                    },
                )?;
                progress.splits.extend(found);
            }
        }
        Ok(())
    }

    /// Takes in what the workers have seen, given what `feed` has still to give.
    pub fn advance(&mut self, plan: &Plan, workers: &mut [Worker], feed: &dyn Feed) {
        for (query, source, ObservedTime { clock, split, newest: micros, .. }) in
            workers.iter_mut().flat_map(|it| it.observations.drain(..))
        {
            let place = plan.queries[query]
                .timers
                .iter()
                .position(|it| (it.clock, it.source) == (clock, source));
            let Some(progress) = place.map(|place| &mut self.0[query][place]) else { continue };
            progress.is_changed |= micros > progress.newest;
            progress.newest = progress.newest.max(micros);
            progress.splits.entry(split).and_modify(|it| *it = micros.max(*it)).or_insert(micros);
        }
        let timers = plan.queries.iter().flat_map(|query| &query.timers);
        for (timer, progress) in timers.zip(self.0.iter_mut().flatten()) {
            let Some(behind) = feed.behind(timer.source) else { continue };
            let shown = behind
                .iter()
                .map(|split| progress.splits.get(split).copied().unwrap_or(NO_WATERMARK));
            let watermark = shown.fold(progress.newest, i64::min).saturating_sub(timer.delay);
            if watermark > progress.watermark {
                (progress.watermark, progress.is_changed) = (watermark, true);
            }
            if progress.splits.len() > MAX_SPLITS + behind.len() {
                let behind = HashSet::<Split>::from_iter(behind);
                progress.splits.retain(|split, _| behind.contains(split));
            }
        }
    }

    pub fn save(&mut self, plan: &Plan, commit: &Commit) -> Result<()> {
        for (query, timers) in plan.queries.iter().zip(&mut self.0) {
            for (timer, progress) in query.timers.iter().zip(timers).filter(|(_, it)| it.is_changed)
            {
                let source = plan.sources[timer.source].key();
                commit.set_watermark(
                    [query.state_name(), &timer.name, &source],
                    progress.newest,
                    progress.watermark,
                )?;
                progress.is_changed = false;
            }
        }
        Ok(())
    }
}

/// The oldest time that `timer` would see among the first records of `chunk`.
fn oldest_time(
    chunk: &dyn Chunk,
    split: Split,
    query: &Query,
    timer: &WatermarkSpec,
    batch: &Batch,
    worker: &mut Worker,
) -> Result<i64> {
    let (records, splits, mut unmatched) =
        (Frame::parsed(&chunk.decode()?)?, [(split, 0)], vec![0; batch.lookups.len()]);
    let first = records.slice(0, records.rows().min(PEEKED_RECORDS))?;
    let mut context = Context::new(&mut worker.plugins, batch.lookups, &mut unmatched);
    context.splits = &splits;
    let mut inputs = query.inputs.iter().filter(|it| it.origin == Origin::Source(timer.source));
    inputs.try_for_each(|input| input.pipeline.rehearse(&first, &mut context))?;
    let own = context.observations.iter().filter(|it| it.clock == timer.clock);
    Ok(own.map(|it| it.oldest).min().unwrap_or(NO_WATERMARK))
}
