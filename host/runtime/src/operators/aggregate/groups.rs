//! The groups of one batch, with their accumulators so far.

use std::hash::BuildHasher;
use std::sync::Mutex;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{concat, take};
use foldhash::fast::RandomState;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_functions::accumulators::GroupsAccumulator;
use wasmhost_sql::plan;

/// Smaller shards are finished sooner than a thread wakes.
const MIN_SHARED_BYTES: usize = 256 << 10;

/// One accumulator for each of an aggregate's totals.
pub struct Totals(pub Vec<Box<dyn GroupsAccumulator>>);

impl Totals {
    pub fn new(spec: &plan::Aggregate) -> Result<Self> {
        let totals = spec.totals.iter().map(|(column, kind)| kind.start(column.field.data_type()));
        totals.collect::<Result<_>>().map(Self)
    }

    /// Adds each row of `columns` to its group, of which there are now `count`.
    pub fn add(&mut self, columns: &[ArrayRef], groups: &[usize], count: usize) {
        self.0.iter_mut().zip(columns).for_each(|(total, column)| total.add(column, groups, count));
    }

    pub fn finish(self, count: usize) -> Result<Vec<ArrayRef>> {
        self.0.into_iter().map(|total| total.finish(count)).collect()
    }
}

pub struct Groups {
    pub keys: KeySet,
    pub totals: Totals,
}

/// Groups whose totals have become columns.
pub struct Finished {
    pub keys: Packed,
    pub totals: Vec<ArrayRef>,
}

impl Groups {
    pub fn new(spec: &plan::Aggregate) -> Result<Self> {
        Ok(Self { keys: KeySet::default(), totals: Totals::new(spec)? })
    }

    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.keys.size() + self.totals.0.iter().map(|total| total.size()).sum::<usize>()
    }

    pub fn finish(self) -> Result<Finished> {
        Ok(Finished { totals: self.totals.finish(self.keys.len())?, keys: self.keys.into_keys() })
    }
}

impl Finished {
    /// The totals of some of them.
    pub fn totals_of(&self, groups: Vec<u32>) -> Result<Vec<ArrayRef>> {
        let groups = UInt32Array::from(groups);
        self.totals.iter().map(|column| Ok(take(column, &groups, None)?)).collect()
    }
}

/// The groups of all workers, sharded by key so that several can add theirs at once.
pub struct Shards<'a> {
    spec: &'a plan::Aggregate,
    shards: Vec<Mutex<Groups>>,
    hasher: RandomState,
}

impl<'a> Shards<'a> {
    pub fn new(spec: &'a plan::Aggregate, workers: usize) -> Result<Self> {
        let shards = (0..2 * workers - 1).map(|_| Groups::new(spec).map(Mutex::new));
        Ok(Self { spec, shards: shards.collect::<Result<_>>()?, hasher: RandomState::default() })
    }

    /// Takes in the groups of a `worker`. Gives the bytes by which that has made them grow.
    pub fn absorb(&self, groups: Finished, worker: usize) -> Result<usize> {
        let count = self.shards.len();
        let mut parts = Vec::from_iter((0..count).map(|_| (Packed::default(), Vec::new())));
        for (key, number) in groups.keys.iter().zip(0..) {
            let (keys, numbers) = &mut parts[self.hasher.hash_one(key) as usize % count];
            keys.push_bytes(key);
            numbers.push(number);
        }
        // Each worker begins at a shard of its own.
        let (mut parts, mut growth) = (Vec::from_iter(self.shards.iter().zip(parts)), 0);
        parts.rotate_left(2 * worker % count);
        for (shard, (keys, numbers)) in parts {
            let totals = groups.totals_of(numbers)?;
            let shard = &mut *lock(shard);
            let (before, numbers) = (shard.size(), shard.keys.add_all(&keys));
            shard.totals.add(&totals, &numbers, shard.keys.len());
            growth += shard.size().saturating_sub(before);
        }
        Ok(growth)
    }

    /// Takes out all groups.
    pub fn finish(&self, pool: &Pool) -> Result<Finished> {
        let take = |shard| std::mem::replace(&mut *lock(shard), Groups::new(self.spec)?).finish();
        let is_large = self.shards.iter().any(|shard| lock(shard).size() > MIN_SHARED_BYTES);
        let shards: Vec<Result<Finished>> = match Vec::from_iter(&self.shards) {
            shards if is_large => pool.map(shards, take),
            shards => shards.into_iter().map(take).collect(),
        };
        let (mut keys, mut parts) = (Packed::default(), Vec::new());
        for shard in shards {
            let shard = shard?;
            shard.keys.iter().for_each(|key| keys.push_bytes(key));
            parts.push(shard.totals);
        }
        let column = |at: usize| Ok(concat(&Vec::from_iter(parts.iter().map(|it| &*it[at])))?);
        Ok(Finished {
            keys,
            totals: (0..self.spec.totals.len()).map(column).collect::<Result<_>>()?,
        })
    }
}
