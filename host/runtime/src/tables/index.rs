//! Takes the rows of a table through its side of a join, into an index.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{LookupId, Operation, Origin, Plan, TableId, TableSide};
use wasmhost_state::Store;

use crate::dataflow::context::{Context, Orphan};
use crate::dataflow::index::Index;
use crate::dataflow::operator::BatchEnd;
use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::{Finished, Graph, Output};
use crate::plugins::Instances;

/// A row of a table on which a table's side fails.
pub struct LeftOut {
    /// Its number, unless it has been through an operator.
    row: Option<usize>,
    pub reason: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.row.iter().try_for_each(|row| write!(f, "row {}: ", row + 1))?;
        f.write_str(&self.reason)
    }
}

/// One pass of a table's rows through a side, a page at a time.
pub struct Pass<'a> {
    graph: Graph<'a>,
    context: Context<'a>,
    rows_taken: usize,
    left_out: Option<LeftOut>,
}

impl<'a> Pass<'a> {
    pub fn new(side: &'a TableSide, plugins: &'a mut Instances, pool: &Pool) -> Result<Self> {
        let stores = side.graph.stores().into_iter().map(|_| Store::scratch(pool));
        let graph = Graph::new(&side.graph, stores.collect::<Result<_>>()?, NO_WATERMARK, pool)?;
        let context = Context::new(plugins, Default::default());
        Ok(Self { graph, context, rows_taken: 0, left_out: None })
    }

    /// Shows `keep` what is made of `page`. Its records are the numbers of the page's rows.
    pub fn take(&mut self, origin: Origin, page: &RecordBatch, keep: Output) -> Result<()> {
        let failures = self.graph.process(origin, &Frame::new(page), &mut self.context, keep)?;
        if let Some((row, reason)) = failures.into_sorted().into_iter().next() {
            self.left_out.get_or_insert(LeftOut { row: Some(self.rows_taken + row), reason });
        }
        self.rows_taken += page.num_rows();
        self.context.moment.chunk += 1;
        Ok(())
    }

    /// Shows `keep` what its operators have held back. Gives the first row that had to be left out.
    pub fn end(self, keep: Output) -> Result<Option<LeftOut>> {
        let Self { graph, mut context, mut left_out, .. } = self;
        graph.end_batch(BatchEnd::PREVIEW, &mut context, &mut |from, page, context| {
            graph.pass_on(from, page, context, keep)?;
            if let Some(Orphan { reason, .. }) = context.orphans.drain(..).next() {
                left_out.get_or_insert(LeftOut { row: None, reason });
            }
            Ok(())
        })?;
        Ok(left_out)
    }
}

/// An index in memory, and the first of the table's rows that had to be left out.
pub fn build(
    side: &TableSide,
    inputs: &[(Origin, &RecordBatch)],
    plugins: &mut Instances,
    pool: &Pool,
) -> Result<(Index, Option<LeftOut>)> {
    let (mut parts, mut origins) = (Vec::new(), Vec::new());
    let keep = &mut |finished: Finished, _: &mut Failures| {
        parts.push(finished.rows.clone());
        origins.extend_from_slice(finished.records);
        Ok(())
    };
    let mut pass = Pass::new(side, plugins, pool)?;
    inputs.iter().try_for_each(|(origin, rows)| pass.take(*origin, rows, keep))?;
    let left_out = pass.end(keep)?;
    let index = Index::new(&concat_batches(&side.graph.schema, &parts)?, side, origins)?;
    Ok((index, left_out))
}

/// The same for a side that is made of the `rows` of one `table`.
pub fn of_table(
    side: &TableSide,
    table: TableId,
    rows: &RecordBatch,
    plugins: &mut Instances,
    pool: &Pool,
) -> Result<(Index, Option<LeftOut>)> {
    build(side, &[(Origin::Table(table), rows)], plugins, pool)
}

/// The sides of joins that are made of one table alone, each with the id of its lookup.
pub fn sides(plan: &Plan, table: TableId) -> impl Iterator<Item = (LookupId, &TableSide)> {
    plan.lookups.iter_enumerated().filter(move |(_, side)| side.only_table() == Some(table))
}

/// Whether `side` calls the plugin at this place.
pub fn calls(side: &TableSide, plugin: usize) -> bool {
    let calls = |operation: &Operation| operation.expr().is_some_and(|expr| expr.calls(plugin));
    side.graph.steps().any(|step| step.operation.any(&calls))
}
