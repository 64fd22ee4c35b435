//! The state interface: an ordered map of bytes to bytes, with expiry.
//!
//! ```text
//! put ──▶ pending ── flush ──┐
//!                            ├──▶ blocks ──▶ cursor
//! write (ascending keys) ────┘
//! ```
//!
//! `get` sees both. A write shards its keys by the blocks that they fall in, and merges those on all
//! cores. A key that expires has one of the `timers` too.

mod block;
mod blocks;
mod cursor;
mod pending;
mod sieve;
mod timers;

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rusqlite::Connection;
use wasmhost_core::Result;
use wasmhost_core::pool::Pool;

pub use self::block::Entries;
use self::blocks::Blocks;
pub(crate) use self::blocks::keep_query_plans;
pub use self::cursor::Cursor;
use self::pending::Pending;
pub use self::sieve::Sieve;
use self::timers::Timers;
pub use self::timers::time_bytes;
pub(crate) use self::timers::time_of;

/// The table that holds all stores.
pub(crate) const SCHEMA: &str = include_str!("schema.sql");

/// Outside the processing of chunks, which ends a batch instead, so much may be pending.
const MAX_PENDING_BYTES: usize = 32 << 20;
/// To sort more keys costs more than to look for the store's last one.
const MIN_SORTED_KEYS: usize = 64;
const TIMERS_AT_ONCE: usize = 1 << 14;

/// One operator's keys and values, within a commit. Any thread may use it.
///
/// Whoever calls [`put`](Self::put) must [`flush`](Self::flush) before the commit is finished.
pub struct Store {
    blocks: Blocks,
    pending: RwLock<Pending>,
    timers: Timers,
    pool: Pool,
}

/// What is to become of a key.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    /// Any bytes.
    pub key: &'a [u8],
    /// `None` deletes it.
    pub value: Option<&'a [u8]>,
    /// The watermark at which it expires. `None` leaves it the time that it had, if any.
    pub expires: Option<i64>,
}

impl<'a> Change<'a> {
    /// Gives `key` a value, and no new time.
    pub fn set(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { key, value: Some(value), expires: None }
    }

    /// Takes `key` away.
    pub fn delete(key: &'a [u8]) -> Self {
        Self { key, value: None, expires: None }
    }
}

/// The values of some keys.
pub struct Values {
    bytes: Vec<u8>,
    places: Vec<Option<Range<usize>>>,
    blocks_read: u64,
}

impl Values {
    /// In the order of those keys. `None` if one is not there.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.places.iter().map(|place| place.clone().map(|place| &self.bytes[place]))
    }

    fn set(&mut self, at: usize, value: &[u8]) {
        self.places[at] = Some(self.bytes.len()..self.bytes.len() + value.len());
        self.bytes.extend_from_slice(value);
    }
}

impl Store {
    pub(crate) fn new(database: &Arc<Mutex<Connection>>, id: i64, pool: &Pool) -> Self {
        let blocks = |id| Blocks { database: database.clone(), id };
        let timers = Timers::new(blocks(-id));
        Self { blocks: blocks(id), pending: RwLock::default(), timers, pool: pool.clone() }
    }

    /// One that belongs to no checkpoint, and spills to a private file.
    pub fn scratch(pool: &Pool) -> Result<Self> {
        let database = Connection::open("")?;
        keep_query_plans(&database)?;
        database.execute_batch(&format!("PRAGMA journal_mode = OFF; {SCHEMA} BEGIN"))?;
        Ok(Self::new(&Arc::new(Mutex::new(database)), 1, pool))
    }

    /// The value of each of `keys`, in any order.
    pub fn get(&self, keys: &[&[u8]]) -> Result<Values> {
        let mut values =
            Values { bytes: Vec::new(), places: vec![None; keys.len()], blocks_read: 0 };
        let (pending, mut stored) = (self.pending(), Vec::new());
        for (at, change) in pending.get(keys).enumerate() {
            match change {
                Some(value) => value.into_iter().for_each(|value| values.set(at, value)),
                None => stored.push(at),
            }
        }
        drop(pending);
        if stored.len() > MIN_SORTED_KEYS {
            // New keys often follow all others, and in a new job all do.
            let last = self.blocks.last_key()?;
            stored.retain(|at| Some(keys[*at]) <= last.as_deref());
        }
        stored.sort_unstable_by_key(|at| keys[*at]);
        let mut cursor = self.cursor();
        for at in stored {
            if let Some((key, value)) = cursor.seek(keys[at])?
                && key == keys[at]
            {
                values.set(at, value);
            }
        }
        Ok(Values { blocks_read: cursor.blocks_read, ..values })
    }

