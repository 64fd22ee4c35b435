//! What a job remembers: one SQLite database, in a folder that only its owner can read.
//!
//! A job without a checkpoint runs the same code on a temporary database.

mod commit;
mod components;
mod groups;
mod lineage;
mod rows;
mod shape;
mod snapshot;
mod states;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use commit::Commit;
pub(crate) use components::Components;
pub(crate) use groups::{StoredGroup, StoredGroups};
pub(crate) use lineage::Lineage;
pub(crate) use rows::StoredRows;
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
pub(crate) use shape::Shape;
pub use snapshot::{ByName, RefusedVersion, Snapshot, Version};
pub(crate) use states::{Change, ChangedStates};

use crate::connector::{Mark, Staged};
use crate::plan::Query;
use crate::{Error, IoContext, Mistake, Result, staging};

/// The version of the checkpoint's format that this release writes, and the newest that it opens.
pub const FORMAT: i64 = 1;

const DATABASE: &str = "checkpoint.db";
const LOCK: &str = "lock";

/// [`is_in_use`] holds the lock for an instant, so a job that finds it taken tries again.
const LOCK_ATTEMPTS: usize = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Checkpoint {
    database: Connection,
    folder: Option<PathBuf>,
    lock: Option<File>,
}

/// What the checkpoint knows of one sink.
#[derive(Debug, Default)]
pub(crate) struct StoredOutput {
    pub published: Option<Mark>,
    /// A batch that is committed, and perhaps not yet visible.
    pub pending: Option<(Mark, Staged)>,
}

impl Checkpoint {
    /// Opens and locks the checkpoint in `folder`, which is created if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let unusable = |cause| unusable(folder, cause);
        let lock = claim(folder).map_err(unusable)?;
        let database = Connection::open(folder.join(DATABASE)).map_err(Error::from);
        let database = database.and_then(prepare).map_err(unusable)?;
        Ok(Self { database, folder: Some(folder.into()), lock: Some(lock) })
    }

    /// One that is gone when the process ends.
    pub fn temporary() -> Result<Self> {
        // For an empty name SQLite spills to a private file, so large state needs no memory.
        Ok(Self { database: prepare(Connection::open("")?)?, folder: None, lock: None })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// A place for the things of one table or sink, under a name that is safe whatever it is
    /// called.
    pub fn place(&self, kind: &str, owner: &str) -> Option<PathBuf> {
        Some(self.folder()?.join(kind).join(format!("{:.16x}", Sha256::digest(owner))))
    }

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
        fit_log(&self.database)?;
        Ok(Commit::new(self.database.transaction()?))
    }

    pub fn next_batch(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT next_batch FROM job", [], |row| row.get(0))?)
    }

    /// The first batch since the job last started over.
    pub fn first_batch(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT first_batch FROM job", [], |row| row.get(0))?)
    }

    pub fn components(&self) -> Option<Components> {
        self.folder().map(Components::of)
    }

    pub fn refused_hashes(&self, plugin: &str) -> Result<HashSet<String>> {
        refused_hashes(&self.database, plugin)
    }

    /// The state of each key in `store`, as `changed` has it or else as it is stored.
    pub fn states(
        &mut self,
        changed: &ChangedStates,
        store: &str,
        keys: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>> {
        // One transaction locks the file once, where each lookup by itself would.
        changed.load(&*self.database.transaction()?, store, keys)
    }

    /// Shows `visit` each state of `store`, in the order of their keys.
    pub fn each_state(
        &self,
        store: &str,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut select =
            self.database.prepare("SELECT state FROM states WHERE store = ? ORDER BY key")?;
        let states = select
            .query_map([states::id_of(&self.database, store)?], |row| row.get::<_, Vec<u8>>(0))?;
        states.into_iter().try_for_each(|state| visit(&state?))
    }

    /// The newest time that a source has shown to a query's watermark, and where that stands.
    pub fn watermark(&self, query: &str, name: &str, source: &str) -> Result<Option<(i64, i64)>> {
        let select =
            "SELECT newest, watermark FROM watermarks WHERE query = ? AND name = ? AND source = ?";
        Ok(self
            .database
            .query_one(select, [query, name, source], |row| row.try_into())
            .optional()?)
    }

    /// How many groups wait for a watermark to close them.
    pub fn open_windows(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM groups INDEXED BY closing WHERE expires IS NOT NULL";
        Ok(self.database.query_one(count, [], |row| row.get::<_, i64>(0))? as u64)
    }

    pub fn shape(&self) -> Result<Shape> {
        from_json(
            &self.database.query_one("SELECT shape FROM job", [], |row| row.get::<_, String>(0))?,
        )
    }

    /// Notes the queries of this run, and gives the name of each.
    pub fn name_queries(&mut self, queries: &[Query]) -> Result<Vec<String>> {
        let stored: String =
            self.database.query_one("SELECT lineage FROM job", [], |row| row.get(0))?;
        let mut lineage: Lineage = from_json(&stored)?;
        let names = lineage.follow(queries);
        let update = "UPDATE job SET lineage = ?1 WHERE lineage <> ?1";
        self.database.execute(update, [serde_json::to_string(&lineage)?])?;
        Ok(names)
    }

    pub fn positions(&self, source: &str) -> Result<BTreeMap<String, String>> {
        let mut select =
            self.database.prepare("SELECT key, position FROM positions WHERE source = ?")?;
        let rows = select.query_map([source], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn outputs(&self) -> Result<BTreeMap<String, StoredOutput>> {
        let mut select =
            self.database.prepare("SELECT sink, published, pending, staged FROM outputs")?;
        let (mut rows, mut outputs) = (select.query([])?, BTreeMap::new());
        while let Some(row) = rows.next()? {
            let mark = |column| {
                row.get::<_, Option<String>>(column)?.as_deref().map(from_json).transpose()
            };
            let pending = mark(2)?.zip(row.get::<_, Option<String>>(3)?.map(Staged));
            outputs.insert(row.get(0)?, StoredOutput { published: mark(1)?, pending });
        }
        Ok(outputs)
    }

    pub fn staged_rejections(&self) -> Result<Option<Staged>> {
        let select = "SELECT staged_rejections FROM job WHERE staged_rejections IS NOT NULL";
        Ok(self.database.query_one(select, [], |row| row.get(0).map(Staged)).optional()?)
    }

    /// Notes that all that was staged is now visible.
    pub fn record_published(&mut self) -> Result<()> {
        Ok(self.database.execute_batch(
            "BEGIN;
             UPDATE outputs SET published = pending, pending = NULL, staged = NULL
                 WHERE pending IS NOT NULL;
             UPDATE job SET staged_rejections = NULL WHERE staged_rejections IS NOT NULL;
             COMMIT;",
        )?)
    }
}

/// What stands in the way of opening a checkpoint is for its user to clear.
fn unusable(folder: &Path, cause: Error) -> Error {
    match cause {
        Error::Failed(cause) | Error::Internal(cause) => {
            Mistake::new(format!("checkpoint {}: {cause}", folder.display())).into()
        }
        other => other,
    }
}

/// Whether a process is running on the checkpoint in `folder`.
pub fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| staging::is_locked(&lock))
}

