//! What steps and operators work with.

use arrow::array::ArrayRef;
use typed_index_collections::{TiVec, ti_vec};
use wasmhost_core::connector::Split;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Argument, Callee, Environment, Expr, Frame, Moment};
use wasmhost_sql::plan::LookupId;

use super::lookup::Lookups;
use super::shared::SharedValues;
use super::watermark::{NO_WATERMARK, ObservedTime};
use crate::plugins::Instances;

/// A row that has failed, and that no one record is to blame for.
pub struct Orphan {
    /// What it is, such as "a group".
    pub noun: &'static str,
    /// Its values, as text.
    pub values: String,
    pub reason: String,
}

/// What one worker has for one query, and what it gathers besides rows.
pub struct Context<'a> {
    pub plugins: &'a mut Instances,
    pub lookups: &'a Lookups,
    /// How many rows found no match.
    pub unmatched: TiVec<LookupId, u64>,
    /// The number of the worker.
    pub worker: usize,
    /// Returns once all earlier chunks of the batch are done.
    pub turn: &'a dyn Fn(),
    /// The records that have left a trace, such as in a state, and so cannot be fed in again.
    pub spent: Vec<u32>,
    pub orphans: Vec<Orphan>,
    pub moment: Moment,
    /// That of the rows' edge, as it was when the batch began.
    pub watermark: i64,
    /// The splits of the chunk's records, and the times that have been seen in them.
    pub splits: &'a [(Split, usize)],
    pub observations: Vec<ObservedTime>,
    /// What the job's other queries have computed of the same chunk.
    pub shared: Option<&'a mut SharedValues>,
}

impl<'a> Context<'a> {
    /// For the first worker, while no other is at work.
    pub fn new(plugins: &'a mut Instances, lookups: &'a Lookups) -> Self {
        Self {
            plugins,
            lookups,
            unmatched: ti_vec![0; lookups.len()],
            worker: 0,
            turn: &|| (),
            spent: Vec::new(),
            orphans: Vec::new(),
            moment: Moment::now(0),
            watermark: NO_WATERMARK,
            splits: &[],
            observations: Vec::new(),
            shared: None,
        }
    }

    /// From then on no other chunk has a turn until this one is done.
    pub fn await_turn(&self) {
        (self.turn)()
    }

    /// As [`Expr::evaluate`], for the expression of a step with this `shared` number.
    pub fn evaluate(
        &mut self,
        expr: &Expr,
        shared: Option<usize>,
        frame: &Frame,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut known = self.shared.take();
        let values = match known.as_mut().zip(shared) {
            Some((known, number)) => known.evaluate(number, expr, frame, self, failures),
            None => expr.evaluate(frame, self, failures),
        };
        self.shared = known;
        values
    }

    /// Makes orphans of the joined rows of `frame` that have failed.
    pub fn orphan(&mut self, frame: &Frame, failures: Failures) {
        let orphan =
            |(row, reason)| Orphan { noun: JOINED_ROW, values: frame.describe(row), reason };
        self.orphans.extend(failures.into_sorted().into_iter().map(orphan));
    }
}

pub const JOINED_ROW: &str = "a joined row";

impl Environment for Context<'_> {
    fn call(
        &mut self,
        callee: &Callee,
        calls: &[&[Argument]],
        rows: usize,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        self.plugins.call(callee, calls, rows, failures)
    }

    fn moment(&self) -> Moment {
        self.moment
    }

    fn watermark(&self) -> i64 {
        self.watermark
    }
}
