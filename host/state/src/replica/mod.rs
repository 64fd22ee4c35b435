//! A checkpoint in an object store, and its replica on the local disk, which is only a cache.
//!
//! All of a checkpoint is in its database, since each commit first packs its other `files` in there.
//! The commit then has the `shipper` upload the pages that it has changed, as a `segment`, and replace
//! the `head`, which lists the segments. That write is conditional, so it is both the commit and the
//! fence against another run. `pages` says which segments still count, and a `heartbeat` shows that
//! the job is running.

mod files;
mod head;
mod heartbeat;
mod pages;
mod segment;
mod shipper;

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::OpenFlags;
use wasmhost_core::scratch::ScratchFolder;
use wasmhost_core::{Diagnostic, Error, IoContext, Result, disk};
use wasmhost_objects::{Location, Version};

use self::head::Head;
pub use self::heartbeat::running_epoch;
use self::pages::Pages;
use self::segment::PAGE_BYTES;
pub(crate) use self::shipper::Shipper;
use crate::pages::{DATABASE, open};

/// The prefixes and objects of a checkpoint. `requests` is the runtime's.
const OWN_NAMES: [&str; 4] = [head::NAME, heartbeat::NAME, segment::FOLDER, "requests"];

const DOWNLOADS_AT_ONCE: usize = 8;

/// A local copy of a checkpoint in an object store, which goes when this is dropped.
pub struct Replica {
    location: Location,
    scratch: ScratchFolder,
    /// What it is a copy of. It has no version until a job has begun the checkpoint.
    head: Head,
    version: Option<Version>,
    pages: Pages,
}

impl Replica {
    /// Downloads the checkpoint at `url` as of its last commit.
    pub fn fetch(url: &Path) -> Result<Self> {
        let location = Location::open(url)?;
        let first = location.probe()?;
        let is_own = |name: &str| OWN_NAMES.iter().any(|own| Path::new(name).starts_with(own));
        if let Some(other) = first.iter().find(|it| it.size > 0 && !is_own(&it.name))
            && Head::read(&location)?.1.is_none()
        {
            let diagnostic = Diagnostic::new(format!(
                "{location} is not a checkpoint: it holds `{}`",
                other.name
            ));
            return Err(diagnostic.help("give --checkpoint a prefix of its own").into());
        }
        let (scratch, head, pages) = (ScratchFolder::new()?, Head::default(), Pages::default());
        let mut replica = Self { location, scratch, head, version: None, pages };
        // The job may be running, and delete segments faster than we read them.
        loop {
            (replica.head, replica.version) = Head::read(&replica.location)?;
            let Some(lost) = replica.catch_up()? else { return Ok(replica) };
            if Head::read(&replica.location)?.1 == replica.version {
                return Err(lost);
            }
        }
    }

    /// Whether a job has ever committed to the checkpoint at `url`.
    pub fn is_at(url: &Path) -> Result<bool> {
        let location = Location::open(url)?;
        location.probe()?;
        Ok(!Head::read(&location)?.0.segments.is_empty())
    }

    /// The folder that is laid out as a local checkpoint is.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Whether a job has ever committed to it.
    pub fn exists(&self) -> bool {
        !self.head.segments.is_empty()
    }

    fn database(&self) -> PathBuf {
        self.folder().join(DATABASE)
    }

    /// Applies the segments of its head that it lacks. Gives an error for one that is gone, after
    /// which it can still catch up with a later head.
    fn catch_up(&mut self) -> Result<Option<Error>> {
        if !self.exists() {
            let is_deleted = self.pages.segments().next().is_some();
            return Ok(is_deleted.then(|| Error::Failed(format!("{} was deleted", self.location))));
        }
        let path = self.database();
        let file = File::options().create(true).write(true).truncate(false).open(&path);
        let file = file.doing("create", &path)?;
        let applied: HashSet<_> = self.pages.segments().map(|it| it.name.clone()).collect();
        let lacking = self.head.segments.iter().filter(|it| !applied.contains(&it.name));
        let folder = self.location.join(segment::FOLDER)?;
        let mut lacking = lacking.map(|it| folder.join(&it.name).map(|at| (it, at.get())));
        let mut coming =
            lacking.by_ref().take(DOWNLOADS_AT_ONCE).collect::<Result<VecDeque<_>>>()?;
        while let Some((segment, download)) = coming.pop_front() {
            let damaged = |how| Error::Damaged(format!("{folder}/{} is {how}", segment.name));
            let Some((bytes, _)) = download.wait()? else { return Ok(Some(damaged("gone"))) };
            coming.extend(lacking.next().transpose()?);
            let content = segment.decode(&bytes).ok_or_else(|| damaged("not as it was written"))?;
            for (number, page) in content.pages() {
                file.write_all_at(page, u64::from(number) * PAGE_BYTES as u64)
                    .doing("write", &path)?;
            }
            self.pages.add(segment.clone(), content.pages().map(|(number, _)| number));
        }
        self.pages.truncate(self.head.pages);
        self.pages.keep_only(&self.head.segments);
        file.set_len(u64::from(self.head.pages) * PAGE_BYTES as u64).doing("write", &path)?;
        // A reader of the earlier state may have left these.
        for suffix in ["wal", "shm"] {
            disk::remove(&self.folder().join(format!("{DATABASE}-{suffix}")))?;
        }
        files::unpack(&open(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, self.folder()).map(|()| None)
    }
}