/// The name of the states that one call keeps within one query.
pub(crate) fn store_name(query: &str, meaning: &str) -> String {
    format!("{query}: {meaning}")
}

fn refused_hashes(database: &Connection, plugin: &str) -> Result<HashSet<String>> {
    let mut select = database.prepare("SELECT sha256 FROM refused_versions WHERE plugin = ?")?;
    Ok(select.query_map([plugin], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Makes `folder` ours alone, unless it is somebody's folder of other things.
fn claim(folder: &Path) -> Result<File> {
    staging::create_folder(folder)?;
    if !folder.join(LOCK).exists() && !folder.join(DATABASE).exists() {
        let entries = fs::read_dir(folder).doing("list", folder)?.flatten();
        let mut names = entries.map(|entry| entry.file_name());
        // The root of a volume that was mounted for the purpose has `lost+found` in it.
        if let Some(name) = names.find(|name| name != "lost+found" && name != LOCK) {
            let (folder, name) = (folder.display(), name.display());
            let mistake = Mistake::new(format!("{folder} is not a checkpoint: it holds `{name}`"));
            return Err(mistake.help("give --checkpoint a new or empty folder").into());
        }
        fs::set_permissions(folder, Permissions::from_mode(0o700)).doing("protect", folder)?;
    }
    for _ in 0..LOCK_ATTEMPTS {
        if let Some(lock) = staging::lock(&folder.join(LOCK))? {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    let mistake =
        Mistake::new(format!("checkpoint {} is in use by another process", folder.display()));
    Err(mistake.help("stop that job first, or give this one another --checkpoint").into())
}

/// The format of a database that this release can open, or 0 if it is new.
fn check_format(database: &Connection) -> Result<i64> {
    let format: i64 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > FORMAT {
        return Err(Error::Failed(format!(
            "it has format {format}, which only a newer wasmhost can open; this one knows {FORMAT}"
        )));
    }
    Ok(format)
}

fn prepare(mut database: Connection) -> Result<Connection> {
    let format = check_format(&database)?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA cache_size = -16384;",
    )?;
    if format == 0 {
        let creation = database.transaction()?;
        creation.execute_batch(include_str!("schema.sql"))?;
        creation.execute(
            "INSERT INTO job VALUES (0, 0, ?, '[]', NULL)",
            [serde_json::to_string(&Shape::default())?],
        )?;
        creation.pragma_update(None, "user_version", FORMAT)?;
        creation.commit()?;
    }
    Ok(database)
}

/// Sizes SQLite's log to the database. It must not outweigh a small one, but folding it back into a
/// large one means scattered writes, which cost less when there are many at a time.
fn fit_log(database: &Connection) -> Result<()> {
    let pages: i64 = database.pragma_query_value(None, "page_count", |row| row.get(0))?;
    let in_log = (pages / 8).clamp(64, 16_384);
    database.pragma_update(None, "wal_autocheckpoint", in_log)?;
    Ok(database.pragma_update(None, "journal_size_limit", 2 * in_log * 4096)?)
}

/// Reads JSON that an earlier run stored.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Mistake::new(format!("the checkpoint is damaged: {cause}")).into())
}
