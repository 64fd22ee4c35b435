//! The rows of the tables that follow a database, each under its primary key.

use rusqlite::{OptionalExtension, params};
use wasmhost_core::Result;
use wasmhost_core::connector::Order;

use crate::entries::{self, TableRow};
use crate::{Change, Commit, Contents, Store};

/// Tables' stores have numbers from here on, and queries' have lower ones.
const FIRST_STORE: i64 = 1 << 32;

/// Those of one table. Keys and rows are packed.
pub struct TableRows {
    id: i64,
    pub(crate) store: Store,
    /// Where its last truncation stands in the database's log.
    truncated: Option<entries::Order>,
}

impl Contents {
    /// The rows of `table`, if they were stored under this `fingerprint`.
    pub fn table_rows(&self, table: &str, fingerprint: &str) -> Result<Option<TableRows>> {
        let select = "SELECT id, truncated FROM live_tables WHERE name = ? AND meaning = ?";
        let found = self
            .database()
            .prepare_cached(select)?
            .query_row([table, fingerprint], |it| it.try_into());
        Ok(found.optional()?.map(|(id, truncated)| TableRows { truncated, ..self.rows_of(id) }))
    }

    pub(crate) fn rows_of(&self, id: i64) -> TableRows {
        TableRows { id, store: self.store(FIRST_STORE + id), truncated: None }
    }
}

impl Commit<'_> {
    /// The rows of `table`. Those of another `fingerprint` are forgotten, as are its positions.
    pub fn claim_table(&self, table: &str, fingerprint: &str) -> Result<TableRows> {
        if let Some(rows) = self.table_rows(table, fingerprint)? {
            return Ok(rows);
        }
        self.run("DELETE FROM positions WHERE source = ?", params![table])?;
        let upsert = "INSERT INTO live_tables (name, meaning) VALUES (?1, ?2)
                      ON CONFLICT DO UPDATE SET meaning = ?2, truncated = NULL RETURNING id";
        let id = self.database().query_one(upsert, [table, fingerprint], |row| row.get(0))?;
        let rows = self.rows_of(id);
        rows.store.clear().map(|()| rows)
    }

    /// Stores the changes that have been made to `rows`.
    pub fn save_table(&self, rows: TableRows) -> Result<()> {
        let update = "UPDATE live_tables SET truncated = ?2 WHERE id = ?1 AND truncated IS NOT ?2";
        self.run(update, params![rows.id, rows.truncated])?;
        rows.store.flush()
    }
}

impl TableRows {
    /// The row of `key`, if it has one.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let values = self.store.get(&[key])?;
        let row = values.first().map(TableRow::read).transpose()?;
        Ok(row.map(|row| row.columns.into()))
    }

    /// For each of `keys`, the place in the database's log at which its row was written, if it has a
    /// row and that is known.
    pub fn orders(&self, keys: &[&[u8]]) -> Result<Vec<Option<Order>>> {
        let order = |value: Option<&[u8]>| {
            Ok(value.map(TableRow::read).transpose()?.and_then(|row| row.written).map(stored))
        };
        self.store.get(keys)?.iter().map(order).collect()
    }

    /// Shows `visit` each saved key with its row, for as long as it says true.
    pub fn scan(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>) -> Result<()> {
        let mut cursor = self.store.cursor();
        cursor.scan(&[], |key, value| visit(key, TableRow::read(value)?.columns))
    }

    /// The same for those of `keys` that have a row. It is quickest if they ascend.
    pub fn select<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a [u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut cursor = self.store.cursor();
        for key in keys {
            if let Some((_, value)) = cursor.seek(key)?.filter(|(found, _)| *found == key)
                && !visit(key, TableRow::read(value)?.columns)?
            {
                break;
            }
        }
        Ok(())
    }

    /// `order` is the change's place in the database's log, if that is known.
    pub fn put(&self, key: &[u8], columns: &[u8], order: Option<Order>) -> Result<()> {
        let row = TableRow { written: order.map(sortable), columns };
        self.store.put([Change::set(key, &row.to_bytes())]);
        self.store.flush_if_full()
    }

    /// Takes away the row of `key`.
    pub fn delete(&self, key: &[u8]) {
        self.store.put([Change::delete(key)]);
    }

    /// Whether a truncation that is newer than this has been seen.
    pub fn is_truncated_since(&self, order: Option<Order>) -> bool {
        order.zip(self.truncated).is_some_and(|(own, truncated)| own.precedes(stored(truncated)))
    }

    /// Deletes all rows but those that are known to be newer.
    pub fn truncate(&mut self, order: Option<Order>) -> Result<()> {
        self.truncated = order.map(sortable);
        self.store.flush()?;
        self.store.cursor().scan(&[], |key, value| {
            let written = TableRow::read(value)?.written;
            if !order.zip(written).is_some_and(|(truncated, own)| truncated.precedes(stored(own))) {
                self.delete(key);
            }
            self.store.flush_if_full().map(|()| true)
        })
    }
}

fn sortable(order: Order) -> entries::Order {
    (order.0 ^ i128::MIN).to_be_bytes()
}

fn stored(bytes: entries::Order) -> Order {
    Order(i128::from_be_bytes(bytes) ^ i128::MIN)
}
