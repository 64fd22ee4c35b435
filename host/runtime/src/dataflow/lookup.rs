//! The rows of a table's side of a join, by key.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::interleave;
use typed_index_collections::TiSlice;
use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::texts::take;
use wasmhost_sql::plan::{LookupId, Operation, Step};

use super::index::Index;
use super::stored_index::StoredIndex;

/// A large index, and a small one of what has changed since it was made. The rows of the small one
/// are numbered after those of the large.
#[derive(Default)]
pub struct Lookup {
    base: Index,
    patch: Index,
    /// For each row of the table that `base` was made of, whether it is gone. It may end early.
    is_gone: Vec<bool>,
    /// If the table is too large for memory, its rows are all here instead.
    pub stored: Option<StoredIndex>,
    /// Why a row without a match is rejected, while the table's last good copy stands in for a
    /// newer one that may have the match.
    pub stale: Option<String>,
}

/// All those of a job.
pub type Lookups = TiSlice<LookupId, Lookup>;

/// The rows that have one key, in the base and in the patch.
pub struct Found<'a> {
    rows: [Range<u32>; 2],
    /// What their ranges must have in them.
    probe: Option<&'a [u8]>,
}

impl Found<'_> {
    /// How many there are, if none is gone.
    pub fn max_rows(&self) -> usize {
        self.rows[0].len() + self.rows[1].len()
    }
}

/// Whether `step` joins to a table that is [stale](Lookup::stale).
pub fn is_stale(step: &Step, lookups: &Lookups) -> bool {
    step.operation
        .any(&|it| matches!(it, Operation::Join(it) if lookups[it.lookup].stale.is_some()))
}

impl From<Index> for Lookup {
    fn from(base: Index) -> Self {
        Self { base, ..Self::default() }
    }
}

impl From<StoredIndex> for Lookup {
    fn from(stored: StoredIndex) -> Self {
        Self { stored: Some(stored), ..Self::default() }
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

    /// What has each of `keys`, and the probe beside that.
    pub fn find_all<'a>(&self, keys: &Packed, probes: Option<&'a Packed>) -> Vec<Found<'a>> {
        let both = self.base.find_all(keys).zip(self.patch.find_all(keys));
        let probe = |row| probes.map(|all| all.get(row));
        both.zip(0..).map(|(rows, row)| Found { rows: rows.into(), probe: probe(row) }).collect()
    }

    /// The numbers of the rows that were found.
    pub fn rows(&self, Found { rows: [base, patch], probe }: &Found) -> impl Iterator<Item = u32> {
        let is_gone = |row: u32| {
            !self.is_gone.is_empty()
                && self.is_gone.get(self.base.origin(row) as usize) == Some(&true)
        };
        let patch = self.patch.within(patch.clone(), *probe).map(|row| self.base.len() + row);
        self.base.within(base.clone(), *probe).filter(move |row| !is_gone(*row)).chain(patch)
    }

    /// About how many bytes a copy of a row takes.
    pub fn size(&self, row: u32) -> usize {
        let (index, row) = self.place(row);
        [&self.base, &self.patch][index].size(row)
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
