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
//!
//! `batches` does that for the input of a `feed`, and moves the `watermarks` before it stages.
//! `watching` decides when, and between two batches acts on what the `watcher` has found: `swaps`
//! of plugins, and retries. `reporting` keeps the log and the monitor up to date.

pub(crate) mod batches;
mod buffers;
pub mod diff;
pub(crate) mod feed;
mod notifier;
pub(crate) mod outputs;
mod recovery;
pub(crate) mod rejections;
mod relay;
mod reporting;
mod scatter;
mod states;
mod swaps;
mod tables;
mod totals;
mod turnstile;
mod watcher;
mod watching;
mod watermarks;
pub(crate) mod worker;

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

pub use recovery::{Fit, fit};
use wasmhost_core::connector::{Sink, Source, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::{Error, Result};

use wasmhost_state::{Checkpoint, QueryText};

use self::batches::Batches;
use self::feed::Fresh;
use self::watcher::ControlWatcher;
use self::watching::Watching;
use crate::plan::Plan;
use crate::plugins::Plugins;
use crate::retry::{Mailbox, Outcome, Request, Retry};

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
    /// The memory that joins of streams may take, and one page of groups.
    pub max_state_bytes: usize,
    /// The number of workers.
    pub threads: NonZeroUsize,
}

/// What a plan is connected to.
pub struct Connections {
    /// In the order of their declarations.
    pub sources: Vec<Box<dyn Source>>,
    /// In the order of their declarations.
    pub tables: Vec<Table>,
    /// In the order of [`Plan::outputs`].
    pub sinks: Vec<Box<dyn Sink>>,
    /// Those that the plan was made with.
    pub plugins: Plugins,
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
    /// Files, copies of tables and rows of live tables that could not be used.
    pub refused_files: u64,
    /// Windows that wait for the watermark at the end.
    pub open_windows: u64,
}

/// Runs a job until its input ends, or `control` stops it.
pub fn run(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
) -> Result<Summary> {
    let Connections { sources, tables, sinks, plugins } = connections;
    let mut batches = match Batches::start(plan, &plugins, tables, sinks, settings, control) {
        Err(Error::Stopped) => return Ok(Summary::default()),
        started => started?,
    };
    let watch = Watch { once: settings.once, control: control.clone() };
    let open = |source: &mut dyn Source, name: &str| {
        source.open(batches.checkpoint.positions(name)?, &watch)
    };
    let mut fresh = match Fresh::open(plan, sources, settings.max_rejected, control, open) {
        Err(Error::Stopped) => return Ok(batches.summary),
        opened => opened?,
    };
    match read_sources(&mut batches, &mut fresh, plugins, settings) {
        Ok(()) | Err(Error::Stopped) => Ok(Summary {
            open_windows: batches.checkpoint.open_windows()?,
            refused_files: fresh.refused_files + batches.tables.refused(),
            rejected: batches.summary.rejected
                + batches.tables.rejected().map(|(_, count)| count).sum::<u64>(),
            ..batches.summary
        }),
        Err(error) => Err(error),
    }
}

fn read_sources<'a>(
    batches: &mut Batches<'a>,
    fresh: &mut Fresh<'a>,
    plugins: Plugins,
    settings: &Settings,
) -> Result<()> {
    // Where a new source starts is stored before anything can delay or fail the first batch.
    batches.run(fresh, false)?;
    // At the start even without input, so that a table which does not load is reported at once.
    batches.refresh_tables()?;
    let files = batches.examine_files(plugins)?;
    // A run that ends by itself keeps to the versions that it found, and takes no requests.
    let (files, mailbox) = match settings.once {
        true => (Vec::new(), None),
        false => (files, settings.checkpoint.as_deref().map(Mailbox::open).transpose()?),
    };
    let watcher = ControlWatcher::start(files, mailbox, batches.control)?;
    Watching { batches, fresh, watcher, retries: VecDeque::new() }.run(settings)
}

/// Carries out `request` on the checkpoint of a job that is not running. It reads no new input.
pub fn retry(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
    request: Request,
) -> Result<Outcome> {
    let Connections { mut sources, tables, sinks, plugins } = connections;
    let mut retry = Retry::new(request, settings.max_rejected);
    let carry_out = || {
        let mut batches = Batches::start(plan, &plugins, tables, sinks, settings, control)?;
        batches.refresh_tables()?;
        batches.examine_files(plugins)?;
        while !control.is_stopping() && retry.advance(&mut batches, &mut sources)?.is_none() {}
        Ok(())
    };
    match carry_out() {
        Ok(()) | Err(Error::Stopped) => Ok(retry.outcome()),
        Err(error) => Err(error),
    }
}

/// What rejected records call each query.
fn name_queries(plan: &Plan, checkpoint: &mut Checkpoint) -> Result<Vec<String>> {
    let texts =
        plan.queries.iter().map(|it| QueryText { sink: &it.sink, text_hash: &it.text_hash });
    let numbers = checkpoint.number_queries(&Vec::from_iter(texts))?;
    Ok(plan.queries.iter().zip(numbers).map(|(query, number)| query.name(number)).collect())
}
