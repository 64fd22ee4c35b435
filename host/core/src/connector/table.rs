//! Tables for lookup joins.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::source::{Source, Watch};
use crate::Result;

/// Rows that joins look up.
pub enum Table {
    /// It is read whole whenever it changes.
    Whole(Box<dyn WholeTable>),
    /// It follows the changes to a table of a database.
    Live(LiveTable),
}

impl Table {
    /// Its columns.
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Whole(table) => table.schema(),
            Self::Live(table) => table.columns.clone(),
        }
    }
}

/// A table that is made of changes.
pub struct LiveTable {
    /// The declared columns.
    pub columns: SchemaRef,
    /// The indices of the primary key's columns.
    pub key: Vec<usize>,
    /// All that its rows depend on. If this changes, they are made anew.
    pub fingerprint: String,
    /// The changes, with the columns of [`edits_schema`](super::edits_schema).
    pub log: Box<dyn Log>,
}

/// A source that can be read up to date.
///
/// Each batch calls `mark_end` once its own input is fixed, and then reads as from any source until
/// `has_reached_mark` or [`Poll::Ended`](super::Poll::Ended).
pub trait Log: Source {
    /// Notes where it ends now.
    fn mark_end(&mut self) -> Result<()>;
    /// Whether all records before the mark have been taken.
    fn has_reached_mark(&mut self) -> Result<bool>;
}

/// A table that is read whole.
///
/// After `open`, each batch calls `refresh` once its input is fixed, and again for as long as the
/// answer is [`Refresh::Writing`].
pub trait WholeTable: Send {
    /// Its columns.
    fn schema(&self) -> SchemaRef;
    /// Starts watching for changes.
    fn open(&mut self, watch: &Watch) -> Result<()>;
    /// Reads the table if it has changed since the last call.
    fn refresh(&mut self) -> Result<Refresh>;
}

/// What became of a table.
#[derive(Debug)]
pub enum Refresh {
    /// It is as it was.
    Unchanged,
    /// Someone is writing it. Ask again after this long, or when woken.
    Writing(Duration),
    /// All of its rows.
    Loaded(RecordBatch),
    /// It has changed and does not load, for this reason.
    Broken(String),
}
