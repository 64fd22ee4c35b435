//! What a checkpoint says of its job, running or not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;
pub use wasmhost_connectors::ReadPosition;
use wasmhost_core::Result;
use wasmhost_core::connector::Backlog;
use wasmhost_core::versions::History;
use wasmhost_runtime::retry::{each_stored, pattern};
pub use wasmhost_state::is_in_use;
use wasmhost_state::{Counter, Place, Snapshot};

/// Reasons that quote their records in ways of their own could all differ.
const MAX_REASONS: usize = 1000;
const OTHER_REASONS: &str = "other reasons";

/// A job as of its last commit. Serialised, it is what `wasmhost status --json` prints.
#[derive(Debug, Serialize)]
pub struct Status {
    /// Whether a process is running the job.
    pub running: bool,
    /// The number of the next batch.
    pub batches: i64,
    /// When the last one was committed, in seconds since 1970.
    pub last_batch_time: Option<u64>,
    /// Each source, by its name.
    pub sources: BTreeMap<String, Source>,
    /// For each table, the rows that found no match in it.
    pub unmatched: BTreeMap<String, i64>,
    /// By their columns. A watermark has no time until every split that is behind has shown one.
    pub watermarks: BTreeMap<String, Option<String>>,
    /// The windows and rows that wait for a watermark, by the source whose watermark is earliest.
    pub held: BTreeMap<String, u64>,
    /// Each plugin, by its name.
    pub plugins: BTreeMap<String, History>,
    /// What is in `rejected/` now, the most frequent first.
    pub rejected: Vec<Reason>,
}

/// How far a source has got since the checkpoint began.
#[derive(Debug, Default, Serialize)]
pub struct Source {
    /// The records that were read.
    pub records: i64,
    /// The records that were rejected.
    pub rejected: i64,
    /// The rejected records that went through in a retry.
    pub recovered: i64,
    /// The rejected records that were deleted.
    pub discarded: i64,
    /// The bytes of files that it had yet to read when the job last looked.
    pub lag_bytes: Option<u64>,
    /// The same in the records of topics.
    pub lag_records: Option<u64>,
    /// The fields that its records have had, and that no column takes.
    pub unread_fields: Vec<String>,
    /// Its place in each file or partition.
    pub positions: Vec<ReadPosition>,
    /// The files that are refused, stuck, or gone before they were read.
    pub problems: Vec<ReadPosition>,
}

/// The rejected records whose reasons differ only in the values that they quote.
#[derive(Debug, Serialize)]
pub struct Reason {
    /// The reason, with `…` for those values.
    pub reason: String,
    /// How many records there are.
    pub count: u64,
    /// How many of them a retry can take.
    pub retriable: u64,
    /// The first record's reason as it stands.
    pub example: String,
}

impl Status {
    /// Reads the checkpoint in this folder or at this URL, and changes nothing.
    pub fn read(checkpoint: &Path) -> Result<Self> {
        let place = Place::of_existing(checkpoint)?;
        let snapshot = Snapshot::open(place.folder())?;
        let (mut sources, mut unmatched) = (BTreeMap::<_, Source>::new(), BTreeMap::new());
        for (name, counters) in snapshot.counters()? {
            for (counter, count) in counters {
                *match counter {
                    Counter::Records => &mut sources.entry(name.clone()).or_default().records,
                    Counter::Rejected => &mut sources.entry(name.clone()).or_default().rejected,
                    Counter::Recovered => &mut sources.entry(name.clone()).or_default().recovered,
                    Counter::Discarded => &mut sources.entry(name.clone()).or_default().discarded,
                    Counter::Unmatched => unmatched.entry(name.clone()).or_default(),
                } = count;
            }
        }
        for (name, positions) in snapshot.positions_by_source()? {
            let source = sources.entry(name).or_default();
            [source.positions, source.problems] = ReadPosition::all(&positions);
        }
        for (name, source) in &mut sources {
            match snapshot.backlog(name)? {
                Some(Backlog::Bytes(bytes)) => source.lag_bytes = Some(bytes),
                Some(Backlog::Records(records)) => source.lag_records = Some(records),
                None => {}
            }
            source.unread_fields = snapshot.unread_fields(name)?;
        }
        let last_batch_time = snapshot.last_batch_time()?;
        let (plugins, batches) = (snapshot.histories()?, snapshot.next_batch()?);
        let watermarks = snapshot.watermarks()?;
        let held = snapshot.held_rows()?;
        // While it is open, the job cannot fold its log back into the database.
        drop(snapshot);
        let (running, rejected) = (is_in_use(checkpoint)?, reasons(place.folder())?);
        Ok(Self {
            running,
            batches,
            last_batch_time,
            sources,
            unmatched,
            watermarks,
            held,
            plugins,
            rejected,
        })
    }
}

fn reasons(checkpoint: &Path) -> Result<Vec<Reason>> {
    let mut reasons = HashMap::new();
    each_stored(checkpoint, |stored| {
        let has_room =
            |reason: &String| reasons.len() < MAX_REASONS || reasons.contains_key(reason);
        let reason = Some(pattern(stored.reason)).filter(has_room).unwrap_or(OTHER_REASONS.into());
        let entry = reasons.entry(reason.clone()).or_insert_with(|| Reason {
            reason,
            count: 0,
            retriable: 0,
            example: stored.reason.into(),
        });
        entry.count += 1;
        entry.retriable += u64::from(stored.can_be_retried);
        Ok(())
    })?;
    let mut reasons: Vec<_> = reasons.into_values().collect();
    reasons.sort_by_cached_key(|it| (Reverse(it.count), it.reason.clone()));
    Ok(reasons)
}
