//! The one transaction in which a batch is stored.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Mutex;

use rusqlite::{Connection, params};
use wasmhost_core::connector::{CommitId, Staged};
use wasmhost_core::{Result, disk, lock};

use crate::contents::{Contents, Counter};
use crate::layout::{Layout, Placed};
use crate::migration;
use crate::replica::Shipper;
use crate::witness::Witness;

/// Changes that all count once [`finish`](Self::finish) returns, and otherwise not at all.
pub struct Commit<'a> {
    contents: &'a Contents,
    witness: Option<&'a Witness>,
    shipper: Option<&'a Mutex<Shipper>>,
    changes_before: u64,
}

impl Deref for Commit<'_> {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        self.contents
    }
}

impl Drop for Commit<'_> {
    fn drop(&mut self) {
        if !self.database().is_autocommit() {
            _ = self.database().execute_batch("ROLLBACK");
            self.sieves.reset();
        }
    }
}

impl Contents {
    /// Refuses a job of this `layout` if another kind of job has left state here. The sinks that are to
    /// be `rebuilt` may differ in any way.
    pub fn check_layout(&self, layout: &Layout, rebuilt: &[String]) -> Result<()> {
        match self.next_batch()? {
            0 => Ok(()),
            _ if self.lacks_stores()? => migration::check(self, layout, rebuilt),
            _ => self.place(layout.clone(), rebuilt).map(drop),
        }
    }

    fn place(&self, layout: Layout, rebuilt: &[String]) -> Result<Placed> {
        let (stored, mut last_run) = (self.layout()?, self.lineage()?.last_run());
        last_run.retain(|(sink, _)| !rebuilt.contains(sink));
        Ok(layout.keeping(rebuilt, &stored).placed_in(stored, &last_run)?)
    }

    /// The type in WIT of each call's stored states, by its fingerprint. An older format does not
    /// tell until it is migrated.
    pub fn plugin_state_types(&self) -> Result<BTreeMap<String, String>> {
        if self.next_batch()? == 0 || self.lacks_stores()? {
            return Ok(BTreeMap::new());
        }
        let stores = self.layout()?.queries.into_values().flat_map(|query| query.stores);
        let columns = stores.filter_map(|mut store| store.descriptor.plugin_state().cloned());
        Ok(columns.map(|column| (column.fingerprint, column.data_type)).collect())
    }
}

impl<'a> Commit<'a> {
    pub(crate) fn begin(
        contents: &'a Contents,
        witness: Option<&'a Witness>,
        shipper: Option<&'a Mutex<Shipper>>,
    ) -> Result<Self> {
        let database = contents.database();
        database.execute_batch("BEGIN")?;
        Ok(Self { contents, witness, shipper, changes_before: database.total_changes() })
    }

    /// Makes its changes durable.
    pub fn finish(self) -> Result<()> {
        let database = self.database();
        if database.total_changes() == self.changes_before {
            return self.end(&database);
        }
        database.prepare_cached("UPDATE job SET commits = commits + 1")?.execute([])?;
        self.end(&database)?;
        self.witness.map_or(Ok(()), |witness| witness.note(&database))
    }

    fn end(&self, database: &Connection) -> Result<()> {
        match self.shipper {
            Some(shipper) => lock(shipper).commit(database),
            None => Ok(database.execute_batch("COMMIT")?),
        }
    }

    /// Syncs the pages that have outgrown memory, so that `finish` has less to wait for. Another
    /// thread may go on using the commit meanwhile.
    pub fn sync_ahead(&self) -> Result<()> {
        if self.shipper.is_some() {
            return Ok(());
        }
        let database = self.database().path().filter(|it| !it.is_empty()).map(str::to_owned);
        // SQLite holds no lock on its log, so closing that here releases none.
        database.map_or(Ok(()), |path| disk::sync(Path::new(&format!("{path}-wal"))))
    }

    /// The number of the batch after this one.
    pub fn set_next_batch(&self, batch: i64) -> Result<()> {
        self.run("UPDATE job SET next_batch = ?", params![batch])
    }

