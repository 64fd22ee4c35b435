//! Numbers for distinct keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::packed::Packed;

/// Numbers keys from 0, in the order that they are first seen. A key costs no allocation.
#[derive(Default)]
pub struct KeySet {
    numbers: HashTable<u32>,
    hasher: RandomState,
    keys: Packed,
}

impl KeySet {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn get(&self, number: usize) -> &[u8] {
        self.keys.get(number)
    }

    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let same = |number: &u32| self.get(*number as usize) == key;
        self.numbers.find(self.hasher.hash_one(key), same).map(|number| *number as usize)
    }

    /// The number of `key`, which is the next one if it is new.
    pub fn add(&mut self, key: &[u8]) -> usize {
        self.find(key).unwrap_or_else(|| {
            let number = self.len();
            self.keys.push(|bytes| bytes.extend_from_slice(key));
            let hash = |number: &u32| self.hasher.hash_one(self.keys.get(*number as usize));
            self.numbers.insert_unique(self.hasher.hash_one(key), number as u32, hash);
            number
        })
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        self.numbers.allocation_size() + self.keys.size()
    }
}
