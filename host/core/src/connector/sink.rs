//! Where rows go, and the sink's side of the two-phase commit.

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::chunk::Original;
use super::rebuild::{Condition, Replacement};
use super::source::Watch;
use crate::pool::Pool;
use crate::{Diagnostic, Failures, Result};

/// Where rows go.
///
/// A run starts with `open`, then `publish` if the last commit may not be visible yet, then
/// `discard`. Each batch calls `write` any number of times, then `stage`; once the checkpoint
/// holds the result, `publish`. A check of the job calls only `peek`.
///
/// A sink may gather several batches into one publication. It then has a [`Held`] note of them after
/// `stage`, which is also called between two batches once that is due. A start that finds such a note
/// goes on with `roll`, `stage`, `publish` and `discard`.
///
/// `P` is what its encoder hands to its `write`. [`erase`](super::erase) hides that type, so that
/// the runtime can hold any sink as a `dyn Sink`.
pub trait Sink<P = Part>: Send {
    /// What the workers turn rows into parts with, in parallel.
    fn encoder(&self) -> Arc<dyn Encoder<P>>;
    /// The output's last commit, if that can be told without claiming it or asking a service.
    fn peek(&self) -> Result<SinkStatus>;
    /// Claims the output, and reads which batch was last published there.
    fn open(&mut self, opening: &Opening) -> Result<SinkStatus>;
    /// Removes what an earlier run staged and did not commit.
    fn discard(&mut self) -> Result<()>;
    /// Takes the next part of the batch. Parts come in the order of the input.
    fn write(&mut self, batch: &CommitId, part: P) -> Result<()>;
    /// Makes the batch durable, but not visible. `None` means that nothing is left to publish.
    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>>;
    /// Recovery repeats this call, so a second one changes nothing.
    /// If the output refuses some rows, they are rejected and the call is made again for the rest.
    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>>;
    /// What `stage` has made durable and has not staged, in a sink that gathers.
    fn held(&self) -> Result<Option<Held>> {
        Ok(None)
    }
    /// Has the next `stage` hold nothing back.
    fn roll(&mut self) {}
    /// What a replacement would take away, in words such as "3 files", or `None` if that is nothing.
    /// It refuses what cannot be replaced, needs no `open`, and changes nothing.
    fn to_replace(&mut self, _condition: Option<&dyn Condition>) -> Result<Option<String>> {
        Err(Diagnostic::new("its connector cannot take rows back").into())
    }
    /// Why those rows would be gone before the new ones are there, if they would.
    fn gap(&self, _condition: Option<&dyn Condition>) -> Result<Option<String>> {
        Ok(None)
    }
    /// Begins to replace the rows that meet `condition`, or all, once `to_replace` has allowed that.
    fn replacement(
        &mut self,
        _condition: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement<P>>> {
        Err(Diagnostic::unsupported("replacing the rows of this sink").into())
    }
}

/// Committed rows that a sink keeps back, to publish them together with later ones.
#[derive(Debug, Clone)]
pub struct Held {
    /// The sink's own note of them, which the checkpoint keeps.
    pub note: String,
    /// From when on `stage` will stage them.
    pub due: Instant,
}

/// What a sink is opened with.
#[derive(Debug)]
pub struct Opening<'a> {
    /// How to wait for an output that is not there yet.
    pub watch: &'a Watch,
    /// A place in the checkpoint for a durable sink to stage in, if it has none of its own.
    pub folder: PathBuf,
    /// The job starts from nothing, whatever the output holds.
    pub start_over: bool,
    /// The last batch that the checkpoint has for this sink, published or not.
    pub last: Option<&'a CommitId>,
    /// What it has staged for that batch, if that is still to be published.
    pub staged: Option<&'a Staged>,
    /// The [`Held::note`] of the last commit.
    pub held: Option<&'a str>,
    /// The job's threads.
    pub pool: &'a Pool,
}

impl Opening<'_> {
    /// Whether the run is bound to be refused if `mark` is the output's last commit, or lately was.
    pub fn is_refused_for(&self, mark: &CommitId) -> bool {
        !self.start_over && self.last.is_none_or(|last| mark.batch >= last.batch && mark != last)
    }
}

/// What an output says of the last batch that was published there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SinkStatus {
    /// It does not record its commits.
    Unmarked,
    /// The last batch, or `None` if there has been none.
    Marked(Option<CommitId>),
    /// It records no commit, but its records expire, so that proves nothing.
    Expired,
}

impl SinkStatus {
    /// The last batch, if the output records one.
    pub fn mark(&self) -> Option<&CommitId> {
        if let Self::Marked(mark) = self { mark.as_ref() } else { None }
    }
}

/// Committed rows that an output will never take.
#[derive(Debug)]
pub struct Refused {
    /// Each row, and the reason.
    pub rows: Vec<(Original, String)>,
    /// What is left to publish.
    pub rest: Staged,
}

/// Turns rows into the parts that a sink writes.
pub trait Encoder<P = Part>: Send + Sync {
    /// If it notes failures the parts are dropped, and it is called again without those rows.
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<P>>;
}

/// Encoded rows, in the form that a sink and its encoder agree on.
pub trait Payload: Any + Send {
    /// About how many bytes of memory it holds. A worker holds only so many.
    fn size(&self) -> usize;
}

impl Payload for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }
}

/// A part of any sink. Only the sink whose encoder made it can write it.
pub type Part = Box<dyn Payload>;

/// A sink's own note of what it has staged, which the checkpoint keeps until it is published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Staged(pub String);

/// Tells one batch from any other, even from its namesake in a copy of the checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitId {
    /// The batch's number, from 0.
    pub batch: i64,
    /// Random hexadecimal digits.
    pub id: String,
}

impl CommitId {
    /// A new id for the batch of this number.
    pub fn new(batch: i64) -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self { batch, id: format!("{:016x}", high ^ low) }
    }
}

/// Fit for a file name, and such names sort in the order of their batches.
impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{}", self.batch, self.id)
    }
}
