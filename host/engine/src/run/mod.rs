//! The batch loop.
//!
//! Each batch fixes its input, brings the tables up to date, and lets the workers loose on it.
//! Then:
//!
//! 1. **Stage.** Its output becomes durable, but not visible.
//! 2. **Commit.** One transaction stores positions, changed groups, and what is staged.
//! 3. **Publish.** The output becomes visible.
//! 4. **Record** that it is, so that a clean stop needs no recovery.
//!
//! A start publishes what was committed and discards the rest. Nothing is computed again after its
//! commit, so plugins need not be deterministic.

mod control;
mod outputs;
mod recovery;
mod rejections;
mod scatter;
mod tables;
mod totals;
mod turnstile;
mod worker;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use control::{Control, lock};
use tracing::{debug, info, warn};

use self::outputs::Outputs;
use self::rejections::RejectionLimit;
use self::tables::Tables;
use self::worker::{Batch, Tally, Worker};
use crate::checkpoint::{Checkpoint, Commit};
use crate::connector::{Encoder, Mark, Poll, Sink, Source, Table, Watch};
use crate::failure_point::FailurePoint;
use crate::{Error, Result};

use crate::plan::Plan;

/// A stream of bad records gets one line in the log this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// How to run a job.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The folder of its checkpoint. Without one it remembers nothing.
    pub checkpoint: Option<PathBuf>,
    /// Forget what the checkpoint holds, and add to the outputs whatever marks they bear.
    pub start_over: bool,
    /// Process what is there now, then end.
    pub once: bool,
    /// The time from the start of one batch to that of the next, unless there is a backlog.
    pub trigger: Option<Duration>,
    /// The share of recent records, from 0 to 1, that may be rejected.
    pub max_rejected: Option<f64>,
    /// The number of workers.
    pub threads: NonZeroUsize,
}

/// What a plan is connected to.
pub struct Connections {
    /// In the order of their declarations.
    pub sources: Vec<Box<dyn Source>>,
    /// In the order of their declarations.
    pub tables: Vec<Box<dyn Table>>,
    /// In the order of [`Plan::outputs`].
    pub sinks: Vec<Box<dyn Sink>>,
}

/// What one run has committed.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    /// Records read.
    pub records: u64,
    /// Rows given to sinks.
    pub rows_written: u64,
    /// Rows that found no match in a table.
    pub unmatched: u64,
    /// Records and groups rejected.
    pub rejected: u64,
    /// Files that could not be understood.
    pub refused_files: u64,
}

/// Runs a job until its input ends, or `control` stops it.
pub fn run(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
) -> Result<Summary> {
    let mut job = match Running::start(plan, connections, settings, control) {
        Err(Error::Stopped) => return Ok(Summary::default()),
        started => started?,
    };
    match job.run(settings) {
        Ok(()) | Err(Error::Stopped) => Ok(Summary {
            refused_files: job.summary.refused_files + job.tables.refused,
            ..job.summary
        }),
        Err(error) => Err(error),
    }
}

struct Running<'a> {
    plan: &'a Plan,
    control: &'a Control,
    checkpoint: Checkpoint,
    /// The sources that some query reads, each with its place in the plan.
    sources: Vec<(usize, Box<dyn Source>)>,
    tables: Tables<'a>,
    outputs: Outputs,
    encoders: Vec<Arc<dyn Encoder>>,
    workers: Vec<Worker>,
    limit: RejectionLimit,
    last_warning: Option<Instant>,
    summary: Summary,
}

impl<'a> Running<'a> {
    fn start(
        plan: &'a Plan,
        connections: Connections,
        settings: &Settings,
        control: &'a Control,
    ) -> Result<Self> {
        let Connections { sources, tables, sinks } = connections;
        let mut checkpoint =
            settings.checkpoint.as_deref().map_or_else(Checkpoint::temporary, Checkpoint::open)?;
        let encoders = sinks.iter().map(|sink| sink.encoder()).collect();
        let mut outputs = Outputs::new(plan, sinks, checkpoint.folder());
        let watch = Watch { once: settings.once, control: control.clone() };
        let rejected =
            recovery::recover(plan, &mut checkpoint, &mut outputs, &watch, settings.start_over)?;

        let is_read = |index: &usize| plan.queries.iter().any(|query| query.source == *index);
        let mut sources: Vec<_> =
            sources.into_iter().enumerate().filter(|(index, _)| is_read(index)).collect();
        for (index, source) in &mut sources {
            source.open(checkpoint.positions(&plan.sources[*index].key())?, &watch)?;
        }
        Ok(Self {
            plan,
            control,
            sources,
            tables: Tables::open(plan, tables, &watch, &checkpoint)?,
            checkpoint,
            outputs,
            encoders,
            workers: (0..settings.threads.get()).map(|_| Worker::new(plan)).collect(),
            limit: RejectionLimit::new(settings.max_rejected),
            last_warning: None,
            summary: Summary { rejected, ..Summary::default() },
        })
    }