    /// Makes the checkpoint that of a job of this `layout`, which must fit it, and gives that with the
    /// place of each store. This, or starting over, must come first in a run: an older format is
    /// migrated here, so that a job which is refused leaves it for the release that wrote it.
    pub fn adopt_layout(&self, layout: Layout, rebuilt: &[String]) -> Result<Placed> {
        let has_state = self.next_batch()? > 0;
        let placed = if has_state && !self.lacks_stores()? {
            let placed = self.place(layout, rebuilt)?;
            for unused in self.layout()?.ids().filter(|id| placed.layout.ids().all(|it| it != *id))
            {
                self.store(unused).clear()?;
            }
            placed.dropped.iter().try_for_each(|name| self.forget_progress(name))?;
            for (old, new) in &placed.renamed {
                self.run("UPDATE watermarks SET query = ? WHERE query = ?", params![new, old])?;
                self.run("UPDATE owed SET query = ? WHERE query = ?", params![new, old])?;
            }
            placed
        } else {
            let (added, dropped, renamed) = Default::default();
            Placed { layout: layout.numbered(), added, dropped, renamed }
        };
        migration::run(self, has_state.then_some(&placed.layout))?;
        self.set_layout(&placed.layout).map(|()| placed)
    }

    /// Forgets the watermarks of the query that has a state of this name, and what it owes.
    pub(crate) fn forget_progress(&self, query: &str) -> Result<()> {
        self.run("DELETE FROM watermarks WHERE query = ?", params![query])?;
        self.set_owed_since(query, None)
    }

    /// Stores the layout that the run has adopted, after a change to the types of plugins' states.
    pub fn set_layout(&self, layout: &Layout) -> Result<()> {
        self.run(
            "UPDATE job SET layout = ?1 WHERE layout <> ?1",
            params![serde_json::to_string(layout)?],
        )
    }

    /// Forgets all that was read, added up and written, for a job of this `layout`.
    pub fn start_over(&self, layout: Layout) -> Result<()> {
        migration::run(self, None)?;
        self.database().execute_batch(
            "DELETE FROM positions; DELETE FROM blocks; DELETE FROM owed; DELETE FROM watermarks;
             DELETE FROM live_tables; DELETE FROM outputs; DELETE FROM counters;
             DELETE FROM held WHERE sink <> ''; UPDATE job SET first_batch = next_batch;",
        )?;
        self.set_layout(&layout.numbered())
    }

    /// Notes the first batch whose changes a query's sink has not been shown, or that there is none.
    pub fn set_owed_since(&self, query: &str, batch: Option<i64>) -> Result<()> {
        match batch {
            Some(batch) => self.run("REPLACE INTO owed VALUES (?, ?)", params![query, batch]),
            None => self.run("DELETE FROM owed WHERE query = ?", params![query]),
        }
    }

    /// Takes what an output already bears as this checkpoint's own doing.
    pub fn adopt(&self, sink: &str, mark: Option<&CommitId>) -> Result<()> {
        let mark = mark.map(serde_json::to_string).transpose()?;
        self.run("REPLACE INTO outputs (sink, published) VALUES (?, ?)", params![sink, mark])
    }

    /// Stores how far a source has got under one of its keys. `None` forgets that.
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

    /// Notes what a sink is to publish for a batch.
    pub fn set_staged(&self, sink: &str, mark: &CommitId, staged: &Staged) -> Result<()> {
        self.run(
            "INSERT INTO outputs (sink, pending, staged) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET pending = ?2, staged = ?3",
            params![sink, serde_json::to_string(mark)?, staged.0],
        )
    }

    /// The same for rejected records.
    pub fn set_staged_rejections(&self, staged: &Staged) -> Result<()> {
        self.run("UPDATE job SET staged_rejections = ?", params![staged.0])
    }

    /// Stores the note of what a sink holds back, or that it holds nothing.
    pub fn set_held(&self, sink: &str, note: Option<&str>) -> Result<()> {
        match note {
            Some(note) => self.run(
                "INSERT INTO held VALUES (?1, ?2) ON CONFLICT DO UPDATE SET note = ?2 WHERE note <> ?2",
                params![sink, note],
            ),
            None => self.run("DELETE FROM held WHERE sink = ?", params![sink]),
        }
    }

    /// Stores the newest time that a source has shown to a query's watermark, and where that stands.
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

    /// Adds to a counter of a source or a table.
    pub fn count(&self, counter: Counter, subject: &str, more: u64) -> Result<()> {
        if more == 0 {
            return Ok(());
        }
        self.run(
            "INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
            params![counter.name(), subject, more as i64],
        )
    }

    /// Sets how many records a source has given.
    pub fn set_records(&self, source: &str, records: u64) -> Result<()> {
        let values = params![Counter::Records.name(), source, records as i64];
        self.run("REPLACE INTO counters VALUES (?, ?, ?)", values)
    }

    pub(crate) fn run(&self, statement: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        self.database().prepare_cached(statement)?.execute(values)?;
        Ok(())
    }
}
