//! The state interface: an ordered map of bytes to bytes, with expiry.
//!
//! ```text
//! put ──▶ pending ── flush ──┐                   ┌──▶ cursor
//!                            ├──▶ runs of blocks ┤
//! write (ascending keys) ────┘                   └──▶ sieve ──▶ search
//! ```
//!
//! `get` sees both what is pending and what is stored. A write shards its keys by the blocks that they fall
//! in, and merges those on all cores. A key that expires has one of the `timers` too.

mod block;
mod blocks;
mod bloom;
mod cursor;
mod pending;
mod run_cursor;
mod runs;
mod search;
mod sieve;
#[cfg(test)]
mod tests;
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
use self::runs::Runs;
use self::sieve::Sieve;
pub(crate) use self::sieve::Sieves;
use self::timers::Timers;
pub use self::timers::time_bytes;
pub(crate) use self::timers::time_of;

/// The table that holds all stores.
pub(crate) const SCHEMA: &str = include_str!("schema.sql");

/// Outside the processing of chunks, which ends a batch instead, so much may be pending.
const MAX_PENDING_BYTES: usize = 32 << 20;
const TIMERS_AT_ONCE: usize = 1 << 14;

/// One operator's keys and values, within a commit. Any thread may use it, but none may read
/// while another writes or flushes.
///
/// Whoever calls [`put`](Self::put) must [`flush`](Self::flush) before the commit is finished.
pub struct Store {
    runs: Runs,
    pending: RwLock<Pending>,
    timers: Timers,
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
}

impl Values {
    /// In the order of those keys. `None` if one is not there.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.places.iter().map(|place| place.clone().map(|place| &self.bytes[place]))
    }

    /// That of the first key, if it is there.
    pub fn first(&self) -> Option<&[u8]> {
        self.places.first()?.clone().map(|place| &self.bytes[place])
    }

    fn set(&mut self, at: usize, value: &[u8]) {
        self.places[at] = Some(self.bytes.len()..self.bytes.len() + value.len());
        self.bytes.extend_from_slice(value);
    }
}

impl Store {
    pub(crate) fn new(
        database: &Arc<Mutex<Connection>>,
        id: i64,
        sieve: Arc<Sieve>,
        pool: &Pool,
    ) -> Self {
        let runs = |id, sieve| Runs::new(Blocks { database: database.clone(), id }, sieve, pool);
        let timers = Timers::new(runs(-id, Arc::default()));
        Self { runs: runs(id, sieve), pending: RwLock::default(), timers }
    }

    /// One that belongs to no checkpoint, and spills to a private file.
    pub fn scratch(pool: &Pool) -> Result<Self> {
        let database = Connection::open("")?;
        keep_query_plans(&database)?;
        database.execute_batch(&format!("PRAGMA journal_mode = OFF; {SCHEMA} BEGIN"))?;
        Ok(Self::new(&Arc::new(Mutex::new(database)), 1, Arc::default(), pool))
    }

    /// The value of each of `keys`, in any order.
    pub fn get(&self, keys: &[&[u8]]) -> Result<Values> {
        let mut values = Values { bytes: Vec::new(), places: vec![None; keys.len()] };
        let mut stored = Vec::new();
        for (at, change) in self.pending().get(keys).enumerate() {
            match change {
                Some(value) => value.into_iter().for_each(|value| values.set(at, value)),
                None => stored.push(at),
            }
        }
        self.runs.search(keys, stored, |at, value| values.set(at, value))?;
        Ok(values)
    }

    /// For each of `keys`, whether it is stored, whatever is pending.
    pub fn are_stored(&self, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let mut are_stored = vec![false; keys.len()];
        self.runs.search(keys, (0..keys.len()).collect(), |at, _| are_stored[at] = true)?;
        Ok(are_stored)
    }

    /// For each of `keys`, whether it has a change that has not been flushed.
    pub fn are_pending(&self, keys: &[&[u8]]) -> Vec<bool> {
        self.pending().has(keys)
    }

    /// For ranges of keys.
    pub fn cursor(&self) -> Cursor<'_> {
        self.runs.cursor()
    }

    /// Notes changes in memory.
    pub fn put<'a>(&self, changes: impl IntoIterator<Item = Change<'a>>) {
        let mut pending = self.pending_mut();
        self.timers.set(changes.into_iter().filter_map(|Change { key, value, expires }| {
            pending.put(key, value);
            Some((expires?, key))
        }));
    }

    /// Stores changes whose keys ascend and have none pending.
    pub fn write(&self, changes: &[Change]) -> Result<()> {
        self.timers.set(changes.iter().filter_map(|it| Some((it.expires?, it.key))));
        self.flush_if_full()?;
        self.runs.write(changes)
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
        pending.write_to(&self.runs)?;
        self.timers.flush()
    }

    /// Does so if they take much memory.
    pub fn flush_if_full(&self) -> Result<()> {
        if self.pending_bytes() > MAX_PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    /// Deletes all keys that begin with `prefix`, unless they are pending.
    pub fn delete_prefix(&self, prefix: &[u8]) -> Result<()> {
        self.cursor().scan_prefix(prefix, |key, _| {
            self.put([Change::delete(key)]);
            self.flush_if_full().map(|()| true)
        })
    }

    /// Deletes all keys.
    pub fn clear(&self) -> Result<()> {
        *self.pending_mut() = Pending::default();
        self.runs.clear()?;
        self.timers.clear()
    }

    /// Takes what a store in another database holds, in place of its own.
    pub(crate) fn copy_from(&self, other: &Self) -> Result<()> {
        self.runs.copy_from(&other.runs)?;
        self.timers.runs.copy_from(&other.timers.runs)
    }

    /// How many keys are stored.
    pub fn count(&self) -> Result<u64> {
        self.runs.count()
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
        while let Some(keys) = self.timers.fire(watermark, TIMERS_AT_ONCE)? {
            self.put(keys.iter().map(Change::delete));
            self.flush_if_full()?;
        }
        Ok(())
    }

    /// The same for at most `limit` keys, which it gives with their values, the earliest first.
    /// `None` once there are no more.
    pub fn take_expired(&self, watermark: i64, limit: usize) -> Result<Option<Entries>> {
        self.flush_if_full()?;
        let Some(keys) = self.timers.fire(watermark, limit)? else { return Ok(None) };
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
