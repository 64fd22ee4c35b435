//! ORDER BY, LIMIT and DISTINCT on a whole table: that of a complete aggregate, or of a join.
//!
//! Rows wait in a temporary SQLite database, which spills to disk, so a table of any size sorts in
//! little memory.

use arrow::datatypes::{Field, Fields};
use rusqlite::{Connection, params};
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, invert, unpack};
use wasmhost_functions::expr::{Frame, Slot};

use super::PAGE;

#[derive(Clone, Default)]
pub struct Sort {
    /// Tells it from the other sorts of its query. One that feeds another has the lower number.
    pub number: usize,
    pub keys: Vec<SortKey>,
    /// Only the first row with each key goes on.
    pub distinct: bool,
    pub offset: i64,
    pub limit: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct SortKey {
    pub slot: Slot,
    pub descending: bool,
    pub nulls_first: bool,
}

/// The rows that have reached a sort.
pub struct Waiting {
    database: Connection,
    fields: Fields,
    count: i64,
}

impl Waiting {
    pub fn new() -> Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA journal_mode = OFF;
             CREATE TABLE rows (key BLOB, tie INTEGER, row BLOB, PRIMARY KEY (key, tie))
                 WITHOUT ROWID;
             BEGIN;",
        )?;
        Ok(Self { database, fields: Fields::empty(), count: 0 })
    }
}

impl Sort {
    /// Keeps the `live` columns of the rows of `frame`.
    pub fn add(&self, frame: &Frame, live: &[Slot], waiting: &mut Waiting) -> Result<()> {
        let pack = |slots: &[Slot]| Packed::new(&frame.columns(slots)?, frame.rows());
        let keys = self.keys.iter().map(|key| pack(&[key.slot])).collect::<Result<Vec<_>>>()?;
        let types = frame.columns(live)?.into_iter().map(|column| column.data_type().clone());
        waiting.fields = types.map(|of| Field::new("", of, true)).collect();

        let mut insert =
            waiting.database.prepare_cached("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)")?;
        for (row, values) in pack(live)?.iter().enumerate() {
            let mut bytes = Vec::new();
            for (key, packed) in self.keys.iter().zip(&keys) {
                let (start, value) = (bytes.len(), packed.get(row));
                bytes.extend_from_slice(value);
                match value {
                    [0] if !key.nulls_first => bytes[start] = 2,
                    _ if key.descending => invert(&mut bytes[start + 1..]),
                    _ => {}
                }
            }
            waiting.count += i64::from(!self.distinct);
            insert.execute(params![bytes, waiting.count, values])?;
        }
        Ok(())
    }

    /// Shows `visit` the rows that go on, in order, page by page.
    pub fn release(
        &self,
        waiting: Waiting,
        live: &[Slot],
        mut visit: impl FnMut(Frame) -> Result<()>,
    ) -> Result<()> {
        let select = "SELECT row FROM rows ORDER BY key, tie LIMIT ? OFFSET ?";
        let mut select = waiting.database.prepare(select)?;
        let mut rows =
            select.query_map([self.limit.unwrap_or(-1), self.offset], |row| row.get(0))?;
        loop {
            let page: Vec<Vec<u8>> = rows.by_ref().take(PAGE).collect::<Result<_, _>>()?;
            if page.is_empty() {
                return Ok(());
            }
            let columns = unpack(page.iter().map(Vec::as_slice).collect(), &waiting.fields)?;
            visit(Frame::of(live.iter().copied().zip(columns), (0..page.len() as u32).collect()))?;
        }
    }
}
