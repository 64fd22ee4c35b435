//! Numbers for distinct keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Numbers keys from 0, in the order that they are first seen. A key costs no allocation.
#[derive(Default)]
pub struct KeySet {
    numbers: HashTable<u32>,
    hasher: RandomState,
    keys: Keys,
}

/// All keys, end to end.
#[derive(Default)]
struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    fn get(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[number]]
    }
}

impl KeySet {
    pub fn len(&self) -> usize {
        self.keys.ends.len()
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
            self.keys.bytes.extend_from_slice(key);
            self.keys.ends.push(self.keys.bytes.len());
            let hash = |number: &u32| self.hasher.hash_one(self.keys.get(*number as usize));
            self.numbers.insert_unique(self.hasher.hash_one(key), number as u32, hash);
            number
        })
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        self.numbers.allocation_size() + self.keys.bytes.len() + size_of_val(&*self.keys.ends)
    }
}
