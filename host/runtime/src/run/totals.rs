//! The end of a batch: store the groups that changed, and write what that or the watermark has made
//! due.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Moment};
use wasmhost_functions::print::literal_text;
use wasmhost_state::{Commit, StoredGroups, store_name};

use super::buffers::{self, over_limit};
use super::feed::Rows;
use super::outputs::Outputs;
use super::states::BatchStates;
use super::turnstile::Turnstile;
use super::worker::{Batch, Tally, Worker};
use crate::operators::context::{Context, Orphan};
use crate::operators::pipeline::{Finished, Pipeline};
use crate::plan::{Grouping, Origin, Query};

/// What a complete table is owed since, if it shows all changes but was joined to a stale table.
const ONCE_MENDED: i64 = i64::MAX;

/// Has joins of streams forget the rows that have expired. Those of an outer join that found no
/// partner go through the rest of their query.
pub fn expire_joins(
    batch: &Batch,
    worker: &mut Worker,
    states: &mut BatchStates,
    watermarks: &[i64],
    outputs: &mut Outputs,
) -> Result<()> {
    // They arrive after all records of the batch.
    worker.moment = Moment { chunk: u32::MAX.into(), ..batch.moment };
    let mut tally = Tally::new(batch.plan);
    for (index, query) in batch.plan.queries.iter().enumerate() {
        let mut results = Results { batch, index, tally: &mut tally, outputs };
        for join in &query.joins {
            let origin = Origin::Expired(join.number);
            while let Some(alone) =
                join.expire(buffers::of(states.buffers, index, join), watermarks[index])?
            {
                let (rows, only) = (
                    Rows { origin, frame: &Frame::new(&alone), splits: &[] },
                    Turnstile::new(&mut *states),
                );
                let emit =
                    &mut |rows: Finished, failures: &mut Failures| results.emit(rows, failures);
                worker.run_query(batch.plan, index, rows, batch.lookups, &only.ticket(0), emit)?;
            }
        }
    }
    worker.tally.absorb(tally);
    outputs.reject(batch.mark, &worker.orphan_lines(batch)?)
}

/// Merges the groups that `worker` holds into `commit`, and writes what each sink's mode calls for.
/// What is owed, as complete tables are, is written only if `complete_due`. Says whether any was.
///
/// A group cannot be retried. So while groups are joined to a stale table none is closed, and they
/// stay owed until it is mended.
pub fn settle(
    batch: &Batch,
    worker: &mut Worker,
    commit: &Commit,
    outputs: &mut Outputs,
    watermarks: &[i64],
    complete_due: bool,
) -> Result<bool> {
    let mut wrote_owed = false;
    for (index, query) in batch.plan.queries.iter().enumerate() {
        let has_moved = watermarks[index] > worker.watermarks[index];
        for fingerprint in query.expiring.iter().filter(|_| has_moved) {
            commit
                .expire_states(&store_name(query.state_name(), fingerprint), watermarks[index])?;
        }
        let Some(name) = query.state.as_ref().filter(|_| !query.groupings.is_empty()) else {
            continue;
        };
        let stored =
            (0..query.groupings.len()).map(|place| commit.groups(name, place, batch.mark.batch));
        let stored = stored.collect::<Result<Vec<_>>>()?;
        let mode = batch.plan.outputs[query.output].mode;
        let mut groups = std::mem::take(&mut worker.groups[index]).into_iter();
        let is_stale = query.groupings.iter().any(|it| it.pipeline.joins_stale(batch.lookups));
        let is_complete = mode == OutputMode::Complete;
        let owes_more = match is_complete {
            true => groups.len() > 0,
            false => is_stale && (groups.len() > 0 || has_moved),
        };
        let mut owed = stored[0].owed_since()?;
        if owes_more && owed.is_none_or(|since| since == ONCE_MENDED) {
            owed = Some(batch.mark.batch);
            stored[0].set_owed_since(owed)?;
        }
        let must_wait = is_stale && (!is_complete || owed == Some(ONCE_MENDED));
        let due = if complete_due && !must_wait { owed } else { None };
        let closes = if is_complete || owed.is_none() { has_moved } else { due.is_some() };

        let Worker { plugins, tally, .. } = &mut *worker;
        let mut unmatched = std::mem::take(&mut tally.unmatched);
        let mut context = Context::new(plugins, batch.lookups, &mut unmatched);
        context.moment = batch.moment;
        let mut results = Results { batch, index, tally, outputs };
        for (grouping, stored) in query.groupings.iter().zip(&stored) {
            let aggregate = &grouping.aggregate;
            let mut write = |due, groups: RecordBatch, context: &mut Context| {
                if mode == due {
                    results.write(grouping, &groups, context, |_| true)
                } else {
                    Ok(())
                }
            };
            if let Some(own) = groups.next() {
                aggregate.commit(own, stored, &mut context, |changed, context| {
                    check_size(&changed, query, batch.max_state_bytes)?;
                    write(OutputMode::Update, changed, context)
                })?;
            }
            if let (OutputMode::Update, Some(since)) = (mode, due) {
                aggregate.each_page(stored, |groups, changed| {
                    let is_owed = changed.iter().map(|it| (since..batch.mark.batch).contains(it));
                    let owed = filter_record_batch(&groups, &BooleanArray::from_iter(is_owed))?;
                    write(OutputMode::Update, owed, &mut context)
                })?;
            }
            if closes {
                aggregate.close(stored, watermarks[index], |closed| {
                    write(OutputMode::Append, closed, &mut context)
                })?;
            }
        }
        if let Some(since) = due {
            if is_complete {
                results.write_complete(&stored, since, &mut context)?;
            }
            stored[0].set_owed_since(is_stale.then_some(ONCE_MENDED))?;
            wrote_owed = true;
        }
        worker.tally.unmatched = unmatched;
    }
    Ok(wrote_owed)
}

