//! The operators that put rows in order: ORDER BY, top-N and OVER.

use std::collections::BTreeSet;

use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::{Direction, Expr, Slot};
use wasmhost_state::{Descriptor, StateKind};

use super::columns::Columns;
use super::slots::Slots;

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

/// Rows by partition, in order within each. Equal ones are in the order of their arrival.
#[derive(Clone, Default)]
pub struct Partitions {
    /// PARTITION BY.
    pub keys: Columns,
    /// ORDER BY.
    pub order: Vec<SortKey>,
    /// The same as a fingerprint.
    pub(crate) order_text: String,
    /// What is kept of a row.
    pub columns: Columns,
    /// Present if a row is given only once, when the watermark has made it final.
    pub release: Option<Release>,
    pub(crate) branch: String,
}

/// When a row is final: once the watermark is `after` past its `time`.
#[derive(Clone, Copy)]
pub struct Release {
    /// Where that is.
    pub time: Slot,
    /// In microseconds.
    pub after: i64,
    /// Whether the time is that of its whole partition, and not the start of its order.
    pub closes_partition: bool,
}

/// Gives the first rows of each partition. Without a limit it gives all, and so holds a whole table.
#[derive(Clone, Default)]
pub struct TopN {
    /// Its rows.
    pub rows: Partitions,
    /// How they are numbered.
    pub rank: Rank,
    /// Where that number goes, if it is needed.
    pub result: Option<Slot>,
    /// Those with a number up to this are passed over.
    pub offset: usize,
    /// The highest number that is given.
    pub limit: Option<usize>,
    /// What does the same to a table that arrives whole, and keeps nothing.
    pub(crate) as_sort: Option<Sort>,
}

/// How rows are numbered from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rank {
    /// `row_number`.
    #[default]
    RowNumber,
    /// `rank`: equal rows share a number, and leave a gap.
    WithGaps,
    /// `dense_rank`: they leave none.
    Dense,
}

/// The window functions that share a partition and an order.
#[derive(Clone)]
pub struct Over {
    /// Its rows.
    pub rows: Partitions,
    /// Where the result of each goes.
    pub results: Columns,
    /// In the order of their fingerprints.
    pub functions: Vec<WindowFunction>,
    /// The inputs of its totals. It computes those itself, but a row that fails must not get so far.
    pub(crate) checked: Vec<Slot>,
}

/// What is computed of a row and its neighbours.
#[derive(Clone)]
pub enum WindowFunction {
    /// Its number.
    Rank(Rank),
    /// The value in this slot, of the row that is so many later.
    Shift(Slot, i64),
    /// The state of an accumulator that has taken this input of each row from one bound to the other.
    Total(Accumulator, Expr, [FrameBound; 2]),
}

/// One end of a row's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameBound {
    /// That of its partition.
    Unbounded,
    /// The row that is so many later.
    Rows(i64),
    /// The rows that are equal to it in the order.
    Peers,
    /// The rows whose order has the value that it has in this slot.
    Value(Slot),
}

impl SortKey {
    /// Such as `ASC NULLS FIRST`.
    pub(crate) fn direction_sql(&self) -> &'static str {
        Direction { descending: self.descending, nulls_first: self.nulls_first }.sql()
    }
}

impl Partitions {
    fn inputs(&self) -> Vec<Slot> {
        let order = self.order.iter().map(|key| key.slot);
        let all = self.keys.slots.iter().copied().chain(order).chain(self.columns.slots.clone());
        all.chain(self.release.map(|it| it.time)).collect()
    }

    fn descriptor(&self, kind: StateKind, terms: &str) -> Descriptor {
        let held = self.release.map(|it| format!(", held {} µs", it.after)).unwrap_or_default();
        Descriptor::new(kind, self.keys.described(), self.columns.described())
            .on_terms(format!("in the order of ({}){terms}{held}", self.order_text))
    }
}

impl TopN {
    /// Has it keep what the `live` slots need.
    pub(super) fn keep(&mut self, live: &[Slot], slots: &Slots) {
        self.result.take_if(|slot| !live.contains(slot));
        let passed = live.iter().copied().filter(|slot| Some(*slot) != self.result);
        self.rows.columns = slots.sorted_columns(passed);
    }

    pub(super) fn inputs(&self) -> Vec<Slot> {
        self.rows.inputs()
    }

    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let (name, after) = (self.rank.name(), self.offset);
        let limit = self.limit.map(|limit| format!(" up to {limit}")).unwrap_or_default();
        let kind = StateKind::TopRows { expires: self.rows.release.is_some() };
        vec![self.rows.descriptor(kind, &format!(", by {name} after {after}{limit}"))]
    }
}

impl Rank {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::RowNumber, Self::WithGaps, Self::Dense];

    /// That of its function.
    pub(crate) fn name(self) -> &'static str {
        ["row_number", "rank", "dense_rank"][self as usize]
    }
}

impl Over {
    /// Has it keep what its functions and the `live` slots need.
    pub(super) fn keep(&mut self, live: &[Slot], slots: &Slots) {
        let mut needed = BTreeSet::from_iter(live.iter().copied());
        needed.retain(|slot| !self.results.slots.contains(slot));
        for function in &self.functions {
            match function {
                WindowFunction::Rank(_) => {}
                WindowFunction::Shift(value, _) => needed.extend([value]),
                WindowFunction::Total(_, input, _) => input.reads(&mut needed),
            }
        }
        needed.extend(self.bound_values());
        self.rows.columns = slots.sorted_columns(needed);
    }

    /// The ends of all frames.
    pub fn bounds(&self) -> impl Iterator<Item = FrameBound> {
        self.functions.iter().flat_map(WindowFunction::frame)
    }

    /// The slots of those that are values.
    pub fn bound_values(&self) -> impl Iterator<Item = Slot> {
        self.bounds().filter_map(|it| if let FrameBound::Value(at) = it { Some(at) } else { None })
    }

    pub(super) fn inputs(&self) -> Vec<Slot> {
        self.rows.inputs()
    }

    /// Its rows, and then any that wait.
    pub(super) fn descriptors(&self) -> Vec<Descriptor> {
        let results = Vec::from_iter(self.results.described().iter().map(ToString::to_string));
        let terms = format!(", with {}", results.join(", "));
        let waiting = self.rows.release.map(|_| StateKind::WaitingRows);
        let kinds = [StateKind::WindowRows].into_iter().chain(waiting);
        kinds.map(|kind| self.rows.descriptor(kind, &terms)).collect()
    }
}

impl WindowFunction {
    /// The rows that its result depends on.
    pub fn frame(&self) -> [FrameBound; 2] {
        match *self {
            Self::Rank(_) => [FrameBound::Unbounded, FrameBound::Rows(0)],
            Self::Shift(_, by) => [FrameBound::Rows(by); 2],
            Self::Total(_, _, frame) => frame,
        }
    }
}
