//! Spares a store the search for keys that it lacks, once it has made many such.
//!
//! Scattered keys each cost the reading of a block in each run. A Bloom filter of all stored keys is made when
//! that has cost about as much as making it does, and is kept up until the store outgrows it. It is only in memory.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};

use wasmhost_core::{Result, lock};

use super::blocks::Blocks;
use super::bloom::Bloom;
use super::run_cursor::Forward;

/// A search that reads fewer blocks in vain does not count, so small batches never wait for a filter.
const MIN_VAIN_READS: u64 = if cfg!(test) { 1 } else { 64 };
/// So many blocks may be read in vain before the store is even measured.
const FREE_READS: u64 = if cfg!(test) { 1 } else { 4096 };
/// About so many keys go into a filter while one block is read.
const KEYS_FOR_A_READ: u64 = 256;
/// A filter has room for so many times the keys that it begins with.
const GROWTH: usize = 4;
/// When it is full, about one absent key in 200 passes.
const BYTES_OF_A_KEY: usize = 2;
const KEYS_AT_ONCE: usize = 4096;

/// Those of one database, which share some memory.
#[derive(Default)]
pub struct Sieves {
    by_store: Mutex<BTreeMap<i64, Arc<Sieve>>>,
    free_bytes: Arc<AtomicUsize>,
}

impl Sieves {
    /// Gives them so much more memory. They begin with none.
    pub fn allow(&self, bytes: usize) {
        self.free_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn of(&self, store: i64) -> Arc<Sieve> {
        let new = || Sieve { knowledge: RwLock::default(), free_bytes: self.free_bytes.clone() };
        lock(&self.by_store).entry(store).or_insert_with(|| new().into()).clone()
    }

    /// A rollback may bring back keys that a filter has not seen.
    pub fn reset(&self) {
        lock(&self.by_store).values().for_each(|sieve| sieve.reset());
    }
}

#[derive(Default)]
pub struct Sieve {
    knowledge: RwLock<Knowledge>,
    free_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Knowledge {
    vain_reads: u64,
    /// How many of those a filter is worth at least.
    price: u64,
    filter: Option<Filter>,
}

struct Filter {
    bloom: Bloom,
    /// How many more keys it takes.
    room: usize,
    /// What it has taken of the memory that is free.
    bytes: usize,
    free_bytes: Arc<AtomicUsize>,
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.free_bytes.fetch_add(self.bytes, Relaxed);
    }
}

impl Sieve {
    /// Keeps those `places` whose `keys` may be stored.
    pub fn sift(&self, keys: &[&[u8]], places: &mut Vec<usize>) {
        let knowledge = self.knowledge.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(Filter { bloom, .. }) = &knowledge.filter {
            let probes = Vec::from_iter(places.iter().map(|at| bloom.probe(keys[*at])));
            let mut may_have = bloom.may_have(&probes).into_iter();
            places.retain(|_| may_have.next() == Some(true));
        }
    }

    /// It must be told of all `keys` that are stored.
    pub fn add<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut knowledge = self.knowledge_mut();
        let Some(Filter { bloom, room, .. }) = &mut knowledge.filter else { return };
        let probes = Vec::from_iter(keys.map(|key| bloom.probe(key)));
        match room.checked_sub(bloom.add(&probes)) {
            Some(left) => *room = left,
            None => *knowledge = Knowledge::default(),
        }
    }

    /// Notes what a search of these `runs` has cost.
    pub fn learn(&self, vain_reads: u64, runs: &[Blocks]) -> Result<()> {
        if vain_reads < MIN_VAIN_READS {
            return Ok(());
        }
        let Knowledge { vain_reads: spent, price, filter } = &mut *self.knowledge_mut();
        *spent += vain_reads;
        if filter.is_some() || *spent < FREE_READS.max(*price) {
            return Ok(());
        }
        *price = runs.iter().map(|run| run.count_blocks(u32::MAX)).sum::<Result<_>>()?;
        if spent < price {
            return Ok(());
        }
        let keys: u64 = runs.iter().map(Blocks::count).sum::<Result<_>>()?;
        *price += keys / KEYS_FOR_A_READ;
        if spent >= price {
            *filter = self.filter(keys as usize, runs)?;
            // If memory was short, it is a while before the keys are counted again.
            *price = 2 * *spent;
        }
        Ok(())
    }

    /// That of `runs`, which have so many `keys`, if there is memory for one.
    fn filter(&self, keys: usize, runs: &[Blocks]) -> Result<Option<Filter>> {
        let (least, wanted) = (keys + 1, (keys + 1) * GROWTH * BYTES_OF_A_KEY);
        let take = |free: usize| (free >= least).then(|| free.saturating_sub(wanted));
        let Ok(free) = self.free_bytes.fetch_update(Relaxed, Relaxed, take) else {
            return Ok(None);
        };
        let bytes = wanted.min(free);
        let (room, free_bytes) = (keys * (GROWTH - 1), self.free_bytes.clone());
        let mut filter = Filter { bloom: Bloom::new(bytes), room, bytes, free_bytes };
        let mut probes = Vec::with_capacity(KEYS_AT_ONCE);
        for run in runs {
            let mut cursor = Forward::new(run.clone());
            cursor.seek(&[])?;
            while let Some((key, _)) = cursor.entry() {
                probes.push(filter.bloom.probe(key));
                cursor.advance()?;
                if probes.len() == KEYS_AT_ONCE {
                    filter.bloom.add(&probes);
                    probes.clear();
                }
            }
        }
        filter.bloom.add(&probes);
        Ok(Some(filter))
    }

    pub fn reset(&self) {
        *self.knowledge_mut() = Knowledge::default();
    }

    fn knowledge_mut(&self) -> RwLockWriteGuard<'_, Knowledge> {
        self.knowledge.write().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(test)]
    pub fn has_filter(&self) -> bool {
        self.knowledge_mut().filter.is_some()
    }
}
