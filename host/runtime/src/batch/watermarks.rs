//! Moves each query's watermark at the end of a batch.
//!
//! A watermark is the newest time seen, less its delay. But while some split of a source has input
//! that is not read yet, only what that split has shown counts: being behind makes nothing late. A
//! split that is caught up holds nothing back. A query with several watermarks goes by the earliest.

use std::collections::{HashMap, HashSet};

use typed_index_collections::TiVec;
use wasmhost_core::Result;
use wasmhost_core::connector::{Chunk, Split};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{Origin, Plan, Query, QueryId, WatermarkSpec};
use wasmhost_state::{Checkpoint, Commit};

use super::feed::Feed;
use super::worker::{Batch, Observation, Worker};
use crate::dataflow::context::Context;
use crate::dataflow::stages::{self, Stage};
use crate::dataflow::watermark::{NO_WATERMARK, ObservedTime};

/// How many records of a split that is not begun are asked for a time.
const PEEKED_RECORDS: usize = 1024;

/// With more splits than this that are caught up, those are forgotten.
const MAX_SPLITS: usize = 10_000;

/// For each query, the progress of each of its watermarks.
pub struct Watermarks(TiVec<QueryId, Vec<Progress>>);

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
        let restore = |query: &Query, spec: &WatermarkSpec| {
            let stored = checkpoint.watermark(
                query.state_name(),
                &spec.name,
                &plan.sources[spec.source].key(),
            )?;
            let (newest, watermark) = stored.unwrap_or((NO_WATERMARK, NO_WATERMARK));
            Ok(Progress { newest, watermark, splits: HashMap::new(), is_changed: false })
        };
        let all = plan
            .queries
            .iter()
            .map(|query| query.watermarks.iter().map(|it| restore(query, it)).collect());
        all.collect::<Result<_>>().map(Self)
    }

    /// That of each query.
    pub fn now(&self) -> TiVec<QueryId, i64> {
        self.0
            .iter()
            .map(|specs| specs.iter().map(|it| it.watermark).min().unwrap_or(NO_WATERMARK))
            .collect()
    }

    /// Learns where in time the splits begin that are waiting for their turn. Until then they hold
    /// back everything, and a long backlog would close no window.
    pub fn look_ahead(
        &mut self,
        batch: &Batch,
        worker: &mut Worker,
        feed: &dyn Feed,
    ) -> Result<()> {
        for (query, specs) in batch.plan.queries.iter().zip(&mut self.0) {
            for (spec, progress) in query.watermarks.iter().zip(specs) {
                let mut found = Vec::new();
                feed.peek(
                    spec.source,
                    &|split| !progress.splits.contains_key(&split),
                    &mut |split, chunk| {
                        found.push((split, oldest_time(chunk, split, query, spec, batch, worker)?));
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
        let observations = workers.iter_mut().flat_map(|it| it.observations.drain(..));
        for Observation { query, source, time } in observations {
            let ObservedTime { assigner, split, newest: micros, .. } = time;
            let mut specs = plan.queries[query].watermarks.iter();
            let place = specs.position(|it| (it.assigner, it.source) == (assigner, source));
            let Some(progress) = place.map(|place| &mut self.0[query][place]) else { continue };
            progress.is_changed |= micros > progress.newest;
            progress.newest = progress.newest.max(micros);
            progress.splits.entry(split).and_modify(|it| *it = micros.max(*it)).or_insert(micros);
        }
        let specs = plan.queries.iter().flat_map(|query| &query.watermarks);
        for (spec, progress) in specs.zip(self.0.iter_mut().flatten()) {
            let Some(behind) = feed.behind(spec.source) else { continue };
            let shown = behind
                .iter()
                .map(|split| progress.splits.get(split).copied().unwrap_or(NO_WATERMARK));
            let watermark = shown.fold(progress.newest, i64::min).saturating_sub(spec.delay);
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
        for (query, specs) in plan.queries.iter().zip(&mut self.0) {
            for (spec, progress) in
                query.watermarks.iter().zip(specs).filter(|(_, it)| it.is_changed)
            {
                let source = plan.sources[spec.source].key();
                commit.set_watermark(
                    [query.state_name(), &spec.name, &source],
                    progress.newest,
                    progress.watermark,
                )?;
                progress.is_changed = false;
            }
        }
        Ok(())
    }
}

/// The oldest time that `spec` would see among the first records of `chunk`.
fn oldest_time(
    chunk: &dyn Chunk,
    split: Split,
    query: &Query,
    spec: &WatermarkSpec,
    batch: &Batch,
    worker: &mut Worker,
) -> Result<i64> {
    let records = Frame::parsed(&chunk.decode()?)?;
    let first = records.slice(0, records.rows().min(PEEKED_RECORDS))?;
    let splits = &[(split, 0)];
    let mut context = Context { splits, ..Context::new(&mut worker.plugins, batch.lookups) };
    // Only up to the first operator, which would keep the rows.
    for edge in query.graph.edges_from(Origin::Source(spec.source)) {
        let steps = Vec::from_iter(edge.steps.iter().map(Stage::Step));
        stages::run(&steps, first.placed(&edge.columns), &mut context, &mut |_, _, _| Ok(()))?;
    }
    let own = context.observations.iter().filter(|it| it.assigner == spec.assigner);
    Ok(own.map(|it| it.oldest).min().unwrap_or(NO_WATERMARK))
}
