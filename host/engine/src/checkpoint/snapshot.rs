//! A look into a checkpoint that takes no lock and changes nothing, so its job may be running.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, Row};
use serde::Serialize;
use wasmhost_sandbox::Wasm;

use super::{Components, DATABASE, check_format, refused_hashes, unusable};
use crate::{Mistake, Result};

/// A checkpoint as it was after one commit.
pub struct Snapshot {
    database: Connection,
    folder: PathBuf,
}

/// A version of a plugin that has run.
#[derive(Debug, Serialize)]
pub struct Version {
    /// Its hash.
    pub sha256: String,
    /// It ran from this batch up to the next version's.
    pub first_batch: i64,
}

/// A version of a plugin that was not let run.
#[derive(Debug, Serialize)]
pub struct RefusedVersion {
    /// Its hash.
    pub sha256: String,
    /// The first batch that it might have run.
    pub batch: i64,
    /// Why it did not.
    pub reason: String,
}

/// Values by the name of the plugin, source or table that they belong to.
pub type ByName<T> = BTreeMap<String, Vec<T>>;

impl Snapshot {
    /// Fails if `folder` is no checkpoint.
    pub fn open(folder: &Path) -> Result<Self> {
        let absent = || Mistake::new(format!("there is no checkpoint at {}", folder.display()));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
        let database = Connection::open_with_flags(folder.join(DATABASE), flags);
        let database = database.map_err(|_| absent())?;
        database.execute_batch("BEGIN")?;
        if check_format(&database).map_err(|cause| unusable(folder, cause))? == 0 {
            return Err(absent().into());
        }
        Ok(Self { database, folder: folder.into() })
    }

    /// How many batches have been committed.
    pub fn batches(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT next_batch FROM job", [], |row| row.get(0))?)
    }

    /// The first batch since the job last started over.
    pub fn first_batch(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT first_batch FROM job", [], |row| row.get(0))?)
    }

    /// The counters of each source and table.
    pub fn counters(&self) -> Result<ByName<(String, i64)>> {
        self.by_name("SELECT subject, counter, count FROM counters", |row| {
            Ok((row.get(1)?, row.get(2)?))
        })
    }

    /// The keys and positions that each source has stored.
    pub fn positions(&self) -> Result<ByName<(String, String)>> {
        let select = "SELECT source, key, position FROM positions ORDER BY length(key), key";
        self.by_name(select, |row| Ok((row.get(1)?, row.get(2)?)))
    }

    /// Where each watermark stands, as text: that of the source and query that are furthest behind.
    pub fn watermarks(&self) -> Result<BTreeMap<String, Option<String>>> {
        let select = "SELECT name, strftime('%FT%H:%M:%fZ', min(watermark) / 1e6, 'unixepoch') FROM watermarks GROUP BY name";
        let mut select = self.database.prepare(select)?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// The versions of each plugin, the oldest first.
    pub fn versions(&self) -> Result<ByName<Version>> {
        let select = "SELECT plugin, sha256, first_batch FROM plugin_versions ORDER BY first_batch";
        self.by_name(select, |row| Ok(Version { sha256: row.get(1)?, first_batch: row.get(2)? }))
    }

    /// The refused versions of each plugin, the oldest first.
    pub fn refused_versions(&self) -> Result<ByName<RefusedVersion>> {
        let select = "SELECT plugin, sha256, batch, reason FROM refused_versions ORDER BY batch";
        self.by_name(select, |row| {
            Ok(RefusedVersion { sha256: row.get(1)?, batch: row.get(2)?, reason: row.get(3)? })
        })
    }

    pub(crate) fn refused_hashes(&self, plugin: &str) -> Result<HashSet<String>> {
        refused_hashes(&self.database, plugin)
    }

    /// The version of a plugin that ran last, if its copy is whole.
    pub(crate) fn last_component(&self, plugin: &str) -> Option<Wasm> {
        let last = self.versions().ok()?.remove(plugin)?.pop()?;
        Components::of(&self.folder).get(&last.sha256)
    }

    fn by_name<T>(
        &self,
        select: &str,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<ByName<T>> {
        let (mut select, mut all) = (self.database.prepare(select)?, ByName::new());
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            all.entry(row.get(0)?).or_default().push(read(row)?);
        }
        Ok(all)
    }
}
