//! Numbers for distinct keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::packed::Packed;

/// Numbers keys from 0, in the order that they are first seen. A key costs no allocation.
#[derive(Default)]
pub struct KeySet {
    entries: HashTable<Entry>,
    hasher: RandomState,
    keys: Packed,
}

/// In a large set each look at memory misses the cache, so an entry tells a short key by itself.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The ends of a short key, or the hash of a longer one.
    digest: [u64; 2],
    length: u32,
    number: u32,
}

/// A key of up to this length is no more than its ends.
const SHORT: usize = 16;

/// How many keys are sought side by side.
const ABREAST: usize = 64;

impl KeySet {
    /// The number of its keys.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The key of that number.
    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        self.keys.get(number)
    }

    /// The number of `key`, if it has one.
    #[inline(always)]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_entry(&Entry::new(key, &self.hasher), key)
    }

    #[inline(always)]
    fn find_entry(&self, sought: &Entry, key: &[u8]) -> Option<usize> {
        let found =
            self.entries.find(sought.hash(&self.hasher), |entry| self.is(entry, sought, key));
        found.map(|entry| entry.number as usize)
    }

    /// Whether `entry` is that of `key`, of which `sought` was made.
    #[inline(always)]
    fn is(&self, entry: &Entry, sought: &Entry, key: &[u8]) -> bool {
        (entry.digest[0], entry.digest[1], entry.length)
            == (sought.digest[0], sought.digest[1], sought.length)
            && (key.len() <= SHORT || self.get(entry.number as usize) == key)
    }

    /// The number of each of `keys`, if it has one.
    ///
    /// The likeliest entries are fetched in a loop that does nothing else, so that the processor
    /// waits for many at once.
    pub fn find_all<'a>(
        &self,
        mut keys: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Vec<Option<u32>> {
        if self.is_empty() {
            return vec![None; keys.len()];
        }
        let mut numbers = Vec::with_capacity(keys.len());
        let mut sought = [(&[][..], Entry::default(), 0); ABREAST];
        let (mut places, mut likeliest) = ([None; ABREAST], [None; ABREAST]);
        while keys.len() > 0 {
            let count = keys.len().min(ABREAST);
            for (sought, key) in sought.iter_mut().zip(&mut keys) {
                let entry = Entry::new(key, &self.hasher);
                *sought = (key, entry, entry.hash(&self.hasher));
            }
            for (place, (.., hash)) in places.iter_mut().zip(&sought[..count]) {
                *place = self.entries.find(*hash, |_| true);
            }
            for (likeliest, place) in likeliest.iter_mut().zip(&places[..count]) {
                *likeliest = place.copied();
            }
            numbers.extend(likeliest.iter().zip(&sought[..count]).map(
                |(entry, (key, sought, _))| match entry.as_ref()? {
                    entry if self.is(entry, sought, key) => Some(entry.number),
                    _ => self.find_entry(sought, key).map(|number| number as u32),
                },
            ));
        }
        numbers
    }

    /// As [`add`](Self::add), for each of `keys`.
    pub fn add_all(&mut self, keys: &Packed) -> Vec<usize> {
        let found = self.find_all(keys.iter()).into_iter().enumerate();
        found
            .map(|(row, it)| it.map_or_else(|| self.add(keys.get(row)), |it| it as usize))
            .collect()
    }

    /// Its keys, in the order of their numbers.
    pub fn keys(&self) -> &Packed {
        &self.keys
    }

    /// The number of `key`, which is the next one if it is new.
    #[inline]
    pub fn add(&mut self, key: &[u8]) -> usize {
        let entry = Entry::new(key, &self.hasher);
        self.find_entry(&entry, key).unwrap_or_else(|| self.insert(entry, key))
    }

    fn insert(&mut self, entry: Entry, key: &[u8]) -> usize {
        let entry = Entry { number: self.len() as u32, ..entry };
        self.keys.push_bytes(key);
        let hash = |it: &Entry| it.hash(&self.hasher);
        self.entries.insert_unique(hash(&entry), entry, hash);
        self.len() - 1
    }

    /// The same, without its index.
    pub fn into_keys(self) -> Packed {
        self.keys
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        self.entries.allocation_size() + self.keys.size()
    }
}

impl Entry {
    #[inline]
    fn new(key: &[u8], hasher: &RandomState) -> Self {
        let digest = if key.len() <= SHORT { ends(key) } else { [hasher.hash_one(key), 0] };
        Self { digest, length: key.len() as u32, number: 0 }
    }

    /// It needs no look at the key, which spares a set that grows a cache miss for each.
    #[inline]
    fn hash(&self, hasher: &RandomState) -> u64 {
        hasher.hash_one((self.digest[0], self.digest[1]))
    }
}

/// The first and the last bytes of `key`, which overlap if it is short.
#[inline]
fn ends(key: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        [*first, *last].map(u64::from_le_bytes)
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        [*first, *last].map(|end| u32::from_le_bytes(end).into())
    } else {
        [key.iter().fold(0, |all, byte| all << 8 | u64::from(*byte)), 0]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50, ..Default::default() })]

        /// The long keys differ only between their ends.
        #[test]
        fn keys_are_numbered_as_a_map_numbers_them(
            chunks in prop::collection::vec(prop::collection::vec("[a\0]{0,10}|x{8}[ab]{0,8}x{8}", 0..400), 1..4),
        ) {
            let (mut set, mut map) = (KeySet::default(), HashMap::new());
            for chunk in chunks {
                let mut keys = Packed::default();
                chunk.iter().for_each(|key| keys.push(|out| out.extend(key.bytes())));
                let known = Vec::from_iter(chunk.iter().map(|key| map.get(key).map(|it| *it as u32)));
                prop_assert_eq!(set.find_all(keys.iter()), known);

                let numbers = chunk.into_iter().map(|key| {
                    let next = map.len();
                    *map.entry(key).or_insert(next)
                });
                prop_assert_eq!(set.add_all(&keys), Vec::from_iter(numbers));
            }
        }
    }
}
