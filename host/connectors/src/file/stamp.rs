//! What tells one file from another, and one state of a file from the next. Positions store both.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use wasmhost_objects::Object;

use super::digest::hash;

/// One file, whatever it is called.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    /// Inodes are reused at once, but not with the same time of birth. 0 where none is kept.
    born_ns: u64,
}

impl Identity {
    /// Whether no later file can have it. NFS, for one, keeps no time of birth.
    pub fn is_unique(self) -> bool {
        self.born_ns != 0
    }

    pub fn bytes(self) -> [u8; 16] {
        (u128::from(self.inode) << 64 | u128::from(self.born_ns)).to_le_bytes()
    }
}

/// One file in one state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub identity: Identity,
    pub size: u64,
    pub modified_ns: u64,
    /// Unlike the time of modification, this one cannot be set back.
    changed_ns: i64,
}

impl Stamp {
    /// Whether it is the same file, and at most renamed or given other permissions.
    pub fn looks_like(self, other: Self) -> bool {
        Self { changed_ns: 0, ..self } == Self { changed_ns: 0, ..other }
    }

    /// Whether the file at `path` [looks like](Self::looks_like) this.
    pub fn holds_at(self, path: &Path) -> bool {
        path.metadata().is_ok_and(|now| Self::of(&now).looks_like(self))
    }

    /// What is known of a file that is gone.
    pub fn recalled(identity: Identity, modified_ns: u64) -> Self {
        Self { identity, modified_ns, ..Self::default() }
    }

    pub fn age(self) -> Duration {
        since(self.identity.born_ns).unwrap_or_default()
    }

    pub fn since_modified(self) -> Option<Duration> {
        since(self.modified_ns)
    }

    pub fn since_changed(self) -> Option<Duration> {
        since(self.changed_ns as u64)
    }

    /// An object is another file whenever its content changes, and never has another name.
    pub fn of_object(object: &Object) -> Self {
        let modified_ns = nanoseconds(object.modified);
        let born_ns = object.e_tag.as_ref().map_or(modified_ns, hash) | 1;
        let identity = Identity { inode: hash(&object.name), born_ns };
        Self { identity, size: object.size, modified_ns, changed_ns: 0 }
    }

    pub fn of(metadata: &Metadata) -> Self {
        let identity =
            Identity { inode: metadata.ino(), born_ns: metadata.created().map_or(0, nanoseconds) };
        Self {
            identity,
            size: metadata.len(),
            modified_ns: metadata.modified().map_or(0, nanoseconds),
            changed_ns: metadata
                .ctime()
                .wrapping_mul(1_000_000_000)
                .wrapping_add(metadata.ctime_nsec()),
        }
    }
}

/// `None` for a time that is still to come.
fn since(time_ns: u64) -> Option<Duration> {
    nanoseconds(SystemTime::now()).checked_sub(time_ns).map(Duration::from_nanos)
}

/// Since 1970.
pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
