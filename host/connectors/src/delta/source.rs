//! A table as a source: the rows that it has, and then those of each new version.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use delta_kernel::Version;
use serde::{Deserialize, Serialize};
use tracing::warn;
use wasmhost_core::connector::{
    Backlog, Decoded, Demand, Original, Poll, Progress, Replay, Source, Split, Taken, Watch,
};
use wasmhost_core::{Diagnostic, Error, Result, from_json};

use super::changes::{Following, Slice, Start};
use super::files::LiveFile;
use super::log::{Head, commit_path};
use super::scan::{FileReader, Scan};
use crate::store::Store;

/// The key of the one position that a source stores.
const KEY: &str = "delta";

/// So many commits are read at a time, once fewer files than that are left to read.
const COMMITS_AT_ONCE: usize = 32;

/// The shortest and the longest time between two looks at the log. In a store each is paid for.
const LOCAL_PACE: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];
const STORE_PACE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

/// What is to be read next. It is stored as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    /// The table's id.
    table: String,
    version: Version,
    /// All rows of that version are read, and not only its new ones.
    is_snapshot: bool,
    /// The place of the file among the version's, and its path once the version is begun.
    file: usize,
    path: Option<String>,
    row: u64,
    /// The `version` that the job began with, and whether that was a snapshot.
    #[serde(default)]
    origin: (Version, bool),
}

impl Position {
    /// The beginning of this version, for a job that begins there.
    fn first(table: &str, origin @ (version, is_snapshot): (Version, bool)) -> Self {
        Self { table: table.into(), version, is_snapshot, origin, ..Self::default() }
    }
}

/// The first version that is not read to its end, if a source has `stored` that under `key`.
pub fn next_version(key: &str, stored: &str) -> Option<Version> {
    serde_json::from_str(stored).ok().filter(|_| key == KEY).map(|it: Position| it.version)
}

pub struct DeltaSource {
    scan: Scan,
    following: Following,
    head: Option<Head>,
    is_once: bool,
    /// The files that are known and not read to their ends. The first may have a `reader`.
    queue: VecDeque<(Position, Slice)>,
    reader: Option<FileReader>,
    /// Where it goes on after those.
    next: Position,
    /// Why it cannot. The job fails with this once all before it is committed.
    obstacle: Option<Error>,
    stored: Option<Position>,
    /// Where it stops, if it is a replay.
    until: Option<Position>,
    last_look: Instant,
    last_news: Instant,
}

impl DeltaSource {
    pub fn new(scan: Scan, following: Following) -> Self {
        Self {
            scan,
            following,
            head: None,
            is_once: false,
            queue: VecDeque::new(),
            reader: None,
            next: Position::default(),
            obstacle: None,
            stored: None,
            until: None,
            last_look: Instant::now(),
            last_news: Instant::now(),
        }
    }

    fn check(&self, head: &Head) -> Result<()> {
        if head.table_id() != self.next.table {
            let problem =
                format!("{} is not the table that the job has read so far", self.scan.log);
            let help = "put that back; or give the source another name, so that the new table is read from its start";
            return Err(Diagnostic::new(problem).help(help).into());
        }
        let advice = |problem| {
            Error::Failed(problem + "; restart the job, with the columns as they are now")
        };
        self.scan.check_columns(&head.snapshot).map_err(advice)
    }

    /// How many versions are known and not in the queue.
    fn unlisted(&self) -> u64 {
        let end = match &self.until {
            Some(until) => until.version + u64::from(until.path.is_some()),
            None => self.head.as_ref().map_or(0, |head| head.snapshot.version() + 1),
        };
        if self.obstacle.is_some() { 0 } else { end.saturating_sub(self.next.version) }
    }

