//! The stored rows of a table that follows a database, as its changes edit them.

use wasmhost_core::Result;
use wasmhost_core::connector::Order;
use wasmhost_state::TableRows;

use crate::dataflow::edits::Rows;

/// What a change has touched.
pub enum Touched<'a> {
    Key(&'a [u8]),
    All,
}

/// Is told of each change.
pub type Note<'a> = &'a mut dyn FnMut(Touched) -> Result<()>;

pub struct Edited<'a> {
    pub rows: &'a mut TableRows,
    pub note: Note<'a>,
}

impl Rows for Edited<'_> {
    fn orders(&self, keys: &[&[u8]]) -> Result<Vec<Option<Order>>> {
        self.rows.orders(keys)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.rows.get(key)
    }

    fn set(
        &mut self,
        _: usize,
        key: &[u8],
        row: Option<&[u8]>,
        order: Option<Order>,
    ) -> Result<()> {
        match row {
            Some(row) => self.rows.put(key, row, order)?,
            None => self.rows.delete(key),
        }
        (self.note)(Touched::Key(key))
    }

    fn truncate(&mut self, _: usize, order: Option<Order>) -> Result<()> {
        self.rows.truncate(order)?;
        (self.note)(Touched::All)
    }

    fn is_truncated_since(&self, order: Option<Order>) -> bool {
        self.rows.is_truncated_since(order)
    }
}
