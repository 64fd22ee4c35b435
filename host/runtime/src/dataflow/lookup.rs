//! The rows of a table's side of a join, by key.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::interleave;
use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::texts::take;
use wasmhost_functions::expr::row_sizes;
use wasmhost_sql::plan::{Operation, Step};

/// A large index, and a small one of what has changed since it was made. The rows of the small one
/// are numbered after those of the large.
#[derive(Default)]
pub struct Lookup {
    base: Index,
    patch: Index,
    /// For each row of the table that `base` was made of, whether it is gone. It may end early.
    is_gone: Vec<bool>,
    /// Why a row without a match is rejected, while the table's last good copy stands in for a
    /// newer one that may have the match.
    pub stale: Option<String>,
}

/// What a table's side makes of some rows.
#[derive(Default)]
pub struct Index {
    keys: KeySet,
    /// The rows of key `k` are `starts[k]..starts[k + 1]`.
    starts: Vec<u32>,
    columns: Vec<ArrayRef>,
    sizes: Vec<usize>,
    largest: usize,
    /// For each row, the row of the table that it was made of.
    origins: Vec<u32>,
}

/// The rows that have one key, in the base and in the patch.
pub struct Found([Range<u32>; 2]);

impl Found {
    /// How many there are, if none is gone.
    pub fn most(&self) -> usize {
        self.0[0].len() + self.0[1].len()
    }
}

impl Index {
    /// Indexes `rows`, whose first columns are so many `keys`. `origins` has the row of the table that
    /// each was made of.
    pub fn new(rows: &RecordBatch, keys: usize, origins: &[u32]) -> Result<Self> {
        let (key_columns, columns) = rows.columns().split_at(keys);

        let (mut keys, packed) = (KeySet::default(), Packed::new(key_columns, rows.num_rows())?);
        // A key with a NULL in it equals nothing, so it is left out, and then no such key is found.
        let nulls = null_keys(key_columns);
        let whole =
            (0..packed.len()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row)));
        let mut keyed = Vec::from_iter(whole.map(|row| (keys.add(packed.get(row)), row as u32)));
        keyed.sort_unstable();
        let mut starts = vec![0];
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[starts.len() - 1] + run.len() as u32);
        }
        let order = UInt32Array::from_iter_values(keyed.iter().map(|(_, row)| *row));
        let columns = columns.iter().map(|column| take(column, &order));
        let columns: Vec<ArrayRef> = columns.collect::<Result<_>>()?;
        let sizes = row_sizes(columns.iter(), order.len());
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let origins = keyed.iter().map(|(_, row)| origins[*row as usize]).collect();
        Ok(Self { keys, starts, columns, sizes, largest, origins })
    }

    /// The rows that have each of `keys`.
    fn find_all(&self, keys: &Packed) -> impl Iterator<Item = Range<u32>> {
        let numbers =
            if self.len() > 0 { self.keys.find_all(keys) } else { vec![None; keys.len()] };
        numbers.into_iter().map(|number| match number {
            None => 0..0,
            // A look at `starts` would most likely miss the cache.
            Some(number) if self.has_unique_keys() => number..number + 1,
            Some(number) => self.starts[number as usize]..self.starts[number as usize + 1],
        })
    }

    fn has_unique_keys(&self) -> bool {
        self.keys.len() == self.sizes.len()
    }

    fn len(&self) -> u32 {
        self.sizes.len() as u32
    }
}

/// Whether `step` joins to a table that is [stale](Lookup::stale).
pub fn is_stale(step: &Step, lookups: &[Lookup]) -> bool {
    step.operation
        .any(&|it| matches!(it, Operation::Join(it) if lookups[it.lookup].stale.is_some()))
}

/// Which keys have a NULL in any of their `columns`.
pub fn null_keys(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let each = columns.iter().map(|column| column.logical_nulls());
    each.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()))
}

impl From<Index> for Lookup {
    fn from(base: Index) -> Self {
        Self { base, ..Self::default() }
    }
}

impl Lookup {
    /// Hides what the base made of the rows that are `gone`, and replaces the last patch.
    pub fn patch(&mut self, gone: &[usize], patch: Index) {
        let needed = gone.iter().max().map_or(0, |last| last + 1);
        self.is_gone.resize(self.is_gone.len().max(needed), false);
        gone.iter().for_each(|row| self.is_gone[*row] = true);
        self.patch = patch;
    }

    /// What has each of `keys`.
    pub fn find_all(&self, keys: &Packed) -> Vec<Found> {
        let both = self.base.find_all(keys).zip(self.patch.find_all(keys));
        both.map(|(base, patch)| Found([base, patch])).collect()
    }

    /// The numbers of the rows that were found.
    pub fn rows(&self, Found([base, patch]): &Found) -> impl Iterator<Item = u32> {
        let is_gone = |row: u32| {
            !self.is_gone.is_empty()
                && self.is_gone.get(self.base.origins[row as usize] as usize) == Some(&true)
        };
        let patch = patch.clone().map(|row| self.base.len() + row);
        base.clone().filter(move |row| !is_gone(*row)).chain(patch)
    }

    /// About how many bytes a copy of a row takes.
    pub fn size(&self, row: u32) -> usize {
        let (index, row) = self.place(row);
        [&self.base, &self.patch][index].sizes[row]
    }

    /// The greatest [`size`](Self::size).
    pub fn largest(&self) -> usize {
        self.base.largest.max(self.patch.largest)
    }

    /// One column of these rows.
    pub fn take(&self, column: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        let base = &self.base.columns[column];
        if self.patch.len() == 0 {
            return take(base, rows);
        }
        let null = new_null_array(base.data_type(), 1);
        let places = rows.iter().map(|row| row.map_or((2, 0), |row| self.place(row)));
        Ok(interleave(&[base, &self.patch.columns[column], &null], &Vec::from_iter(places))?)
    }

    /// Whether a row is in the base, 0, or in the patch, 1, and where.
    fn place(&self, row: u32) -> (usize, usize) {
        row.checked_sub(self.base.len()).map_or((0, row as usize), |row| (1, row as usize))
    }
}
