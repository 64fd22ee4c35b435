//! The start of a run: checks that job, checkpoint and outputs belong together, then finishes the
//! last run's work.

use std::num::NonZeroUsize;
use std::path::Path;

use typed_index_collections::TiSlice;
use wasmhost_core::connector::{CommitId, Sink, SinkStatus, Watch};
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sql::plan::{Plan, SinkId};
use wasmhost_state::{Checkpoint, Contents, Layout, Place, REJECTED, Snapshot, StoredOutput};

use super::migration::layout_as_stored;
use crate::output::{Outputs, Pending, PendingSink, Statuses};

/// How a job would begin with a checkpoint that it is not refused for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// There is none yet.
    New,
    /// It would go on with this batch.
    Resumes(i64),
    /// It would forget what is there.
    StartsOver,
}

/// Makes the checks of a start, as far as they can be made without changing or claiming anything.
pub fn fit(
    plan: &Plan,
    sinks: &TiSlice<SinkId, Box<dyn Sink>>,
    folder: &Path,
    is_in_use: bool,
    start_over: bool,
) -> Result<Fit> {
    wasmhost_state::is_vacant(folder)?;
    let found = Snapshot::find(folder)?;
    let none = Checkpoint::temporary(&Pool::new(NonZeroUsize::MIN))?;
    let stored: &Contents = found.as_deref().unwrap_or(&none);
    stored.verify()?;
    let names = plan.outputs.iter().map(|output| output.declaration.name.key());
    let statuses = names.zip(sinks).map(|(name, sink)| Ok((name, sink.peek()?)));
    let statuses = statuses.collect::<Result<Statuses>>()?;
    if start_over {
        return Ok(Fit::StartsOver);
    }
    let mut diagnostics = Diagnostics::default();
    diagnostics.absorb(layout_as_stored(plan, stored).and_then(|it| stored.check_layout(&it)))?;
    let fits = if is_in_use {
        check_marked(&statuses, stored)
    } else {
        reconcile(&statuses, stored).map(drop)
    };
    diagnostics.absorb(fits)?;
    diagnostics.finish()?;
    found.map_or(Ok(Fit::New), |stored| stored.next_batch().map(Fit::Resumes))
}

/// The outputs of a running job may be ahead of a snapshot, but none can have lost its mark.
fn check_marked(statuses: &Statuses, checkpoint: &Contents) -> Result<()> {
    let stored = checkpoint.outputs()?;
    for (sink, _) in statuses.iter().filter(|(_, status)| *status == SinkStatus::Marked(None)) {
        if let Some(published) = stored.get(sink).and_then(|output| output.published.as_ref()) {
            return Err(foreign(sink, None, Some(published)).into());
        }
    }
    Ok(())
}

/// In an object store that stops any job which is running there, so a job that the checkpoint would
/// refuse does not get so far.
pub fn open(
    plan: &Plan,
    sinks: &TiSlice<SinkId, Box<dyn Sink>>,
    place: Place,
    pool: &Pool,
    watch: &Watch,
    start_over: bool,
) -> Result<Checkpoint> {
    if matches!(place, Place::Remote(_)) {
        fit(plan, sinks, place.folder(), true, start_over)?;
    }
    Checkpoint::open(place, pool, watch)
}

/// Gives the layout that the checkpoint has adopted, and how many rows of the last run's work were
/// refused.
pub fn recover(
    plan: &Plan,
    checkpoint: &mut Checkpoint,
    outputs: &mut Outputs,
    watch: &Watch,
    pool: &Pool,
    start_over: bool,
) -> Result<(Layout, u64)> {
    let layout = if start_over { plan.layout() } else { layout_as_stored(plan, checkpoint)? };
    if !start_over {
        checkpoint.check_layout(&layout)?;
    }
    let statuses = outputs.open(checkpoint, watch, pool, start_over)?;
    if start_over {
        forget(plan, &statuses, checkpoint)?;
    }
    let pending = reconcile(&statuses, checkpoint)?;
    let commit = checkpoint.begin()?;
    let layout = commit.adopt_layout(layout)?;
    for (sink, _) in statuses.iter().filter(|(_, status)| *status == SinkStatus::Expired) {
        commit.adopt(sink, None)?;
    }
    commit.finish()?;
    let refused = outputs.publish(pending, checkpoint)?;
    outputs.discard()?;
    // The job may have been edited, so no draft of the last run can take more rows.
    if outputs.due().is_some() {
        outputs.roll_all(checkpoint)?;
        outputs.discard()?;
    }
    Ok((layout, refused.iter().sum()))
}

