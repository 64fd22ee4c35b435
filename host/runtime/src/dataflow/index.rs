//! Rows in memory, by key.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use wasmhost_core::Result;
use wasmhost_core::key_index::KeyIndex;
use wasmhost_core::packed::Packed;
use wasmhost_core::texts::take;
use wasmhost_functions::expr::row_sizes;
use wasmhost_sql::plan::TableSide;

use super::PAGE;
use super::ranges::Ranges;

/// What a table's side makes of some rows.
#[derive(Default)]
pub struct Index {
    keys: KeyIndex,
    /// By the number that `keys` gives, the rows of a key. Empty if that number is its only row.
    runs: Vec<Range<u32>>,
    ranges: Option<Box<Ranges>>,
    pub(super) columns: Vec<ArrayRef>,
    rows: u32,
    /// Few joins come so near their limit that they ask for these.
    sizes: OnceLock<Vec<usize>>,
    pub(super) largest: usize,
    /// For each row, the row of the table that it was made of. Empty if those have the same numbers.
    origins: Vec<u32>,
}

impl Index {
    /// Indexes the `rows` that a `side` has given. `origins` has the row of the table that each was
    /// made of.
    pub fn new(rows: &RecordBatch, side: &TableSide, origins: Vec<u32>) -> Result<Self> {
        let origins =
            if origins.iter().copied().eq(0..origins.len() as u32) { Vec::new() } else { origins };
        let (indexed, columns) = rows.columns().split_at(side.indexed());
        let (key_columns, ends) = indexed.split_at(side.keys);
        let count = rows.num_rows() as u32;
        let mut keys = KeyIndex::of(key_columns, rows.num_rows())?;
        // A key with a NULL in it equals nothing, so it is left out, and then no such key is found.
        let nulls = null_keys(indexed);
        let whole =
            (0..count).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row as usize)));
        if !side.has_range && whole.clone().all(|row| keys.add(row) == row) {
            return Ok(Self { origins, ..Self::of(keys, Vec::new(), columns.into(), count) });
        }

        let mut keyed = Vec::from_iter(whole.map(|row| (keys.add(row), row)));
        let lows =
            Packed::new(&ends[..ends.len() / 2], if side.has_range { rows.num_rows() } else { 0 })?;
        match side.has_range {
            true => keyed.sort_by_key(|(key, row)| (*key, lows.get(*row as usize))),
            false => keyed.sort_unstable(),
        }
        let (mut runs, mut end) = (vec![0..0; rows.num_rows()], 0);
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            runs[run[0].0 as usize] = end..end + run.len() as u32;
            end += run.len() as u32;
        }
        let order = UInt32Array::from_iter_values(keyed.into_iter().map(|(_, row)| row));
        let ordered =
            |all: &[ArrayRef]| all.iter().map(|it| take(it, &order)).collect::<Result<Vec<_>>>();
        let origins = order.values().iter().map(|row| origin(&origins, *row));
        let ends = ordered(ends)?;
        let ranges =
            side.has_range.then(|| Ranges::new(&ends[0], &ends[1]).map(Box::new)).transpose()?;
        Ok(Self {
            origins: origins.collect(),
            ranges,
            ..Self::of(keys, runs, ordered(columns)?, end)
        })
    }

    /// Of rows that are in the order of their distinct `keys`, each of which has one of the `runs`. It
    /// cannot be patched.
    pub fn of_runs(keys: Packed, runs: Vec<Range<u32>>, columns: Vec<ArrayRef>) -> Self {
        let (mut keys, rows) = (KeyIndex::new(keys), runs.last().map_or(0, |run| run.end));
        (0..runs.len() as u32).for_each(|key| _ = keys.add(key));
        Self::of(keys, runs, columns, rows)
    }

    fn of(keys: KeyIndex, runs: Vec<Range<u32>>, columns: Vec<ArrayRef>, rows: u32) -> Self {
        let index = Self { keys, runs, columns, rows, ..Self::default() };
        let pages = (0..rows).step_by(PAGE).map(|first| first..rows.min(first + PAGE as u32));
        Self { largest: pages.flat_map(|page| index.sizes(page)).max().unwrap_or(0), ..index }
    }

    /// The row of the table that `row` was made of.
    pub(super) fn origin(&self, row: u32) -> u32 {
        origin(&self.origins, row)
    }

    /// About how many bytes a copy of a row takes.
    pub(super) fn size(&self, row: usize) -> usize {
        self.sizes.get_or_init(|| self.sizes(0..self.rows))[row]
    }

    fn sizes(&self, rows: Range<u32>) -> Vec<usize> {
        let part = self.columns.iter().map(|column| column.slice(rows.start as usize, rows.len()));
        row_sizes(Vec::from_iter(part).iter(), rows.len())
    }

    /// The rows that have each of `keys`.
    pub(super) fn find_all(&self, keys: &Packed) -> impl Iterator<Item = Range<u32>> {
        self.keys.find_all(keys).into_iter().map(|number| match number {
            None => 0..0,
            Some(number) => self.runs.get(number as usize).cloned().unwrap_or(number..number + 1),
        })
    }

    /// Those of the `rows` of one key whose ranges have `probe` in them, or all.
    pub(super) fn within(
        &self,
        rows: Range<u32>,
        probe: Option<&[u8]>,
    ) -> impl Iterator<Item = u32> {
        let (rows, narrowed) = match self.ranges.as_ref().zip(probe) {
            Some((ranges, probe)) => (0..0, ranges.around(probe, rows)),
            None => (rows, Vec::new()),
        };
        rows.chain(narrowed)
    }

    pub(super) fn len(&self) -> u32 {
        self.rows
    }
}

fn origin(origins: &[u32], row: u32) -> u32 {
    origins.get(row as usize).copied().unwrap_or(row)
}

/// Which keys have a NULL in any of their `columns`.
pub fn null_keys(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let each = columns.iter().map(|column| column.logical_nulls());
    each.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()))
}