/// Groups are on disk, but those of one page are in memory together, and some grow with their rows.
fn check_size(groups: &RecordBatch, query: &Query, most: usize) -> Result<()> {
    let sizes = groups.columns().iter().map(|column| column.get_buffer_memory_size());
    let largest = sizes.clone().zip(groups.schema_ref().fields()).max_by_key(|(size, _)| *size);
    let Some((size, field)) = largest.filter(|_| sizes.sum::<usize>() > most) else {
        return Ok(());
    };
    let holder = format!(
        "`{}` for sink `{}` holds {} KiB in {} groups",
        field.name(),
        query.sink,
        size >> 10,
        groups.num_rows()
    );
    Err(over_limit(most, &holder, "make the groups smaller, as with a window"))
}

/// Takes the rows that the `index`th query makes at the end of a batch to its sink.
struct Results<'a> {
    batch: &'a Batch<'a>,
    index: usize,
    tally: &'a mut Tally,
    outputs: &'a mut Outputs,
}

impl Results<'_> {
    fn write(
        &mut self,
        grouping: &Grouping,
        groups: &RecordBatch,
        context: &mut Context,
        is_news: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let emit = &mut |rows: Finished, _: &mut Context, failures: &mut Failures| {
            self.emit(rows, failures)
        };
        let failures = grouping.pipeline.run(&Frame::new(groups), context, emit)?.into_sorted();
        let mut news = failures.iter().filter(|(row, _)| is_news(*row));
        news.try_for_each(|(row, reason)| {
            self.reject("a group", describe(grouping, groups, *row), reason)
        })
    }

    /// Writes all `stored` groups, which the last table showed as they were before batch `since`.
    fn write_complete(
        &mut self,
        stored: &[StoredGroups],
        since: i64,
        context: &mut Context,
    ) -> Result<()> {
        let groupings = &self.batch.plan.queries[self.index].groupings;
        // Even a table without rows must replace the one before it.
        let nothing = RecordBatch::new_empty(groupings[0].pipeline.schema.clone());
        self.emit(Finished { rows: &nothing, records: &[] }, &mut Failures::default())?;
        for (grouping, stored) in groupings.iter().zip(stored) {
            // A row that fails in every table is rejected only in the first since it changed.
            grouping.aggregate.each_page(stored, |groups, changed| {
                self.write(grouping, &groups, context, |row| changed[row] >= since)
            })?;
        }
        let pipelines: Vec<_> = groupings.iter().map(|it| &it.pipeline).collect();
        let reasons = Pipeline::release(&pipelines, context, &mut |rows, _, failures| {
            self.emit(rows, failures)
        })?;
        reasons.iter().try_for_each(|reason| self.reject("a sorted row", String::new(), reason))
    }

    fn emit(&mut self, finished: Finished, failures: &mut Failures) -> Result<()> {
        let (batch, output) = (self.batch, self.batch.plan.queries[self.index].output);
        let parts = batch.encode(output, finished.rows, failures, &mut self.tally.rows_written)?;
        parts.into_iter().try_for_each(|part| self.outputs.write(batch.mark, output, part))
    }

    fn reject(&mut self, kind: &str, values: String, reason: &str) -> Result<()> {
        let orphan = Orphan { values, reason: reason.into() };
        self.outputs.reject(
            self.batch.mark,
            &self.tally.reject_orphan(self.batch, self.index, kind, orphan)?,
        )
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
