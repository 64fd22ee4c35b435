//! DISTINCT ON … WITHIN WATERMARK: a row passes unless one with its key has passed whose time is
//! within the delay of its own.
//!
//! Each row that passes is stored under its key and its time. It expires only once all its copies
//! would be late, so where batches end makes no difference.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result, lock};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan;
use wasmhost_state::entries::timed_key;
use wasmhost_state::{Change, Store};

use super::distinct::forget;
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome};

/// What a member of [`Passed::times`] takes, with its share of the tree.
const TIME_BYTES: usize = 32;

pub struct Spec<'a> {
    keys: &'a [Slot],
    time: Slot,
    delay: i64,
    /// A row is forgotten once the watermark is this long after it.
    lifetime: i64,
}

pub struct DistinctWithin<'a> {
    spec: Spec<'a>,
    seen: Store,
    passed: Mutex<Passed>,
}

/// The rows that have passed in this batch. A cursor of the store does not see them yet.
#[derive(Default)]
struct Passed {
    keys: KeySet,
    /// The number of each one's key, and its time.
    times: BTreeSet<(usize, i64)>,
}

impl<'a> Spec<'a> {
    /// `None` unless `distinct` is `WITHIN WATERMARK`.
    pub fn of(distinct: &'a plan::Distinct) -> Option<Self> {
        let (time, lifetime) = distinct.expiry?;
        Some(Self { keys: &distinct.keys, time, delay: distinct.within?, lifetime })
    }

    /// The times that copies of a row can have.
    fn around(&self, time: i64) -> RangeInclusive<i64> {
        time.saturating_sub(self.delay)..=time.saturating_add(self.delay)
    }
}

impl Passed {
    /// Adds a row, unless one of its key has a time that is `near`. Says whether it did.
    fn admit(&mut self, key: &[u8], time: i64, near: RangeInclusive<i64>) -> bool {
        let key = self.keys.add(key);
        let mut copies = self.times.range((key, *near.start())..=(key, *near.end()));
        copies.next().is_none() && self.times.insert((key, time))
    }
}

impl<'a> DistinctWithin<'a> {
    pub fn new(spec: Spec<'a>, mut setup: Setup) -> Result<Self> {
        Ok(Self { spec, seen: setup.store()?, passed: Mutex::default() })
    }

    /// For each row, whether it is a copy of one from an earlier batch.
    fn find_stored(&self, keys: &Packed, times: &[i64]) -> Result<Vec<bool>> {
        let mut order = Vec::from_iter(0..times.len());
        order.sort_unstable_by_key(|row| keys.get(*row));
        let mut is_copy = vec![false; times.len()];
        let mut cursor = self.seen.cursor();
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for row in order {
            let key = keys.get(row);
            is_copy[row] = match cursor.seek(key)? {
                // An earlier release stored no time, so every row is a copy until the key expires.
                Some((stored, _)) if stored == key => true,
                Some((stored, _)) if stored.starts_with(key) => {
                    let near = self.spec.around(times[row]);
                    for (bound, time) in [(&mut first, near.start()), (&mut last, near.end())] {
                        bound.clear();
                        timed_key(bound, key, *time);
                    }
                    cursor.seek(&first)?.is_some_and(|(stored, _)| stored <= last.as_slice())
                }
                _ => false,
            };
        }
        Ok(is_copy)
    }
}

impl Operator for DistinctWithin<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, context: &mut Context) -> Result<Outcome> {
        let spec = &self.spec;
        let keys = Packed::new(&rows.columns(spec.keys)?, rows.rows())?;
        let times = rows.column(spec.time)?.as_primitive::<TimestampMicrosecondType>().values();
        // What is stored does not change within a batch, so chunks search it side by side.
        let is_stored = self.find_stored(&keys, times)?;

        context.await_turn();
        let mut passed = lock(&self.passed);
        let firsts = BooleanArray::from_iter(times.iter().enumerate().map(|(row, time)| {
            Some(!is_stored[row] && passed.admit(keys.get(row), *time, spec.around(*time)))
        }));
        drop(passed);

        let mut timed_keys = Packed::default();
        for row in firsts.values().set_indices() {
            timed_keys.push(|out| timed_key(out, keys.get(row), times[row]));
        }
        self.seen.put(timed_keys.iter().zip(firsts.values().set_indices()).map(|(key, row)| {
            let expires = Some(times[row].saturating_add(spec.lifetime));
            Change { expires, ..Change::set(key, &[]) }
        }));
        let rows = rows.filter(&firsts)?;
        context.spent.extend(rows.records());
        Ok(Outcome::Rows(rows, Failures::default()))
    }

    fn end_batch(&self, end: &BatchEnd, _: &mut Context, _: Emit) -> Result<()> {
        forget(&self.seen, end)
    }

    fn buffered_bytes(&self) -> usize {
        let passed = lock(&self.passed);
        self.seen.pending_bytes() + passed.keys.size() + passed.times.len() * TIME_BYTES
    }

    fn drops_repeats(&self) -> bool {
        true
    }
}
