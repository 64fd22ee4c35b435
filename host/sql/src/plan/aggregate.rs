//! GROUP BY.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::{Logical, Slot};
use wasmhost_state::{Column, Descriptor, Expiry, StateKind};

use super::columns::described;
use super::plugin_function::PluginCall;

/// Takes rows, and gives groups.
#[derive(Clone)]
pub struct Aggregate {
    /// A session is the last.
    pub keys: Vec<AggregateColumn>,
    /// What each group adds up.
    pub totals: Vec<(AggregateColumn, Accumulator)>,
    /// For the totals that take each value only once.
    pub distinct: Vec<DistinctValues>,
    /// Plugins' aggregates.
    pub folds: Vec<Fold>,
    /// The key by which the watermark closes a group, if any does.
    pub expiry: Option<Expiry>,
    /// Whether the last key is a session.
    pub has_sessions: bool,
    /// Present if rows come with a pane in place of each of their sliding windows.
    pub slides: Option<Slides>,
    /// Present if rows can be taken back from it: the places of the totals that cannot subtract them.
    pub irreversible: Option<Vec<usize>>,
    /// Its calls in the order written, each with the slot that logical expressions know it by.
    pub(crate) calls: Vec<(Slot, Option<Arc<Logical>>)>,
    pub(crate) branch: String,
}

/// How a pane, which is a tumbling window as long as the slide, makes the windows that it is part of.
#[derive(Clone, Copy)]
pub struct Slides {
    /// The place of that key.
    pub key: usize,
    /// In microseconds.
    pub slide: i64,
    /// How many panes a window has.
    pub count: i64,
}

/// A key or a total.
#[derive(Clone)]
pub struct AggregateColumn {
    /// Its fingerprint and its type.
    pub field: FieldRef,
    /// Where rows have it.
    pub input: Slot,
    /// Where groups have it.
    pub output: Slot,
}

/// The values that each group has seen.
#[derive(Clone)]
pub struct DistinctValues {
    /// A STRUCT of them, which is NULL in the rows that do not count.
    pub input: Slot,
    /// The places of the totals that take only new ones.
    pub totals: Vec<usize>,
    pub(crate) column: Column,
}

/// A plugin's aggregate.
#[derive(Clone)]
pub struct Fold {
    /// Its function.
    pub call: PluginCall,
    /// Where groups have its state.
    pub output: Slot,
}

impl Aggregate {
    /// Its keys, and then its totals.
    pub fn columns(&self) -> impl Iterator<Item = &AggregateColumn> {
        self.keys.iter().chain(self.totals.iter().map(|(column, _)| column))
    }

    /// The slots that groups fill: keys, totals and then plugins' states.
    pub fn outputs(&self) -> impl Iterator<Item = Slot> {
        self.columns().map(|it| it.output).chain(self.folds.iter().map(|it| it.output))
    }

    /// What it takes of a row.
    pub(super) fn inputs(&self) -> Vec<Slot> {
        let columns = self.columns().map(|column| column.input);
        let arguments = self.folds.iter().flat_map(|fold| fold.call.arguments.clone());
        columns.chain(self.distinct.iter().map(|it| it.input)).chain(arguments).collect()
    }

    /// Its groups, its distinct values, its folds, and then the inputs that it may have to give back.
    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let mut keys = described(self.columns().map(|it| &it.field));
        let totals = keys.split_off(self.keys.len());
        let each = |kind, values| Descriptor::new(kind, keys.clone(), values);
        let distinct =
            self.distinct.iter().map(|it| each(StateKind::DistinctValues, vec![it.column.clone()]));
        let folds = self
            .folds
            .iter()
            .map(|it| each(StateKind::PluginAggregate, vec![it.call.state_column()]));
        let groups = each(StateKind::Groups(self.expiry), totals.clone());
        let inputs = self.irreversible.iter().map(|places| {
            each(StateKind::AggregateInputs, places.iter().map(|at| totals[*at].clone()).collect())
        });
        [groups].into_iter().chain(distinct).chain(folds).chain(inputs).collect()
    }
}