    /// Adds the files of the next versions to the queue.
    fn list(&mut self) -> Result<()> {
        let (log, first) = (self.scan.log.clone(), self.next.version);
        if self.next.is_snapshot {
            let slices = self.following.of_snapshot(&log, &log.snapshot_at(first)?)?;
            return self.enqueue(slices);
        }
        let versions = (first..first + self.unlisted()).take(COMMITS_AT_ONCE);
        let commits = log.read(versions.map(|version| (commit_path(version), None)).collect())?;
        if commits.is_empty() {
            self.obstacle = Some(Error::Failed(format!(
                "version {first} of {log} is no longer in its log, so its rows cannot be read; \
                 pass --start-over=replace to compute all outputs from the table as it is now"
            )));
        }
        for json in commits {
            match self.following.of_commit(&log, self.next.version, &json) {
                Ok(slices) => self.enqueue(slices)?,
                Err(obstacle) => {
                    self.obstacle = Some(obstacle);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Takes in the files of the `next` version, but for what an earlier run has read of them.
    fn enqueue(&mut self, slices: Vec<Slice>) -> Result<()> {
        let from = self.next.clone();
        if from.path.is_some()
            && from.path.as_ref() != slices.get(from.file).map(|it| &it.file.path)
        {
            let problem = format!(
                "the job has read part of version {} of {} under other options",
                from.version, self.scan.log
            );
            return Err(Diagnostic::new(problem).help("run it once more as it was").into());
        }
        for (file, slice) in slices.into_iter().enumerate().skip(from.file) {
            let row = if file == from.file { from.row } else { 0 };
            let path = (file > 0 || row > 0).then(|| slice.file.path.clone());
            self.queue.push_back((Position { file, path, row, ..from.clone() }, slice));
        }
        self.next = Position {
            origin: from.origin,
            ..Position::first(&from.table, (from.version + 1, false))
        };
        Ok(())
    }

    /// Goes through all versions that are not listed yet, until one has a file that is gone.
    fn first_vacuumed(&mut self, head: &Head) -> Result<Option<Version>> {
        let log = self.scan.log.clone();
        let live = LiveFile::all(&log, &head.snapshot)?.into_iter().map(|it| it.file.path);
        let live = HashSet::<_>::from_iter(live);
        while self.unlisted() > 0 {
            self.list()?;
            let old = self.queue.drain(..).filter(|(_, slice)| !live.contains(&slice.file.path));
            let (versions, first_bytes): (Vec<_>, _) =
                old.map(|(at, slice)| (at.version, (slice.file.path, Some(0..1)))).unzip();
            if let Some(version) = versions.get(log.read(first_bytes)?.len()) {
                self.obstacle = None;
                return Ok(Some(*version));
            }
        }
        self.obstacle.take().map_or(Ok(None), Err)
    }

    /// Looks at the log unless it has just done so, and gives the time until the next look.
    fn look(&mut self) -> Result<Duration> {
        let is_local = matches!(self.scan.log.store, Store::Folder(_));
        let [shortest, longest] = if is_local { LOCAL_PACE } else { STORE_PACE };
        let pause = (self.last_news.elapsed() / 10).clamp(shortest, longest);
        if let Some(wait) = pause.checked_sub(self.last_look.elapsed()) {
            return Ok(wait);
        }
        if let Some(mut head) = self.head.take() {
            if head.refresh(&self.scan.log)? {
                self.check(&head)?;
                self.last_news = Instant::now();
            }
            self.head = Some(head);
        }
        self.last_look = Instant::now();
        Ok(pause)
    }
}

fn split(position: &Position) -> Split {
    Split::of((position.version, position.file))
}

impl Source for DeltaSource {
    fn schema(&self) -> SchemaRef {
        self.scan.schema.clone()
    }

    fn expect(&mut self, demand: Demand) {
        self.scan.demand = Some(demand);
    }

    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        self.scan.log = self.scan.log.watched(watch)?;
        let head = Head::read(&self.scan.log)?;
        let latest = head.snapshot.version();
        let origin = match self.following.start {
            Start::Snapshot => (latest, true),
            Start::Version(version) => (version, false),
            Start::Latest => (latest + 1, false),
        };
        self.stored = positions.get(KEY).map(|json| from_json(json)).transpose()?;
        self.next = self.stored.clone().unwrap_or(Position::first(head.table_id(), origin));
        if matches!(self.following.start, Start::Version(_)) && origin != self.next.origin {
            let (log, version) = (&self.scan.log, self.next.version);
            warn!(
                "`startingVersion` is only for a new checkpoint, so {log} is read on from version {version}"
            );
        }
        self.check(&head)?;
        if self.next.version > latest + 1 {
            let (log, version) = (&self.scan.log, self.next.version);
            let problem = format!(
                "{log} ends with version {latest}, and the job is to read on from {version}"
            );
            return Err(Diagnostic::new(problem).into());
        }
        (self.head, self.is_once) = (Some(head), watch.once);
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        let wait = if self.is_once { None } else { Some(self.look()?) };
        if !self.queue.is_empty() || self.unlisted() > 0 {
            return Ok(Poll::Ready);
        }
        self.obstacle.take().map_or(Ok(wait.map_or(Poll::Ended, Poll::Idle)), Err)
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        loop {
            while self.queue.len() < COMMITS_AT_ONCE && self.unlisted() > 0 {
                self.list()?;
            }
            let Some((position, slice)) = self.queue.front() else { return Ok(None) };
            let end = self.until.as_ref().map_or(u64::MAX, |until| {
                match (position.version, position.file).cmp(&(until.version, until.file)) {
                    Ordering::Less => u64::MAX,
                    Ordering::Equal => until.row,
                    Ordering::Greater => 0,
                }
            });
            if position.row >= end {
                return Ok(None);
            }
            let reader = match &mut self.reader {
                Some(reader) => reader,
                None => {
                    self.scan.prefetch(self.queue.iter().map(|(_, slice)| &slice.file))?;
                    let (selection, constants) =
                        (slice.selection(&self.scan.log)?, slice.constants.clone());
                    self.reader.insert(self.scan.open_some(
                        &slice.file,
                        selection,
                        constants,
                        position.row,
                    )?)
                }
            };
            let (chunk, splits) = (reader.next_chunk(end)?, vec![(split(position), 0)]);
            let (row, is_at_end) = reader.position();
            let is_over = chunk.is_none() || is_at_end;
            self.reader.take_if(|_| is_over || row >= end);
            if is_over && row < end {
                self.queue.pop_front();
            } else if let Some((position, slice)) = self.queue.front_mut() {
                (position.row, position.path) = (row.min(end), Some(slice.file.path.clone()));
            }
            if let Some(chunk) = chunk {
                return Ok(Some(Taken { chunk, splits }));
            }
        }
    }

    /// The files of one version are in no order of time, and later versions are taken to be later.
    fn behind(&self) -> Vec<Split> {
        let begun =
            self.queue.front().filter(|(it, _)| it.path.is_some()).map(|(it, _)| it.version);
        let unread = self.queue.iter().take_while(|(it, _)| Some(it.version) == begun);
        unread.map(|(position, _)| split(position)).collect()
    }

    fn backlog(&self) -> Option<Backlog> {
        Some(Backlog::Bytes(self.queue.iter().map(|(_, slice)| slice.file.size).sum()))
    }

    fn progress(&mut self) -> Result<Progress> {
        let position = self.queue.front().map_or(&self.next, |(position, _)| position);
        let mut progress = Progress::default();
        if self.stored.as_ref() != Some(position) {
            progress.positions.push((KEY.into(), Some(serde_json::to_string(position)?)));
            self.stored = Some(position.clone());
        }
        Ok(progress)
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.scan.decode_again(records)
    }

    fn replay(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(DeltaReplay(Self::new(self.scan.twin(), self.following))))
    }
}

/// A source that begins where its job did.
struct DeltaReplay(DeltaSource);

impl Replay for DeltaReplay {
    fn extend(&mut self, positions: BTreeMap<String, String>, _: &Watch) -> Result<Vec<String>> {
        let Self(source) = self;
        let Some(json) = positions.get(KEY) else { return Ok(Vec::new()) };
        let until: Position = from_json(json)?;
        if source.until.replace(until.clone()).is_some() {
            return Ok(Vec::new());
        }
        let (log, (first, is_snapshot)) = (source.scan.log.clone(), until.origin);
        source.next = Position::first(&until.table, until.origin);
        let head = Head::read(&log)?;
        source.check(&head)?;
        let is_in_log = match is_snapshot {
            _ if first == until.version => return Ok(Vec::new()),
            true => log.snapshot_at(first).is_ok(),
            false => !log.read(vec![(commit_path(first), None)])?.is_empty(),
        };
        let gone = match is_in_log {
            true => source.first_vacuumed(&head)?.map(|it| format!("a file of version {it}")),
            false => Some(format!("version {first}")),
        };
        let origin = if gone.is_some() { (until.version - 1, true) } else { until.origin };
        source.next = Position::first(&until.table, origin);
        let told = |gone| format!("{gone} of {log}, so only the rows that it has now can be read");
        Ok(Vec::from_iter(gone.map(told)))
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        let taken = self.0.next_chunk()?;
        self.0.obstacle.take().map_or(Ok(taken), Err)
    }

    fn behind(&self) -> Vec<Split> {
        self.0.behind()
    }
}
