//! The one transaction in which a batch is stored.

use rusqlite::{OptionalExtension, Transaction, params};

use super::{ChangedStates, Shape, store_name};
use crate::Result;
use crate::connector::{Mark, Staged};

/// Changes that all count once [`finish`](Self::finish) returns, and otherwise not at all.
pub struct Commit<'a>(Transaction<'a>);

impl<'a> Commit<'a> {
    pub(super) fn new(transaction: Transaction<'a>) -> Self {
        Self(transaction)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.0.commit()?)
    }

    pub fn set_next_batch(&self, batch: i64) -> Result<()> {
        self.run("UPDATE job SET next_batch = ?", params![batch])
    }

    pub fn set_shape(&self, shape: &Shape) -> Result<()> {
        self.run(
            "UPDATE job SET shape = ?1 WHERE shape <> ?1",
            params![serde_json::to_string(shape)?],
        )
    }

    /// Forgets all that was read, added up and written.
    pub fn start_over(&self) -> Result<()> {
        Ok(self.0.execute_batch(
            "DELETE FROM positions; DELETE FROM groups; DELETE FROM aggregates;
             DELETE FROM states; DELETE FROM stores; DELETE FROM outputs; DELETE FROM counters;
             UPDATE job SET first_batch = next_batch;",
        )?)
    }

    /// Takes what an output already bears as this checkpoint's own doing.
    pub fn adopt(&self, sink: &str, mark: Option<&Mark>) -> Result<()> {
        let mark = mark.map(serde_json::to_string).transpose()?;
        self.run("REPLACE INTO outputs (sink, published) VALUES (?, ?)", params![sink, mark])
    }

    pub fn set_position(&self, source: &str, key: &str, position: Option<&str>) -> Result<()> {
        match position {
            Some(position) => {
                self.run("REPLACE INTO positions VALUES (?, ?, ?)", params![source, key, position])
            }
            None => {
                self.run("DELETE FROM positions WHERE source = ? AND key = ?", params![source, key])
            }
        }
    }

    pub fn set_staged(&self, sink: &str, mark: &Mark, staged: &Staged) -> Result<()> {
        self.run(
            "INSERT INTO outputs (sink, pending, staged) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET pending = ?2, staged = ?3",
            params![sink, serde_json::to_string(mark)?, staged.0],
        )
    }

    pub fn set_staged_rejections(&self, staged: &Staged) -> Result<()> {
        self.run("UPDATE job SET staged_rejections = ?", params![staged.0])
    }

    /// Notes that this version runs from the next batch on, unless it is running already.
    pub fn set_plugin_version(&self, plugin: &str, sha256: &str) -> Result<()> {
        self.run(
            "DELETE FROM refused_versions WHERE plugin = ? AND sha256 = ?",
            params![plugin, sha256],
        )?;
        // A version that has run no batch leaves no entry.
        self.run(
            "DELETE FROM plugin_versions
             WHERE plugin = ?1 AND first_batch = (SELECT next_batch FROM job) AND sha256 <> ?2",
            params![plugin, sha256],
        )?;
        self.run(
            "INSERT INTO plugin_versions SELECT ?1, next_batch, ?2 FROM job WHERE ?2 IS NOT
             (SELECT sha256 FROM plugin_versions WHERE plugin = ?1 ORDER BY first_batch DESC LIMIT 1)",
            params![plugin, sha256],
        )
    }

    pub fn refuse_plugin_version(&self, plugin: &str, sha256: &str, reason: &str) -> Result<()> {
        self.run(
            "REPLACE INTO refused_versions SELECT ?, ?, next_batch, ? FROM job",
            params![plugin, sha256, reason],
        )
    }

    /// Forgets the refusals for a reason that no longer holds.
    pub fn pardon_plugin_versions(&self, plugin: &str, reason: &str) -> Result<()> {
        self.run(
            "DELETE FROM refused_versions WHERE plugin = ? AND reason = ?",
            params![plugin, reason],
        )
    }

    pub fn save_states(&self, states: ChangedStates) -> Result<()> {
        states.save(&self.0)
    }

    pub fn count(&self, counter: &str, subject: &str, more: u64) -> Result<()> {
        if more == 0 {
            return Ok(());
        }
        self.run(
            "INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
            params![counter, subject, more as i64],
        )
    }

    /// The groups of one of a query's aggregates. Those that are saved count as changed by `batch`.
    pub fn groups(&self, query: &str, place: usize, batch: i64) -> Result<StoredGroups<'_>> {
        let key = params![query, place as i64];
        self.run("INSERT OR IGNORE INTO aggregates (query, place) VALUES (?, ?)", key)?;
        let select = "SELECT id FROM aggregates WHERE query = ? AND place = ?";
        let id = self.0.prepare_cached(select)?.query_one(key, |row| row.get(0))?;
        Ok(StoredGroups { commit: self, query: query.into(), id, batch })
    }

    fn run(&self, statement: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        self.0.prepare_cached(statement)?.execute(values)?;
        Ok(())
    }
}

