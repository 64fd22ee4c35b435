//! What a job remembers: one SQLite database, in a folder that only its owner can read.
//!
//! A job without a checkpoint runs the same code on a temporary database.

mod commit;
mod components;
mod contents;
mod groups;
mod lineage;
mod pages;
mod rows;
mod shape;
mod snapshot;
mod states;
mod witness;

use std::fs::{self, File, Permissions};
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use commit::Commit;
pub use components::Components;
pub use contents::StoredOutput;
pub use contents::{ByName, Contents, Counter};
pub use groups::{StoredGroup, StoredGroups};
use lineage::Lineage;
pub use lineage::QueryText;
pub use rows::StoredRows;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};
pub use shape::Shape;
pub use snapshot::Snapshot;
pub use states::{Change, ChangedStates};
use wasmhost_core::{Diagnostic, Error, IoContext, Result, disk, from_json};

use self::witness::Witness;

/// The version of the checkpoint's format that this release writes, and the newest that it opens.
///
/// Format 2 only adds to the JSON of format 1, so the number is all that there is to migrate.
pub const FORMAT: i64 = 2;

const DATABASE: &str = "checkpoint.db";
const LOCK: &str = "lock";
/// What the Python package marks the checkpoint of a job on Spark with.
const OF_SPARK: &str = "spark.json";

/// [`is_in_use`] holds the lock for an instant, so a job that finds it taken tries again.
const LOCK_ATTEMPTS: usize = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub struct Checkpoint {
    contents: Contents,
    folder: Option<PathBuf>,
    witness: Option<Witness>,
    lock: Option<File>,
}

impl Deref for Checkpoint {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}

