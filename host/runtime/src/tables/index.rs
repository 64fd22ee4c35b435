//! Takes the rows of a table through its side of a join, into an index.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{Operation, Origin, TableSide};

use crate::dataflow::context::Context;
use crate::dataflow::lookup::Index;
use crate::dataflow::operator::BatchEnd;
use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::{Finished, Graph};
use crate::plugins::Instances;

/// A row of a table on which a table's side fails.
pub struct LeftOut {
    /// Its number, unless it has been through a sort.
    row: Option<usize>,
    pub reason: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.row.iter().try_for_each(|row| write!(f, "row {}: ", row + 1))?;
        f.write_str(&self.reason)
    }
}

/// Gives too the first of the table's rows that had to be left out.
pub fn build(
    side: &TableSide,
    table: &RecordBatch,
    plugins: &mut Instances,
    pool: &Pool,
) -> Result<(Index, Option<LeftOut>)> {
    let (mut parts, mut origins) = (Vec::new(), Vec::new());
    let keep = &mut |finished: Finished, _: &mut Failures| {
        parts.push(finished.rows.clone());
        origins.extend_from_slice(finished.records);
        Ok(())
    };
    let graph = Graph::new(&side.graph, Vec::new(), NO_WATERMARK, pool)?;
    let mut context = Context::new(plugins, &[]);
    let failures =
        graph.process(Origin::Table(side.table), &Frame::new(table), &mut context, keep)?;
    graph.end_batch(BatchEnd::PREVIEW, &mut context, &mut |from, page, context| {
        graph.pass_on(from, page, context, keep)
    })?;
    let failures = failures.into_sorted().into_iter();
    let failures = failures.map(|(row, reason)| LeftOut { row: Some(row), reason });
    let sorted = context.orphans.into_iter().map(|it| LeftOut { row: None, reason: it.reason });
    let index = Index::new(&concat_batches(&side.graph.schema, &parts)?, side.keys, &origins)?;
    Ok((index, failures.chain(sorted).next()))
}

/// Whether `side` calls the plugin at this place.
pub fn calls(side: &TableSide, plugin: usize) -> bool {
    let calls = |operation: &Operation| operation.expr().is_some_and(|expr| expr.calls(plugin));
    side.graph.steps().any(|step| step.operation.any(&calls))
}
