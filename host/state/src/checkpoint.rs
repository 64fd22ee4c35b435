//! A checkpoint as the job that runs on it holds it: opens its database, and begins its commits.

use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};
use tracing::warn;
use wasmhost_core::connector::Watch;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result, lock};

use crate::contents::{FORMAT, admit, format_of};
use crate::folder::claim;
use crate::keyed::keep_query_plans;
use crate::lineage::QueryText;
use crate::pages::DATABASE;
use crate::place::Place;
use crate::releases;
use crate::replica::{Replica, Shipper};
use crate::witness::Witness;
use crate::{Commit, Components, Contents, Layout, keyed, pages};

/// A checkpoint that this process may change.
pub struct Checkpoint {
    contents: Contents,
    folder: Option<PathBuf>,
    witness: Option<Witness>,
    lock: Option<File>,
    /// Present if the folder is a replica.
    shipper: Option<Mutex<Shipper>>,
}

impl Deref for Checkpoint {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        match self.shipper.as_ref().map(|shipper| lock(shipper).close(&self.database())) {
            None | Some(Ok(()) | Err(Error::Stopped)) => {}
            Some(Err(cause)) => warn!("the next start will have to recover: {cause}"),
        }
    }
}

impl Checkpoint {
    /// Opens the checkpoint at `place` for this process alone. It is created if need be.
    pub fn open(place: Place, pool: &Pool, watch: &Watch) -> Result<Self> {
        match place {
            Place::Local(folder) => Self::open_folder(&folder, pool),
            Place::Remote(replica) => Self::open_replica(*replica, pool, watch),
        }
    }

    fn open_replica(replica: Replica, pool: &Pool, watch: &Watch) -> Result<Self> {
        let shipper = Shipper::take_over(replica, watch)?;
        let folder = shipper.folder().to_owned();
        let contents =
            Contents::new(pages::open(&folder.join(DATABASE), OpenFlags::default())?, pool);
        let is_new = !contents.check(0)?;
        {
            let mut database = contents.database();
            if is_new {
                // A free page would be stored and downloaded like any other.
                database.execute_batch("PRAGMA auto_vacuum = FULL")?;
            }
            prepare(&mut database)?;
            // The log tells the shipper what has changed, and the disk need outlast nothing.
            database.pragma_update(None, "wal_autocheckpoint", 0)?;
            database.execute_batch("PRAGMA synchronous = OFF")?;
            if is_new {
                database.execute_batch(Shipper::SCHEMA)?;
            }
        }
        let (folder, shipper) = (Some(folder), Some(shipper.into()));
        Ok(Self { contents, folder, witness: None, lock: None, shipper })
    }

    fn open_folder(folder: &Path, pool: &Pool) -> Result<Self> {
        let open = || {
            let lock = Some(claim(folder)?);
            let database = pages::open_buffered(&folder.join(DATABASE))?;
            // One that is refused must stay as it was found, its log too.
            database.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let contents = Contents::new(database, pool);
            contents.check(Witness::read(folder))?;
            contents.verify()?;
            contents.database().set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            prepare(&mut contents.database())?;
            // A commit that a crash has left unsynced must be durable before we act on it.
            contents.database().query_one("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
            let witness = Witness::open(folder)?;
            witness.note(&contents.database())?;
            let (folder, witness) = (Some(folder.into()), Some(witness));
            Ok(Self { contents, folder, witness, lock, shipper: None })
        };
        open().map_err(|cause| explain(folder, cause))
    }

    /// One that is gone when the process ends.
    pub fn temporary(pool: &Pool) -> Result<Self> {
        // For an empty name SQLite spills to a private file, so large state needs no memory.
        let contents = Contents::new(Connection::open("")?, pool);
        prepare(&mut contents.database())?;
        Ok(Self { contents, folder: None, witness: None, lock: None, shipper: None })
    }

    /// `None` for a temporary one.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// In an object store, what tells this run from the others.
    pub fn epoch(&self) -> Option<i64> {
        self.shipper.as_ref().map(|shipper| lock(shipper).epoch())
    }

    /// A place for the things of one table or sink, under a name that is safe whatever it is
    /// called.
    pub fn place(&self, kind: &str, owner: &str) -> Option<PathBuf> {
        Some(self.folder()?.join(kind).join(format!("{:.16x}", Sha256::digest(owner))))
    }

    /// Begins the next transaction.
    pub fn begin(&mut self) -> Result<Commit<'_>> {
        // SQLite would go on writing to a file that is gone, and the outputs would outrun it.
        if self
            .lock
            .as_ref()
            .is_some_and(|lock| lock.metadata().is_ok_and(|file| file.nlink() == 0))
        {
            return Err(Error::Failed(
                "the checkpoint was deleted while the job was running".into(),
            ));
        }
        match &self.shipper {
            Some(shipper) => lock(shipper).check()?,
            None => fit_log(&self.database())?,
        }
        Commit::begin(&self.contents, self.witness.as_ref(), self.shipper.as_ref())
    }

