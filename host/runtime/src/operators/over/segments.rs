//! Finds the stored rows that some changes can affect, and those that their frames take in.
//!
//! ```text
//!            ┌───────── affected ─────────┐
//! anchor  context  looks ahead  CHANGE  looks behind  context
//! ```
//!
//! The anchor is there for its running totals. With such totals all later rows look behind, and with a
//! frame that has no end all earlier ones look ahead.

use std::ops::Range;

use wasmhost_core::Result;
use wasmhost_sql::plan::{self, FrameBound};
use wasmhost_state::entries::OrderedRow;
use wasmhost_state::{Entries, Store};

use super::overlay::Overlay;
use crate::dataflow::PAGE;
use crate::operators::buffer::Entry;

/// So many rows are computed at a time, unless their frames take in more.
const ROWS_AT_ONCE: usize = 4 * PAGE;
/// Up to so many rows before a change are quicker to read from the start of its partition.
const FEW: usize = 64;

/// How far the frames of a row extend, all together.
#[derive(Clone, Copy)]
pub struct Reach {
    /// In rows.
    pub behind: usize,
    pub ahead: usize,
    /// Whether they also take in the orders of its [range](OrderedRow::range).
    pub has_range: bool,
    /// Whether one begins with the partition.
    pub is_running: bool,
    /// Whether one ends with it.
    pub is_whole: bool,
    /// Whether results are final once they are known. All rows that are kept are then context.
    pub appends: bool,
}

impl Reach {
    pub fn of(spec: &plan::Over) -> Self {
        let offsets = || spec.bounds().map(|it| if let FrameBound::Rows(by) = it { by } else { 0 });
        let is_unbounded =
            |end: usize| spec.functions.iter().any(|it| it.frame()[end] == FrameBound::Unbounded);
        Self {
            behind: offsets().fold(0, i64::min).unsigned_abs() as usize,
            ahead: offsets().fold(0, i64::max) as usize,
            has_range: spec
                .bounds()
                .any(|it| matches!(it, FrameBound::Peers | FrameBound::Value(_))),
            is_running: is_unbounded(0),
            is_whole: is_unbounded(1),
            appends: spec.rows.release.is_some(),
        }
    }
}

/// Rows that follow each other in one partition.
pub struct Segment {
    /// Their places. Unless the first is affected, it is the anchor.
    pub rows: Range<usize>,
    pub affected: Range<usize>,
}

#[derive(Default)]
pub struct Segments {
    pub rows: Entries,
    pub list: Vec<Segment>,
}

pub struct Loader<'a> {
    reach: Reach,
    store: &'a Store,
    /// Those that no segment has come to yet.
    changes: &'a [Entry<'a>],
    /// The added rows that the store lacks.
    unstored: &'a [Entry<'a>],
    /// The key of the last row that has been affected.
    done: Option<Vec<u8>>,
    /// The row with which a segment that was cut short goes on.
    rest: Option<(Vec<u8>, Vec<u8>)>,
    /// The order of the last change that has been come to, and how many rows ago that was.
    last_order: &'a [u8],
    since: usize,
}

/// What a segment begins with. Its memory serves one partition after another.
#[derive(Default)]
struct Before {
    /// The nearest first.
    rows: Entries,
    /// So many of those are affected.
    affected: usize,
    /// The first rows of the partition.
    few: Entries,
}

