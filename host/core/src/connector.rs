//! What the engine asks of sources, tables and sinks.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::control::Control;
use crate::{Failures, Result, types};

/// A stream of records.
///
/// After `open`, each batch calls `poll` once, then `next_chunk` until it gives `None` or the
/// batch is full, then `behind`, `progress` and `committed`. If a batch does not commit the process
/// ends, so a source never has to go back.
pub trait Source: Send {
    /// The columns of its records.
    fn schema(&self) -> SchemaRef;
    /// Starts watching for input, from the positions that the last commit stored.
    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()>;
    /// Fixes the input of the next batch: what arrives after this call belongs to a later one.
    fn poll(&mut self) -> Result<Poll>;
    /// Takes the next records. Workers take turns at this, so parsing waits for the [`Chunk`].
    fn next_chunk(&mut self) -> Result<Option<Taken>>;
    /// The splits that are known to have input which has not been taken. They hold back a watermark.
    fn behind(&self) -> Vec<Split>;
    /// How much input it knows of and has not given. This may take a look at every split.
    fn backlog(&self) -> Option<Backlog>;
    /// Called again and again while the job waits for its trigger, so that a source can keep its
    /// backlog true and notice an outage. It gives the longest time until the next call.
    fn await_trigger(&mut self) -> Result<Duration> {
        Ok(Duration::MAX)
    }
    /// Whether input that was there at the trigger is still on its way, though `next_chunk` gave
    /// `None`. The next batch then does not wait for another trigger.
    fn is_catching_up(&self) -> bool {
        false
    }
    /// Shows `visit` the next records of each split that is behind, `wanted` and not begun, without
    /// taking them. A source that reads its splits side by side has none.
    fn peek(&self, _wanted: &dyn Fn(Split) -> bool, _visit: Peek) -> Result<()> {
        Ok(())
    }
    /// What has changed since the last call, given that every chunk taken so far commits.
    fn progress(&mut self) -> Result<Progress>;
    /// The checkpoint now holds that progress. Nothing may depend on this call.
    fn committed(&mut self) {}
    /// Parses records that a [`Chunk`] of this source once gave as originals, under the options
    /// that it has now. It needs no `open`, and leaves the positions alone.
    fn decode_again(&self, records: &[Original]) -> Result<Decoded>;
}

/// Input that is waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backlog {
    /// Of files, as they are stored.
    Bytes(u64),
    /// Of topics, by their offsets.
    Records(u64),
}

/// A part of a source whose records keep their order: a file, or a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Split(u64);

impl Split {
    /// The split of that name, for as long as the process runs.
    pub fn of(name: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(name))
    }
}

/// Looks at the next records of a split.
pub type Peek<'a> = &'a mut dyn FnMut(Split, &dyn Chunk) -> Result<()>;

/// The next records of a source.
pub struct Taken {
    /// Those records.
    pub chunk: Box<dyn Chunk>,
    /// For each run of them that is of one split, the split and the number of its first record.
    pub splits: Vec<(Split, usize)>,
}

/// The columns of a source of database changes: a row as it was, and as it is now. Either is NULL
/// if there is none.
pub fn changes_schema(declared: &Schema) -> Schema {
    let row = |name| Field::new_struct(name, declared.fields().clone(), true);
    Schema::new(vec![row("before"), row("after")])
}

/// The name of the column that tells where a record came from. `*` leaves it out.
pub const METADATA: &str = "_metadata";

/// The last column of a source of files whose declaration
/// [wants it](crate::declaration::Declaration::wants_metadata).
pub fn metadata_field() -> Field {
    let parts = ["file_path", "file_name"].map(|name| Field::new(name, DataType::Utf8, true));
    Field::new_struct(METADATA, parts.to_vec(), true)
}

/// The same for a source of messages whose declared columns are read from their values.
pub fn message_metadata_field() -> Field {
    Field::new_struct(METADATA, message_fields(), true)
}

/// The parts of a message besides its value, as Spark has them.
pub fn message_fields() -> Fields {
    let parts = [
        ("key", DataType::Binary),
        ("topic", DataType::Utf8),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        ("timestamp", types::timestamp()),
        ("headers", DataType::new_list(DataType::Struct(header_fields()), true)),
    ];
    parts.into_iter().map(|(name, of)| Field::new(name, of, true)).collect()
}

/// The parts of one header of a message.
pub fn header_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]
        .into()
}

/// How a source or a table waits for input.
#[derive(Debug, Clone)]
pub struct Watch {
    /// Only what is there at the start is wanted.
    pub once: bool,
    /// To be woken when there may be news.
    pub control: Control,
}

/// Whether a source has input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Poll {
    /// There may be records to take.
    Ready,
    /// Not now. Ask again after this long, or when woken.
    Idle(Duration),
    /// There will be no more.
    Ended,
}

impl Poll {
    /// How long a job may sleep when its sources have given these answers.
    pub fn shortest_wait(polls: &[Self]) -> Duration {
        let waits = polls.iter().filter_map(|poll| match poll {
            Self::Ready => Some(Duration::ZERO),
            Self::Idle(wait) => Some(*wait),
            Self::Ended => None,
        });
        waits.min().unwrap_or_default()
    }
}

/// What a source has done in one batch.
#[derive(Debug, Default)]
pub struct Progress {
    /// The positions to store, by a key of the source's choice. `None` forgets one.
    pub positions: Vec<(String, Option<String>)>,
    /// For each file that cannot be understood, its name and the cause.
    pub refusals: Vec<String>,
}