    /// For each of `keys`, whether it has a change that has not been flushed.
    pub fn are_pending(&self, keys: &[&[u8]]) -> Vec<bool> {
        self.pending().get(keys).map(|change| change.is_some()).collect()
    }

    /// For ranges of keys.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(&self.blocks)
    }

    /// Notes changes in memory.
    pub fn put<'a>(&self, changes: impl IntoIterator<Item = Change<'a>>) {
        let mut pending = self.pending_mut();
        self.timers.set(changes.into_iter().filter_map(|Change { key, value, expires }| {
            pending.put(key, value);
            Some((expires?, key))
        }));
    }

    /// Stores changes whose keys ascend and have none pending. Says of each whether it was there.
    pub fn write(&self, changes: &[Change]) -> Result<Vec<bool>> {
        self.timers.set(changes.iter().filter_map(|it| Some((it.expires?, it.key))));
        self.flush_if_full()?;
        let edits = Vec::from_iter(changes.iter().map(|it| (it.key, it.value)));
        self.blocks.write(&edits, &self.pool)
    }

    /// Has `key` expire at the time `to` rather than `from`. A [`Change`] can only add a time, which
    /// does for keys whose time follows from the key.
    pub fn move_expiry(&self, key: &[u8], from: Option<i64>, to: Option<i64>) {
        self.timers.shift(key, from, to);
    }

    /// The memory that pending changes take.
    pub fn pending_bytes(&self) -> usize {
        self.pending().bytes() + self.timers.pending_bytes()
    }

    /// Stores all pending changes.
    pub fn flush(&self) -> Result<()> {
        let pending = std::mem::take(&mut *self.pending_mut());
        pending.write_to(&self.blocks, &self.pool)?;
        self.timers.flush(&self.pool)
    }

    /// Does so if they take much memory.
    pub fn flush_if_full(&self) -> Result<()> {
        if self.pending_bytes() > MAX_PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    /// Deletes all keys that begin with `prefix`, unless they are pending.
    pub fn delete_prefix(&self, prefix: &[u8]) -> Result<()> {
        self.cursor().scan(prefix, |key, _| {
            if key.starts_with(prefix) {
                self.put([Change::delete(key)]);
                self.flush_if_full()?;
            }
            Ok(key.starts_with(prefix))
        })
    }

    /// Deletes all keys.
    pub fn clear(&self) -> Result<()> {
        *self.pending_mut() = Pending::default();
        self.blocks.clear()?;
        self.timers.clear()
    }

    /// How many keys are stored.
    pub fn count(&self) -> Result<u64> {
        self.blocks.count()
    }

    /// The first and the last time at which a stored key expires.
    pub fn expiries(&self) -> Result<Option<RangeInclusive<i64>>> {
        self.timers.range()
    }

    /// The last time before `limit` at which a stored key expires.
    pub fn last_expiry_before(&self, limit: i64) -> Result<Option<i64>> {
        self.timers.last_before(limit)
    }

    /// Deletes the keys that expire by `watermark`.
    pub fn expire(&self, watermark: i64) -> Result<()> {
        self.put(self.timers.fire_pending(watermark)?.iter().map(Change::delete));
        while let Some(keys) = self.timers.fire(watermark, TIMERS_AT_ONCE, &self.pool)? {
            self.put(keys.iter().map(Change::delete));
            self.flush_if_full()?;
        }
        Ok(())
    }

    /// The same for at most `limit` keys, which it gives with their values, the earliest first.
    /// `None` once there are no more.
    pub fn take_expired(&self, watermark: i64, limit: usize) -> Result<Option<Entries>> {
        self.flush_if_full()?;
        let Some(keys) = self.timers.fire(watermark, limit, &self.pool)? else { return Ok(None) };
        let (values, mut taken) = (self.get(&Vec::from_iter(keys.iter()))?, Entries::default());
        // A key that was deleted has left its timer behind.
        for (key, value) in keys.iter().zip(values.iter()) {
            value.inspect(|value| taken.push(key, value));
        }
        self.put(taken.keys.iter().map(Change::delete));
        Ok(Some(taken))
    }

    fn pending(&self) -> RwLockReadGuard<'_, Pending> {
        self.pending.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn pending_mut(&self) -> RwLockWriteGuard<'_, Pending> {
        self.pending.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use super::*;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    /// Many share a prefix, and some are prefixes of others.
    fn any_key(random: &mut Rng) -> Vec<u8> {
        let length = random.usize(..8);
        let long = vec![7; [0, 0, 9, 200][random.usize(..4)]];
        long.into_iter().chain((0..length).map(|_| [0, 1, 2, 255][random.usize(..4)])).collect()
    }

    /// As in real stores, a key's time follows from the key.
    fn expiry(key: &[u8]) -> i64 {
        key.iter().map(|byte| i64::from(*byte)).sum::<i64>() % 100 - 50
    }

    fn any_changes(random: &mut Rng) -> BTreeMap<Vec<u8>, Option<Vec<u8>>> {
        let count = [3, 300, 9000][random.usize(..3)];
        let change = |_| {
            let length = if random.usize(..500) == 0 { 9000 } else { random.usize(..20) };
            (any_key(random), (random.u8(..4) > 0).then(|| vec![random.u8(..); length]))
        };
        (0..count).map(change).collect()
    }

    fn check_reads(store: &Store, model: &Model, random: &mut Rng) {
        let (mut cursor, mut all) = (store.cursor(), Model::new());
        cursor.scan(&[], |key, value| Ok(all.insert(key.into(), value.into()).is_none())).unwrap();
        assert!(all == *model && store.count().unwrap() == model.len() as u64);
        for _ in 0..50 {
            let key = any_key(random);
            let mut later = model.range(key.clone()..).map(|(key, value)| (&**key, &**value));
            assert_eq!(cursor.seek(&key).unwrap(), later.next());
            if random.bool() {
                assert_eq!(cursor.advance().unwrap(), later.next());
            }
            let before = model.range(..key.clone()).next_back();
            assert_eq!(cursor.last_before(&key).unwrap().as_ref().map(|(k, v)| (k, v)), before);
        }
    }

    #[test]
    fn a_store_behaves_as_a_sorted_map() {
        for seed in 0..6 {
            let (random, mut model) = (&mut Rng::with_seed(seed), Model::new());
            let store = Store::scratch(&Pool::new((1 + seed as usize % 2).try_into().unwrap()));
            let store = store.unwrap();
            for _ in 0..8 {
                let edits = any_changes(random);
                let changes = edits.iter().map(|(key, value)| Change {
                    key,
                    value: value.as_deref(),
                    expires: Some(expiry(key)),
                });
                if random.bool() {
                    store.put(changes);
                } else {
                    let expected = Vec::from_iter(edits.keys().map(|it| model.contains_key(it)));
                    assert_eq!(store.write(&Vec::from_iter(changes)).unwrap(), expected);
                }
                for (key, value) in edits {
                    match value {
                        Some(value) => model.insert(key, value),
                        None => model.remove(&key),
                    };
                }
                let keys = Vec::from_iter((0..200).map(|_| any_key(random)));
                let values = store.get(&Vec::from_iter(keys.iter().map(Vec::as_slice))).unwrap();
                assert!(values.iter().eq(keys.iter().map(|it| model.get(it).map(Vec::as_slice))));

                if random.bool() {
                    store.expire(-45).unwrap();
                    model.retain(|key, _| expiry(key) > -45);
                }
                let (watermark, mut taken) = (random.i64(-60..-20), Vec::new());
                while let Some(page) = store.take_expired(watermark, 100).unwrap() {
                    taken.extend(page.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
                }
                let mut due = Vec::from_iter(model.extract_if(.., |it, _| expiry(it) <= watermark));
                due.sort_by_key(|(key, _)| expiry(key));
                assert!(taken == due, "seed {seed}");

                store.flush().unwrap();
                let prefix = [random.u8(..3), random.u8(..3)];
                store.delete_prefix(&prefix).and_then(|()| store.flush()).unwrap();
                model.retain(|key, _| !key.starts_with(&prefix));
                check_reads(&store, &model, random);
            }
        }
    }
}
