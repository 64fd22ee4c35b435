//! The operators, which keep rows: from batch to batch in their stores, or until a batch ends.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use wasmhost_core::types;
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::{Expr, Logical, Slot};
use wasmhost_state::{Column, Descriptor, Expiry, StateKind, StoreLayout};

use super::plugin_function::PluginFunction;

/// A node of a query's graph. The name of each field that it keeps is the fingerprint of that column.
#[derive(Clone)]
pub enum Operator {
    /// GROUP BY.
    Aggregate(Aggregate),
    /// DISTINCT on a stream.
    Distinct(Distinct),
    /// A plugin's function with OVER.
    Scan(Scan),
    /// A join of two streams.
    StreamJoin(Box<StreamJoin>),
    /// ORDER BY, LIMIT and DISTINCT on a whole table.
    Sort(Sort),
}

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
    /// Its calls in the order written, each with the slot that logical expressions know it by.
    pub(crate) calls: Vec<(Slot, Option<Arc<Logical>>)>,
    pub(crate) branch: String,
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

/// One call of a plugin's function that has a state.
#[derive(Clone)]
pub struct PluginCall {
    /// The function.
    pub function: PluginFunction,
    /// The call, as a fingerprint.
    pub fingerprint: String,
    /// Where its arguments are.
    pub arguments: Vec<Slot>,
}

/// `function(arguments) OVER (PARTITION BY keys)`.
#[derive(Clone)]
pub struct Scan {
    /// The function.
    pub call: PluginCall,
    /// Where the keys are.
    pub keys: Vec<Slot>,
    /// Where its results go.
    pub result: Slot,
    pub(crate) key_fields: Fields,
    pub(crate) branch: String,
}

/// Lets only the first row with each key pass.
#[derive(Clone)]
pub struct Distinct {
    /// Where the keys are.
    pub keys: Vec<Slot>,
    /// The slot of a row's time, and how long after that its key is forgotten. Without it, keys are
    /// remembered for good.
    pub expiry: Option<(Slot, i64)>,
    pub(crate) key_fields: Fields,
    pub(crate) branch: String,
}

/// Joins two streams within a bound on their times.
#[derive(Clone)]
pub struct StreamJoin {
    /// What its sides are called in FROM.
    pub(crate) title: String,
    /// A row on the left that has found no partner is given when it expires.
    pub is_outer: bool,
    /// The left, then the right.
    pub sides: [JoinSide; 2],
    /// All that must hold of a pair besides equal keys.
    pub condition: Expr,
    /// That, and the equality of the keys.
    pub(crate) on: Option<Arc<Logical>>,
    pub(crate) branch: String,
}

/// One input of a [`StreamJoin`].
#[derive(Clone)]
pub struct JoinSide {
    /// What must equal the other side's.
    pub keys: Vec<Slot>,
    /// Where a row's time is.
    pub time: Slot,
    /// What it keeps of a row.
    pub columns: Vec<Slot>,
    /// One for each of those.
    pub fields: Fields,
    /// How long after a row of this side its partners can be, in microseconds.
    pub reach: RangeInclusive<i64>,
    /// A row expires once the watermark is this long after it.
    pub lifetime: i64,
    /// How many of its columns are of the first item of its own FROM.
    pub(crate) leading: usize,
    pub(crate) key_fields: Fields,
}

/// Holds all rows until the batch ends, and then gives them in order.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Sort {
    /// The most significant first.
    pub keys: Vec<SortKey>,
    /// Only the first row with each key goes on.
    pub distinct: bool,
    /// How many rows to pass over.
    pub offset: usize,
    /// The most that go on.
    pub limit: Option<usize>,
}

/// One key of ORDER BY.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SortKey {
    /// Where it is.
    pub slot: Slot,
    /// Whether the largest comes first.
    pub descending: bool,
    /// Whether NULL comes before all values.
    pub nulls_first: bool,
}

