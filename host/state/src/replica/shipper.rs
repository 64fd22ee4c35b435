//! Sends each commit of a replica to its object store.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs::File;
use std::mem::take;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::Connection;
use tracing::{debug, info};
use wasmhost_core::connector::Watch;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Error, IoContext, Result};
use wasmhost_objects::{Location, Transfer};

use super::Replica;
use super::files::{self, Packed};
use super::head::Head;
use super::heartbeat::{self, Heartbeat};
use super::pages::MAX_PAGES;
use super::segment::{self, PAGE_BYTES, Segment};

const UPLOADS_AT_ONCE: usize = 8;
/// Spent segments are deleted so many at a time.
const MAX_SPENT: usize = 16;

/// The parts of SQLite's log: its header, and that of each frame, which begins with a page's number.
const LOG_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// A replica whose run has taken the checkpoint over.
pub struct Shipper {
    replica: Replica,
    packed: Packed,
    heartbeat: Option<Heartbeat>,
    /// The names of segments that no head from now on lists.
    spent: Vec<String>,
    deleting: Option<Transfer<()>>,
    /// Whether a commit has shown that the checkpoint is still this run's.
    is_confirmed: bool,
    /// The replica may be ahead of the store, so nothing more may be sent.
    is_broken: bool,
}

impl Shipper {
    /// What a new database needs besides a local one's schema.
    pub const SCHEMA: &str = files::SCHEMA;

    /// Fences any run that has the checkpoint, and brings the replica up to its last commit.
    pub fn take_over(mut replica: Replica, watch: &Watch) -> Result<Self> {
        replica.location = replica.location.watched(watch);
        if heartbeat::running_epoch(&replica.location)?.is_some() {
            info!("taking over {}, so any job that is still running on it stops", replica.location);
        }
        let fetched = replica.version.clone();
        let mut expected = fetched.clone();
        loop {
            replica.head.epoch += 1;
            replica.version = replica.head.write(&replica.location, expected.as_ref())?;
            if replica.version.is_some() {
                break;
            } else if watch.control.is_stopping() {
                return Err(Error::Stopped);
            }
            let (head, found) = Head::read(&replica.location)?;
            if found == expected {
                let location = &replica.location;
                return Err(Error::Failed(format!(
                    "the store refuses a conditional write to {location}"
                )));
            }
            (replica.head, expected) = (head, found);
        }
        if expected != fetched {
            replica.catch_up()?.map_or(Ok(()), Err)?;
        }
        let heartbeat =
            Heartbeat::start(replica.location.clone(), replica.head.epoch, watch.control.clone())?;
        Ok(Self {
            spent: orphans(&replica)?,
            packed: Packed::list(replica.folder())?,
            replica,
            heartbeat: Some(heartbeat),
            deleting: None,
            is_confirmed: false,
            is_broken: false,
        })
    }

    pub fn folder(&self) -> &Path {
        self.replica.folder()
    }

    pub fn epoch(&self) -> i64 {
        self.replica.head.epoch
    }

    /// Fails if this run is known to have lost the checkpoint, or cannot tell what that holds.
    pub fn check(&self) -> Result<()> {
        let is_fenced = self.heartbeat.as_ref().is_some_and(Heartbeat::is_fenced);
        if self.is_broken && !is_fenced {
            let location = &self.replica.location;
            return Err(Error::Failed(format!(
                "a commit to {location} was broken off, so the next start must recover"
            )));
        }
        if is_fenced { Err(self.fenced()) } else { Ok(()) }
    }

    fn fenced(&self) -> Error {
        let location = &self.replica.location;
        Error::Failed(format!("another process has taken over the checkpoint {location}"))
    }

    /// Commits the transaction of `database`, with the replica's files, here and in the store.
    pub fn commit(&mut self, database: &Connection) -> Result<()> {
        self.is_broken = true;
        self.packed.update(database, self.replica.folder())?;
        database.execute_batch("COMMIT")?;
        let changed = self.fold_log(database)?;
        // The first commit comes after the outputs' marks are read, and so vouches for those.
        if !changed.is_empty() || !self.is_confirmed {
            self.ship(changed)?;
        }
        (self.is_confirmed, self.is_broken) = (true, false);
        Ok(())
    }

