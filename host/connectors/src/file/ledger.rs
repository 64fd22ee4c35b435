//! The positions of all files of a source, and which of them the checkpoint lacks.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::time::SystemTime;

use wasmhost_core::{Result, from_json};

use super::digest::Digests;
use super::listing::Found;
use super::position::Position;
use super::rotation::originals;
use super::stamp::{Identity, nanoseconds};

/// A number for a file, which stays the same through renames.
pub type Key = u64;

#[derive(Default)]
pub struct Ledger {
    positions: BTreeMap<Key, Position>,
    by_name: Index<String>,
    by_identity: Index<Identity>,
    /// Of those that are gone. No key is in both.
    digests: Digests,
    changed: BTreeSet<Key>,
}

/// What a scan has found missing.
#[derive(Default)]
pub struct Missing {
    /// The files that went before their ends were read.
    pub unread: Vec<(Key, Position)>,
    /// There may be another, if the next scan does not find it either.
    pub is_in_doubt: bool,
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
            // Any other key is a problem's, or was left by a source of this name that read topics.
            match key.parse() {
                Ok(key) if position.starts_with('[') => {
                    ledger.digests.insert(key, from_json(&position)?)
                }
                Ok(key) => ledger.insert(key, from_json(&position)?),
                Err(_) => {}
            }
        }
        Ok(ledger)
    }

    /// Takes the positions of `other` in place of its own under the same keys, and gives those.
    pub fn replace(&mut self, other: Self) -> Vec<Key> {
        let keys = Vec::from_iter(other.positions.keys().copied());
        for (key, at) in other.positions {
            self.digests.remove(key);
            self.forget(key);
            self.insert(key, at);
        }
        keys
    }

    /// The positions to store since the last call. `None` is for one to forget.
    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let changes = std::mem::take(&mut self.changed).into_iter().map(|key| {
            let position = self.positions.get(&key).map(serde_json::to_string);
            let stored = position.or_else(|| self.digests.get(key).map(serde_json::to_string));
            Ok((key.to_string(), stored.transpose()?))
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
        let identity = file.stamp.identity;
        match self.by_identity.get(&identity) {
            [only] if identity.is_unique() => Some(*only),
            keys => {
                let name = file.name();
                // Where inodes are reused unseen, something else must show that it was renamed.
                let is_it = |at: &Position| {
                    identity.is_unique()
                        || at.stamp.modified_ns == file.stamp.modified_ns
                        || !at.name.is_empty() && name.starts_with(&at.name)
                };
                keys.iter().copied().filter(|key| is_it(&self[*key])).max_by_key(|key| {
                    (self[*key].name == name, self[*key].missing_since_ns.is_none())
                })
            }
        }
    }

    /// The files that records were read from, each with its name unless only a digest is left.
    pub fn begun(&self) -> Vec<(Key, Option<String>)> {
        let known = self.positions.iter().filter(|(_, at)| at.first.is_some());
        let name = |at: &Position| Some(at.name.clone()).filter(|name| !name.is_empty());
        let gone = self.digests.begun().map(|key| (key, None));
        known.map(|(key, at)| (*key, name(at))).chain(gone).collect()
    }

    pub fn is_finished(&self, key: Key) -> bool {
        self.positions.get(&key).is_some_and(|at| at.finished)
    }

    /// Makes positions again of the digests that an unknown file may be the heir to. Those that it
    /// is not go back at the next scan.
    pub fn recall(&mut self, file: &Found) {
        if self.digests.is_empty() || !file.is_selected || self.of(file).is_some() {
            return;
        }
        let (name, identity) = (file.name(), file.stamp.identity);
        let own = self.digests.of(identity);
        for name in originals(&name).into_iter().chain([name.into()]) {
            if let Some(key) =
                self.digests.named(&name).filter(|_| self.named(&name).next().is_none())
            {
                self.revive(
                    key,
                    name,
                    if own == Some(key) { identity } else { Identity::default() },
                );
            }
        }
        own.into_iter().for_each(|key| self.revive(key, String::new(), identity));
    }

    fn revive(&mut self, key: Key, name: String, identity: Identity) {
        if let Some(digest) = self.digests.remove(key) {
            self.insert(key, Position::recalled(digest, name, identity));
        }
    }

    /// Puts a file at its beginning, under a new key.
    pub fn begin(&mut self, file: &Found) -> Key {
        let last =
            self.positions.keys().next_back().max(self.digests.last_key()).max(self.changed.last());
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
            at.may_be_cleaned &= at.finished;
            (at.stamp, at.name) = (file.stamp, file.name().into());
            (at.missing_since_ns, at.recalled_from) = (None, None);
            self.insert(key, at);
        }
    }

    /// Retires the positions of files that two scans have not found. One is not enough: it may have
    /// raced with a rename.
    pub fn age(&mut self, present: &HashSet<Key>) -> Missing {
        let (now, mut missing) = (nanoseconds(SystemTime::now()), Missing::default());
        let gone = self.positions.keys().filter(|key| !present.contains(key));
        for key in gone.copied().collect::<Vec<_>>() {
            if self[key].missing_since_ns.is_none() {
                self.change(key, |at| at.missing_since_ns = Some(now));
                missing.is_in_doubt |= !self[key].finished;
                continue;
            }
            if !self[key].finished {
                missing.unread.push((key, self[key].clone()));
            }
            self.retire(key, |other| present.contains(&other));
        }
        missing
    }

    /// Keeps only a digest of a position, or nothing if its file was overwritten by one that
    /// `is_present`.
    pub fn retire(&mut self, key: Key, is_present: impl Fn(Key) -> bool) {
        let Some(at) = self.forget(key) else { return };
        let is_replaced = self.named(&at.name).any(&is_present);
        let is_overwritten =
            self.by_identity.get(&at.stamp.identity).iter().any(|it| is_present(*it));
        if !(is_replaced && is_overwritten && at.finished) {
            self.digests.insert(key, at.digest(is_replaced));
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
