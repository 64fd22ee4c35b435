//! Streams of records.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Duration;

use arrow::datatypes::SchemaRef;

use super::chunk::{Chunk, Decoded, Original};
use super::rebuild::Replay;
use crate::Result;
use crate::backlog::Backlog;
use crate::control::Control;
use crate::pool::Pool;

/// A stream of records.
///
/// After `open`, each batch calls `poll` once, then `next_chunk` until it gives `None` or the
/// batch is full, then `behind`, `progress` and `committed`. If a batch does not commit the process
/// ends, so a source never has to go back.
pub trait Source: Send {
    /// The columns of its records.
    fn schema(&self) -> SchemaRef;
    /// Hears, before `open`, what the job will want of its chunks.
    fn expect(&mut self, _demand: Demand) {}
    /// Starts watching for input, from the positions that the last commit stored.
    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()>;
    /// Fixes the input of the next batch: what arrives after this call belongs to a later one.
    fn poll(&mut self) -> Result<Poll>;
    /// Takes the next records. Workers take turns at this, so parsing waits for the [`Chunk`].
    fn next_chunk(&mut self) -> Result<Option<Taken>>;
    /// The splits that are known to have unread input. They hold back a watermark.
    fn behind(&self) -> Vec<Split>;
    /// The splits that are written to side by side, as a topic's partitions are. For a while after
    /// its last record, each holds back a watermark even though it is not behind.
    fn partitions(&self) -> Vec<Split> {
        Vec::new()
    }
    /// Hears the newest event time of a split in a chunk that it has given, so that it can read its
    /// splits in step. It hears nothing if no query goes by its event time.
    fn note_time(&mut self, _split: Split, _micros: i64) {}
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
    /// What reads its input a second time, if that can be done. It needs no `open`.
    fn replay(&self) -> Option<Box<dyn Replay>> {
        None
    }
    /// Takes on the [corrections](Replay::corrections) that the checkpoint now has.
    fn correct(&mut self, _positions: BTreeMap<String, String>) -> Result<()> {
        Ok(())
    }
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
    /// The records, not yet parsed.
    pub chunk: Box<dyn Chunk>,
    /// For each run of them that is of one split, the split and the number of its first record.
    pub splits: Vec<(Split, usize)>,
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

/// For a source that must decode before a worker gets to see a chunk, as of Parquet.
#[derive(Debug, Clone)]
pub struct Demand {
    /// For each column, whether any query depends on it. The others may be left NULL.
    pub is_used: Vec<bool>,
    /// The threads that may share the decoding.
    pub pool: Pool,
}