    /// Moves all that is in SQLite's log into the database, and gives the pages that it may change.
    fn fold_log(&self, database: &Connection) -> Result<BTreeSet<u32>> {
        let path = self.replica.database().with_extension("db-wal");
        let log = File::open(&path).doing("read", &path)?;
        let frames = LOG_HEADER_BYTES..log.metadata().doing("read", &path)?.len();
        let mut pages = BTreeSet::new();
        for frame in frames.step_by(FRAME_HEADER_BYTES + PAGE_BYTES) {
            let mut number = [0; 4];
            log.read_exact_at(&mut number, frame).doing("read", &path)?;
            pages.extend(u32::from_be_bytes(number).checked_sub(1));
        }
        if !pages.is_empty()
            && database.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |it| it.get(0))?
        {
            return Err(Error::Internal("a reader holds the log of a replica".into()));
        }
        Ok(pages)
    }

    fn ship(&mut self, changed: BTreeSet<u32>) -> Result<()> {
        let path = self.replica.database();
        let Replica { location, head, version, pages, .. } = &mut self.replica;
        let database = File::open(&path).doing("read", &path)?;
        head.pages = (database.metadata().doing("read", &path)?.len() / PAGE_BYTES as u64) as u32;
        let (written, spent) = pages.plan(changed, head.pages);
        let (folder, mut uploads) = (location.join(segment::FOLDER)?, VecDeque::new());
        for numbers in written.chunks(MAX_PAGES) {
            let (segment, bytes) =
                Segment::encode(head.epoch, &database, numbers).doing("read", &path)?;
            if uploads.len() == UPLOADS_AT_ONCE {
                uploads.pop_front().map_or(Ok(()), Transfer::wait)?;
            }
            uploads.push_back(folder.join(&segment.name)?.put(bytes));
            pages.add(segment, numbers.iter().copied());
        }
        uploads.into_iter().try_for_each(Transfer::wait)?;
        FailurePoint::Uploaded.pass();
        head.segments = pages.segments().cloned().collect();
        *version = head.write(location, version.as_ref())?;
        if version.is_none() {
            return Err(self.fenced());
        }
        self.spent.extend(spent);
        if self.spent.len() >= MAX_SPENT {
            self.delete_spent(&folder);
        }
        Ok(())
    }

    /// The next run deletes any that are left.
    fn delete_spent(&mut self, folder: &Location) {
        self.await_deletion();
        self.deleting = Some(folder.delete(take(&mut self.spent)));
    }

    fn await_deletion(&mut self) {
        if let Some(Err(cause)) = self.deleting.take().map(Transfer::wait) {
            debug!("spent segments are left: {cause}");
        }
    }

    /// Sends what has changed since the last commit, so that the next start needs no recovery, and
    /// shows that the run has ended.
    pub fn close(&mut self, database: &Connection) -> Result<()> {
        if self.check().is_err() {
            return Ok(());
        }
        database.execute_batch("BEGIN")?;
        self.commit(database)?;
        self.delete_spent(&self.replica.location.join(segment::FOLDER)?);
        self.heartbeat.take().into_iter().for_each(Heartbeat::stop);
        self.await_deletion();
        // An idle run may not have noticed that the beat is another's by now.
        let is_ours = Head::read(&self.replica.location)?.0.epoch == self.epoch();
        self.replica.location.delete(is_ours.then_some(heartbeat::NAME)).wait()
    }
}

/// The segments that earlier runs have left, and that the head does not list. Those of a later run are
/// not ours to judge.
fn orphans(Replica { location, head, .. }: &Replica) -> Result<Vec<String>> {
    let listed: HashSet<_> = head.segments.iter().map(|segment| &segment.name).collect();
    let stored = location.join(segment::FOLDER)?.list().wait()?.into_iter().map(|it| it.name);
    let is_earlier = |name: &str| segment::epoch_of(name).is_some_and(|epoch| epoch < head.epoch);
    Ok(stored.filter(|name| is_earlier(name) && !listed.contains(name)).collect())
}
