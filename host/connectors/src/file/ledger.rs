//! The positions of all files of a source, and which of them the checkpoint lacks.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::time::{Duration, SystemTime};

use wasmhost_engine::Result;
use wasmhost_engine::checkpoint::from_json;

use super::listing::{Found, Identity, nanoseconds};
use super::position::Position;

const FORGOTTEN_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// A number for a file, which stays the same through renames.
pub type Key = u64;

#[derive(Default)]
pub struct Ledger {
    positions: BTreeMap<Key, Position>,
    by_name: Index<String>,
    by_identity: Index<Identity>,
    changed: BTreeSet<Key>,
}

impl std::ops::Index<Key> for Ledger {
    type Output = Position;

    fn index(&self, key: Key) -> &Position {
        &self.positions[&key]
    }
}

impl Ledger {
    pub fn restore(stored: BTreeMap<String, String>) -> Result<Self> {
        let mut ledger = Self::default();
        ledger.by_name.0.reserve(stored.len());
        ledger.by_identity.0.reserve(stored.len());
        for (key, position) in stored {
            // Any other key was left by a source of this name that read topics.
            if let Ok(key) = key.parse() {
                ledger.insert(key, from_json(&position)?);
            }
        }
        Ok(ledger)
    }

    /// The positions to store since the last call. `None` is for one to forget.
    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let changes = std::mem::take(&mut self.changed).into_iter().map(|key| {
            Ok((key.to_string(), self.positions.get(&key).map(serde_json::to_string).transpose()?))
        });
        changes.collect()
    }

    /// The positions of files that had this name, the latest first.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Key> + use<'_> {
        self.by_name.get(name).iter().rev().copied()
    }

    /// The position of this very file, under any name. Some file systems deal their inodes anew
    /// when they are mounted, so one under its present name comes first.
    pub fn of(&self, file: &Found) -> Option<Key> {
        match self.by_identity.get(&file.stamp.identity) {
            [only] => Some(*only),
            keys => keys.iter().copied().max_by_key(|key| {
                (self[*key].name == file.name(), self[*key].missing_since_ns.is_none())
            }),
        }
    }

    /// Puts a file at its beginning, under a new key.
    pub fn begin(&mut self, file: &Found) -> Key {
        let last = self.positions.keys().next_back().max(self.changed.last());
        let key = last.map_or(0, |last| last + 1);
        self.insert(key, Position::new(file));
        self.changed.insert(key);
        key
    }

    /// `change` must leave the name and the stamp to [`follow`](Self::follow).
    pub fn change(&mut self, key: Key, change: impl FnOnce(&mut Position)) {
        self.positions.entry(key).and_modify(change);
        self.changed.insert(key);
    }

    /// Notes what a known file is called now and how it stands.
    pub fn follow(&mut self, key: Key, file: &Found) {
        let at = &self[key];
        if at.stamp == file.stamp && at.name == file.name() && at.missing_since_ns.is_none() {
            return;
        }
        if let Some(mut at) = self.forget(key) {
            at.finished &= at.stamp == file.stamp;
            (at.stamp, at.name, at.missing_since_ns) = (file.stamp, file.name().into(), None);
            self.insert(key, at);
        }
    }

    /// Forgets files that have been gone for long, or whose name another has had for two scans.
    /// One scan is not enough: it may have raced with the rename that moved the file aside.
    pub fn age(&mut self, present: &HashSet<Key>) {
        let now = nanoseconds(SystemTime::now());
        let gone = self.positions.keys().filter(|key| !present.contains(key));
        for key in gone.copied().collect::<Vec<_>>() {
            let is_replaced = self.named(&self[key].name).any(|other| present.contains(&other));
            match self[key].missing_since_ns.map(|since| now.saturating_sub(since)) {
                None => self.change(key, |at| at.missing_since_ns = Some(now)),
                Some(gone_ns) if is_replaced || Duration::from_nanos(gone_ns) > FORGOTTEN_AFTER => {
                    self.forget(key);
                }
                Some(_) => {}
            }
        }
    }

    pub fn forget(&mut self, key: Key) -> Option<Position> {
        let at = self.positions.remove(&key)?;
        self.by_name.remove(&at.name, key);
        self.by_identity.remove(&at.stamp.identity, key);
        self.changed.insert(key);
        Some(at)
    }

    fn insert(&mut self, key: Key, at: Position) {
        self.by_name.insert(at.name.clone(), key);
        self.by_identity.insert(at.stamp.identity, key);
        self.positions.insert(key, at);
    }
}

/// The keys of the positions that have each value, in ascending order.
#[derive(Default)]
struct Index<T>(HashMap<T, Vec<Key>>);

impl<T: Hash + Eq> Index<T> {
    fn get<Q: Hash + Eq + ?Sized>(&self, value: &Q) -> &[Key]
    where
        T: Borrow<Q>,
    {
        self.0.get(value).map_or(&[], Vec::as_slice)
    }

    fn insert(&mut self, value: T, key: Key) {
        let keys = self.0.entry(value).or_default();
        keys.insert(keys.partition_point(|other| *other < key), key);
    }

    fn remove(&mut self, value: &T, key: Key) {
        let Some(keys) = self.0.get_mut(value) else { return };
        keys.retain(|other| *other != key);
        if keys.is_empty() {
            self.0.remove(value);
        }
    }
}
