//! The index of a table that is too large for memory, in scratch stores.
//!
//! | Store | Key | Value |
//! |---|---|---|
//! | `rows` | The join's keys, and a serial number | The columns |
//! | `made_of` | A primary key, and the serial number of a row that was made of it | That row's key in `rows` |
//!
//! No packed key begins with another, so a prefix finds all entries of one key and no others.
//! A side's plugins need not be deterministic, so the old row could not tell what a change must remove.

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::pool::Pool;
use wasmhost_sql::plan::TableSide;
use wasmhost_state::{Change, Store};

use super::index::{Index, null_keys};

pub struct StoredIndex {
    rows: Store,
    made_of: Store,
    key_columns: usize,
    /// The columns that a join brings. It has no index of ranges.
    fields: Fields,
    next_serial: u64,
    max_pending_bytes: usize,
}

pub enum Fetched {
    Rows(Box<Index>),
    /// They take at least this many bytes.
    TooLarge(usize),
}

impl StoredIndex {
    pub fn new(side: &TableSide, max_pending_bytes: usize, pool: &Pool) -> Result<Self> {
        Ok(Self {
            rows: Store::scratch(pool)?,
            made_of: Store::scratch(pool)?,
            key_columns: side.keys,
            fields: side.graph.schema.fields()[side.indexed()..].into(),
            next_serial: 0,
            max_pending_bytes,
        })
    }

    /// Adds `rows`, whose first columns are the keys. `origin` gives the primary key that each was
    /// made of, if it may have to be removed.
    pub fn add<'a>(
        &mut self,
        rows: &RecordBatch,
        origin: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Result<()> {
        let keys = &rows.columns()[..self.key_columns];
        let columns = &rows.columns()[rows.num_columns() - self.fields.len()..];
        let nulls = null_keys(keys);
        let count = rows.num_rows();
        let (keys, columns) = (Packed::new(keys, count)?, Packed::new(columns, count)?);
        for row in (0..count).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row))) {
            let serial = &self.next_serial.to_be_bytes();
            self.next_serial += 1;
            let key = [keys.get(row), serial].concat();
            self.rows.put([Change::set(&key, columns.get(row))]);
            if let Some(primary_key) = origin(row) {
                self.made_of.put([Change::set(&[primary_key, serial].concat(), &key)]);
            }
        }
        self.flush_if_full()
    }

    /// Removes all that was made of the row with this `primary_key`, and has been flushed.
    pub fn remove(&self, primary_key: &[u8]) -> Result<()> {
        self.made_of.cursor().scan_prefix(primary_key, |entry, key| {
            self.rows.put([Change::delete(key)]);
            self.made_of.put([Change::delete(entry)]);
            Ok(true)
        })?;
        self.flush_if_full()
    }

    /// Lets [`fetch`](Self::fetch) see all changes.
    pub fn flush(&self) -> Result<()> {
        self.rows.flush()?;
        self.made_of.flush()
    }

    fn flush_if_full(&self) -> Result<()> {
        let pending_bytes = self.rows.pending_bytes() + self.made_of.pending_bytes();
        if pending_bytes > self.max_pending_bytes { self.flush() } else { Ok(()) }
    }

    /// The first `limit` rows of each of `keys`, unless together they take more than `room` bytes.
    pub fn fetch(&self, keys: &Packed, limit: usize, room: usize) -> Result<Fetched> {
        let mut sought = Vec::from_iter(keys.iter());
        sought.sort_unstable();
        sought.dedup();
        let mut found = Packed::default();
        let mut runs = Vec::new();
        let mut rows = Packed::default();
        let mut cursor = self.rows.cursor();
        for key in sought {
            let first = rows.len();
            cursor.scan_prefix(key, |_, columns| {
                rows.push_bytes(columns);
                Ok(rows.len() - first < limit && rows.size() <= room)
            })?;
            if rows.size() > room {
                return Ok(Fetched::TooLarge(rows.size()));
            }
            if rows.len() > first {
                found.push_bytes(key);
                runs.push(first as u32..rows.len() as u32);
            }
        }
        let columns = unpack(rows.iter().collect(), &self.fields)?;
        Ok(Fetched::Rows(Index::of_runs(found, runs, columns).into()))
    }
}
