//! The rows of the tables that follow a database, each under its primary key.

use rusqlite::{Connection, OptionalExtension, params};
use wasmhost_core::Result;

use crate::{Checkpoint, Commit};

/// Those of one table. Keys and rows are packed.
pub struct StoredRows<'a> {
    database: &'a Connection,
    id: i64,
}

impl Checkpoint {
    /// The rows of `table`, if they were stored under this `fingerprint`.
    pub fn rows(&self, table: &str, fingerprint: &str) -> Result<Option<StoredRows<'_>>> {
        StoredRows::find(&self.database, table, fingerprint)
    }
}

impl Commit<'_> {
    /// The rows of `table`. If they had another `fingerprint` they are forgotten, as are its positions.
    pub fn rows(&self, table: &str, fingerprint: &str) -> Result<StoredRows<'_>> {
        if let Some(rows) = StoredRows::find(&self.database, table, fingerprint)? {
            return Ok(rows);
        }
        let forget =
            "DELETE FROM live_rows WHERE owner = (SELECT id FROM live_tables WHERE name = ?)";
        self.run(forget, params![table])?;
        self.run("DELETE FROM positions WHERE source = ?", params![table])?;
        self.run(
            "REPLACE INTO live_tables (name, meaning) VALUES (?, ?)",
            params![table, fingerprint],
        )?;
        Ok(StoredRows { database: &self.database, id: self.database.last_insert_rowid() })
    }
}

impl<'a> StoredRows<'a> {
    fn find(database: &'a Connection, table: &str, fingerprint: &str) -> Result<Option<Self>> {
        let mut select =
            database.prepare_cached("SELECT id FROM live_tables WHERE name = ? AND meaning = ?")?;
        let id = select.query_row([table, fingerprint], |row| row.get(0)).optional()?;
        Ok(id.map(|id| Self { database, id }))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut select = self
            .database
            .prepare_cached("SELECT row FROM live_rows WHERE owner = ? AND key = ?")?;
        Ok(select.query_row(params![self.id, key], |row| row.get(0)).optional()?)
    }

    /// Shows `visit` each key with its row.
    pub fn scan(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut select =
            self.database.prepare_cached("SELECT key, row FROM live_rows WHERE owner = ?")?;
        let mut rows = select.query([self.id])?;
        while let Some(row) = rows.next()? {
            let blob = |at| Ok::<_, rusqlite::Error>(row.get_ref(at)?.as_blob()?);
            visit(blob(0)?, blob(1)?)?;
        }
        Ok(())
    }

    pub fn put(&self, key: &[u8], row: &[u8], order: Option<i128>) -> Result<()> {
        let values = params![self.id, key, row, sortable(order)];
        self.run("REPLACE INTO live_rows VALUES (?, ?, ?, ?)", values)
    }

    /// Whether a truncation that is newer than this has been seen.
    pub fn is_truncated_since(&self, order: Option<i128>) -> Result<bool> {
        let select = "SELECT (? < truncated) IS TRUE FROM live_tables WHERE id = ?";
        let mut select = self.database.prepare_cached(select)?;
        Ok(select.query_row(params![sortable(order), self.id], |row| row.get(0))?)
    }

    pub fn delete(&self, key: &[u8]) -> Result<()> {
        self.run("DELETE FROM live_rows WHERE owner = ? AND key = ?", params![self.id, key])
    }

    /// Deletes all rows but those that are known to be newer.
    pub fn truncate(&self, order: Option<i128>) -> Result<()> {
        let values = params![self.id, sortable(order)];
        self.run("DELETE FROM live_rows WHERE owner = ? AND (written > ?) IS NOT TRUE", values)?;
        self.run("UPDATE live_tables SET truncated = ?2 WHERE id = ?1", values)
    }

    fn run(&self, statement: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        Ok(self.database.prepare_cached(statement)?.execute(values).map(drop)?)
    }
}

/// As bytes that compare as the numbers do.
fn sortable(order: Option<i128>) -> Option<[u8; 16]> {
    order.map(|order| (order ^ i128::MIN).to_be_bytes())
}
