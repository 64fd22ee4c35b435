//! Moves each query's watermark at the end of a batch.
//!
//! A query has a [`SourceTime`] for each `WATERMARK` and each source that feeds it, and goes by the
//! earliest. An idle source keeps up with the others, so that it holds nothing back.

use std::time::Instant;

use typed_index_collections::{TiSlice, TiVec};
use wasmhost_core::Result;
use wasmhost_core::connector::{Chunk, Split};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{Origin, Plan, Query, QueryId, SourceId, WatermarkSpec};
use wasmhost_state::{Checkpoint, Commit};

use super::feed::Input;
use super::source_time::SourceTime;
use super::worker::{Batch, Observation, Worker};
use crate::dataflow::context::Context;
use crate::dataflow::stages::{self, Stage};
use crate::dataflow::watermark::{END_OF_TIME, NO_WATERMARK, ObservedTime};

/// How many records of a split that is not begun are asked for a time.
const PEEKED_RECORDS: usize = 1024;

/// For each query, the progress of each of its watermarks.
pub struct Watermarks(TiVec<QueryId, Vec<Progress>>);

struct Progress {
    source: SourceId,
    time: SourceTime,
    is_idle: bool,
    /// The newest time and the watermark that the checkpoint has.
    stored: (i64, i64),
    /// How far the watermark may go, if it is a rebuild's and the job has one.
    ceiling: Option<i64>,
}

impl Watermarks {
    pub fn restore(plan: &Plan, checkpoint: &Checkpoint) -> Result<Self> {
        let restore = |query: &Query, spec: &WatermarkSpec| {
            let stored = checkpoint.watermark(
                query.state_name(),
                &spec.name,
                &plan.sources[spec.source].key(),
            )?;
            let time = SourceTime::new(spec.delay, stored, Instant::now());
            let stored = (time.newest, time.watermark);
            Ok(Progress { source: spec.source, time, is_idle: false, stored, ceiling: None })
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
            .map(|specs| specs.iter().map(|it| it.time.watermark).min().unwrap_or(NO_WATERMARK))
            .collect()
    }

    /// The same for the batch that ends a drain. A query without a watermark holds nothing for one.
    pub fn at_the_end(&self) -> TiVec<QueryId, i64> {
        self.0.iter().map(|all| if all.is_empty() { NO_WATERMARK } else { END_OF_TIME }).collect()
    }

    /// Learns where in time the splits begin that are waiting for their turn. Until then they hold
    /// back everything, and a long backlog would close no window.
    pub fn look_ahead(
        &mut self,
        batch: &Batch,
        worker: &mut Worker,
        feed: &dyn Input,
    ) -> Result<()> {
        for (query, specs) in batch.plan.queries.iter().zip(&mut self.0) {
            for (spec, Progress { time, .. }) in query.watermarks.iter().zip(specs) {
                let mut found = Vec::new();
                feed.peek(spec.source, &|split| !time.knows(split), &mut |split, chunk| {
                    found.push((split, oldest_time(chunk, split, query, spec, batch, worker)?));
                    Ok(())
                })?;
                let now = Instant::now();
                found.into_iter().for_each(|(split, oldest)| time.note_split(split, oldest, now));
            }
        }
        Ok(())
    }

    /// Takes in what the workers have seen, given what `feed` has still to give.
    pub fn advance(&mut self, batch: &Batch, observations: Vec<Observation>, feed: &dyn Input) {
        let (now, clock) = (Instant::now(), batch.moment.micros);
        for Observation { query, source, time } in observations {
            let ObservedTime { assigner, split, newest, .. } = time;
            let mut specs = batch.plan.queries[query].watermarks.iter();
            if let Some(at) = specs.position(|it| (it.assigner, it.source) == (assigner, source)) {
                self.0[query][at].time.note_record(split, newest, now);
            }
        }
        for of_query in &mut self.0 {
            for progress in of_query.iter_mut() {
                let outlook = feed.outlook(progress.source);
                progress.is_idle = outlook.as_ref().is_some_and(|it| it.idle_for.is_some());
                outlook.inspect(|outlook| progress.time.advance(outlook, now, clock));
                progress.time.watermark =
                    progress.time.watermark.min(progress.ceiling.unwrap_or(i64::MAX));
            }
            bring_idle_along(of_query, clock);
        }
    }

    /// Moves the watermarks of each query to its floor, unless they are further already.
    pub fn raise(&mut self, floors: &TiSlice<QueryId, i64>) {
        for (of_query, floor) in self.0.iter_mut().zip(floors) {
            of_query.iter_mut().for_each(|it| it.time.watermark = it.time.watermark.max(*floor));
        }
    }

    /// Keeps those of a query from passing the `job`'s. A rebuild then closes the very windows that the job
    /// has closed, and makes nothing late that the job has yet to read.
    pub fn stay_behind(&mut self, query: QueryId, job: &Self) {
        for (own, Progress { time, .. }) in self.0[query].iter_mut().zip(&job.0[query]) {
            own.ceiling =
                (time.newest.max(time.watermark) != NO_WATERMARK).then_some(time.watermark);
        }
    }

    /// Moves them as far as that allows.
    pub fn catch_up(&mut self) {
        for Progress { time, ceiling, .. } in self.0.iter_mut().flatten() {
            time.watermark = ceiling.unwrap_or(time.watermark);
        }
    }

    /// Takes those of a query that has been `rebuilt`.
    pub fn take_over(&mut self, query: QueryId, rebuilt: &mut Self) {
        self.0[query] = std::mem::take(&mut rebuilt.0[query]);
        self.0[query].iter_mut().for_each(|progress| progress.ceiling = None);
    }

    pub fn save(&mut self, plan: &Plan, commit: &Commit) -> Result<()> {
        for (query, specs) in plan.queries.iter().zip(&mut self.0) {
            for (spec, Progress { time, stored, .. }) in query.watermarks.iter().zip(specs) {
                if *stored != (time.newest, time.watermark) {
                    *stored = (time.newest, time.watermark);
                    let names = [query.state_name(), &spec.name, &plan.sources[spec.source].key()];
                    commit.set_watermark(names, time.newest, time.watermark)?;
                }
            }
        }
        Ok(())
    }
}

/// Moves each idle source of a query to the earliest of the active ones. If all are idle, they move
/// to the latest.
fn bring_idle_along(of_query: &mut [Progress], clock: i64) {
    for at in 0..of_query.len() {
        let Progress { source, is_idle: true, .. } = of_query[at] else { continue };
        let others = of_query.iter().filter(|it| it.source != source);
        let active = others.clone().filter(|it| !it.is_idle).map(|it| it.time.reached()).min();
        let goal = active.unwrap_or_else(|| others.filter_map(|it| it.time.reached()).max());
        goal.inspect(|goal| of_query[at].time.reach(clock.min(*goal)));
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
