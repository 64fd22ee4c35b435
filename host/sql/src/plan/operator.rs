//! The operators, which keep rows: from batch to batch in their stores, or until a batch ends.

use arrow::datatypes::Fields;
use wasmhost_functions::expr::Slot;
use wasmhost_state::{Descriptor, StateKind, StoreLayout};

use super::aggregate::Aggregate;
use super::columns::{Columns, described};
use super::join::{IntervalJoin, Join, JoinKind, TemporalJoin};
use super::order::{Over, Sort, TopN};
use super::plugin_function::PluginCall;
use super::scan_timers::ScanTimers;
use super::slots::Slots;

/// A node of a query's graph. The name of each field that it keeps is the fingerprint of that column.
#[derive(Clone)]
pub enum Operator {
    /// The rows of a source of database changes.
    Changelog(Changelog),
    /// GROUP BY.
    Aggregate(Aggregate),
    /// DISTINCT on rows that never change.
    Distinct(Distinct),
    /// A plugin's function with OVER.
    Scan(Scan),
    /// A join of two streams.
    Join(Box<Join>),
    /// One that has a bound on their times.
    IntervalJoin(Box<IntervalJoin>),
    /// FOR SYSTEM_TIME AS OF.
    TemporalJoin(Box<TemporalJoin>),
    /// Window functions.
    Over(Over),
    /// A filter on a rank, or ORDER BY with LIMIT.
    TopN(TopN),
    /// ORDER BY, LIMIT and DISTINCT on a whole table.
    Sort(Sort),
    /// What a sink in update mode is given.
    Updates(Updates),
}

/// Applies a database's changes to its rows.
#[derive(Clone)]
pub struct Changelog {
    /// The columns of its source, as [`changelog_schema`](wasmhost_core::connector::changelog_schema)
    /// has them.
    pub inputs: Vec<Slot>,
    /// The declared columns.
    pub fields: Fields,
    /// The places of the primary key's among those. Without any, a row is known by all its values.
    pub key: Vec<usize>,
    /// Where each row goes, as a STRUCT. Without it, each change that counts goes on at once, with
    /// the whole old and new row in its first two inputs.
    pub row: Option<Slot>,
    pub(crate) source: String,
    pub(crate) branch: String,
}

/// `function(arguments) OVER (PARTITION BY keys)`.
#[derive(Clone)]
pub struct Scan {
    /// The function.
    pub call: PluginCall,
    /// Where the keys are.
    pub keys: Vec<Slot>,
    /// Their fingerprints and types.
    pub key_fields: Fields,
    /// Where its results go.
    pub result: Slot,
    /// Present if the function has timers.
    pub timers: Option<ScanTimers>,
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
    /// For `WITHIN WATERMARK`, how far apart the times of two copies can be.
    pub within: Option<i64>,
    pub(crate) key_fields: Fields,
    pub(crate) branch: String,
}

/// Gives the rows that a batch has added, and a delete for each key that has lost its row.
#[derive(Clone)]
pub struct Updates {
    /// The columns that a delete has.
    pub keys: Columns,
    /// Those in which it has NULL.
    pub others: Columns,
    /// Where a row says whether it is a delete.
    pub change: Slot,
}

impl Operator {
    /// Has it keep no more than it needs to give the `live` slots.
    pub(crate) fn keep(&mut self, live: &[Slot], slots: &Slots) {
        match self {
            Self::Join(it) => it.pairing.keep(live, slots),
            Self::TemporalJoin(it) => it.pairing.keep(live, slots),
            Self::IntervalJoin(it) => it.keep(live),
            Self::Over(it) => it.keep(live, slots),
            Self::TopN(it) => it.keep(live, slots),
            Self::Scan(Scan { timers: Some(timers), key_fields, result, .. }) => {
                timers.keep(live.iter().copied().filter(|slot| slot != result), key_fields, slots);
            }
            _ => {}
        }
    }

