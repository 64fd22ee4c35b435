//! Rows in memory, by key.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::texts::take;
use wasmhost_functions::expr::row_sizes;
use wasmhost_sql::plan::TableSide;

use super::ranges::Ranges;

/// What a table's side makes of some rows.
#[derive(Default)]
pub struct Index {
    keys: KeySet,
    /// The rows of key `k` are `starts[k]..starts[k + 1]`.
    starts: Vec<u32>,
    ranges: Option<Box<Ranges>>,
    pub(super) columns: Vec<ArrayRef>,
    pub(super) sizes: Vec<usize>,
    pub(super) largest: usize,
    /// For each row, the row of the table that it was made of.
    pub(super) origins: Vec<u32>,
}

impl Index {
    /// Indexes the `rows` that a `side` has given. `origins` has the row of the table that each was
    /// made of.
    pub fn new(rows: &RecordBatch, side: &TableSide, origins: &[u32]) -> Result<Self> {
        let (indexed, columns) = rows.columns().split_at(side.indexed());
        let (key_columns, ends) = indexed.split_at(side.keys);
        let mut keys = KeySet::default();
        let packed = Packed::new(key_columns, rows.num_rows())?;
        // A key with a NULL in it equals nothing, so it is left out, and then no such key is found.
        let nulls = null_keys(indexed);
        let whole =
            (0..packed.len()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row)));
        let mut keyed = Vec::from_iter(whole.map(|row| (keys.add(packed.get(row)), row as u32)));
        let lows =
            Packed::new(&ends[..ends.len() / 2], if side.has_range { rows.num_rows() } else { 0 })?;
        match side.has_range {
            true => keyed.sort_by_key(|(key, row)| (*key, lows.get(*row as usize))),
            false => keyed.sort_unstable(),
        }
        let mut starts = vec![0];
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[starts.len() - 1] + run.len() as u32);
        }
        let order = UInt32Array::from_iter_values(keyed.iter().map(|(_, row)| *row));
        let columns = columns.iter().map(|column| take(column, &order));
        let columns: Vec<ArrayRef> = columns.collect::<Result<_>>()?;
        let origins = keyed.iter().map(|(_, row)| origins[*row as usize]).collect();
        let ends = ends.iter().map(|column| take(column, &order)).collect::<Result<Vec<_>>>()?;
        let ranges =
            side.has_range.then(|| Ranges::new(&ends[0], &ends[1]).map(Box::new)).transpose()?;
        Ok(Self { origins, ranges, ..Self::of_runs(keys, starts, columns) })
    }

    /// Of rows that are in the order of their `keys`, each of which has some. It cannot be patched.
    pub fn of_runs(keys: KeySet, starts: Vec<u32>, columns: Vec<ArrayRef>) -> Self {
        let sizes = row_sizes(columns.iter(), starts[keys.len()] as usize);
        let largest = sizes.iter().copied().max().unwrap_or(0);
        Self { keys, starts, ranges: None, columns, sizes, largest, origins: Vec::new() }
    }

    /// The rows that have each of `keys`.
    pub(super) fn find_all(&self, keys: &Packed) -> impl Iterator<Item = Range<u32>> {
        let numbers =
            if self.len() > 0 { self.keys.find_all(keys) } else { vec![None; keys.len()] };
        numbers.into_iter().map(|number| match number {
            None => 0..0,
            // A look at `starts` would most likely miss the cache.
            Some(number) if self.has_unique_keys() => number..number + 1,
            Some(number) => self.starts[number as usize]..self.starts[number as usize + 1],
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

    fn has_unique_keys(&self) -> bool {
        self.keys.len() == self.sizes.len()
    }

    pub(super) fn len(&self) -> u32 {
        self.sizes.len() as u32
    }
}

/// Which keys have a NULL in any of their `columns`.
pub fn null_keys(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let each = columns.iter().map(|column| column.logical_nulls());
    each.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()))
}
