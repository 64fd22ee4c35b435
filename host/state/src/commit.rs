//! The one transaction in which a batch is stored.

use rusqlite::{Transaction, params};
use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Staged};

use crate::states::id_of;
use crate::{ChangedStates, Counter, Shape, Witness};

/// Changes that all count once [`finish`](Self::finish) returns, and otherwise not at all.
pub struct Commit<'a> {
    pub(super) database: Transaction<'a>,
    witness: Option<&'a Witness>,
    changes_before: u64,
}

impl<'a> Commit<'a> {
    pub(super) fn new(database: Transaction<'a>, witness: Option<&'a Witness>) -> Self {
        Self { changes_before: database.total_changes(), database, witness }
    }

    pub fn finish(self) -> Result<()> {
        if self.database.total_changes() == self.changes_before {
            return Ok(self.database.commit()?);
        }
        let count =
            "UPDATE job SET commits = commits + 1 RETURNING commits, staged_rejections NOTNULL";
        let (commits, rejects) =
            self.database.prepare_cached(count)?.query_one([], |row| row.try_into())?;
        self.database.commit()?;
        // An output's mark would show that this commit was lost, but rejected records bear none.
        self.witness.iter().for_each(|witness| witness.note(commits, rejects));
        Ok(())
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
        Ok(self.database.execute_batch(
            "DELETE FROM positions; DELETE FROM groups; DELETE FROM aggregates;
             DELETE FROM states; DELETE FROM stores; DELETE FROM watermarks;
             DELETE FROM live_rows; DELETE FROM live_tables;
             DELETE FROM outputs; DELETE FROM counters;
             UPDATE job SET first_batch = next_batch;",
        )?)
    }

    /// Takes what an output already bears as this checkpoint's own doing.
    pub fn adopt(&self, sink: &str, mark: Option<&CommitId>) -> Result<()> {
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

    pub fn set_staged(&self, sink: &str, mark: &CommitId, staged: &Staged) -> Result<()> {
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
             (SELECT sha256 FROM plugin_versions WHERE plugin = ?1
              ORDER BY first_batch DESC LIMIT 1)",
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
        states.save(&self.database)
    }

    /// Forgets the states of a store that expire by `watermark`.
    pub fn expire_states(&self, store: &str, watermark: i64) -> Result<()> {
        let delete = "DELETE FROM states INDEXED BY expiring WHERE store = ? AND expires <= ?";
        self.run(delete, params![id_of(&self.database, store)?, watermark])
    }

    pub fn set_watermark(
        &self,
        [query, name, source]: [&str; 3],
        newest: i64,
        watermark: i64,
    ) -> Result<()> {
        self.run(
            "REPLACE INTO watermarks VALUES (?, ?, ?, ?, ?)",
            params![query, name, source, newest, watermark],
        )
    }

    pub fn count(&self, counter: Counter, subject: &str, more: u64) -> Result<()> {
        if more == 0 {
            return Ok(());
        }
        self.run(
            "INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
            params![counter.name(), subject, more as i64],
        )
    }

    pub(super) fn run(&self, statement: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        self.database.prepare_cached(statement)?.execute(values)?;
        Ok(())
    }
}
