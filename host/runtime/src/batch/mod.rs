//! One batch after another. Each lets the workers loose on its input, and then:
//!
//! 1. **Ends** for each operator, which stores what has changed and gives what is due.
//! 2. **Stages.** Its output becomes durable, but not visible.
//! 3. **Commits.** One transaction stores positions, state, and what is staged.
//! 4. **Publishes.** The output becomes visible.
//! 5. **Records** that it is, so that a clean stop needs no recovery.
//!
//! An output may hold a batch's rows back, durably, and *roll* them into one publication with later ones.
//! A start publishes what was committed and discards the rest (`recovery`). Nothing is computed again
//! after its commit, so plugins need not be deterministic.
//!
//! - Input: a `feed` gives chunks. That of the job's sources is `fresh`, and they take `turns`.
//! - In a `pass`, the `dispatcher` hands the chunks to each `worker`. A `turnstile` keeps them in order
//!   at the operators, and a `reorder_buffer` at the outputs. A `tally` counts what they do.
//! - Then the `watermarks` move, by each `source_time` and its `idleness`, and `ending` has the
//!   operators act on that. A `drain` is a few batches without input, which release all that waits.
//! - Between two batches come `swaps` of plugins, after a `rehearsal` if need be, and the rollbacks and
//!   promotions of `releases`. Each has the `migration` of its states, and changes the `standing` of its
//!   plugin. `granted` gives a plugin other files.
//! - The batches of a rebuild run `aside`, on a state of their own. `starting_over` forgets all state.
//! - `reporting` keeps the log and the monitor up to date.

pub mod aside;
mod dispatcher;
mod drain;
mod ending;
pub mod feed;
pub mod fresh;
mod granted;
mod idleness;
mod migration;
mod pass;
pub mod queries;
pub mod recovery;
mod rehearsal;
mod releases;
mod reorder_buffer;
pub mod reporting;
mod source_time;
mod standing;
mod starting_over;
mod swaps;
pub mod tally;
pub mod turns;
mod turnstile;
mod watermarks;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tracing::warn;
use typed_index_collections::TiVec;
use wasmhost_core::connector::{CommitId, Encoder, Sink, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, Writer};
use wasmhost_functions::expr::Moment;
use wasmhost_sql::plan::{Plan, SinkId, TableId};
use wasmhost_state::{Checkpoint, Counter, Place};

use self::feed::{Feed, Input, Work};
use self::pass::{Pass, Passed, Reach};
use self::queries::Queries;
use self::reporting::Reporter;
use self::standing::Standing;
use self::swaps::Swaps;
use self::watermarks::Watermarks;
use self::worker::{Batch, Worker};
use crate::output::Outputs;
use crate::plugins::{PluginSlot, Plugins};
use crate::settings::Settings;
use crate::tables::Tables;

/// A batch with so much state syncs that while its output is staged.
const MIN_BYTES_SYNCED_AHEAD: usize = 16 << 20;
/// The Bloom filters of a job's stores may take one part in so many of its memory for state.
const MEMORY_PER_FILTER_BYTE: usize = 4;

/// All of a running job but its input.
pub struct Batches<'a> {
    pub plan: &'a Plan,
    pub queries: Queries<'a>,
    pub control: &'a Control,
    pub checkpoint: Checkpoint,
    pub tables: Tables<'a>,
    pub watermarks: Watermarks,
    pub reporter: Reporter<'a>,
    /// The number of the first batch of this run.
    pub first_of_run: i64,
    workers: Vec<Worker>,
    swaps: Swaps,
    pub outputs: Outputs,
    pub encoders: TiVec<SinkId, Arc<dyn Encoder>>,
    max_state_bytes: usize,
    pub pool: Pool,
}

/// What a job has besides its sources and its plugins.
pub struct Resources {
    pub tables: TiVec<TableId, Table>,
    pub sinks: TiVec<SinkId, Box<dyn Sink>>,
    pub rejected: Writer,
    pub checkpoint: Option<Place>,
}

impl<'a> Batches<'a> {
    /// Opens the checkpoint and the outputs, and finishes the last run's work.
    pub fn start(
        plan: &'a Plan,
        plugins: &Plugins,
        Resources { tables, mut sinks, rejected, checkpoint }: Resources,
        settings: &Settings,
        control: &'a Control,
    ) -> Result<Self> {
        let mut reporter = Reporter::new(plan, plugins, control.monitor());
        let pool = Pool::new(settings.threads);
        let watch = Watch { once: settings.once, control: control.clone() };
        let mut checkpoint = match checkpoint {
            Some(place) => recovery::open(plan, &mut sinks, place, &pool, &watch, &settings.start)?,
            None => Checkpoint::temporary(&pool)?,
        };
        checkpoint.allow_filters(settings.max_state_bytes / MEMORY_PER_FILTER_BYTE);
        let encoders = sinks.iter().map(|sink| sink.encoder()).collect();
        let mut outputs = Outputs::new(plan, sinks, checkpoint.folder(), rejected, control);
        plugins.supervise(&watch);
        let (layout, refused) =
            recovery::recover(plan, &mut checkpoint, &mut outputs, &watch, &pool, &settings.start)?;
        reporter.summary.rejected = refused;
        let swaps = Swaps::start(plan, plugins, settings, &mut checkpoint)?;
        let queries = Queries::new(plan, layout, &mut checkpoint, &pool)?;
        let tables =
            Tables::open(plan, tables, &watch, &checkpoint, settings.max_state_bytes, &pool)?;
        Ok(Self {
            plan,
            watermarks: Watermarks::restore(plan, &checkpoint)?,
            first_of_run: checkpoint.next_batch()?,
            queries,
            control,
            max_state_bytes: settings.max_state_bytes - tables.reserved_bytes,
            tables,
            checkpoint,
            reporter,
            workers: (0..pool.size())
                .map(|number| Worker::new(number, plan, &swaps.slots))
                .collect(),
            swaps,
            outputs,
            encoders,
            pool,
        })
    }