/// The stored groups of one aggregate.
pub struct StoredGroups<'a> {
    commit: &'a Commit<'a>,
    query: String,
    id: i64,
    batch: i64,
}

pub struct StoredGroup {
    pub key: Vec<u8>,
    pub totals: Vec<u8>,
    /// The batch that last changed it.
    pub batch: i64,
}

impl StoredGroups<'_> {
    /// The totals of those of `keys` that have any, each with the place of its key.
    pub fn load(&self, keys: &[&[u8]]) -> Result<Vec<(usize, Vec<u8>)>> {
        let mut select = self
            .commit
            .0
            .prepare_cached("SELECT totals FROM groups WHERE aggregate = ? AND key = ?")?;
        let mut found = Vec::new();
        for (place, key) in keys.iter().enumerate() {
            found.extend(
                select
                    .query_row(params![self.id, key], |row| Ok((place, row.get(0)?)))
                    .optional()?,
            );
        }
        Ok(found)
    }

    /// What a plugin's aggregate has stored for each of `keys`. Empty if nothing.
    pub fn states(&self, meaning: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        ChangedStates::default().load(&self.commit.0, &store_name(&self.query, meaning), keys)
    }

    pub fn save(&self, key: &[u8], totals: &[u8]) -> Result<()> {
        self.commit.run(
            "REPLACE INTO groups VALUES (?, ?, ?, ?)",
            params![self.id, key, totals, self.batch],
        )
    }

    /// Shows `visit` all groups in the order of their keys, `page` at a time.
    pub fn scan(
        &self,
        page: usize,
        mut visit: impl FnMut(&[StoredGroup]) -> Result<()>,
    ) -> Result<()> {
        let select = "SELECT key, totals, batch FROM groups WHERE aggregate = ? ORDER BY key";
        let mut select = self.commit.0.prepare_cached(select)?;
        let mut groups = select.query_map([self.id], |row| {
            Ok(StoredGroup { key: row.get(0)?, totals: row.get(1)?, batch: row.get(2)? })
        })?;
        loop {
            match groups.by_ref().take(page).collect::<Result<Vec<_>, _>>()? {
                none if none.is_empty() => return Ok(()),
                some => visit(&some)?,
            }
        }
    }

    /// The first batch whose changes no complete table shows yet.
    pub fn owed_since(&self) -> Result<Option<i64>> {
        Ok(self.commit.0.query_one(
            "SELECT owed_since FROM aggregates WHERE id = ?",
            [self.id],
            |row| row.get(0),
        )?)
    }

    pub fn set_owed_since(&self, batch: Option<i64>) -> Result<()> {
        self.commit
            .run("UPDATE aggregates SET owed_since = ? WHERE id = ?", params![batch, self.id])
    }
}