    fn run(&mut self, settings: &Settings) -> Result<()> {
        // Where a new source starts is stored before anything can delay or fail the first batch.
        self.batch(&[], false)?;
        // At the start even without input, so that a table which does not load is reported at once.
        self.refresh_tables()?;
        let mut has_waited = settings.once;
        while !self.control.is_stopping() {
            let began = Instant::now();
            let polls = self.sources.iter_mut().map(|(_, source)| source.poll());
            let polls = polls.collect::<Result<Vec<_>>>()?;
            let (ready, ended) =
                (polls.contains(&Poll::Ready), polls.iter().all(|poll| *poll == Poll::Ended));
            if ready {
                self.refresh_tables()?;
            }
            let backlog = self.batch(&polls, ended || !settings.once)?;
            if ended {
                break;
            } else if !ready {
                let waits = polls.iter().filter_map(|poll| {
                    if let Poll::Idle(wait) = poll { Some(*wait) } else { None }
                });
                let wait = waits.min().unwrap_or_default();
                // A source with no time at which to look again is a pipe, which ends by itself.
                if wait < Duration::MAX && !std::mem::replace(&mut has_waited, true) {
                    info!(
                        "watching for input; Ctrl-C stops, and --once would stop when all is read"
                    );
                }
                self.control.sleep(wait);
            } else if let Some(trigger) = settings.trigger.filter(|_| !backlog && !settings.once) {
                self.await_trigger(began, trigger);
            }
        }
        Ok(())
    }

    fn await_trigger(&self, began: Instant, trigger: Duration) {
        let is_pointless =
            || self.control.is_stopping() || self.control.is_hurrying() && self.sources.len() == 1;
        while began.elapsed() < trigger && !is_pointless() {
            self.control.sleep(trigger.saturating_sub(began.elapsed()));
        }
    }

    /// Waits for tables that are being written.
    fn refresh_tables(&mut self) -> Result<()> {
        while let Some(wait) = self.tables.refresh(&mut self.workers[0].plugins)? {
            self.control.sleep(wait);
            if self.control.is_stopping() {
                return Err(Error::Stopped);
            }
        }
        Ok(())
    }

    /// Processes and commits what the sources have. Says whether it had to leave some.
    fn batch(&mut self, polls: &[Poll], tables_due: bool) -> Result<bool> {
        let Self { plan, workers, outputs, .. } = self;
        let mark = Mark::new(self.checkpoint.next_batch()?);
        let batch =
            Batch { plan, mark: &mark, lookups: &self.tables.lookups, encoders: &self.encoders };
        let ready = self.sources.iter_mut().zip(polls).filter(|(_, poll)| **poll == Poll::Ready);
        let ready: Vec<_> = ready.map(|((index, source), _)| (*index, source)).collect();
        let backlog =
            !ready.is_empty() && scatter::scatter(&batch, ready, workers, outputs, self.control)?;

        let commit = self.checkpoint.begin()?;
        let wrote_table = totals::settle(&batch, workers, &commit, outputs, tables_due)?;
        let mut tally = Tally::new(plan);
        workers.iter_mut().for_each(|worker| {
            tally.absorb(std::mem::replace(&mut worker.tally, Tally::new(plan)))
        });
        let (records, rejected) = (tally.records.iter().sum(), tally.rejected.iter().sum());
        self.limit.admit(records, rejected, tally.example.as_deref())?;

        for (index, source) in &mut self.sources {
            let (name, progress) = (&plan.sources[*index], source.progress()?);
            for (key, position) in &progress.positions {
                commit.set_position(&name.key(), key, position.as_deref())?;
            }
            progress.refusals.iter().for_each(|refusal| warn!("source `{name}`: {refusal}"));
            self.summary.refused_files += progress.refusals.len() as u64;
        }
        if records == 0 && !wrote_table {
            // Positions have at most moved without records, which is not worth a batch's number.
            commit.finish()?;
            self.sources.iter_mut().for_each(|(_, source)| source.committed());
            return Ok(backlog);
        }
        store_history(plan, &mark, &tally, &commit)?;
        let pending = outputs.stage(&mark, &commit)?;
        // Commit first: a crash after publishing would repeat these rows.
        commit.finish()?;
        FailurePoint::Committed.pass();
        self.sources.iter_mut().for_each(|(_, source)| source.committed());
        self.report(&mark, &tally);
        let published = self.outputs.publish(pending, &mut self.checkpoint);
        let refused = published.inspect_err(|_| {
            warn!("batch {} is committed, and the next start will finish writing it", mark.batch)
        })?;
        self.summary.rejected += refused;
        self.summary.rows_written += tally.rows_written.saturating_sub(refused);
        Ok(backlog)
    }

    fn report(&mut self, mark: &Mark, tally: &Tally) {
        let (records, rejected): (u64, u64) =
            (tally.records.iter().sum(), tally.rejected.iter().sum());
        debug!(
            "batch {}: {records} records in, {} rows out, {rejected} rejected",
            mark.batch, tally.rows_written
        );
        self.summary.records += records;
        self.summary.rejected += rejected;

        self.summary.unmatched += tally.unmatched.iter().sum::<u64>();

        // Without a checkpoint each rejected record is on standard error already.
        let is_due = self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if let Some(example) =
            tally.example.as_ref().filter(|_| is_due && self.checkpoint.folder().is_some())
        {
            warn!("batch {} rejected {rejected} in all, among them {example}", mark.batch);
            self.last_warning = Some(Instant::now());
        }
    }
}

fn store_history(plan: &Plan, mark: &Mark, tally: &Tally, commit: &Commit) -> Result<()> {
    commit.set_next_batch(mark.batch + 1)?;
    for plugin in &plan.plugins {
        commit.set_plugin_version(plugin.name(), plugin.sha256(), mark.batch)?;
    }
    for (index, source) in plan.sources.iter().enumerate() {
        commit.count("records", &source.key(), tally.records[index])?;
        commit.count("rejected", &source.key(), tally.rejected[index])?;
    }
    let mut lookups = plan.lookups.iter().zip(&tally.unmatched);
    lookups.try_for_each(|(side, rows)| {
        commit.count("unmatched", &plan.tables[side.table].key(), *rows)
    })
}
