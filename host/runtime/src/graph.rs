//! One query's operators, for one batch, and the ways between them.
//!
//! A dry run is the same graph, on stores whose commit is never finished.

use std::collections::BTreeMap;

use arrow::array::{RecordBatch, RecordBatchOptions};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Edge, OperatorId, Origin, Target};
use wasmhost_state::Store;

use crate::dataflow::context::{Context, Orphan};
use crate::dataflow::counted::Counted;
use crate::dataflow::ledger::Ledger;
use crate::dataflow::operator::{BatchEnd, Operator, Page};
use crate::dataflow::serials::Serials;
use crate::dataflow::stages::{self, Stage, without};
use crate::operators::{self, Setup};

/// What an operator may buffer of the rows that others give at the end of a batch.
const MAX_BUFFERED_BYTES: usize = 64 << 20;

/// Rows that have reached the output.
#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub rows: &'a RecordBatch,
    /// The record that each came from.
    pub records: &'a [u32],
}

/// Takes finished rows. If it notes failures it has taken none, and is called again without them.
pub type Output<'a> = &'a mut dyn FnMut(Finished, &mut Failures) -> Result<()>;

/// Is given each page of an operator at the end of a batch, as a rule to [pass it on](Graph::pass_on).
pub type Forward<'a> = &'a mut dyn FnMut(OperatorId, Page, &mut Context) -> Result<()>;

pub struct Graph<'a> {
    plan: &'a plan::Graph,
    operators: BTreeMap<OperatorId, Counted<'a>>,
    /// By the operator at the start of their edges.
    ledgers: BTreeMap<OperatorId, Ledger<'a>>,
    /// As they were when the batch began.
    watermarks: Watermarks,
}

/// The watermark of each edge.
struct Watermarks {
    of_sources: i64,
    of_operators: BTreeMap<OperatorId, i64>,
}

impl Watermarks {
    fn new(of_sources: i64) -> Self {
        Self { of_sources, of_operators: BTreeMap::new() }
    }

    fn of(&self, origin: Origin) -> i64 {
        match origin {
            Origin::Operator(id) if let Some(own) = self.of_operators.get(&id) => *own,
            _ => self.of_sources,
        }
    }

    /// The earliest of those that enter an operator.
    fn entering(&self, id: OperatorId, plan: &plan::Graph) -> i64 {
        plan.edges_to(id).map(|edge| self.of(edge.from)).min().unwrap_or(self.of_sources)
    }
}

impl<'a> Graph<'a> {
    /// `stores` are those that its plan [lists](plan::Graph::stores). `watermark` is that of its sources.
    pub fn new(
        plan: &'a plan::Graph,
        stores: Vec<Store>,
        watermark: i64,
        pool: &Pool,
    ) -> Result<Self> {
        let mut stores = stores.into_iter();
        let mut operators = BTreeMap::new();
        let mut watermarks = Watermarks::new(watermark);
        let serials = &Serials::default();
        for (&id, spec) in &plan.operators {
            let setup = Setup { plan, id, stores: &mut stores, pool, serials };
            let operator = Counted::new(operators::new(spec, setup)?);
            let own = operator.watermark(watermarks.entering(id, plan))?;
            watermarks.of_operators.insert(id, own);
            operators.insert(id, operator);
        }
        let ledgers = plan.edges.iter().filter_map(|edge| match (edge.from, edge.to) {
            (Origin::Operator(from), Target::Operator(to, _)) => {
                let is_whole = !matches!(plan.operators[&to], plan::Operator::Updates(_));
                let (columns, serials) = (edge.ledger.as_ref()?, serials.clone());
                Some((from, Ledger { columns, is_whole, store: stores.next()?, serials }))
            }
            _ => None,
        });
        Ok(Self { plan, operators, ledgers: ledgers.collect(), watermarks })
    }

    /// Has rows go past the operators that only arrange its output. Gives those that then end it.
    pub fn bypass_arranging(&mut self) -> Vec<OperatorId> {
        use plan::Operator::{Sort, Updates};
        self.operators.retain(|id, _| !matches!(self.plan.operators[id], Sort(_) | Updates(_)));
        let is_last =
            |id: &OperatorId| self.plan.path_from(*id).all(|it| self.target(it).is_none());
        self.operators.keys().copied().filter(is_last).collect()
    }

    /// The operator at the end of `edge`, and which of its inputs that is.
    fn target(&self, edge: &Edge) -> Option<(&dyn Operator, usize)> {
        let Target::Operator(id, input) = edge.to else { return None };
        Some((self.operators.get(&id)?, input))
    }

    /// The [counts](Counted::counts) of its operators, in order.
    pub fn counts(&self) -> impl Iterator<Item = (u64, i64)> {
        self.operators.values().map(Counted::counts)
    }

