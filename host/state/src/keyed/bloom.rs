//! A Bloom filter that keeps the bits of a key in one word.
//!
//! A large filter misses the cache at each look. Libraries look in several places, one key at a time. This looks in
//! one, in a loop that does nothing else, so that the processor waits for many keys at once.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

const BITS_OF_A_KEY: u32 = 5;

pub struct Bloom {
    words: Vec<u64>,
    hasher: RandomState,
}

/// Where a key is: the place of its word, and its bits there.
#[derive(Clone, Copy)]
pub struct Probe {
    word: usize,
    bits: u64,
}

impl Bloom {
    pub fn new(bytes: usize) -> Self {
        Self { words: vec![0; bytes.div_ceil(size_of::<u64>())], hasher: RandomState::default() }
    }

    #[inline]
    pub fn probe(&self, key: &[u8]) -> Probe {
        let hash = self.hasher.hash_one(key);
        let word = ((u128::from(hash) * self.words.len() as u128) >> 64) as usize;
        Probe {
            word,
            bits: (0..BITS_OF_A_KEY).fold(0, |bits, at| bits | 1 << (hash >> (6 * at) & 63)),
        }
    }

    /// For each, whether its key may have been added.
    pub fn may_have(&self, probes: &[Probe]) -> Vec<bool> {
        probes.iter().map(|Probe { word, bits }| self.words[*word] & bits == *bits).collect()
    }

    /// Adds their keys, and gives how many of those it surely lacked.
    pub fn add(&mut self, probes: &[Probe]) -> usize {
        let add = |Probe { word, bits }: &Probe| {
            let old = self.words[*word];
            self.words[*word] = old | bits;
            usize::from(old & bits != *bits)
        };
        probes.iter().map(add).sum()
    }
}
