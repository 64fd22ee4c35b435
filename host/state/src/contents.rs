//! What can be read from a checkpoint's database, by its own job or by one who only looks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rusqlite::{Connection, OptionalExtension, Row};
use wasmhost_core::connector::{CommitId, Staged};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Error, Result, from_json, lock};

use crate::keyed::{Sieves, Store};
use crate::layout::{Layout, QueryLayout};
use crate::lineage::Lineage;

/// The version of the checkpoint's format that this release writes, and the newest that it opens.
pub const FORMAT: i64 = 7;

/// What stands for the rejected records among the sinks that hold rows back.
pub const REJECTED: &str = "";

const MAX_VERIFIED_BYTES: u64 = 64 << 20;

/// The database of a checkpoint, for reading.
pub struct Contents {
    database: Arc<Mutex<Connection>>,
    pub(crate) sieves: Sieves,
    pool: Pool,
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
    /// The last batch that is known to be visible.
    pub published: Option<CommitId>,
    /// A batch that is committed, and perhaps not yet visible.
    pub pending: Option<(CommitId, Staged)>,
}

impl StoredOutput {
    /// The last batch, published or not.
    pub fn last(&self) -> Option<&CommitId> {
        self.pending.as_ref().map(|(mark, _)| mark).or(self.published.as_ref())
    }

    /// Whether an output with this `mark` is as the checkpoint left it.
    pub fn may_bear(&self, mark: Option<&CommitId>) -> bool {
        mark == self.published.as_ref() || mark == self.last()
    }
}

/// Values by the name of the plugin, source or table that they belong to.
pub type ByName<T> = BTreeMap<String, Vec<T>>;

impl Contents {
    pub(crate) fn new(database: Connection, pool: &Pool) -> Self {
        let database = Arc::new(Mutex::new(database));
        Self { database, sieves: Sieves::default(), pool: pool.clone() }
    }

    /// Lets its stores take so much memory for Bloom filters, by which they tell new keys without a search.
    pub fn allow_filters(&self, bytes: usize) {
        self.sieves.allow(bytes);
    }