    /// The copies of its plugins, unless it is temporary.
    pub fn components(&self) -> Option<Components> {
        self.folder().map(Components::of)
    }

    /// Notes the queries of this run, and gives the number of each among those of its sink.
    pub fn number_queries(&mut self, queries: &[QueryText]) -> Result<Vec<usize>> {
        let mut lineage = self.lineage()?;
        let numbers = lineage.follow(queries);
        let update = "UPDATE job SET lineage = ?1 WHERE lineage <> ?1";
        self.database().execute(update, [serde_json::to_string(&lineage)?])?;
        Ok(numbers)
    }

    /// Notes that all that was staged is now visible.
    pub fn record_published(&mut self) -> Result<()> {
        Ok(self.database().execute_batch(
            "BEGIN;
             UPDATE outputs SET published = pending, pending = NULL, staged = NULL
                 WHERE pending IS NOT NULL;
             UPDATE job SET staged_rejections = NULL WHERE staged_rejections IS NOT NULL;
             COMMIT;",
        )?)
    }
}

/// Says why the checkpoint in `folder` could not be opened.
pub(crate) fn explain(folder: &Path, cause: Error) -> Error {
    // To us the pages of a later format may look damaged, so its number is read without a check.
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let plain = Connection::open_with_flags(folder.join(DATABASE), flags);
    let format = plain.ok().and_then(|database| format_of(&database).ok());
    match format.and_then(|format| admit(format).err()).unwrap_or(cause) {
        Error::Damaged(cause) => Error::Damaged(format!("{cause}, in {}", folder.display())),
        other => other.within(format_args!("checkpoint {}", folder.display())),
    }
}

fn prepare(database: &mut Connection) -> Result<()> {
    let format = admit(format_of(database)?)?;
    // It answers with a row, and a failure to write shows only in the step after that.
    database.query_one("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
    database.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -16384")?;
    // A statement keeps a copy of each page that it changes, until it ends.
    database.execute_batch("PRAGMA temp_store = MEMORY")?;
    keep_query_plans(database)?;
    // Room for every statement of a batch, which would otherwise be parsed each time.
    database.set_prepared_statement_cache_capacity(64);
    if format == 0 {
        let creation = database.transaction()?;
        creation.execute_batch(include_str!("schema.sql"))?;
        creation.execute_batch(keyed::SCHEMA)?;
        creation.execute_batch(releases::SCHEMA)?;
        creation.execute_batch(include_str!("held.sql"))?;
        creation.execute(
            "INSERT INTO job VALUES (0, 0, ?, '[]', NULL, 0)",
            [serde_json::to_string(&Layout::default())?],
        )?;
        creation.pragma_update(None, "user_version", FORMAT)?;
        creation.commit()?;
    }
    Ok(())
}

/// Sizes SQLite's log to the database. It must not outweigh a small one, but folding it back into a
/// large one means scattered writes, which cost less when there are many at a time.
fn fit_log(database: &Connection) -> Result<()> {
    let pages: i64 = database.pragma_query_value(None, "page_count", |row| row.get(0))?;
    let in_log = (pages / 8).clamp(64, 16_384);
    database.pragma_update(None, "wal_autocheckpoint", in_log)?;
    Ok(database.pragma_update(None, "journal_size_limit", 2 * in_log * 4096)?)
}
