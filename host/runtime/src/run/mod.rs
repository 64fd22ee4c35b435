//! Runs a job.
//!
//! `watching` decides when a batch begins. Between two batches it acts on what the `watcher` has found:
//! new versions of plugins, and requests, of which the long ones become `tasks`.
//! [`diff`] runs a job twice, and writes nothing.

pub mod diff;
mod notifier;
mod tasks;
mod watcher;
mod watching;

use std::time::Duration;

use typed_index_collections::TiVec;
use wasmhost_core::connector::{Demand, Sink, Source, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::UnreadFields;
use wasmhost_core::{Error, Result, Writer};
use wasmhost_sql::plan::{Plan, SinkId, SourceId, TableId};
use wasmhost_state::{Place, Snapshot};

use self::tasks::Tasks;
use self::watcher::ControlWatcher;
use self::watching::Watching;
use crate::batch::feed::used_columns;
use crate::batch::fresh::Fresh;
pub use crate::batch::recovery::{Fit, fit};
pub use crate::batch::reporting::Summary;
use crate::batch::{Batches, Resources};
use crate::plugins::{Plugins, WatchedFolder};
use crate::retry::{Outcome, Request, Retry};
pub use crate::settings::{OldRows, Settings, Start};
use crate::{mailbox, rebuild, release};

/// What a plan is connected to.
pub struct Connections {
    /// One for each of [`Plan::sources`].
    pub sources: TiVec<SourceId, Box<dyn Source>>,
    /// The `idleTimeout` of each of those, if it has one.
    pub idle_timeouts: TiVec<SourceId, Option<Duration>>,
    /// Where each of those notes the fields that no column takes.
    pub unread: TiVec<SourceId, UnreadFields>,
    /// One for each of [`Plan::tables`].
    pub tables: TiVec<TableId, Table>,
    /// One for each of [`Plan::outputs`].
    pub sinks: TiVec<SinkId, Box<dyn Sink>>,
    /// Takes the rejected records of a job without a checkpoint.
    pub rejected: Writer,
    /// Those that the plan was made with.
    pub plugins: Plugins,
    /// That of [`Settings::checkpoint`].
    pub checkpoint: Option<Place>,
}

/// Runs a job until its input ends, or `control` stops it.
pub fn run(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
) -> Result<Summary> {
    let Connections {
        mut sources,
        idle_timeouts,
        unread,
        tables,
        sinks,
        rejected,
        plugins,
        checkpoint,
    } = connections;
    let resources = Resources { tables, sinks, rejected, checkpoint };
    let mut batches = match Batches::start(plan, &plugins, resources, settings, control) {
        Err(Error::Stopped) => return Ok(Summary::default()),
        started => started?,
    };
    for (id, source) in sources.iter_mut_enumerated() {
        let is_used = used_columns(plan, id, plan.queries.keys());
        source.expect(Demand { is_used, pool: batches.pool.clone() });
    }
    let watch = Watch { once: settings.once, control: control.clone() };
    let open = |source: &mut dyn Source, name: &str| {
        source.open(batches.checkpoint.positions(name)?, &watch)
    };
    let mut fresh = match Fresh::open(plan, sources, settings.max_rejected, control, open) {
        Err(Error::Stopped) => return Ok(batches.reporter.summary),
        opened => opened?,
    };
    fresh.unread = unread;
    // A source that is read only to where it ended at the start may not be quiet at all.
    if !settings.once {
        fresh.time_out(&idle_timeouts);
    }
    let read = unless_stopped(read_sources(&mut batches, &mut fresh, plugins, settings));
    read.and(unless_stopped(batches.roll_all()))?;
    Ok(Summary {
        held: batches.checkpoint.held_rows()?,
        refused_files: fresh.refused_files + batches.tables.refused(),
        rejected: batches.reporter.summary.rejected
            + batches.tables.rejected().map(|(_, count)| count).sum::<u64>(),
        ..batches.reporter.summary
    })
}

/// Being asked to stop is no failure.
fn unless_stopped(outcome: Result<()>) -> Result<()> {
    if matches!(outcome, Err(Error::Stopped)) { Ok(()) } else { outcome }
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
    let folders = plugins.slots().iter().map(WatchedFolder::new).collect();
    let files = batches.examine_files(plugins)?;
    // A run that ends by itself keeps to the versions that it found, and takes no requests.
    let (files, mailbox) = match settings.once {
        true => (Vec::new(), None),
        false => {
            let open = |checkpoint| mailbox::open(checkpoint, batches.checkpoint.epoch());
            (files, settings.checkpoint.as_deref().map(open).transpose()?)
        }
    };
    let watcher = ControlWatcher::start(files, folders, mailbox, batches.control)?;
    Watching { batches, fresh, watcher, tasks: Tasks::new(&settings.fingerprint) }.run(settings)
}

/// Carries out `request` on the checkpoint of a job that is not running. It reads no new input.
pub fn retry(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
    request: Request,
) -> Result<Outcome> {
    let Connections { mut sources, tables, sinks, rejected, plugins, checkpoint, .. } = connections;
    let resources = Resources { tables, sinks, rejected, checkpoint };
    let mut retry = Retry::new(request, settings.max_rejected);
    let carry_out = || {
        let mut batches = Batches::start(plan, &plugins, resources, settings, control)?;
        batches.refresh_tables()?;
        batches.examine_files(plugins)?;
        while !control.is_stopping() && retry.advance(&mut batches, &mut sources)?.is_none() {}
        batches.roll_all()
    };
    unless_stopped(carry_out()).map(|()| retry.outcome())
}

/// Carries out `request` on the checkpoint of a job that is not running. It reads no input.
pub fn release(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
    request: &release::Request,
) -> Result<release::Outcome> {
    let Connections { tables, sinks, rejected, plugins, checkpoint, .. } = connections;
    let resources = Resources { tables, sinks, rejected, checkpoint };
    let mut batches = Batches::start(plan, &plugins, resources, settings, control)?;
    batches.refresh_tables()?;
    let outcome = request.carry_out(&mut batches)?;
    batches.roll_all().map(|()| outcome)
}

/// Carries out `request` on the checkpoint of a job that is not running, or if it `is_dry`, says what that
/// would do. It reads no new input.
pub fn rebuild(
    plan: &Plan,
    connections: Connections,
    settings: &Settings,
    control: &Control,
    (request, is_dry): (&rebuild::Request, bool),
) -> Result<rebuild::Outcome> {
    let Connections { mut sources, tables, mut sinks, rejected, plugins, checkpoint, .. } =
        connections;
    if let Some(folder) = checkpoint.as_ref().map(Place::folder).filter(|_| is_dry) {
        fit(plan, &mut sinks, folder, true, &settings.start)?;
        return rebuild::survey(
            plan,
            (&sources, &mut sinks),
            &*Snapshot::open(folder)?,
            request,
            control,
        );
    }
    let replaced = rebuild::check(plan, &mut sinks, request)?;
    let resources = Resources { tables, sinks, rejected, checkpoint };
    let mut batches = Batches::start(plan, &plugins, resources, settings, control)?;
    batches.refresh_tables()?;
    let mut rebuild = rebuild::Rebuild::begin(&mut batches, &sources, request, Some(replaced))?;
    while !rebuild.advance(&mut batches)? {
        if control.is_stopping() {
            return Err(Error::Stopped);
        }
    }
    batches.roll_all()?;
    let outcome = rebuild.stage(&mut batches, &sources)?.commit(&mut batches, &mut sources)?;
    batches.roll_all().map(|()| outcome)
}
