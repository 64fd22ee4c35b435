//! The joins of two streams.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::Fields;
use wasmhost_functions::expr::{Expr, Logical, Slot};
use wasmhost_state::{Descriptor, Expiry, StateKind};

use super::columns::{Columns, described};
use super::slots::Slots;

/// Which rows a join gives. A right join is a left one whose sides have changed places.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum JoinKind {
    /// Each pair.
    Inner,
    /// Those, and each row on the left that has no partner.
    Left,
    /// Those, and each row on the right that has none.
    Full,
    /// Each row on the left that has one.
    Semi,
    /// Each that has none.
    Anti,
    /// Each row on the left, and in this slot whether it has one.
    Mark(Slot),
}

/// Joins two streams within a bound on their times.
#[derive(Clone)]
pub struct IntervalJoin {
    /// What its sides are called in FROM.
    pub(crate) title: String,
    /// A row that it gives for having no partner is given when it expires.
    pub kind: JoinKind,
    /// The left, then the right.
    pub sides: [JoinSide; 2],
    /// All that must hold of a pair besides equal keys.
    pub condition: Expr,
    /// Whether it keeps the columns that nothing needs too, so that its SELECT may be edited.
    pub(crate) keeps_all: bool,
    /// Its condition, and the equality of the keys.
    pub(crate) on: Option<Arc<Logical>>,
    pub(crate) branch: String,
}

/// One input of an [`IntervalJoin`].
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

/// What a [`Join`] and a [`TemporalJoin`] have in common.
#[derive(Clone)]
pub struct Pairing {
    /// What its sides are called in FROM.
    pub(crate) title: String,
    /// Which rows it gives.
    pub kind: JoinKind,
    /// For the left and then the right, what must equal the other side's.
    pub keys: [Columns; 2],
    /// What it keeps of a row of each.
    pub columns: [Columns; 2],
    /// All that must hold of a pair besides equal keys.
    pub condition: Option<Expr>,
    /// The slots of the right side's columns.
    pub(crate) brought: Vec<Slot>,
    pub(crate) branch: String,
}

/// Joins two streams whose rows it keeps until they are taken back.
#[derive(Clone)]
pub struct Join {
    /// Its sides and its condition.
    pub pairing: Pairing,
    /// What its rows depend on besides their columns, such as the fingerprint of that condition.
    pub(crate) terms: String,
    /// Its condition, and the equality of the keys.
    pub(crate) on: Option<Arc<Logical>>,
}

/// Joins each row on the left to the version that its key had on the right at its time.
#[derive(Clone)]
pub struct TemporalJoin {
    /// Its sides and its condition.
    pub pairing: Pairing,
    /// Where the rows of each side have their times.
    pub times: [Slot; 2],
    /// Where a row on the right says whether it ends its key, if any can.
    pub is_delete: Option<Slot>,
    /// A row is joined once the watermark is this long after it.
    pub delay: i64,
}

impl JoinKind {
    /// Whether it gives pairs of rows.
    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full)
    }

    /// Whether it gives a row of this `side` on its own, if that `is_matched` or not.
    pub fn gives_alone(self, side: usize, is_matched: bool) -> bool {
        match (self, side) {
            (Self::Full, _) | (Self::Left | Self::Anti, 0) => !is_matched,
            (Self::Semi, 0) => is_matched,
            (Self::Mark(_), 0) => true,
            _ => false,
        }
    }

    /// Whether it matters if a row of this `side` has a partner.
    pub fn counts_partners(self, side: usize) -> bool {
        self.gives_alone(side, false) || self.gives_alone(side, true)
    }

    /// Where it says whether a row has a partner, if it does.
    pub fn mark(self) -> Option<Slot> {
        if let Self::Mark(slot) = self { Some(slot) } else { None }
    }

    /// As in SQL.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Inner => "join",
            Self::Left => "left join",
            Self::Full => "full join",
            Self::Semi => "semi join",
            Self::Anti => "anti join",
            Self::Mark(_) => "look for a match in",
        }
    }
}

impl IntervalJoin {
    /// Has it keep what its condition and the `live` slots need.
    pub(super) fn keep(&mut self, live: &[Slot]) {
        let mut needed = BTreeSet::from_iter(live.iter().copied());
        self.condition.reads(&mut needed);
        for side in self.sides.iter_mut().filter(|_| !self.keeps_all) {
            let all = side.columns.iter().copied().zip(side.fields.iter().cloned());
            let kept = all.filter(|(slot, _)| needed.contains(slot) || *slot == side.time);
            Columns { slots: side.columns, fields: side.fields } = kept.collect();
        }
    }

    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let is_outer = self.kind != JoinKind::Inner;
        let terms = match self.kind {
            JoinKind::Inner | JoinKind::Left => "",
            other => other.name(),
        };
        let descriptor = |side: &JoinSide| {
            let column = side.columns.iter().position(|slot| *slot == side.time).unwrap_or(0);
            let expiry = Expiry { column, after: side.lifetime };
            let (keys, values) = (described(&side.key_fields), described(&side.fields));
            Descriptor::new(StateKind::JoinRows { expiry, is_outer }, keys, values)
                .on_terms(terms.into())
        };
        self.sides.iter().map(descriptor).collect()
    }
}

impl Pairing {
    /// Has it keep what its condition and the `live` slots need.
    pub(super) fn keep(&mut self, live: &[Slot], slots: &Slots) {
        let mut needed = BTreeSet::from_iter(live.iter().copied());
        self.condition.iter().for_each(|condition| condition.reads(&mut needed));
        needed.retain(|slot| self.kind != JoinKind::Mark(*slot));
        let (right, left): (Vec<_>, _) =
            needed.into_iter().partition(|it| self.brought.contains(it));
        self.columns = [left, right].map(|side| slots.sorted_columns(side));
    }

    pub(super) fn inputs(&self, side: usize) -> Vec<Slot> {
        [&self.keys[side].slots[..], &self.columns[side].slots].concat()
    }

    fn descriptor(&self, side: usize, kind: StateKind) -> Descriptor {
        Descriptor::new(kind, self.keys[side].described(), self.columns[side].described())
    }
}

impl Join {
    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let descriptor = |(side, name)| {
            let terms = format!("on the {name} of {} {}", self.pairing.kind.name(), self.terms);
            self.pairing.descriptor(side, StateKind::JoinInput).on_terms(terms.trim_end().into())
        };
        ["left", "right"].into_iter().enumerate().map(descriptor).collect()
    }
}

impl TemporalJoin {
    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let waiting = self.pairing.descriptor(0, StateKind::WaitingRows);
        let versions = self.pairing.descriptor(1, StateKind::Versions);
        vec![waiting.on_terms(format!("held {} µs", self.delay)), versions]
    }
}
