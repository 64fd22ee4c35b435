//! A start that forgets the checkpoint, and so will write all rows a second time.

use wasmhost_core::connector::{CommitId, Sink};
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result};
use wasmhost_sql::plan::{Plan, SinkId};
use wasmhost_state::{Checkpoint, Commit, Contents};

use crate::output::{Outputs, Statuses};
use crate::settings::OldRows;

/// Those of `sinks` whose old rows are to be deleted. It refuses any whose rows would be doubled unasked.
pub fn to_empty<'a>(
    plan: &Plan,
    sinks: impl Iterator<Item = (SinkId, &'a mut Box<dyn Sink>)>,
    statuses: &Statuses,
    checkpoint: &Contents,
    old_rows: OldRows,
) -> Result<Vec<SinkId>> {
    let (stored, mut diagnostics) = (checkpoint.outputs()?, Diagnostics::default());
    let mut emptied = Vec::new();
    for (id, sink) in sinks {
        let ((name, status), output) = (&statuses[id], &plan.outputs[id]);
        let abilities = output.declaration.abilities;
        let replaces_itself = output.mode == OutputMode::Complete && !abilities.has_messages;
        let is_asked = match old_rows {
            OldRows::Append => false,
            OldRows::Refuse => !replaces_itself,
            OldRows::Replace => true,
        };
        if !is_asked || !abilities.is_durable {
            continue;
        }
        let has_written = status.mark().or(stored.get(name).and_then(|it| it.last())).is_some();
        let (rows, help) = match sink.to_replace(None) {
            Ok(None) => continue,
            Ok(Some(_)) if old_rows == OldRows::Replace => {
                emptied.push(id);
                continue;
            }
            Ok(Some(rows)) => (rows, "pass --start-over=replace to delete that first".into()),
            Err(Error::Unusable(_)) if !has_written => continue,
            Err(reason @ Error::Unusable(_)) => {
                ("rows".into(), format!("{reason}, so write elsewhere"))
            }
            Err(other) => return Err(other),
        };
        let problem =
            format!("sink `{name}` has {rows}, and starting over would write its rows again");
        diagnostics.push(Diagnostic::new(problem).help(format!(
            "{help}, or --start-over=append to add to it; `wasmhost rebuild` redoes one sink alone"
        )));
    }
    diagnostics.finish().map(|()| emptied)
}

/// Forgets the checkpoint, in one commit with the deletion of old rows if that is asked for.
pub fn forget(
    plan: &Plan,
    statuses: &Statuses,
    checkpoint: &mut Checkpoint,
    outputs: &mut Outputs,
    old_rows: OldRows,
) -> Result<()> {
    let emptied = to_empty(plan, outputs.sinks(), statuses, checkpoint, old_rows)?;
    let marks = statuses.iter().filter_map(|(_, status)| status.mark());
    // Numbers go on, so that the names of files still sort in the order of their writing.
    let next_batch = marks.map(|mark| mark.batch + 1).fold(checkpoint.next_batch()?, i64::max);
    let commit = checkpoint.begin()?;
    commit.start_over(plan.layout())?;
    commit.set_next_batch(next_batch + i64::from(!emptied.is_empty()))?;
    statuses.iter().try_for_each(|(sink, status)| commit.adopt(sink, status.mark()))?;
    let mark = CommitId::new(next_batch);
    for (id, sink) in outputs.sinks().filter(|(id, _)| emptied.contains(id)) {
        if let Some(staged) = sink.replacement(None)?.stage(&mark)? {
            commit.set_staged(&statuses[id].0, &mark, &staged)?;
        }
    }
    owe_complete_tables(plan, |_| true, &commit)?;
    commit.finish()
}

/// A complete table must not go on showing totals that are forgotten, even if no input comes.
pub fn owe_complete_tables(
    plan: &Plan,
    is_wanted: impl Fn(SinkId) -> bool,
    commit: &Commit,
) -> Result<()> {
    let is_complete = |sink| is_wanted(sink) && plan.outputs[sink].mode == OutputMode::Complete;
    let complete = plan.queries.iter().filter(|query| is_complete(query.sink));
    complete
        .filter_map(|query| query.state.as_ref())
        .try_for_each(|name| commit.set_owed_since(name, Some(0)))
}