impl Operator {
    /// The slots that it needs of its `input`th input, if those that are `live` are needed of it.
    pub(crate) fn needs(&self, input: usize, live: &[Slot]) -> BTreeSet<Slot> {
        let passed = live.iter().copied();
        match self {
            Self::Aggregate(it) => {
                let columns = it.columns().map(|column| column.input);
                let arguments = it.folds.iter().flat_map(|fold| fold.call.arguments.clone());
                columns.chain(it.distinct.iter().map(|it| it.input)).chain(arguments).collect()
            }
            Self::Distinct(it) => {
                passed.chain(it.keys.clone()).chain(it.expiry.map(|(time, _)| time)).collect()
            }
            Self::Scan(it) => {
                let own = it.keys.iter().chain(&it.call.arguments).copied();
                passed.filter(|slot| *slot != it.result).chain(own).collect()
            }
            Self::StreamJoin(it) => {
                it.sides[input].keys.iter().chain(&it.sides[input].columns).copied().collect()
            }
            Self::Sort(it) => passed.chain(it.keys.iter().map(|key| key.slot)).collect(),
        }
    }

    /// What it keeps from batch to batch. It is given its stores in this order.
    pub fn stores(&self) -> Vec<StoreLayout> {
        let (descriptors, branch) = match self {
            Self::Aggregate(it) => (it.descriptors(), &it.branch),
            Self::Distinct(it) => {
                let kind = StateKind::DistinctRows { expires: it.expiry.is_some() };
                (vec![Descriptor::new(kind, columns(&it.key_fields), Vec::new())], &it.branch)
            }
            Self::Scan(it) => {
                let (keys, state) = (columns(&it.key_fields), vec![it.call.state_column()]);
                (vec![Descriptor::new(StateKind::PluginScan, keys, state)], &it.branch)
            }
            Self::StreamJoin(it) => {
                (it.sides.iter().map(|side| side.descriptor(it.is_outer)).collect(), &it.branch)
            }
            Self::Sort(_) => return Vec::new(),
        };
        descriptors.into_iter().map(|it| StoreLayout::new(it, branch.clone())).collect()
    }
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

    /// Its groups, its distinct values and then its folds.
    fn descriptors(&self) -> Vec<Descriptor> {
        let mut keys = columns(self.columns().map(|it| &it.field));
        let totals = keys.split_off(self.keys.len());
        let each = |kind, values| Descriptor::new(kind, keys.clone(), values);
        let distinct =
            self.distinct.iter().map(|it| each(StateKind::DistinctValues, vec![it.column.clone()]));
        let folds = self
            .folds
            .iter()
            .map(|it| each(StateKind::PluginAggregate, vec![it.call.state_column()]));
        let groups = each(StateKind::Groups(self.expiry), totals);
        [groups].into_iter().chain(distinct).chain(folds).collect()
    }
}

impl PluginCall {
    /// The type of an array of its states.
    pub fn state_type(&self) -> DataType {
        let state = self.function.function.state.as_ref();
        state.map_or(DataType::Null, |state| state.data_type.clone())
    }

    pub(crate) fn state_column(&self) -> Column {
        let wit = self.function.function.state.as_ref().map(|state| state.wit());
        Column { fingerprint: self.fingerprint.clone(), data_type: wit.unwrap_or_default() }
    }
}

impl JoinSide {
    fn descriptor(&self, is_outer: bool) -> Descriptor {
        let column = self.columns.iter().position(|slot| *slot == self.time).unwrap_or(0);
        let kind =
            StateKind::JoinRows { expiry: Expiry { column, after: self.lifetime }, is_outer };
        Descriptor::new(kind, columns(&self.key_fields), columns(&self.fields))
    }
}

fn columns<'a>(fields: impl IntoIterator<Item = &'a FieldRef>) -> Vec<Column> {
    let column = |it: &Field| Column {
        fingerprint: it.name().clone(),
        data_type: types::name(it.data_type()),
    };
    fields.into_iter().map(|field| column(field)).collect()
}
