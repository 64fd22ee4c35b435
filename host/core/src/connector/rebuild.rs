//! What a rebuild asks of connectors: to read input a second time, and to replace what was written.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::sink::{CommitId, Part, Staged};
use super::source::{Peek, Split, Taken, Watch};
use crate::Result;

/// The records that a [`Source`](super::Source) has given since its job began, once more.
///
/// After `extend`, `next_chunk` is called until it gives `None`. A running job has read on by then,
/// so both may be called again.
pub trait Replay: Send {
    /// Has it go on up to the `positions` that its source has stored. Gives the input that is gone, in
    /// words, and will pass over that.
    fn extend(&mut self, positions: BTreeMap<String, String>, watch: &Watch)
    -> Result<Vec<String>>;
    /// The next records, which it waits for if need be. `None` at the positions.
    fn next_chunk(&mut self) -> Result<Option<Taken>>;
    /// The splits that have more input, before the positions or after them.
    fn behind(&self) -> Vec<Split>;
    /// The positions of what it has found corrected, and so has read otherwise than its source did.
    fn corrections(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
    /// As [`Source::note_time`](super::Source::note_time).
    fn note_time(&mut self, _split: Split, _micros: i64) {}
    /// As [`Source::peek`](super::Source::peek).
    fn peek(&self, _wanted: &dyn Fn(Split) -> bool, _visit: Peek) -> Result<()> {
        Ok(())
    }
}

/// Rows that are to take the place of what a [`Sink`](super::Sink) has published.
///
/// The sink goes on meanwhile. Nothing of a replacement need outlast a crash before it is staged, and
/// one that is dropped before that clears up after itself.
pub trait Replacement<P = Part>: Send {
    /// Takes the next part from the sink's encoder. `batch` may differ from call to call.
    fn write(&mut self, batch: &CommitId, part: P) -> Result<()>;
    /// Makes all of it durable, for the sink to `publish` as this `batch`. The sink has published all
    /// else by now.
    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>>;
}

/// Says which rows of a sink are replaced.
pub trait Condition: Send + Sync {
    /// The columns of the sink that it goes by.
    fn columns(&self) -> &SchemaRef;
    /// Whether it holds for each row of those columns. They may be given as text.
    fn holds(&self, values: &RecordBatch) -> Result<BooleanArray>;
}
