//! The end of a batch for an aggregate: store the groups that changed, and write its rows.

use arrow::array::RecordBatch;

use super::outputs::Outputs;
use super::rejections::Rejection;
use super::worker::{Batch, Tally, Worker};
use crate::Result;
use crate::checkpoint::Commit;
use crate::connector::Original;
use crate::job::OutputMode;
use crate::operators::frame::Frame;
use crate::operators::pipeline::Context;
use crate::plan::{Grouping, Query};
use crate::spark::print::literal_text;

/// Merges the workers' groups into `commit`, and writes what each sink's mode calls for. Complete
/// tables are written only if `tables_due`; otherwise they stay owed. Says whether one was.
pub fn settle(
    batch: &Batch,
    workers: &mut [Worker],
    commit: &Commit,
    outputs: &mut Outputs,
    tables_due: bool,
) -> Result<bool> {
    let mut wrote_table = false;
    for (index, query) in batch.plan.queries.iter().enumerate() {
        let Some((grouping, name)) = query.grouped() else { continue };
        let stored = commit.groups(name, batch.mark.batch)?;
        let complete = batch.plan.outputs[query.output].mode == OutputMode::Complete;
        let groups: Vec<_> =
            workers.iter_mut().filter_map(|worker| worker.groups[index].take()).collect();
        let mut results = Results {
            batch,
            name: &batch.names[index],
            query,
            grouping,
            worker: &mut workers[0],
            outputs,
        };

        let mut groups = groups.into_iter();
        if let Some(first) = groups.next() {
            grouping.aggregate.commit(first, groups, &stored, |changed| {
                if complete { Ok(()) } else { results.write(&changed, |_| true) }
            })?;
            if complete && stored.owed_since()?.is_none() {
                stored.set_owed_since(Some(batch.mark.batch))?;
            }
        }
        if let Some(since) = stored.owed_since()?.filter(|_| tables_due) {
            // Even a table without rows must replace the one before it.
            results.begin_table()?;
            // A row that fails in every table is rejected only in the first since it changed.
            grouping.aggregate.scan(&stored, |groups, changed| {
                results.write(&groups, |row| changed[row] >= since)
            })?;
            stored.set_owed_since(None)?;
            wrote_table = true;
        }
    }
    Ok(wrote_table)
}

/// Takes groups through the rest of their query, to its sink.
struct Results<'a> {
    batch: &'a Batch<'a>,
    name: &'a str,
    query: &'a Query,
    grouping: &'a Grouping,
    worker: &'a mut Worker,
    outputs: &'a mut Outputs,
}

impl Results<'_> {
    fn begin_table(&mut self) -> Result<()> {
        let Self { batch, query, grouping, outputs, .. } = self;
        let nothing = RecordBatch::new_empty(grouping.pipeline.schema.clone());
        let pieces = batch.encode(query.output, &nothing, &mut Default::default(), &mut 0)?;
        pieces.into_iter().try_for_each(|piece| outputs.write(batch.mark, query.output, piece))
    }

    fn write(&mut self, groups: &RecordBatch, is_news: impl Fn(usize) -> bool) -> Result<()> {
        let Self { batch, name, query, grouping, worker, outputs } = self;
        let Tally { unmatched, rows_written, .. } = &mut worker.tally;
        let mut context = Context::new(&mut worker.plugins, batch.lookups, unmatched);
        let failures = grouping.pipeline.run(
            &Frame::new(groups),
            &mut context,
            &mut |finished, _, failures| {
                let pieces = batch.encode(query.output, finished.rows, failures, rows_written)?;
                pieces
                    .into_iter()
                    .try_for_each(|piece| outputs.write(batch.mark, query.output, piece))
            },
        )?;

        let (source, mut lines) = (&batch.plan.sources[query.source].text, Vec::new());
        for (row, reason) in failures.into_sorted().iter().filter(|(row, _)| is_news(*row)) {
            let position = format!("a group in batch {}", batch.mark.batch);
            let original = &Original::stand_in(position, describe(grouping, groups, *row));
            worker
                .tally
                .reject(&Rejection { source, query: Some(name), original, reason }, &mut lines)?;
            worker.tally.rejected_groups[query.source] += 1;
        }
        outputs.reject(batch.mark, &lines)
    }
}

/// No one record is to blame for a group's failure, so its keys stand in for one.
pub fn describe(grouping: &Grouping, groups: &RecordBatch, row: usize) -> String {
    let columns = grouping.aggregate.keys.iter().zip(groups.columns());
    let keys: Vec<_> = columns
        .map(|(key, values)| format!("{} = {}", key.name(), literal_text(values, row)))
        .collect();
    keys.join(", ")
}
