//! A folder of the machine that a job grants to a plugin.
//!
//! Guests never touch it. They read a [`Snapshot`] in memory, which is made from a [`Listing`]. So
//! they can neither write to it nor leave it, and what they read never changes under them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::locks::lock;
use crate::{Listing, Snapshot};

/// Where guests find it, below their root.
pub(crate) const MOUNT: &str = "data";

/// Longer than a tick of the clock that dates files, within which a second write would not show.
const FIRST_REST: Duration = Duration::from_millis(50);
const LONGEST_OPENING: Duration = Duration::from_secs(10);

/// A granted folder. Its clones share its snapshots, and so all versions of a plugin do.
#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    snapshots: Arc<Mutex<Snapshots>>,
}

struct Snapshots {
    current: Snapshot,
    latest: Snapshot,
}

impl Folder {
    /// Takes the first snapshot of the folder at `path`.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let began = Instant::now();
        while began.elapsed() < LONGEST_OPENING {
            let listing = Listing::of(&path)?;
            thread::sleep(FIRST_REST);
            if let Some(first) = Snapshot::take(&path, listing, None)? {
                let snapshots = Snapshots { current: first.clone(), latest: first };
                return Ok(Self { path, snapshots: Arc::new(Mutex::new(snapshots)) });
            }
        }
        Err(io::Error::other("it keeps changing"))
    }

    /// Where it is on the machine.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The snapshot that a plugin is loaded with.
    pub fn current(&self) -> Snapshot {
        self.snapshots().current.clone()
    }

    /// Has plugins loaded with `snapshot` from now on.
    pub fn set_current(&self, snapshot: Snapshot) {
        self.snapshots().current = snapshot;
    }

    /// The snapshot that was taken last, which may have been found wanting.
    pub fn latest(&self) -> Snapshot {
        self.snapshots().latest.clone()
    }

    /// Takes another snapshot, unless the folder no longer is as `listing` says.
    pub fn refresh(&self, listing: Listing) -> io::Result<()> {
        if let Some(snapshot) = Snapshot::take(&self.path, listing, Some(&self.latest()))? {
            self.snapshots().latest = snapshot;
        }
        Ok(())
    }

    fn snapshots(&self) -> MutexGuard<'_, Snapshots> {
        lock(&self.snapshots)
    }
}

impl PartialEq for Folder {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}
