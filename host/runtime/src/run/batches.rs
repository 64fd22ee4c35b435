//! One batch after another: process, stage, commit, publish.

use std::sync::Arc;
use std::time::Instant;

use tracing::warn;
use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Encoder, Sink, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_functions::expr::Moment;
use wasmhost_state::{Checkpoint, Counter};

use super::buffers::{self, Buffers};
use super::feed::Feed;
use super::outputs::Outputs;
use super::scatter::{Dispatcher, scatter};
use super::states::BatchStates;
use super::swaps::Swaps;
use super::tables::Tables;
use super::watermarks::Watermarks;
use super::worker::{Batch, Tally, Worker};
use super::{Settings, Summary, recovery, reporting, totals};
use crate::plan::Plan;
use crate::plugins::Plugins;

/// All of a running job but its input.
pub struct Batches<'a> {
    pub plan: &'a Plan,
    /// What rejected records call each query.
    pub names: Vec<String>,
    pub control: &'a Control,
    pub checkpoint: Checkpoint,
    pub tables: Tables<'a>,
    pub workers: Vec<Worker>,
    pub swaps: Swaps,
    pub summary: Summary,
    /// The number of the first batch of this run.
    pub first_of_run: i64,
    pub watermarks: Watermarks,
    pub(super) buffers: Buffers,
    max_state_bytes: usize,
    outputs: Outputs,
    encoders: Vec<Arc<dyn Encoder>>,
    pub(super) last_warning: Option<Instant>,
}

impl<'a> Batches<'a> {
    /// Opens the checkpoint and the outputs, and finishes the last run's work.
    pub fn start(
        plan: &'a Plan,
        plugins: &Plugins,
        tables: Vec<Table>,
        sinks: Vec<Box<dyn Sink>>,
        settings: &Settings,
        control: &'a Control,
    ) -> Result<Self> {
        reporting::introduce(plan, plugins, control.monitor());
        let mut checkpoint =
            settings.checkpoint.as_deref().map_or_else(Checkpoint::temporary, Checkpoint::open)?;
        let encoders = sinks.iter().map(|sink| sink.encoder()).collect();
        let mut outputs = Outputs::new(plan, sinks, checkpoint.folder(), control);
        let watch = Watch { once: settings.once, control: control.clone() };
        let rejected =
            recovery::recover(plan, &mut checkpoint, &mut outputs, &watch, settings.start_over)?;
        let swaps = Swaps::start(plugins, &mut checkpoint)?;
        let (watermarks, max_state_bytes) =
            (Watermarks::restore(plan, &checkpoint)?, settings.max_state_bytes);
        Ok(Self {
            plan,
            buffers: buffers::restore(plan, &checkpoint, &watermarks.now(), max_state_bytes)?,
            watermarks,
            first_of_run: checkpoint.next_batch()?,
            max_state_bytes,
            names: super::name_queries(plan, &mut checkpoint)?,
            control,
            tables: Tables::open(plan, tables, &watch, &checkpoint)?,
            checkpoint,
            workers: (0..settings.threads.get()).map(|_| Worker::new(plan, &swaps.slots)).collect(),
            swaps,
            summary: Summary { rejected, ..Summary::default() },
            outputs,
            encoders,
            last_warning: None,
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

    /// Processes and commits what `feed` has. Says whether it had to leave some.
    pub fn run(&mut self, feed: &mut dyn Feed, complete_due: bool) -> Result<bool> {
        let began = Instant::now();
        let mut taken = Vec::from_iter(feed.next()?);
        if self.swaps.awaits_records() {
            // Sources take turns, so this is a chunk of each.
            for _ in 1..self.plan.sources.len() {
                taken.extend(feed.next()?);
            }
            self.swap_on_trial(&taken)?;
        }
        let waiting = self.swaps.waiting();
        let must_end = || {
            self.control.is_stopping()
                || self.control.has_news()
                || waiting.iter().any(|slot| slot.recent.is_telling())
        };
        let Self { plan, workers, outputs, .. } = self;
        let mark = CommitId::new(self.checkpoint.next_batch()?);
        let batch = Batch {
            plan,
            names: &self.names,
            mark: &mark,
            moment: Moment::now(mark.batch),
            max_state_bytes: self.max_state_bytes,
            lookups: &self.tables.lookups,
            encoders: &self.encoders,
        };
        let before = self.watermarks.now();
        workers.iter_mut().for_each(|worker| worker.watermarks.clone_from(&before));
        let mut states = BatchStates::new(&mut self.checkpoint, &mut self.buffers);
        let backlog = !taken.is_empty()
            && scatter(
                &batch,
                Dispatcher::new(taken, feed, &must_end),
                workers,
                &mut states,
                outputs,
            )?;

        self.watermarks.look_ahead(&batch, &mut workers[0], feed)?;
        self.watermarks.advance(plan, workers, feed);
        let watermarks = self.watermarks.now();
        totals::expire_joins(&batch, &mut workers[0], &mut states, &watermarks, outputs)?;
        let mut changed = states.changed;
        buffers::check_size(plan, &self.buffers, self.max_state_bytes)?;
        buffers::log(plan, &mut self.buffers, &watermarks, mark.batch, &mut changed);

        let commit = self.checkpoint.begin()?;
        commit.save_states(changed)?;
        self.watermarks.save(plan, &commit)?;
        let wrote_owed =
            totals::settle(&batch, &mut workers[0], &commit, outputs, &watermarks, complete_due)?;
        let mut tally = Tally::new(plan);
        for worker in workers {
            tally.absorb(std::mem::replace(&mut worker.tally, Tally::new(plan)));
        }
        if !feed.close(&tally, &commit, outputs, &mark)? && !wrote_owed && watermarks == before {
            // Positions have at most moved without records, which is not worth a batch's number.
            commit.finish()?;
            feed.committed();
            return Ok(backlog);
        }
        commit.set_next_batch(mark.batch + 1)?;
        for (side, rows) in plan.lookups.iter().zip(&tally.unmatched) {
            commit.count(Counter::Unmatched, &plan.tables[side.table].key(), *rows)?;
        }
        let pending = outputs.stage(&mark, &commit)?;
        // Commit first: a crash after publishing would repeat these rows.
        commit.finish()?;
        FailurePoint::Committed.pass();
        feed.committed();
        self.report(&mark, &tally);
        let published = self.outputs.publish(pending, &mut self.checkpoint);
        let refused = published.inspect_err(|_| {
            warn!(
                batch = mark.batch,
                "batch {} is committed, and the next start will finish writing it", mark.batch
            )
        })?;
        self.report_published(began, &tally, &refused);
        Ok(backlog)
    }
}