/// Consecutive records as the source got them, few enough to fit a core's cache.
pub trait Chunk: Send {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Parses the records.
    fn decode(&self) -> Result<Decoded>;
    /// As [`decode`](Self::decode), and the same records fail. A column that is not used may be
    /// NULL.
    fn decode_only(&self, _is_used: &[bool]) -> Result<Decoded> {
        self.decode()
    }
    /// The records with these ascending numbers, in a form fit to keep.
    fn originals(&self, numbers: &[usize]) -> Vec<Original>;
}

/// The records of a chunk, as columns.
#[derive(Debug, Clone)]
pub struct Decoded {
    /// One row for each record, in order. Those that failed hold nothing of use.
    pub rows: RecordBatch,
    /// The records that cannot be parsed.
    pub failures: Failures,
}

/// A record as it came, with all that is needed to read it again.
#[derive(Debug, Clone)]
pub struct Original {
    /// Where it was found, such as `orders/a.csv:12`.
    pub position: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// What its reading depends on besides, such as the header of its file.
    pub context: Arc<serde_json::Map<String, serde_json::Value>>,
    /// False if it is cut short or stands in for something else, and cannot be fed in again.
    pub is_whole: bool,
}

impl Original {
    /// For what is rejected and is no record.
    pub fn stand_in(position: String, text: String) -> Self {
        Self { position, bytes: text.into(), context: Arc::default(), is_whole: false }
    }
}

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
    /// Those that are declared.
    pub columns: SchemaRef,
    /// The places of those that tell its rows apart.
    pub key: Vec<usize>,
    /// All that its rows depend on. If this changes, they are made anew.
    pub fingerprint: String,
    /// The changes, with the columns of [`edits_schema`].
    pub log: Box<dyn Log>,
}

/// The columns of the changes to a live table.
///
/// | Column | Holds |
/// |---|---|
/// | `before` | The key of a row to take away. |
/// | `after` | A row to put in. |
/// | `_kept` | If `after` is not whole, a byte for each column: 1 if it keeps its old value. |
/// | `_truncates` | Whether all rows go. |
/// | `_order` | A number that is larger for a later change, if that is known. |
pub fn edits_schema(declared: &Schema) -> Schema {
    let more = [
        ("_kept", DataType::Binary),
        ("_truncates", DataType::Boolean),
        ("_order", DataType::Decimal128(38, 0)),
    ];
    let more = more.map(|(name, of)| Field::new(name, of, true).into());
    Schema::new([&changes_schema(declared).fields()[..], &more].concat())
}

/// A source that can be read up to date.
///
/// Each batch calls `mark_end` once its own input is fixed, and then reads as from any source until
/// `has_reached_mark` or [`Poll::Ended`].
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

/// Where rows go.
///
/// A run starts with `open`, then `publish` if the last commit may not be visible yet, then
/// `discard`. Each batch calls `write` any number of times, then `stage`; once the checkpoint
/// holds the result, `publish`. A check of the job calls only `peek`.
pub trait Sink: Send {
    /// What workers turn rows into pieces with, side by side.
    fn encoder(&self) -> Arc<dyn Encoder>;
    /// The mark that it bears, if that can be told without claiming it or asking a service.
    fn peek(&self) -> Result<SinkStatus>;
    /// Claims the output, and reads the mark of the last batch published there.
    fn open(&mut self, opening: &Opening) -> Result<SinkStatus>;
    /// Removes what an earlier run staged and did not commit.
    fn discard(&mut self) -> Result<()>;
    /// Takes the next piece of the batch.
    fn write(&mut self, batch: &CommitId, part: Part) -> Result<()>;
    /// Makes the batch durable, but not visible. `None` means that nothing is left to publish.
    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>>;
    /// Recovery repeats this call, so a second one changes nothing.
    /// If the output refuses some rows, they are rejected and the call is made again for the rest.
    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>>;
}

/// What a sink is opened with.
#[derive(Debug)]
pub struct Opening<'a> {
    /// How to wait for an output that is not there yet.
    pub watch: &'a Watch,
    /// A place in the checkpoint for a durable sink to stage in, if it has none of its own.
    pub folder: PathBuf,
    pub start_over: bool,
    /// The last batch that the checkpoint has for this sink, published or not.
    pub last: Option<&'a CommitId>,
}

impl Opening<'_> {
    /// Whether the run is bound to be refused if the output bears `mark`, or has borne it lately.
    pub fn is_refused_for(&self, mark: &CommitId) -> bool {
        !self.start_over && self.last.is_none_or(|last| mark.batch >= last.batch && mark != last)
    }
}

/// What an output says of the last batch that was published there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SinkStatus {
    /// It keeps no marks.
    Unmarked,
    /// That batch, or `None` if there has been none.
    Marked(Option<CommitId>),
    /// It has no mark, and its marks vanish with age, so that proves nothing.
    Expired,
}

impl SinkStatus {
    /// The mark of a batch, if it has one.
    pub fn mark(&self) -> Option<&CommitId> {
        if let Self::Marked(mark) = self { mark.as_ref() } else { None }
    }
}

/// Committed rows that an output will never take.
#[derive(Debug)]
pub struct Refused {
    /// Each of them, and why.
    pub rows: Vec<(Original, String)>,
    /// What is left to publish.
    pub rest: Staged,
}

/// Turns rows into the bytes that a sink writes.
pub trait Encoder: Send + Sync {
    /// If it notes failures the pieces are dropped, and it is called again without those rows.
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Part>>;
}

/// Encoded rows that are bound for one place.
#[derive(Debug, Default)]
pub struct Part {
    /// The place within the sink, such as a partition's folder.
    pub route: String,
    /// The rows.
    pub bytes: Vec<u8>,
}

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
