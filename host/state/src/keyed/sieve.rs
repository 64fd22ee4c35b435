//! Spares a store the search for keys that it lacks, once a batch has made many such.
//!
//! Scattered keys each cost the reading of a block. A Bloom filter of all stored keys is made when that has
//! cost about as much as making it does, so a small batch never pays for one.

use std::sync::{Arc, Mutex};

use fastbloom::BloomFilter;
use foldhash::quality::RandomState;
use wasmhost_core::{Result, lock};

use super::Store;

/// So many blocks may be read in vain before the store is even measured.
const FREE_READS: u64 = 4096;
/// About so many keys go into a filter while one block is read.
const KEYS_FOR_A_READ: u64 = 64;
/// One absent key in a hundred then passes.
const BITS_OF_A_KEY: usize = 10;
const HASHES: u32 = 4;

/// It holds until its store is next flushed or written to.
#[derive(Default)]
pub struct Sieve(Mutex<Knowledge>);

#[derive(Default)]
struct Knowledge {
    vain_reads: u64,
    /// How many of those a filter is worth at least.
    price: u64,
    filter: Option<Arc<BloomFilter<RandomState>>>,
}

impl Sieve {
    /// Whether each of `keys` is in `store`. That may be either way for one that is pending.
    pub fn are_stored(&self, store: &Store, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let filter = lock(&self.0).filter.clone();
        let may_be = |key: &&[u8]| filter.as_ref().is_none_or(|filter| filter.contains(*key));
        let mut are_stored = Vec::from_iter(keys.iter().map(may_be));
        let sought =
            keys.iter().zip(&are_stored).filter_map(|(key, may_be)| may_be.then_some(*key));
        let values = store.get(&Vec::from_iter(sought))?;
        let sought = are_stored.iter_mut().filter(|may_be| **may_be);
        sought.zip(values.iter()).for_each(|(is_stored, value)| *is_stored = value.is_some());
        let absent = values.iter().filter(Option::is_none).count() as u64;
        lock(&self.0).learn(store, absent.min(values.blocks_read)).map(|()| are_stored)
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        lock(&self.0).filter.as_ref().map_or(0, |filter| filter.num_bits() / 8)
    }

    /// Makes it hold again.
    pub fn reset(&self) {
        *lock(&self.0) = Knowledge::default();
    }
}

impl Knowledge {
    fn learn(&mut self, store: &Store, vain_reads: u64) -> Result<()> {
        self.vain_reads += vain_reads;
        if self.filter.is_some() || self.vain_reads < self.price.max(FREE_READS) {
            return Ok(());
        }
        // Counting the keys reads every block, and counting the blocks only an index.
        self.price = store.blocks.count_blocks()?;
        if self.vain_reads < self.price {
            return Ok(());
        }
        let keys = store.count()?;
        self.price += keys / KEYS_FOR_A_READ;
        if self.vain_reads >= self.price {
            let bits = BloomFilter::with_num_bits((keys as usize + 1) * BITS_OF_A_KEY);
            let mut filter = bits.hasher(RandomState::default()).hashes(HASHES);
            store.cursor().scan(&[], |key, _| {
                filter.insert(key);
                Ok(true)
            })?;
            self.filter = Some(filter.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {

    use wasmhost_core::pool::Pool;

    use super::*;
    use crate::Change;

    #[test]
    fn it_gives_the_same_answers_with_a_filter_as_without() {
        let (store, sieve) = (Store::scratch(&Pool::inline()).unwrap(), Sieve::default());
        let random = &mut fastrand::Rng::with_seed(1);
        for step in [6, 3] {
            let stored = Vec::from_iter((0..120_000_u32).step_by(step).map(u32::to_be_bytes));
            store.write(&Vec::from_iter(stored.iter().map(|key| Change::set(key, &[])))).unwrap();
            sieve.reset();
            for _ in 0..2000 {
                let numbers = [(); 8].map(|()| random.u32(..120_000));
                let keys = numbers.map(u32::to_be_bytes);
                let found = sieve.are_stored(&store, &keys.each_ref().map(|key| &key[..])).unwrap();
                assert_eq!(found, numbers.map(|number| number % step as u32 == 0));
            }
            assert!(sieve.size() > 0);
        }
    }
}