    /// The slots of its `input`th input that it works on, in an order that their fingerprints decide.
    pub(crate) fn inputs(&self, input: usize) -> Vec<Slot> {
        match self {
            Self::Changelog(it) => it.inputs.clone(),
            Self::Aggregate(it) => it.inputs(),
            Self::Distinct(it) => it.keys.iter().copied().chain(it.expiry.map(|it| it.0)).collect(),
            Self::Scan(it) => {
                let time = it.timers.iter().map(|timers| timers.time);
                it.keys.iter().chain(&it.call.arguments).copied().chain(time).collect()
            }
            Self::Join(it) => it.pairing.inputs(input),
            Self::IntervalJoin(it) => {
                let side = &it.sides[input];
                [&side.keys[..], &side.columns, &[side.time]].concat()
            }
            Self::TemporalJoin(it) => {
                let own = [it.times[input]].into_iter().chain(it.is_delete.filter(|_| input == 1));
                it.pairing.inputs(input).into_iter().chain(own).collect()
            }
            Self::Over(it) => it.inputs(),
            Self::TopN(it) => it.inputs(),
            Self::Sort(it) => it.keys.iter().map(|key| key.slot).collect(),
            Self::Updates(it) => it.keys.slots.clone(),
        }
    }

    /// The other slots that it needs, if those that are `live` are needed of it.
    pub(crate) fn passes(&self, live: &[Slot]) -> Vec<Slot> {
        match self {
            Self::Changelog(Changelog { row: None, .. }) | Self::Distinct(_) | Self::Sort(_) => {
                live.to_vec()
            }
            Self::Scan(it) => live.iter().copied().filter(|slot| *slot != it.result).collect(),
            Self::Over(it) => it.checked.clone(),
            Self::Updates(it) => it.others.slots.clone(),
            _ => Vec::new(),
        }
    }

    /// Whether it can give all its rows at once.
    pub(crate) fn has_whole_table(&self) -> bool {
        matches!(self, Self::Aggregate(_) | Self::Over(_) | Self::TopN(_))
    }

    /// Whether the watermark lets it give a row only once that would otherwise change.
    pub(crate) fn closes(&self) -> bool {
        match self {
            Self::Aggregate(it) => it.expiry.is_some(),
            Self::Over(Over { rows, .. }) | Self::TopN(TopN { rows, .. }) => rows.release.is_some(),
            _ => false,
        }
    }

    /// Whether the watermark alone can make it give rows.
    pub fn releases_rows(&self) -> bool {
        match self {
            Self::IntervalJoin(it) => it.kind != JoinKind::Inner,
            Self::Scan(it) => it.timers.is_some(),
            _ => self.closes() || matches!(self, Self::TemporalJoin(_)),
        }
    }

    /// A hash of the SELECT that it belongs to.
    pub(crate) fn branch(&self) -> &str {
        match self {
            Self::Changelog(it) => &it.branch,
            Self::Aggregate(it) => &it.branch,
            Self::Distinct(it) => &it.branch,
            Self::Scan(it) => &it.branch,
            Self::Join(it) => &it.pairing.branch,
            Self::IntervalJoin(it) => &it.branch,
            Self::TemporalJoin(it) => &it.pairing.branch,
            Self::Over(Over { rows, .. }) | Self::TopN(TopN { rows, .. }) => &rows.branch,
            Self::Sort(_) | Self::Updates(_) => "",
        }
    }

    /// What it keeps from batch to batch. It is given its stores in this order.
    pub fn stores(&self) -> Vec<StoreLayout> {
        let descriptors = match self {
            Self::Changelog(it) => {
                let key = described(it.key.iter().map(|at| &it.fields[*at]));
                let rows = Descriptor::new(StateKind::SourceRows, key, described(&it.fields));
                vec![rows.on_terms(format!("from {}", it.source))]
            }
            Self::Aggregate(it) => it.descriptors(),
            Self::Distinct(it) => {
                let kind = StateKind::DistinctRows { expires: it.expiry.is_some() };
                vec![Descriptor::new(kind, described(&it.key_fields), Vec::new())]
            }
            Self::Scan(it) => {
                let (keys, state) = (described(&it.key_fields), vec![it.call.state_column()]);
                let timers = it.timers.as_ref().map(|timers| {
                    Descriptor::new(StateKind::ScanTimers, keys.clone(), Vec::new())
                        .on_terms(timers.terms(&it.call))
                });
                [Descriptor::new(StateKind::PluginScan, keys, state)]
                    .into_iter()
                    .chain(timers)
                    .collect()
            }
            Self::Join(it) => it.descriptors(),
            Self::IntervalJoin(it) => it.descriptors(),
            Self::TemporalJoin(it) => it.descriptors(),
            Self::Over(it) => it.descriptors(),
            Self::TopN(it) => it.descriptors(),
            Self::Sort(_) | Self::Updates(_) => Vec::new(),
        };
        descriptors.into_iter().map(|it| StoreLayout::new(it, self.branch().into())).collect()
    }
}