    pub(crate) fn database(&self) -> MutexGuard<'_, Connection> {
        lock(&self.database)
    }

    /// That of the database, which this release can open, or 0 if it is new.
    pub(crate) fn format(&self) -> Result<i64> {
        admit(format_of(&self.database())?)
    }

    /// The stores of a query, in the order of its layout. Only a commit may change them.
    pub fn stores(&self, query: &QueryLayout) -> Vec<Store> {
        query.stores.iter().map(|store| self.store(store.id)).collect()
    }

    pub(crate) fn store(&self, id: i64) -> Store {
        Store::new(&self.database, id, self.sieves.of(id), &self.pool)
    }

    /// The first batch whose changes a query's sink has not been shown yet.
    pub fn owed_since(&self, query: &str) -> Result<Option<i64>> {
        let select = "SELECT since FROM owed WHERE query = ?";
        Ok(self.database().prepare_cached(select)?.query_one([query], |it| it.get(0)).optional()?)
    }

    /// The number of the next batch, and so how many have been committed.
    pub fn next_batch(&self) -> Result<i64> {
        Ok(self.database().query_one("SELECT next_batch FROM job", [], |row| row.get(0))?)
    }

    /// The first batch since the job last started over.
    pub fn first_batch(&self) -> Result<i64> {
        Ok(self.database().query_one("SELECT first_batch FROM job", [], |row| row.get(0))?)
    }

    /// The counters of each source and table.
    pub fn counters(&self) -> Result<ByName<(Counter, i64)>> {
        self.by_name(
            "SELECT subject, counter, count FROM counters WHERE counter NOT GLOB ':*'",
            |row| {
                let name: String = row.get(1)?;
                let counter = Counter::ALL.into_iter().find(|counter| counter.name() == name);
                Ok((counter.ok_or(rusqlite::Error::InvalidColumnName(name))?, row.get(2)?))
            },
        )
    }

    /// The keys and positions that each source has stored.
    pub fn positions_by_source(&self) -> Result<ByName<(String, String)>> {
        let select = "SELECT source, key, position FROM positions ORDER BY length(key), key";
        self.by_name(select, |row| Ok((row.get(1)?, row.get(2)?)))
    }

    /// Those of one source.
    pub fn positions(&self, source: &str) -> Result<BTreeMap<String, String>> {
        let database = self.database();
        let mut select =
            database.prepare("SELECT key, position FROM positions WHERE source = ?")?;
        Ok(select.query_map([source], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Where each watermark stands, as text: that of the source and query that are furthest behind.
    pub fn watermarks(&self) -> Result<BTreeMap<String, Option<String>>> {
        let database = self.database();
        let mut select = database.prepare(
            "SELECT name, strftime('%FT%H:%M:%fZ', min(watermark) / 1e6, 'unixepoch')
             FROM watermarks GROUP BY name",
        )?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// The newest time that a source has shown to a query's watermark, and where that stands.
    pub fn watermark(&self, query: &str, name: &str, source: &str) -> Result<Option<(i64, i64)>> {
        let select =
            "SELECT newest, watermark FROM watermarks WHERE query = ? AND name = ? AND source = ?";
        let found = self.database().query_one(select, [query, name, source], |row| row.try_into());
        Ok(found.optional()?)
    }

    /// The stores of a query whose rows wait for its watermark.
    pub fn waiting_stores(&self, query: &QueryLayout) -> Vec<Store> {
        let waiting = query.stores.iter().filter(|it| it.descriptor.kind.waits_for_watermark());
        waiting.map(|it| self.store(it.id)).collect()
    }

    /// How many rows wait for a watermark, by the source that holds them: of each query's sources,
    /// the one whose watermark is earliest. An older format does not tell until it is migrated.
    pub fn held_rows(&self) -> Result<BTreeMap<String, u64>> {
        let mut held = BTreeMap::new();
        if self.lacks_stores()? {
            return Ok(held);
        }
        for (name, query) in self.layout()?.queries {
            let rows: u64 =
                self.waiting_stores(&query).iter().map(Store::count).sum::<Result<_>>()?;
            let standings = query.watermarks.iter().map(|(column, source)| {
                let stored = self.watermark(&name, column, source)?;
                Ok((stored.map(|(_, watermark)| watermark), source))
            });
            let earliest = standings.collect::<Result<Vec<_>>>()?.into_iter().min();
            if rows > 0
                && let Some((_, source)) = earliest
            {
                *held.entry(source.clone()).or_default() += rows;
            }
        }
        Ok(held)
    }

    /// The size of the pages that are in use.
    pub fn stored_bytes(&self) -> Result<u64> {
        let pages =
            self.count("PRAGMA page_count")?.saturating_sub(self.count("PRAGMA freelist_count")?);
        Ok(pages * self.count("PRAGMA page_size")?)
    }

    /// That of the job which ran last.
    pub fn layout(&self) -> Result<Layout> {
        let select = "SELECT layout FROM job";
        from_json(&self.database().query_one(select, [], |row| row.get::<_, String>(0))?)
    }

    pub(crate) fn lineage(&self) -> Result<Lineage> {
        let select = "SELECT lineage FROM job";
        from_json(&self.database().query_one(select, [], |row| row.get::<_, String>(0))?)
    }

    /// How many records a source has given since the job last started over.
    pub fn records(&self, source: &str) -> Result<u64> {
        let counters = self.counters()?.remove(source).unwrap_or_default();
        let records = counters.into_iter().find(|(counter, _)| *counter == Counter::Records);
        Ok(records.map_or(0, |(_, count)| count.unsigned_abs()))
    }

    /// What it knows of each sink, by name.
    pub fn outputs(&self) -> Result<BTreeMap<String, StoredOutput>> {
        let database = self.database();
        let mut select =
            database.prepare("SELECT sink, published, pending, staged FROM outputs")?;
        let mut rows = select.query([])?;
        let mut outputs = BTreeMap::new();
        while let Some(row) = rows.next()? {
            let mark = |column| {
                row.get::<_, Option<String>>(column)?.as_deref().map(from_json).transpose()
            };
            let pending = mark(2)?.zip(row.get::<_, Option<String>>(3)?.map(Staged));
            outputs.insert(row.get(0)?, StoredOutput { published: mark(1)?, pending });
        }
        Ok(outputs)
    }

    /// The [`Held::note`](wasmhost_core::connector::Held::note) of each sink that has one, and of
    /// [`REJECTED`].
    pub fn held(&self) -> Result<BTreeMap<String, String>> {
        if self.lacks_held()? {
            return Ok(BTreeMap::new());
        }
        let database = self.database();
        let mut select = database.prepare("SELECT sink, note FROM held")?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Rejected records that are committed, and perhaps not yet visible.
    pub fn staged_rejections(&self) -> Result<Option<Staged>> {
        let select = "SELECT staged_rejections FROM job WHERE staged_rejections IS NOT NULL";
        Ok(self.database().query_one(select, [], |row| row.get(0).map(Staged)).optional()?)
    }

    /// Refuses a newer format, and a database with fewer commits than were `witnessed`.
    /// Says whether it holds a checkpoint yet.
    pub(super) fn check(&self, witnessed: i64) -> Result<bool> {
        let is_begun = self.format()? > 0;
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
            self.database().query_one("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" {
            Ok(())
        } else {
            Err(Error::Damaged("a page is not as it was written".into()))
        }
    }

    fn count(&self, select: &str) -> Result<u64> {
        Ok(self.database().prepare_cached(select)?.query_one([], |row| row.get::<_, i64>(0))?
            as u64)
    }

    pub(crate) fn by_name<T>(
        &self,
        select: &str,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<ByName<T>> {
        let database = self.database();
        let mut select = database.prepare(select)?;
        let mut all = ByName::new();
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            all.entry(row.get(0)?).or_default().push(read(row)?);
        }
        Ok(all)
    }
}

pub(crate) fn format_of(database: &Connection) -> Result<i64> {
    Ok(database.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

pub(crate) fn admit(format: i64) -> Result<i64> {
    if format > FORMAT {
        let diagnostic = Diagnostic::new(format!(
            "the checkpoint has format {format}, which only a newer wasmhost can open; \
             this one knows {FORMAT}"
        ));
        return Err(diagnostic.help("upgrade wasmhost").into());
    }
    Ok(format)
}