impl Checkpoint {
    /// Opens and locks the checkpoint in `folder`, which is created if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            let lock = Some(claim(folder)?);
            let database = pages::open(&folder.join(DATABASE), OpenFlags::default())?;
            // One that is refused must stay as it was found, its log too.
            database.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let found = Contents { database };
            found.check(Witness::read(folder))?;
            found.verify()?;
            found.database.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            let contents = prepare(found.database)?;
            // A commit that a crash has left unsynced must be durable before we act on it.
            contents.database.query_one("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
            let witness = Some(Witness::open(folder)?);
            Ok(Self { contents, folder: Some(folder.into()), witness, lock })
        };
        open().map_err(|cause| explain(folder, cause))
    }

    /// One that is gone when the process ends.
    pub fn temporary() -> Result<Self> {
        // For an empty name SQLite spills to a private file, so large state needs no memory.
        let contents = prepare(Connection::open("")?)?;
        Ok(Self { contents, folder: None, witness: None, lock: None })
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
        let transaction = self.contents.database.transaction()?;
        // Not when it is opened: a job that is refused leaves it for the release that wrote it.
        if format_of(&transaction)? < FORMAT {
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        Ok(Commit::new(transaction, self.witness.as_ref()))
    }

    pub fn components(&self) -> Option<Components> {
        self.folder().map(Components::of)
    }

    /// The state of each key in `store`, as `changed` has it or else as it is stored.
    pub fn states(
        &mut self,
        changed: &ChangedStates,
        store: &str,
        keys: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>> {
        // One transaction locks the file once, where each lookup by itself would.
        changed.load(&*self.contents.database.transaction()?, store, keys)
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

    /// Notes the queries of this run, and gives the number of each among those of its sink.
    pub fn number_queries(&mut self, queries: &[QueryText]) -> Result<Vec<usize>> {
        let stored: String =
            self.database.query_one("SELECT lineage FROM job", [], |row| row.get(0))?;
        let mut lineage: Lineage = from_json(&stored)?;
        let numbers = lineage.follow(queries);
        let update = "UPDATE job SET lineage = ?1 WHERE lineage <> ?1";
        self.database.execute(update, [serde_json::to_string(&lineage)?])?;
        Ok(numbers)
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

/// Says why the checkpoint in `folder` could not be opened.
fn explain(folder: &Path, cause: Error) -> Error {
    // To us the pages of a later format may look damaged, so its number is read without a check.
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let plain = Connection::open_with_flags(folder.join(DATABASE), flags);
    let format = plain.ok().and_then(|database| format_of(&database).ok());
    match format.and_then(|format| admit(format).err()).unwrap_or(cause) {
        Error::Damaged(cause) => Error::Damaged(format!("{cause}, in {}", folder.display())),
        other => other.within(format_args!("checkpoint {}", folder.display())),
    }
}

/// Whether a process is running on the checkpoint in `folder`.
pub fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| disk::is_locked(&lock))
}

/// The name of the states that one call keeps within one query.
pub fn store_name(query: &str, fingerprint: &str) -> String {
    format!("{query}: {fingerprint}")
}

/// Whether `folder` has yet to become a checkpoint. It fails if it is somebody's folder of other
/// things.
pub fn is_vacant(folder: &Path) -> Result<bool> {
    disk::check_place(folder)?;
    check_not_sparks(folder)?;
    if folder.join(LOCK).exists() || folder.join(DATABASE).exists() {
        return Ok(false);
    }
    if !folder.exists() {
        return Ok(true);
    }
    let mut names = fs::read_dir(folder).doing("list", folder)?.flatten().map(|it| it.file_name());
    // The root of a volume that was mounted for the purpose has `lost+found` in it.
    let Some(name) = names.find(|name| name != "lost+found" && name != LOCK) else {
        return Ok(true);
    };
    let (folder, name) = (folder.display(), name.display());
    let diagnostic = Diagnostic::new(format!("{folder} is not a checkpoint: it holds `{name}`"));
    Err(diagnostic.help("give --checkpoint a new or empty folder").into())
}

fn check_not_sparks(folder: &Path) -> Result<(), Diagnostic> {
    if !folder.join(OF_SPARK).exists() {
        return Ok(());
    }
    let diagnostic =
        Diagnostic::new(format!("{} is the checkpoint of a job on Spark", folder.display()));
    Err(diagnostic.help("only `run --master` can use it; without that, give another --checkpoint"))
}

/// Makes `folder` ours alone.
fn claim(folder: &Path) -> Result<File> {
    if is_vacant(folder)? {
        disk::create_folder(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700)).doing("protect", folder)?;
    }
    for _ in 0..LOCK_ATTEMPTS {
        if let Some(lock) = disk::claim(&folder.join(LOCK))? {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    let diagnostic =
        Diagnostic::new(format!("checkpoint {} is in use by another process", folder.display()));
    Err(diagnostic.help("stop that job first, or give this one another --checkpoint").into())
}

/// The format of a database that this release can open, or 0 if it is new.
fn check_format(database: &Connection) -> Result<i64> {
    admit(format_of(database)?)
}

fn format_of(database: &Connection) -> Result<i64> {
    Ok(database.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

fn admit(format: i64) -> Result<i64> {
    if format > FORMAT {
        let diagnostic = Diagnostic::new(format!(
            "the checkpoint has format {format}, which only a newer wasmhost can open; \
             this one knows {FORMAT}"
        ));
        return Err(diagnostic.help("upgrade wasmhost").into());
    }
    Ok(format)
}

fn prepare(mut database: Connection) -> Result<Contents> {
    let format = check_format(&database)?;
    // It answers with a row, and a failure to write shows only in the step after that.
    database.query_one("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
    database.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -16384")?;
    // A statement that stores many groups keeps a copy of each page that it changes, until it ends.
    database.execute_batch("PRAGMA temp_store = MEMORY")?;
    // Room for every statement of a batch, which would otherwise be parsed each time.
    database.set_prepared_statement_cache_capacity(64);
    if format == 0 {
        let creation = database.transaction()?;
        creation.execute_batch(include_str!("schema.sql"))?;
        creation.execute(
            "INSERT INTO job VALUES (0, 0, ?, '[]', NULL, 0)",
            [serde_json::to_string(&Shape::default())?],
        )?;
        creation.pragma_update(None, "user_version", FORMAT)?;
        creation.commit()?;
    }
    Ok(Contents { database })
}

/// Sizes SQLite's log to the database. It must not outweigh a small one, but folding it back into a
/// large one means scattered writes, which cost less when there are many at a time.
fn fit_log(database: &Connection) -> Result<()> {
    let pages: i64 = database.pragma_query_value(None, "page_count", |row| row.get(0))?;
    let in_log = (pages / 8).clamp(64, 16_384);
    database.pragma_update(None, "wal_autocheckpoint", in_log)?;
    Ok(database.pragma_update(None, "journal_size_limit", 2 * in_log * 4096)?)
}