    /// The memory that its operators have taken.
    pub fn buffered_bytes(&self) -> usize {
        self.operators.values().map(|operator| operator.buffered_bytes()).sum()
    }

    /// Takes records of a source or a table as far as they go now, and gives those that failed.
    pub fn process(
        &self,
        origin: Origin,
        records: &Frame,
        context: &mut Context,
        output: Output,
    ) -> Result<Failures> {
        let mut records = records.clone();
        let mut failed = None;
        let mut rejected = Failures::default();
        for edge in self.plan.edges_from(origin) {
            // A source that is read twice: only what has gone one way goes the next.
            if let Some(failed) = failed.take() {
                records = without(records, failed, &mut rejected)?;
                context.spent.extend(records.records());
            }
            failed = Some(self.run(edge, records.placed(&edge.columns), context, output)?);
        }
        rejected.absorb(failed.unwrap_or_default(), |record| record);
        Ok(rejected)
    }

    /// Ends the batch for each operator in turn. The watermark of `end` is that of the sources.
    pub fn end_batch(&self, end: BatchEnd, context: &mut Context, forward: Forward) -> Result<()> {
        let mut watermarks = Watermarks::new(end.watermark);
        // Pages arrive after all chunks.
        context.moment.chunk = 1 << 31;
        for (&id, operator) in &self.operators {
            let watermark = watermarks.entering(id, self.plan);
            operator.end_batch(&BatchEnd { watermark, ..end }, context, &mut |page, context| {
                self.emit(id, page, context, forward)
            })?;
            self.ledgers.get(&id).map_or(Ok(()), |ledger| ledger.store.flush())?;
            watermarks.of_operators.insert(id, operator.watermark(watermark)?);
        }
        Ok(())
    }

    /// Forwards a page, and has any operator that this has filled make room for the next.
    fn emit(
        &self,
        from: OperatorId,
        page: Page,
        context: &mut Context,
        forward: Forward,
    ) -> Result<()> {
        context.moment.chunk += 1;
        forward(from, page, context)?;
        for edge in self.plan.path_from(from) {
            if let (Target::Operator(id, _), Some((next, _))) = (edge.to, self.target(edge))
                && next.buffered_bytes() > MAX_BUFFERED_BYTES
            {
                next.make_room(context, &mut |page, context| {
                    self.emit(id, page, context, forward)
                })?;
            }
        }
        Ok(())
    }

    /// Takes a page of an operator as far as it goes now. Its rows that fail become orphans.
    pub fn pass_on(
        &self,
        from: OperatorId,
        page: Page,
        context: &mut Context,
        output: Output,
    ) -> Result<()> {
        let Page { noun, describe, .. } = page;
        for (row, reason) in self.run_from(from, page, context, output)?.into_sorted() {
            context.orphans.extend(describe(row).map(|values| Orphan { noun, values, reason }));
        }
        Ok(())
    }

    /// The same, but it gives the rows that failed.
    pub fn run_from(
        &self,
        from: OperatorId,
        page: Page,
        context: &mut Context,
        output: Output,
    ) -> Result<Failures> {
        let Some(edge) = self.plan.edges_from(Origin::Operator(from)).next() else {
            return Ok(Failures::default());
        };
        let Some((ledger, (next, input))) = self.ledgers.get(&from).zip(self.target(edge)) else {
            return self.run(edge, page.rows, context, output);
        };
        let (steps, mut made) = (Vec::from_iter(edge.steps.iter().map(Stage::Step)), Vec::new());
        let failures = stages::run(&steps, page.rows, context, &mut |rows, _, _| {
            made.push(rows.clone());
            Ok(())
        })?;
        ledger.apply(page.ids, &made, context, &mut |changes, context| {
            next.correct(input, changes, context)
        })?;
        Ok(failures)
    }

    fn run(
        &self,
        edge: &Edge,
        rows: Frame,
        context: &mut Context,
        output: Output,
    ) -> Result<Failures> {
        let mut stages = Vec::new();
        let mut path = self.plan.path(edge).peekable();
        while let Some(edge) = path.next() {
            stages.extend(edge.steps.iter().map(Stage::Step));
            if let Some(((operator, input), next)) = self.target(edge).zip(path.peek()) {
                stages.push(Stage::Operator { operator, input, live: &next.live });
            }
        }
        context.watermark = self.watermarks.of(edge.from);
        stages::run(&stages, rows, context, &mut |frame, _, failures| {
            let schema = self.plan.schema.clone();
            let columns = frame.columns(&self.plan.output)?;
            // It may have no columns to tell its length by.
            let length = RecordBatchOptions::new().with_row_count(Some(frame.rows()));
            let rows = &RecordBatch::try_new_with_options(schema, columns, &length)?;
            output(Finished { rows, records: frame.records() }, failures)
        })
    }
}
