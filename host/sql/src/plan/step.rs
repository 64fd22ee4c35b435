//! What is done to rows without keeping any.

use std::collections::BTreeSet;
use std::sync::Arc;

use wasmhost_functions::expr::{Expr, Logical, Slot};

use super::ids::LookupId;
use super::join::JoinKind;

/// One step of an edge.
#[derive(Clone)]
pub struct Step {
    /// What it does.
    pub operation: Operation,
    /// The slots that are still needed after it, in order.
    pub live: Vec<Slot>,
    /// Steps with one number, in any of the job's queries, compute the same value of a record.
    pub shared: Option<usize>,
    /// Each branch of a union has a copy of the steps that follow that. The copies have one number.
    pub(crate) number: Option<usize>,
}

/// The kinds of step.
#[derive(Clone)]
pub enum Operation {
    /// Fills a slot.
    Compute(Slot, Expr),
    /// Drops rows.
    Filter(Filter),
    /// One row for each item of an array.
    Explode {
        /// Where the array is.
        array: Slot,
        /// Where each item goes.
        item: Slot,
        /// An empty array gives a row too.
        outer: bool,
        /// What an item is, in words.
        noun: &'static str,
    },
    /// Looks rows up in a table.
    Join(LookupJoin),
    /// Notes how far event time has got.
    Watermark(WatermarkAssigner),
    /// The rows of each of these branches. They go through as one step, so that a record which fails
    /// in one branch gives no rows in any.
    Union(Vec<Vec<Step>>),
}

/// Keeps the rows of which a condition holds.
#[derive(Clone)]
pub struct Filter {
    /// A BOOLEAN.
    pub condition: Expr,
    /// What it does, in words.
    pub(crate) purpose: Arc<str>,
    /// It rejects rows on behalf of the step after it, and so must stay where it is.
    pub(crate) is_pinned: bool,
}

/// The stream's side of a join to a table.
#[derive(Clone)]
pub struct LookupJoin {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// The table's side, in [`Plan::lookups`](super::Plan::lookups).
    pub lookup: LookupId,
    /// What must equal the keys of that side.
    pub keys: Vec<Slot>,
    /// A value that must lie between two of that side's, which then indexes its rows by those.
    pub probe: Option<Slot>,
    /// Where each column of that side goes.
    pub columns: Vec<Slot>,
    /// What must hold of a pair of rows besides equal keys.
    pub condition: Option<Expr>,
    /// That, and the equality of the keys.
    pub(crate) on: Option<Arc<Logical>>,
}

/// The place of a `WATERMARK`. It passes on the times that it sees.
#[derive(Clone)]
pub struct WatermarkAssigner {
    /// Tells it from the others of its query.
    pub number: usize,
    /// Where the times are.
    pub input: Slot,
    /// Where they go. Without a use for that, the step is dropped.
    pub output: Slot,
}

impl From<Operation> for Step {
    fn from(operation: Operation) -> Self {
        Self { operation, live: Vec::new(), shared: None, number: None }
    }
}

impl Operation {
    /// The expression that it computes for each row.
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Compute(_, expr) | Self::Filter(Filter { condition: expr, .. }) => Some(expr),
            _ => None,
        }
    }

    pub(crate) fn expr_mut(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Compute(_, expr) | Self::Filter(Filter { condition: expr, .. }) => Some(expr),
            _ => None,
        }
    }

    /// Whether it passes `test`, or any step of its branches does.
    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::Union(branches) => branches.iter().flatten().any(|it| it.operation.any(test)),
            _ => test(self),
        }
    }

    /// The slots that it fills, unless it is a union.
    pub(crate) fn fills(&self) -> Vec<Slot> {
        match self {
            Self::Compute(slot, _)
            | Self::Explode { item: slot, .. }
            | Self::Watermark(WatermarkAssigner { output: slot, .. }) => vec![*slot],
            Self::Join(join) => join.columns.iter().copied().chain(join.kind.mark()).collect(),
            Self::Filter(_) | Self::Union(_) => Vec::new(),
        }
    }

    /// Adds the slots that it reads, unless it is a union.
    pub(crate) fn reads(&self, slots: &mut BTreeSet<Slot>) {
        match self {
            Self::Compute(_, expr) | Self::Filter(Filter { condition: expr, .. }) => {
                expr.reads(slots)
            }
            Self::Explode { array: slot, .. }
            | Self::Watermark(WatermarkAssigner { input: slot, .. }) => slots.extend([slot]),
            Self::Join(join) => {
                slots.extend(join.keys.iter().chain(&join.probe));
                join.condition.iter().for_each(|condition| condition.reads(slots));
            }
            Self::Union(_) => {}
        }
    }

    /// Adds the slots that it fills from any of `slots`.
    pub(crate) fn spread(&self, slots: &mut BTreeSet<Slot>) {
        let mut read = BTreeSet::new();
        match self {
            Self::Union(all) => all.iter().flatten().for_each(|it| it.operation.spread(slots)),
            Self::Join(join) => read.extend(&join.keys),
            other => other.reads(&mut read),
        }
        if !read.is_disjoint(slots) {
            slots.extend(self.fills());
        }
    }
}