/// Starts over, with the outputs as they are.
fn forget(plan: &Plan, statuses: &Statuses, checkpoint: &mut Checkpoint) -> Result<()> {
    let marks = statuses.iter().filter_map(|(_, status)| status.mark());
    // Numbers go on, so that the names of files still sort in the order of their writing.
    let next_batch = marks.map(|mark| mark.batch + 1).fold(checkpoint.next_batch()?, i64::max);
    let commit = checkpoint.begin()?;
    commit.start_over(plan.layout())?;
    commit.set_next_batch(next_batch)?;
    statuses.iter().try_for_each(|(sink, status)| commit.adopt(sink, status.mark()))?;
    // A complete table must not go on showing the totals that are now forgotten.
    let complete =
        plan.queries.iter().filter(|query| plan.outputs[query.sink].mode == OutputMode::Complete);
    for name in complete.filter_map(|query| query.state.as_ref()) {
        commit.set_owed_since(name, Some(0))?;
    }
    commit.finish()
}

/// Checks that the outputs are as the checkpoint left them, and gives what it may still owe.
fn reconcile(statuses: &Statuses, checkpoint: &Contents) -> Result<Pending> {
    let mut stored = checkpoint.outputs()?;
    let mut owed = Pending { sinks: Vec::new(), rejected: checkpoint.staged_rejections()? };
    for (id, (sink, status)) in statuses.iter_enumerated() {
        let StoredOutput { published, pending } = stored.remove(sink).unwrap_or_default();
        match (status, &pending) {
            (SinkStatus::Unmarked, _) | (SinkStatus::Expired, None) => {}
            (SinkStatus::Expired, Some((mark, _))) => return Err(cannot_tell(sink, mark).into()),
            (SinkStatus::Marked(Some(found)), Some((mark, _))) if found == mark => {}
            (SinkStatus::Marked(found), _) if *found == published => {}
            (SinkStatus::Marked(found), _) => {
                return Err(foreign(sink, found.as_ref(), published.as_ref()).into());
            }
        }
        owed.sinks.extend(pending.map(|(mark, staged)| PendingSink { sink: id, mark, staged }));
    }
    let pending = stored.into_iter().filter_map(|(sink, output)| output.pending.map(|_| sink));
    let is_gone = |sink: &String| sink != REJECTED && statuses.iter().all(|(it, _)| it != sink);
    if let Some(sink) = pending.chain(checkpoint.held()?.into_keys().filter(is_gone)).next() {
        let diagnostic = Diagnostic::new(format!(
            "the checkpoint holds rows for sink `{sink}`, which the job no longer has"
        ));
        return Err(diagnostic
            .help("run the job once more with that sink, so that they are written")
            .into());
    }
    Ok(owed)
}

fn cannot_tell(sink: &str, mark: &CommitId) -> Diagnostic {
    Diagnostic::new(format!(
        "cannot tell whether batch {} reached sink `{sink}`: its mark has expired, or was deleted",
        mark.batch
    ))
    .help("to send that batch, perhaps a second time, run once with delivery = 'at-least-once'")
}

fn foreign(sink: &str, found: Option<&CommitId>, expected: Option<&CommitId>) -> Diagnostic {
    let (problem, remedy) = match (found, expected) {
        (None, _) => (
            "lacks the mark of this checkpoint's last batch, so it was moved or replaced".into(),
            "put the output back",
        ),
        (Some(found), None) => (
            format!(
                "already holds batches up to {}, which this checkpoint knows nothing of; \
                 it may have been lost",
                found.batch
            ),
            "use the checkpoint that wrote them, or write elsewhere",
        ),
        (Some(found), Some(expected)) => (
            format!(
                "ends with batch {found}, but this checkpoint's last is {expected}; \
                 it was copied or restored, and rows would be written twice",
            ),
            "use the checkpoint that wrote it",
        ),
    };
    Diagnostic::new(format!("the output of sink `{sink}` {problem}"))
        .help(format!("{remedy}; or pass --start-over to read all input again and add to it"))
}
