//! What a running job tells those who watch it. Counts begin with the run.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use crate::backlog::Backlog;
use crate::lock;
use crate::versions::History;

/// How many of the latest rejections are kept.
pub const RECENT_REJECTIONS: usize = 20;

/// A job that is at work and gets no further for this long is taken to be stuck.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// The batch loop writes here, and any thread may read.
#[derive(Debug, Default)]
pub struct Monitor(Mutex<Readings>);

/// A job at one instant.
#[derive(Debug, Default, Clone)]
pub struct Readings {
    /// What it is doing.
    pub activity: Activity,
    /// For each connector or request that is waiting for a service, the name of the service.
    pub outages: Vec<String>,
    /// The batches that it has committed.
    pub batches: u64,
    /// The time that all of those batches took.
    pub batch_time: Duration,
    /// The time that the last batch took, and when it ended.
    pub last_batch: Option<(Duration, SystemTime)>,
    /// In the order of their declarations.
    pub sources: Vec<SourceReadings>,
    /// The name of each sink, and the rows that it has taken.
    pub sinks: Vec<(String, u64)>,
    /// In the order of their declarations.
    pub tables: Vec<TableReadings>,
    /// The files, and copies of tables, that could not be used.
    pub refused_files: u64,
    /// The name of each query, and its watermark in microseconds since 1970 if it has one by now.
    pub watermarks: Vec<(String, Option<i64>)>,
    /// The bytes of the checkpoint's database that are in use.
    pub stored_bytes: u64,
    /// The bytes of state that the last batch with input buffered in memory.
    pub held_bytes: u64,
    /// In the order in which the job names them.
    pub plugins: Vec<PluginReadings>,
    /// The latest first.
    pub rejections: VecDeque<RecentRejection>,
    /// For each query, its operators in order.
    pub operators: Vec<Vec<OperatorReadings>>,
    /// Someone looks at the `entries` of those, which take time to count. It is theirs to set.
    pub counts_entries: bool,
}

/// One step of a query that keeps state.
#[derive(Debug, Default, Clone, Copy)]
pub struct OperatorReadings {
    /// The rows that it has been given in this run.
    pub rows: u64,
    /// The entries in its state, as they were lately.
    pub entries: Option<u64>,
    /// That of its output, in microseconds since 1970.
    pub watermark: Option<i64>,
}

/// What a job is doing.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// It is loading plugins and tables, or finishing the last run's work.
    #[default]
    Starting,
    /// It is at work, and last got further at this instant.
    Working(Instant),
    /// It is waiting for input, or for its trigger.
    Resting,
}

/// How far a source has got.
#[derive(Debug, Default, Clone)]
pub struct SourceReadings {
    /// As it was declared.
    pub name: String,
    /// The records that have been read and committed.
    pub records: u64,
    /// The records that were rejected, and the rows that were rejected in its name.
    pub rejected: u64,
    /// What it has still to give, if that can be known.
    pub backlog: Option<Backlog>,
}

/// How a table has served.
#[derive(Debug, Default, Clone)]
pub struct TableReadings {
    /// As it was declared.
    pub name: String,
    /// The rows that found no match in it.
    pub unmatched: u64,
    /// The changes of its database that were rejected.
    pub rejected: u64,
}

/// What has become of a plugin.
#[derive(Debug, Default, Clone)]
pub struct PluginReadings {
    /// What the checkpoint knows it by.
    pub name: String,
    /// What its calls have come to.
    pub usage: Usage,
    /// Its versions since the checkpoint began.
    pub history: History,
}

/// What the calls of a plugin have come to.
#[derive(Debug, Default, Clone, Copy)]
pub struct Usage {
    /// The time in calls, added up over all workers.
    pub time: Duration,
    /// The calls that returned an error, or whose values did not fit their types.
    pub errors: u64,
    /// The calls that ended in each of [`Usage::FAULTS`].
    pub faults: [u64; 4],
}

/// A record that was rejected.
#[derive(Debug, Clone)]
pub struct RecentRejection {
    /// When it was.
    pub time: SystemTime,
    /// The source or table that it came from.
    pub source: String,
    /// Where it was found.
    pub position: String,
    /// The query that rejected it, or `None` if it could not be parsed.
    pub query: Option<String>,
    /// Why. This may quote the record, and what a guest has said.
    pub reason: String,
    /// Its beginning.
    pub record: String,
}

impl Monitor {
    /// The job as it is now.
    pub fn read(&self) -> Readings {
        lock(&self.0).clone()
    }

    /// Notes that a service has stopped answering, or that it is back.
    pub fn note_outage(&self, service: &str, has_begun: bool) {
        self.update(|Readings { outages, .. }| {
            match outages.iter().position(|it| *it == service) {
                _ if has_begun => outages.push(service.into()),
                known => _ = known.map(|place| outages.remove(place)),
            }
        });
    }

    /// Changes the readings under one lock, so that no reader sees half of the change.
    pub fn update(&self, change: impl FnOnce(&mut Readings)) {
        change(&mut lock(&self.0));
    }

    /// Notes that the job is not stuck. One that is starting goes on doing so.
    pub fn note_progress(&self) {
        self.update(|readings| {
            if readings.activity != Activity::Starting {
                readings.activity = Activity::Working(Instant::now());
            }
        });
    }
}

impl Readings {
    /// Why it is not processing records as they come, if it is not.
    pub fn trouble(&self) -> Option<String> {
        match self.activity {
            _ if let Some(service) = self.outages.first() => Some(format!("waiting for {service}")),
            Activity::Starting => Some("starting".into()),
            Activity::Working(since) if since.elapsed() >= STUCK_AFTER => Some("stuck".into()),
            Activity::Working(_) | Activity::Resting => None,
        }
    }

    /// The records of all sources.
    pub fn records(&self) -> u64 {
        self.sources.iter().map(|source| source.records).sum()
    }

    /// The rows of all sinks.
    pub fn rows(&self) -> u64 {
        self.sinks.iter().map(|(_, rows)| rows).sum()
    }

    /// All that has been rejected.
    pub fn rejected(&self) -> u64 {
        let of_tables = self.tables.iter().map(|table| table.rejected);
        self.sources.iter().map(|source| source.rejected).chain(of_tables).sum()
    }
}

impl Usage {
    /// The names of the ways in which an instance ends.
    pub const FAULTS: [&str; 4] = ["trap", "stack", "memory", "time"];

    /// Adds the counts of `other`.
    pub fn absorb(&mut self, other: Self) {
        self.time += other.time;
        self.errors += other.errors;
        self.faults.iter_mut().zip(other.faults).for_each(|(ours, theirs)| *ours += theirs);
    }
}