impl<'a> Loader<'a> {
    /// `store` has the `changes` already, but for those that are `unstored`.
    pub fn new(
        reach: Reach,
        store: &'a Store,
        changes: &'a [Entry<'a>],
        unstored: &'a [Entry<'a>],
    ) -> Self {
        Self { reach, store, changes, unstored, done: None, rest: None, last_order: &[], since: 0 }
    }

    /// Says that the store now has all rows that have been affected.
    pub fn note_stored(&mut self) {
        let done = self.done.as_deref();
        self.unstored = &self.unstored[self.unstored.partition_point(|it| Some(it.key) <= done)..];
    }

    /// The running totals of each call must be stored before the next.
    pub fn next(&mut self) -> Result<Option<Segments>> {
        let (mut segments, mut before) = (Segments::default(), Before::default());
        let mut cursor = Overlay { stored: self.store.cursor(), unstored: self.unstored };
        while segments.rows.keys.len() < ROWS_AT_ONCE {
            let rest = self.rest.take();
            let (key, value) = match (&rest, self.changes.first()) {
                (Some((key, value)), _) => (&key[..], &value[..]),
                (None, Some(change)) => (change.key, change.value),
                (None, None) => break,
            };
            let row = OrderedRow::read(value)?;
            self.look_back(key, row, &mut cursor, &mut before)?;
            self.load(key, row, &before, &mut cursor, &mut segments)?;
        }
        self.unstored = cursor.unstored;
        Ok((!segments.list.is_empty()).then_some(segments))
    }

    /// Adds the segment around the row with this `key`, which need not be there any more.
    fn load(
        &mut self,
        key: &[u8],
        row: OrderedRow,
        Before { rows: before, affected, .. }: &Before,
        cursor: &mut Overlay,
        segments: &mut Segments,
    ) -> Result<()> {
        let (partition, _) = row.place(key)?;
        let start = segments.rows.keys.len();
        (0..before.keys.len())
            .rev()
            .for_each(|at| segments.rows.push(before.keys.get(at), before.values.get(at)));
        let first = segments.rows.keys.len() - affected;
        let max_rows =
            if self.reach.is_whole { usize::MAX } else { ROWS_AT_ONCE.max(before.keys.len()) };
        let (mut end, mut highest) = (None, row.range[1].to_vec());
        let mut has_ended = true;
        cursor.scan(key, |key, value| {
            if !key.starts_with(partition) {
                return Ok(false);
            }
            let (at, row) = (segments.rows.keys.len(), OrderedRow::read(value)?);
            if end.is_none() {
                let is_affected = self.come_to(key, row)?;
                if is_affected && at - first < max_rows {
                    row.range[1].clone_into(&mut highest);
                    self.since += 1;
                } else {
                    self.rest = is_affected.then(|| (key.to_vec(), value.to_vec()));
                    (end, has_ended) = (Some(at), false);
                }
            }
            let is_in_range = self.reach.has_range && row.place(key)?.1 <= &*highest;
            let is_needed = end.is_none_or(|end| at - end < self.reach.ahead || is_in_range);
            if is_needed {
                segments.rows.push(key, value);
            }
            Ok(is_needed)
        })?;
        if has_ended {
            // What is left of its changes took away its last rows. Those before them are affected too.
            let gone = self.changes.iter().take_while(|it| it.key.starts_with(partition)).count();
            self.changes = &self.changes[gone..];
        }
        let affected = first..end.unwrap_or(segments.rows.keys.len());
        if let Some(last) = affected.clone().last() {
            segments.rows.keys.get(last).clone_into(self.done.get_or_insert_default());
        }
        segments.list.push(Segment { rows: start..segments.rows.keys.len(), affected });
        Ok(())
    }

    /// Takes in the changes up to a row, and says whether that is affected.
    fn come_to(&mut self, key: &[u8], row: OrderedRow) -> Result<bool> {
        while let Some((change, rest)) = self.changes.split_first().filter(|(it, _)| it.key <= key)
        {
            self.last_order = OrderedRow::read(change.value)?.place(change.key)?.1;
            (self.changes, self.since) = (rest, 0);
        }
        let Reach { behind, has_range, is_running, is_whole, .. } = self.reach;
        Ok(is_running
            || is_whole
            || self.since <= behind
            || has_range && row.range[0] <= self.last_order)
    }

    /// Finds the rows that are needed before `key`.
    fn look_back(
        &self,
        key: &[u8],
        own: OrderedRow,
        cursor: &mut Overlay,
        Before { rows, affected, few }: &mut Before,
    ) -> Result<()> {
        let (reach, (partition, order)) = (self.reach, own.place(key)?);
        let mut lowest = own.range[0].to_vec();
        cursor.pass_to(partition);
        rows.clear();
        few.clear();
        *affected = 0;
        let mut visit = |key: &[u8], value: &[u8]| {
            if !key.starts_with(partition) {
                return Ok(false);
            }
            let (row, nearer) = (OrderedRow::read(value)?, rows.keys.len());
            let looks_ahead =
                reach.is_whole || nearer < reach.ahead || reach.has_range && row.range[1] >= order;
            let is_final = reach.appends && !row.results.is_empty();
            rows.push(key, value);
            if nearer == *affected
                && !is_final
                && looks_ahead
                && self.done.as_deref().is_none_or(|done| key > done)
            {
                row.range[0].clone_into(&mut lowest);
                *affected += 1;
                return Ok(true);
            }
            let is_in_range = reach.has_range && row.place(key)?.1 >= &*lowest;
            Ok(reach.appends || nearer - *affected < reach.behind || is_in_range)
        };
        cursor.scan(partition, |earlier, value| {
            if earlier < key {
                few.push(earlier, value);
            }
            Ok(earlier < key && few.keys.len() < FEW)
        })?;
        if few.keys.len() == FEW {
            cursor.scan_back(key, visit)?;
        } else {
            for at in (0..few.keys.len()).rev() {
                if !visit(few.keys.get(at), few.values.get(at))? {
                    break;
                }
            }
        }
        Ok(())
    }
}
