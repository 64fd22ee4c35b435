//! What is remembered of the files that are gone, so that one which comes back is not read again.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::ledger::Key;
use super::stamp::Identity;

/// A position without what can be found again in its file. It is stored as an array, in this order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Digest(pub Clues, pub Extent);

/// The hashes of a file's name and of its identity. The name is `None` once another file has it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Clues(Option<u64>, u64);

/// When it was modified; the length and the CRC of what was read; the CRC of its first record; its
/// lines; whether a record was lost and whether it may have been cleaned up; and its encoding.
type Extent = (u64, u64, u32, Option<u32>, u64, [bool; 2], Option<Box<str>>);

impl Clues {
    pub fn new(name: &str, identity: Identity) -> Self {
        Self(Some(hash(name)), hash(identity.bytes()))
    }

    pub fn nameless(self) -> Self {
        Self(None, self.1)
    }
}

/// The same in every release.
pub fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    XxHash64::oneshot(0, bytes.as_ref())
}

#[derive(Default)]
pub struct Digests {
    all: BTreeMap<Key, Digest>,
    by_name: HashMap<u64, Key>,
    by_identity: HashMap<u64, Key>,
}

impl Digests {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, key: Key) -> Option<&Digest> {
        self.all.get(&key)
    }

    /// Those of files that records were read from.
    pub fn begun(&self) -> impl Iterator<Item = Key> {
        let has_first = |Digest(_, (_, _, _, first, ..)): &Digest| first.is_some();
        self.all.iter().filter(move |(_, digest)| has_first(digest)).map(|(key, _)| *key)
    }

    pub fn last_key(&self) -> Option<&Key> {
        self.all.keys().next_back()
    }

    pub fn named(&self, name: &str) -> Option<Key> {
        self.by_name.get(&hash(name)).copied()
    }

    pub fn of(&self, identity: Identity) -> Option<Key> {
        self.by_identity.get(&hash(identity.bytes())).copied()
    }

    /// Of two with one name or one identity, the later file is the one that is found.
    pub fn insert(&mut self, key: Key, digest: Digest) {
        let Clues(name, identity) = digest.0;
        for (index, clue) in [(&mut self.by_name, name), (&mut self.by_identity, Some(identity))] {
            if let Some(clue) = clue {
                let latest = index.entry(clue).or_insert(key);
                *latest = key.max(*latest);
            }
        }
        self.all.insert(key, digest);
    }

    pub fn remove(&mut self, key: Key) -> Option<Digest> {
        let digest = self.all.remove(&key)?;
        let Clues(name, identity) = digest.0;
        for (index, clue) in [(&mut self.by_name, name), (&mut self.by_identity, Some(identity))] {
            if let Some(clue) = clue.filter(|clue| index.get(clue) == Some(&key)) {
                index.remove(&clue);
            }
        }
        Some(digest)
    }
}
