//! What the steps of a pipeline work with.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use wasmhost_core::connector::Split;
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{Argument, Callee, Environment, Frame, Moment};

use super::clock::{NO_WATERMARK, ObservedTime};
use super::lookup::Lookup;
use super::sort::Waiting;
use super::stateful::States;
use crate::plugins::Instances;

/// A row that has failed, and that no one record is to blame for.
pub struct Orphan {
    /// Its values, as text.
    pub values: String,
    pub reason: String,
}

/// What steps use, and what they leave besides rows.
pub struct Context<'a> {
    pub plugins: &'a mut Instances,
    pub lookups: &'a [Lookup],
    /// For each lookup, how many rows found no match.
    pub unmatched: &'a mut [u64],
    /// Absent for the rows of a table or of an aggregate, which no step keeps a state for.
    pub states: Option<&'a dyn States>,
    /// The records that have left a trace, such as in a state, and so cannot be fed in again.
    pub spent: Vec<u32>,
    pub orphans: Vec<Orphan>,
    pub moment: Moment,
    pub watermark: i64,
    /// The splits of the chunk's records, and what the clocks have seen in them.
    pub splits: &'a [(Split, usize)],
    pub observations: Vec<ObservedTime>,
    /// The rows at each sort, by its number.
    pub(super) sorts: BTreeMap<usize, Waiting>,
}

impl<'a> Context<'a> {
    pub fn new(
        plugins: &'a mut Instances,
        lookups: &'a [Lookup],
        unmatched: &'a mut [u64],
    ) -> Self {
        let (states, spent, orphans, splits, observations, sorts) = Default::default();
        let (moment, watermark) = (Moment::now(0), NO_WATERMARK);
        Self {
            plugins,
            lookups,
            unmatched,
            states,
            spent,
            orphans,
            moment,
            watermark,
            splits,
            observations,
            sorts,
        }
    }

    /// Makes orphans of the rows of `frame` that have failed.
    pub fn orphan(&mut self, frame: &Frame, failures: Failures) {
        let orphan = |(row, reason)| Orphan { values: frame.describe(row), reason };
        self.orphans.extend(failures.into_sorted().into_iter().map(orphan));
    }

    pub fn states(&self) -> Result<&'a dyn States> {
        self.states.ok_or_else(|| Error::Internal("a step has no place for its state".into()))
    }
}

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