    /// Waits for tables that are being written, or are behind their databases.
    pub fn refresh_tables(&mut self) -> Result<()> {
        let Self { tables, workers, checkpoint, outputs, control, .. } = self;
        tables.refresh(&mut workers[0].plugins, checkpoint, outputs, control)
    }

    /// Takes in changes to tables while no batch needs them, lest they age out unread.
    pub fn follow_tables(&mut self) -> Result<()> {
        self.tables.follow(&mut self.checkpoint, &mut self.outputs, self.control)
    }

    /// How long it is until rows that an output holds back are due.
    pub fn until_roll(&self) -> Duration {
        self.outputs
            .due()
            .map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()))
    }

    /// Publishes the rows that are due.
    pub fn roll_if_due(&mut self) -> Result<()> {
        if self.until_roll().is_zero() { self.outputs.roll(&mut self.checkpoint) } else { Ok(()) }
    }

    /// Publishes all rows that outputs hold back.
    pub fn roll_all(&mut self) -> Result<()> {
        self.outputs.roll_all(&mut self.checkpoint)
    }

    /// Processes and commits what `feed` has. What is owed, as complete tables are, is written only if
    /// `writes_owed`. Says whether it had to leave some input.
    pub fn run(&mut self, feed: &mut dyn Feed, writes_owed: bool) -> Result<bool> {
        self.run_to(Reach::Input, feed, writes_owed)
    }

    fn run_to(&mut self, reach: Reach, feed: &mut dyn Feed, writes_owed: bool) -> Result<bool> {
        let began = Instant::now();
        let taken = self.first_chunks(feed)?;
        let waiting = self.swaps.waiting();
        let wary = self.swaps.slots_that(Standing::is_wary);
        let control = self.control;
        let must_end = || {
            control.is_stopping()
                || control.has_news()
                || waiting.iter().any(|slot| slot.recent.is_telling())
                || wary.iter().any(|slot| slot.rejects_many.load(Ordering::Relaxed))
        };
        let Self { plan, workers, outputs, watermarks, .. } = self;
        let commit = self.checkpoint.begin()?;
        let id = CommitId::new(commit.next_batch()?);
        let batch = Batch {
            plan,
            graphs: &self.queries.graphs(&commit, &watermarks.now())?,
            names: &self.queries.names,
            id: &id,
            moment: Moment::now(id.batch),
            lookups: &self.tables.lookups,
            encoders: &self.encoders,
        };
        let pass = Pass {
            batch: &batch,
            commit: &commit,
            workers,
            watermarks,
            outlet: outputs,
            must_end: &must_end,
            max_state_bytes: self.max_state_bytes,
        };
        let Passed { mut tally, has_backlog: backlog, buffered_bytes, has_effect } =
            pass.run(taken, feed, reach, writes_owed)?;
        let accounts = self.swaps.settle(workers, &mut tally, feed.limit(), &commit)?;

        let closed = feed.close(&tally, &commit, outputs, &id);
        if !closed.map_err(|error| self.swaps.suspect_probation(error))? && !has_effect {
            // Positions have at most moved without records, which is not worth a batch's number.
            commit.finish()?;
            feed.committed();
            return self.review(accounts).map(|()| backlog);
        }
        commit.set_next_batch(id.batch + 1)?;
        commit.set_batch_time(batch.moment.micros.unsigned_abs() / 1_000_000)?;
        self.reporter.note_operators(batch.graphs);
        for (side, rows) in plan.lookups.iter().zip(&tally.unmatched) {
            if let Some(table) = side.only_table() {
                commit.count(Counter::Unmatched, &plan.tables[table].key(), *rows)?;
            }
        }
        let is_large = buffered_bytes >= MIN_BYTES_SYNCED_AHEAD;
        let sync = || if is_large { commit.sync_ahead() } else { Ok(()) };
        let (synced, pending) = self.pool.beside(is_large, sync, || outputs.stage(&id, &commit));
        let pending = synced.and(pending)?;
        // Commit first: a crash after publishing would repeat these rows.
        commit.finish()?;
        FailurePoint::Committed.pass();
        feed.committed();
        self.reporter.committed(&id, &tally, buffered_bytes, self.checkpoint.folder().is_some());
        let refused = outputs.publish(pending, &mut self.checkpoint).inspect_err(|_| {
            let batch = id.batch;
            warn!(batch, "batch {batch} is committed, and the next start will finish writing it")
        })?;
        self.reporter.published(began, &tally, &refused);
        self.review(accounts).map(|()| backlog)
    }

    /// The job's plugins.
    pub fn slots(&self) -> &[Arc<PluginSlot>] {
        &self.swaps.slots
    }

    /// The chunks that a batch begins with. A new version of a plugin is tried on them first.
    pub fn first_chunks(&mut self, feed: &mut dyn Input) -> Result<Vec<Work>> {
        let mut taken = Vec::from_iter(feed.next()?);
        if self.swaps.awaits_records() {
            // Sources take turns, so this is a chunk of each.
            for _ in 1..self.plan.sources.len() {
                taken.extend(feed.next()?);
            }
            self.swap_on_trial(&taken)?;
        }
        Ok(taken)
    }
}
