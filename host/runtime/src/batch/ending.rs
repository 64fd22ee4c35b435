//! The end of a batch: what each query's sink is due, and the rows that its operators give for that.
//!
//! A group cannot be retried. So while groups are joined to a stale table none is closed, and they stay
//! owed until the table is mended.

use arrow::array::RecordBatch;
use typed_index_collections::TiSlice;
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::{Failures, Result};
use wasmhost_sql::plan::{Change, Edge, Operator, Query, QueryId};
use wasmhost_state::Commit;

use super::tally::Tally;
use super::worker::Batch;
use crate::dataflow::context::Context;
use crate::dataflow::lookup::is_stale;
use crate::dataflow::operator::BatchEnd;
use crate::graph::Finished;
use crate::output::BatchOutput;
use crate::plugins::Instances;

/// What a complete table is owed since, if it shows all changes but was joined to a stale table.
const ONCE_MENDED: i64 = i64::MAX;

pub struct Ending<'a> {
    pub batch: &'a Batch<'a>,
    pub commit: &'a Commit<'a>,
    pub tally: &'a mut Tally,
    pub outputs: &'a mut dyn BatchOutput,
    pub is_draining: bool,
}

impl Ending<'_> {
    /// Ends the batch for all queries, whose watermarks have moved from `before` to `now`. What is
    /// owed is written only if `writes_owed`. Says whether any was.
    pub fn run(
        &mut self,
        plugins: &mut Instances,
        [before, now]: [&TiSlice<QueryId, i64>; 2],
        writes_owed: bool,
    ) -> Result<bool> {
        let batch = self.batch;
        let mut wrote_owed = false;
        for (id, query) in batch.plan.queries.iter_enumerated() {
            let graph = &batch.graphs[id];
            let mut end = BatchEnd {
                watermark: now[id],
                has_input: self.tally.chunks[id] > 0,
                closes: now[id] > before[id],
                is_draining: self.is_draining,
                owed_since: None,
                is_preview: false,
            };
            if query.graph.aggregates().next().is_some() || self.is_complete(query) {
                self.schedule(query, &mut end, writes_owed)?;
            }
            if end.owed_since.is_some() && self.is_complete(query) {
                // Even a table without rows must replace the one before it.
                let nothing = RecordBatch::new_empty(query.graph.schema.clone());
                self.write(query, &nothing, &mut Failures::default())?;
            }
            wrote_owed |= end.owed_since.is_some();

            let mut context =
                Context { moment: batch.moment, ..Context::new(plugins, batch.lookups) };
            graph.end_batch(end, &mut context, &mut |from, page, context| {
                let output = &mut |it: Finished, failures: &mut Failures| {
                    self.write(query, it.rows, failures)
                };
                graph.pass_on(from, page, context, output)?;
                let lines = batch.reject(id, std::mem::take(&mut context.orphans), self.tally)?;
                self.outputs.reject(batch.id, &lines)
            })?;
            self.tally.add_unmatched(&context.unmatched);
        }
        Ok(wrote_owed)
    }

    /// Decides what the aggregates of `query` are to give now, and notes what they then still owe.
    fn schedule(&self, query: &Query, end: &mut BatchEnd, writes_owed: bool) -> Result<()> {
        let graph = &query.graph;
        let name = query.state_name();
        let is_complete = self.is_complete(query);
        let is_whole = |edge: &&Edge| edge.change == Change::Complete;
        let of_groups = graph.aggregates().flat_map(|(id, _)| graph.path_from(id));
        let mut edges = of_groups.chain(graph.edges.iter().filter(is_whole));
        let is_stale =
            edges.any(|edge| edge.steps.iter().any(|it| is_stale(it, self.batch.lookups)));
        let releases_rows = graph.operators.values().any(Operator::releases_rows);
        let owes_more = match is_complete {
            true => end.has_input || end.closes && releases_rows,
            false => is_stale && (end.has_input || end.closes),
        };
        let stored = self.commit.owed_since(name)?;
        let mut owed = stored;
        if owes_more && owed.is_none_or(|since| since == ONCE_MENDED) {
            owed = Some(self.batch.id.batch);
        }
        let must_wait = is_stale && (!is_complete || owed == Some(ONCE_MENDED));
        if owed.is_some() {
            end.closes = writes_owed && !must_wait;
            if end.closes {
                end.owed_since = std::mem::replace(&mut owed, is_stale.then_some(ONCE_MENDED));
            }
        }
        if owed == stored { Ok(()) } else { self.commit.set_owed_since(name, owed) }
    }

    fn is_complete(&self, query: &Query) -> bool {
        self.batch.plan.outputs[query.sink].mode == OutputMode::Complete
    }

    fn write(&mut self, query: &Query, rows: &RecordBatch, failures: &mut Failures) -> Result<()> {
        let parts = self.batch.encode(query.sink, rows, failures, self.tally)?;
        parts.into_iter().try_for_each(|part| self.outputs.write(self.batch.id, query.sink, part))
    }
}
