//! What can be read from a checkpoint's database, by its own job or by one who only looks.

use std::collections::{BTreeMap, HashSet};

use rusqlite::{Connection, OptionalExtension, Row};
use wasmhost_core::connector::{CommitId, Staged};
use wasmhost_core::monitor::{RefusedVersion, Version};
use wasmhost_core::{Error, Result, from_json};

use crate::{Shape, check_format};

const MAX_VERIFIED_BYTES: u64 = 64 << 20;

/// The database of a checkpoint, for reading.
pub struct Contents {
    pub(super) database: Connection,
}

/// What is counted for a source or a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    /// The records read.
    Records,
    /// Those of them that were rejected.
    Rejected,
    /// Those that a retry has brought back.
    Recovered,
    /// Those that a retry has deleted.
    Discarded,
    /// The rows that found no match in a table.
    Unmatched,
}

impl Counter {
    const ALL: [Self; 5] =
        [Self::Records, Self::Rejected, Self::Recovered, Self::Discarded, Self::Unmatched];

    /// As it is stored.
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What the checkpoint knows of one sink.
#[derive(Debug, Default)]
pub struct StoredOutput {
    pub published: Option<CommitId>,
    /// A batch that is committed, and perhaps not yet visible.
    pub pending: Option<(CommitId, Staged)>,
}

/// Values by the name of the plugin, source or table that they belong to.
pub type ByName<T> = BTreeMap<String, Vec<T>>;

impl Contents {
    /// The number of the next batch, and so how many have been committed.
    pub fn next_batch(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT next_batch FROM job", [], |row| row.get(0))?)
    }

    /// The first batch since the job last started over.
    pub fn first_batch(&self) -> Result<i64> {
        Ok(self.database.query_one("SELECT first_batch FROM job", [], |row| row.get(0))?)
    }

    /// The counters of each source and table.
    pub fn counters(&self) -> Result<ByName<(Counter, i64)>> {
        self.by_name("SELECT subject, counter, count FROM counters", |row| {
            let name: String = row.get(1)?;
            let counter = Counter::ALL.into_iter().find(|counter| counter.name() == name);
            Ok((counter.ok_or(rusqlite::Error::InvalidColumnName(name))?, row.get(2)?))
        })
    }

    /// The keys and positions that each source has stored.
    pub fn positions_by_source(&self) -> Result<ByName<(String, String)>> {
        let select = "SELECT source, key, position FROM positions ORDER BY length(key), key";
        self.by_name(select, |row| Ok((row.get(1)?, row.get(2)?)))
    }

    pub fn positions(&self, source: &str) -> Result<BTreeMap<String, String>> {
        let mut select =
            self.database.prepare("SELECT key, position FROM positions WHERE source = ?")?;
        Ok(select.query_map([source], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Where each watermark stands, as text: that of the source and query that are furthest behind.
    pub fn watermarks(&self) -> Result<BTreeMap<String, Option<String>>> {
        let mut select = self.database.prepare(
            "SELECT name, strftime('%FT%H:%M:%fZ', min(watermark) / 1e6, 'unixepoch')
             FROM watermarks GROUP BY name",
        )?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// The newest time that a source has shown to a query's watermark, and where that stands.
    pub fn watermark(&self, query: &str, name: &str, source: &str) -> Result<Option<(i64, i64)>> {
        let select =
            "SELECT newest, watermark FROM watermarks WHERE query = ? AND name = ? AND source = ?";
        let found = self.database.query_one(select, [query, name, source], |row| row.try_into());
        Ok(found.optional()?)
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

    pub fn refused_hashes(&self, plugin: &str) -> Result<HashSet<String>> {
        let refused = self.refused_versions()?.remove(plugin).unwrap_or_default();
        Ok(refused.into_iter().map(|version| version.sha256).collect())
    }

    /// How many groups wait for a watermark to close them.
    pub fn open_windows(&self) -> Result<u64> {
        self.count("SELECT count(*) FROM groups INDEXED BY closing WHERE expires IS NOT NULL")
    }

    /// The size of the pages that are in use.
    pub fn stored_bytes(&self) -> Result<u64> {
        let pages =
            self.count("PRAGMA page_count")?.saturating_sub(self.count("PRAGMA freelist_count")?);
        Ok(pages * self.count("PRAGMA page_size")?)
    }

    pub fn shape(&self) -> Result<Shape> {
        let select = "SELECT shape FROM job";
        from_json(&self.database.query_one(select, [], |row| row.get::<_, String>(0))?)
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

    /// Refuses a newer format, and a database with fewer commits than were `witnessed`.
    /// Says whether it holds a checkpoint yet.
    pub(super) fn check(&self, witnessed: i64) -> Result<bool> {
        let is_begun = check_format(&self.database)? > 0;
        match if is_begun { self.count("SELECT commits FROM job")? as i64 } else { 0 } {
            kept if kept < witnessed => Err(Error::Damaged(format!(
                "it holds {kept} of the {witnessed} commits that it had"
            ))),
            _ => Ok(is_begun),
        }
    }

    /// Reads every page, so that damage is found before anything is changed. In a large database
    /// that would hold up each start, so there a page is checked when it is needed.
    pub fn verify(&self) -> Result<()> {
        if self.stored_bytes()? > MAX_VERIFIED_BYTES {
            return Ok(());
        }
        let verdict: String =
            self.database.query_one("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" {
            Ok(())
        } else {
            Err(Error::Damaged("a page is not as it was written".into()))
        }
    }

    fn count(&self, select: &str) -> Result<u64> {
        Ok(self.database.prepare_cached(select)?.query_one([], |row| row.get::<_, i64>(0))? as u64)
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
