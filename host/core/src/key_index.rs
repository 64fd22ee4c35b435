//! Finds rows by their keys, in little memory.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Result;
use crate::packed::Packed;

/// So many keys are packed at a time.
const KEYS_AT_ONCE: usize = 1 << 16;

/// Beside the keys it takes 6 to 12 bytes for each, where a [`KeySet`](crate::key_set::KeySet), which can
/// grow, takes five times as much.
#[derive(Default)]
pub struct KeyIndex {
    keys: Keys,
    rows: HashTable<u32>,
    hasher: RandomState,
}

enum Keys {
    /// They all have this width, as numbers do, and so need no offsets.
    Even(Vec<u8>, usize),
    Uneven(Packed),
}

impl Default for Keys {
    fn default() -> Self {
        Self::Uneven(Packed::default())
    }
}

impl Keys {
    #[inline]
    fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Even(bytes, width) => &bytes[row * width..][..*width],
            Self::Uneven(keys) => keys.get(row),
        }
    }
}

impl KeyIndex {
    /// For rows that have these `keys`. None is found until it is [added](Self::add).
    pub fn new(keys: Packed) -> Self {
        let rows = HashTable::with_capacity(keys.len());
        Self { keys: Keys::Uneven(keys), rows, ..Self::default() }
    }

    /// The same for so many `rows` of some `columns`.
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let width = |it: &ArrayRef| it.data_type().primitive_width().filter(|_| !it.is_nullable());
        let Some(width) = columns.iter().map(|it| Some(1 + width(it)?)).sum() else {
            return Packed::new(columns, rows).map(Self::new);
        };
        let mut bytes = Vec::with_capacity(rows * width);
        for first in (0..rows).step_by(KEYS_AT_ONCE) {
            let count = KEYS_AT_ONCE.min(rows - first);
            let part = Vec::from_iter(columns.iter().map(|it| it.slice(first, count)));
            Packed::new(&part, count)?.iter().for_each(|key| bytes.extend_from_slice(key));
        }
        let (keys, rows) = (Keys::Even(bytes, width), HashTable::with_capacity(rows));
        Ok(Self { keys, rows, ..Self::default() })
    }

    /// Gives the first row that was added with the key of this one. Only that row is found.
    pub fn add(&mut self, row: u32) -> u32 {
        let key = |row: &u32| self.keys.get(*row as usize);
        let hash = |row: &u32| self.hasher.hash_one(key(row));
        *self.rows.entry(hash(&row), |it| key(it) == key(&row), hash).or_insert(row).get()
    }

    /// The row that has each of `keys`, if any has.
    ///
    /// Each step is a loop that does little else, so that the processor waits for many rows at once.
    pub fn find_all(&self, keys: &Packed) -> Vec<Option<u32>> {
        if self.rows.is_empty() {
            return vec![None; keys.len()];
        }
        let hashes = Vec::from_iter(keys.iter().map(|key| self.hasher.hash_one(key)));
        let likeliest = hashes.iter().map(|hash| self.rows.find(*hash, |_| true).copied());
        let mut rows = Vec::from_iter(likeliest);
        let theirs =
            Vec::from_iter(rows.iter().map(|row| self.keys.get(row.unwrap_or(0) as usize)));
        for (((row, hash), key), other) in rows.iter_mut().zip(hashes).zip(keys.iter()).zip(theirs)
        {
            if row.is_some() && key != other {
                *row = self.rows.find(hash, |it| self.keys.get(*it as usize) == key).copied();
            }
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_the_first_row_that_was_added_with_it() {
        let random = &mut fastrand::Rng::with_seed(1);
        let numbers = Vec::from_iter((0..20_000).map(|_| random.usize(..30_000)));
        let packed = |numbers: &mut dyn Iterator<Item = usize>| {
            let mut keys = Packed::default();
            numbers.for_each(|it| keys.push(|out| out.extend(it.to_string().bytes())));
            keys
        };
        let (mut index, mut firsts) =
            (KeyIndex::new(packed(&mut numbers.iter().copied())), vec![None; 30_000]);
        for (number, row) in numbers.iter().zip(0..).filter(|(_, row)| row % 7 > 0) {
            assert_eq!(index.add(row), *firsts[*number].get_or_insert(row));
        }
        assert_eq!(index.find_all(&packed(&mut (0..30_000))), firsts);
    }
}
