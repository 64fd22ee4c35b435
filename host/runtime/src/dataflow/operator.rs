//! The one lifecycle of all steps that keep rows.

use wasmhost_core::packed::Packed;
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::Change;
use wasmhost_state::entries::Serial;

use super::context::Context;
use super::watermark::{END_OF_TIME, NO_WATERMARK};

/// A node of a query's graph, for one batch. Whatever outlasts the batch is in its stores.
///
/// Workers call `process` side by side, with the chunks of the batch. Then `end_batch` is called
/// once, after that of every operator that feeds it. Those may call `process` from theirs.
pub trait Operator: Send + Sync {
    /// Takes `rows` of its `input`th input, and gives those that go on at once. They may take up to
    /// `room` bytes. If their order matters, it must [await](Context::await_turn) their turn.
    fn process(
        &self,
        input: usize,
        rows: Frame,
        room: usize,
        context: &mut Context,
    ) -> Result<Outcome>;

    /// Takes rows that a [`Ledger`](super::ledger::Ledger) adds or takes back. None goes on at once.
    fn correct(&self, _input: usize, _changes: Changes, _context: &mut Context) -> Result<()> {
        Err(Error::Internal("an operator cannot take rows back".into()))
    }

    /// Stores what it has buffered, before the batch ends, and shows `emit` what that changes.
    fn make_room(&self, _context: &mut Context, _emit: Emit) -> Result<()> {
        Ok(())
    }

    /// Shows `emit` the rows that are due, forgets what has expired, and flushes its stores.
    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()>;

    /// The watermark of its output, given that of its inputs. It is earlier if rows are held back.
    fn watermark(&self, input: i64) -> Result<i64> {
        Ok(input)
    }

    /// The memory that it has taken for this batch, which ends before that grows too large.
    fn buffered_bytes(&self) -> usize;

    /// Whether a record that has been through it would be dropped if it came again.
    fn drops_repeats(&self) -> bool {
        false
    }
}

/// Rows that are all added, or all taken back.
pub struct Changes<'a> {
    pub rows: &'a Frame,
    /// One for each. A row is taken back under the one that it was added with.
    pub serials: &'a [Serial],
    pub is_added: bool,
}

/// What a stage made of a frame. Failures are those of records.
pub enum Outcome {
    Rows(Frame, Failures),
    /// Nothing goes on now.
    Held,
    /// Rows that are each of two records, so that one which fails takes no other along.
    Paired(Frame),
    /// Nothing, since it would take this many bytes.
    TooLarge(usize),
    /// Nothing, since it must be repeated without these records.
    Again(Failures),
}

/// What is due at the end of a batch.
#[derive(Clone, Copy)]
pub struct BatchEnd {
    /// That of the operator's inputs, as it is now.
    pub watermark: i64,
    /// Whether any record of the batch was for this query.
    pub has_input: bool,
    /// Whether the windows that the watermark has passed are to be closed.
    pub closes: bool,
    /// Whether the batch is part of a drain.
    pub is_draining: bool,
    /// The sink is owed the groups that have changed since this batch, or a table that shows those.
    pub owed_since: Option<i64>,
    /// For a dry run: every group that has changed is given, whatever the sink would take.
    pub is_preview: bool,
}

impl BatchEnd {
    /// Whether an operator that gives this kind of `change` is to give all its rows.
    pub fn wants_all(&self, change: Change) -> bool {
        change == Change::Complete && (self.owed_since.is_some() || self.is_preview)
    }

    /// The watermark up to which rows that wait are given. A dry run gives all of them.
    pub fn release_watermark(&self) -> i64 {
        if self.is_preview { END_OF_TIME } else { self.watermark }
    }

    pub const PREVIEW: Self = Self {
        watermark: NO_WATERMARK,
        has_input: true,
        closes: false,
        is_draining: false,
        owed_since: None,
        is_preview: true,
    };
}

/// Takes rows that an operator gives at the end of a batch.
pub type Emit<'a> = &'a mut dyn FnMut(Page, &mut Context) -> Result<()>;

/// Rows that no one record is to blame for.
pub struct Page<'a> {
    /// Each is a record of its own.
    pub rows: Frame,
    /// What one is, such as "a group".
    pub noun: &'static str,
    /// What stands in for the record of a row that fails. `None` if it has been rejected before.
    pub describe: &'a dyn Fn(usize) -> Option<String>,
    /// Only an edge that has a ledger looks at these.
    pub ids: &'a Ids,
}

/// What an operator knows its changing rows by. No id is twice in one of these lists.
#[derive(Default)]
pub struct Ids {
    /// Of the rows that are no more. These come first.
    pub gone: Packed,
    /// Of the rows of a page. Each replaces the last one with its id.
    pub of_rows: Packed,
    /// Of the rows that stay as they are for good.
    pub closed: Packed,
}
