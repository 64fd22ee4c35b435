//! The start of a run: checks that job, checkpoint and outputs belong together, then finishes the
//! last run's work.

use std::path::Path;

use tracing::warn;
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{CommitId, Sink, SinkStatus, Watch};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sql::plan::{Plan, SinkId};
use wasmhost_state::{
    Checkpoint, Contents, Layout, Place, Placed, REJECTED, Snapshot, StoredOutput, advise_rebuild,
};

use super::migration::layout_as_stored;
use super::starting_over;
use crate::output::{Outputs, Pending, PendingSink, Statuses};
use crate::settings::Start;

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
    sinks: &mut TiSlice<SinkId, Box<dyn Sink>>,
    folder: &Path,
    is_in_use: bool,
    start: &Start,
) -> Result<Fit> {
    wasmhost_state::is_vacant(folder)?;
    let found = Snapshot::find(folder)?;
    let none = Checkpoint::temporary(&Pool::inline())?;
    let stored: &Contents = found.as_deref().unwrap_or(&none);
    stored.verify()?;
    let names = plan.outputs.iter().map(|output| output.declaration.name.key());
    let statuses = names.zip(&*sinks).map(|(name, sink)| Ok((name, sink.peek()?)));
    let statuses = statuses.collect::<Result<Statuses>>()?;
    if let Start::Over(old_rows) = start {
        // The others would have to ask a service.
        let is_at_hand = |(id, _): &(SinkId, _)| statuses[*id].1 != SinkStatus::Unmarked;
        let sinks = sinks.iter_mut_enumerated().filter(is_at_hand);
        starting_over::to_empty(plan, sinks, &statuses, stored, *old_rows)?;
        return Ok(Fit::StartsOver);
    }
    let mut diagnostics = Diagnostics::default();
    let layout = layout_as_stored(plan, stored, start.rebuilt());
    diagnostics.absorb(layout.and_then(|it| stored.check_layout(&it, start.rebuilt())))?;
    let fits = if is_in_use {
        check_marked(&statuses, stored, start)
    } else {
        reconcile(&statuses, stored, start).map(drop)
    };
    diagnostics.absorb(fits)?;
    diagnostics.finish()?;
    found.map_or(Ok(Fit::New), |stored| stored.next_batch().map(Fit::Resumes))
}

/// The outputs of a running job may be ahead of a snapshot, but none can have lost its mark.
fn check_marked(statuses: &Statuses, checkpoint: &Contents, start: &Start) -> Result<()> {
    let stored = checkpoint.outputs()?;
    for (sink, _) in statuses.iter().filter(|(_, status)| *status == SinkStatus::Marked(None)) {
        if let Some(published) = stored.get(sink).and_then(|output| output.published.as_ref())
            && !start.replaces(sink)
        {
            return Err(foreign(sink, None, Some(published)).into());
        }
    }
    Ok(())
}

/// In an object store that stops any job which is running there, so a job that the checkpoint would
/// refuse does not get so far.
pub fn open(
    plan: &Plan,
    sinks: &mut TiSlice<SinkId, Box<dyn Sink>>,
    place: Place,
    pool: &Pool,
    watch: &Watch,
    start: &Start,
) -> Result<Checkpoint> {
    if matches!(place, Place::Remote(_)) {
        fit(plan, sinks, place.folder(), true, start)?;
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
    start: &Start,
) -> Result<(Layout, u64)> {
    let layout = match start {
        Start::Over(_) => plan.layout(),
        _ => layout_as_stored(plan, checkpoint, start.rebuilt())?,
    };
    if !matches!(start, Start::Over(_)) {
        checkpoint.check_layout(&layout, start.rebuilt())?;
    }
    let statuses = outputs.open(checkpoint, watch, pool, start)?;
    if let Start::Over(old_rows) = start {
        starting_over::forget(plan, &statuses, checkpoint, outputs, *old_rows)?;
    }
    let pending = reconcile(&statuses, checkpoint, start)?;
    let commit = checkpoint.begin()?;
    let Placed { layout, added, dropped, .. } = commit.adopt_layout(layout, start.rebuilt())?;
    for (sink, status) in &statuses {
        match status {
            SinkStatus::Expired if pending.sinks.iter().all(|it| statuses[it.sink].0 != *sink) => {
                commit.adopt(sink, None)?
            }
            // The checkpoint may be a backup, and the output further on.
            SinkStatus::Marked(Some(mark)) if mark.batch >= commit.next_batch()? => {
                commit.set_next_batch(mark.batch + 1)?
            }
            _ => {}
        }
    }
    commit.finish()?;
    for sink in added.iter().filter(|_| !matches!(start, Start::Over(_))) {
        let advice = advise_rebuild([sink]);
        warn!(
            "a new query of sink `{sink}` starts at the present position; for the past, {advice}"
        );
    }
    dropped.iter().for_each(|name| warn!("the query of `{name}` is gone, so its state is deleted"));
    let refused = outputs.publish(pending, checkpoint)?;
    outputs.discard()?;
    // The job may have been edited, so no draft of the last run can take more rows.
    if outputs.due().is_some() {
        outputs.roll_all(checkpoint)?;
        outputs.discard()?;
    }
    Ok((layout, refused.iter().sum()))
}

/// Checks that the outputs are as the checkpoint left them, and gives what it may still owe.
fn reconcile(statuses: &Statuses, checkpoint: &Contents, start: &Start) -> Result<Pending> {
    let (mut stored, mut diagnostics) = (checkpoint.outputs()?, Diagnostics::default());
    let mut owed = Pending { sinks: Vec::new(), rejected: checkpoint.staged_rejections()? };
    let has_started_over = matches!(start, Start::Over(_));
    for (id, (sink, status)) in statuses.iter_enumerated() {
        let output = stored.remove(sink).unwrap_or_default();
        match (status, &output.pending) {
            (SinkStatus::Expired, Some((mark, _))) if !has_started_over => {
                diagnostics.push(cannot_tell(sink, mark))
            }
            (SinkStatus::Marked(found), _) if !output.may_bear(found.as_ref()) => {
                // An output that the checkpoint knows nothing of may be another job's.
                if !start.replaces(sink) || output.last().is_none() {
                    diagnostics.push(foreign(sink, found.as_ref(), output.published.as_ref()));
                }
                continue;
            }
            _ => {}
        }
        let StoredOutput { pending, .. } = output;
        owed.sinks.extend(pending.map(|(mark, staged)| PendingSink { sink: id, mark, staged }));
    }
    diagnostics.finish()?;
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
    let rebuild = advise_rebuild([sink]);
    let (problem, help) = match (found, expected) {
        (None, _) => (
            "lacks the mark of this checkpoint's last batch, so it was moved or replaced".into(),
            format!("put the output back, or {rebuild}"),
        ),
        (Some(found), None) => (
            format!(
                "already holds batches up to {}, which this checkpoint knows nothing of; \
                 it may have been lost",
                found.batch
            ),
            "use the checkpoint that wrote them, or write elsewhere; if it is lost, pass \
             --start-over=replace to compute all outputs again"
                .into(),
        ),
        (Some(found), Some(expected)) => (
            format!(
                "ends with batch {found}, but this checkpoint's last is {expected}; \
                 it was copied or restored, and rows would be written twice",
            ),
            format!("use the checkpoint that wrote it, or {rebuild}"),
        ),
    };
    Diagnostic::new(format!("the output of sink `{sink}` {problem}")).help(help)
}
