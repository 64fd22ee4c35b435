//! A file or a folder as a stream: each record of each file once, the oldest file first.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use wasmhost_engine::Result;
use wasmhost_engine::connector::{Chunk, Decoded, Original, Poll, Progress, Source, Watch};
use wasmhost_engine::job::{OptionReader, count, one_of};

use super::input::{Input, Reader, Trouble};
use super::ledger::{Key, Ledger, Verdict};
use super::listing::{Found, Identity, Listing, Stamp, list, rotations};
use super::watcher::{BRIEFLY_QUIET, QUIET, Watcher};
use crate::format::Cut;

/// Without events a scan comes this often, or less so if it would take 1/200 of the time.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const SCAN_COST_FACTOR: u32 = 200;
/// However many events there are, scans take at most a fifth of the time.
const REST_FACTOR: u32 = 4;
/// A new file that is still open is left alone this long. It may be a draft that is about to be
/// renamed over another, as with `sed -i`.
const DRAFT_AGE: Duration = Duration::from_secs(1);

pub struct FileSource {
    input: Input,
    read_corrected: bool,
    most_files: usize,
    ledger: Ledger,
    watcher: Watcher,
    phase: Phase,
    next_scan: Instant,
    rested: Instant,
    queue: VecDeque<Due>,
    current: Option<(Due, Reader)>,
    /// How many files this batch has begun.
    begun: usize,
    /// Files that are not settled, and can go no further until they are or until they change.
    waiting: HashMap<Identity, Stamp>,
    /// What has been reported, so that it is reported again only when it changes.
    refused: HashMap<PathBuf, Option<Stamp>>,
    refusals: Vec<String>,
}

/// Which scan comes next. With `--once` the second is only for the files that had to wait.
#[derive(PartialEq)]
enum Phase {
    Watching,
    First,
    Last,
    Ended,
}

/// A file with something to read.
struct Due {
    key: Key,
    file: Found,
    settled: bool,
}

impl FileSource {
    pub fn new(input: Option<Input>, options: &mut OptionReader) -> Option<Self> {
        let read_corrected = options.get("onReplace", one_of(&[("report", false), ("read", true)]));
        let most_files = options.get("maxFilesPerTrigger", count);
        Some(Self {
            input: input?,
            read_corrected: read_corrected.unwrap_or(false),
            most_files: most_files.unwrap_or(usize::MAX),
            ledger: Ledger::default(),
            watcher: Watcher::default(),
            phase: Phase::Watching,
            next_scan: Instant::now(),
            rested: Instant::now(),
            queue: VecDeque::new(),
            current: None,
            begun: 0,
            waiting: HashMap::new(),
            refused: HashMap::new(),
            refusals: Vec::new(),
        })
    }

    fn quiet(&self) -> Duration {
        if self.phase == Phase::Watching { QUIET } else { BRIEFLY_QUIET }
    }

    fn scan(&mut self) {
        let (began, quiet) = (Instant::now(), self.quiet());
        let Listing { mut files, errors } = list(&self.input.root);
        if !self.input.root.is_dir() {
            files.splice(
                ..0,
                rotations(&self.input.root).into_iter().filter(|file| self.ledger.knows(file)),
            );
        }
        let is_draft = |file: &mut Found| {
            file.stamp.age() < DRAFT_AGE && self.watcher.is_open(file) && !self.ledger.knows(file)
        };
        let drafts = files
            .extract_if(.., is_draft)
            .map(|draft| DRAFT_AGE.saturating_sub(draft.stamp.age()))
            .min();
        let verdicts = self
            .ledger
            .review(files, &self.input, |file| self.watcher.settles_in(file, quiet).is_zero());
        let (now, cost) = (Instant::now(), began.elapsed());
        self.next_scan = now + drafts.unwrap_or(SCAN_INTERVAL.max(cost * SCAN_COST_FACTOR));
        self.rested = now + cost * REST_FACTOR;

        let listed: HashSet<_> = verdicts
            .iter()
            .map(|(file, _)| &file.path)
            .chain(errors.iter().map(|(path, _)| path))
            .collect();
        self.refused.retain(|path, _| listed.contains(path));
        errors.into_iter().for_each(|(path, cause)| self.refuse(path, None, &cause));
        let waited = std::mem::take(&mut self.waiting);
        for (file, verdict) in verdicts {
            let is_refused = self.refused.get(&file.path) == Some(&Some(file.stamp));
            if is_refused || self.phase == Phase::Last && !waited.contains_key(&file.stamp.identity)
            {
                continue;
            }
            let settled = self.watcher.settles_in(&file, quiet).is_zero();
            match verdict {
                _ if !settled && waited.get(&file.stamp.identity) == Some(&file.stamp) => {
                    self.wait(file)
                }
                Verdict::Unread(key) => self.queue.push_back(Due { key, file, settled }),
                Verdict::Corrected(old) if self.read_corrected => {
                    self.queue.push_back(Due {
                        key: self.ledger.begin(&file, Some(old)),
                        file,
                        settled,
                    });
                }
                Verdict::Corrected(_) => {
                    let cause = "it begins like the file that was read under this name, and differs further on; \
                                 it is not read again unless onReplace = 'read'";
                    self.refuse(file.path, Some(file.stamp), cause);
                }
                Verdict::Trouble(trouble) => self.set_aside(file, trouble),
            }
        }
        self.phase = match self.phase {
            Phase::Watching => Phase::Watching,
            Phase::First => Phase::Last,
            Phase::Last | Phase::Ended => Phase::Ended,
        };
    }

    fn set_aside(&mut self, file: Found, trouble: Trouble) {
        match trouble {
            Trouble::Changed | Trouble::Incomplete => self.wait(file),
            Trouble::Refused(cause) => self.refuse(file.path, Some(file.stamp), &cause),
        }
    }

    fn wait(&mut self, file: Found) {
        let settles = Instant::now() + self.watcher.settles_in(&file, self.quiet());
        // The last scan waits for all of them, where a watching one comes for each.
        self.next_scan = match self.phase {
            Phase::Watching => self.next_scan.min(settles),
            _ if self.waiting.is_empty() => settles,
            _ => self.next_scan.max(settles),
        };
        self.waiting.insert(file.stamp.identity, file.stamp);
    }

    fn refuse(&mut self, path: PathBuf, stamp: Option<Stamp>, cause: &str) {
        if self.refused.insert(path.clone(), stamp) != Some(stamp) {
            self.refusals.push(format!("{}: {cause}", path.display()));
        }
    }

    /// Opens the next file that can be read, unless the batch has had its share.
    fn open_next(&mut self) -> Option<(Due, Reader)> {
        while self.begun < self.most_files {
            let due = self.queue.pop_front()?;
            let cursor = self.ledger.cursor(due.key, &due.file, &self.input);
            match cursor.and_then(|cursor| self.input.open(&due.file, cursor, due.settled)) {
                Ok(reader) => {
                    self.begun += 1;
                    return Some((due, reader));
                }
                // Nothing but blank lines, and nothing more to come.
                Err(Trouble::Incomplete) if due.settled => self.ledger.finish(due.key),
                Err(trouble) => self.set_aside(due.file, trouble),
            }
        }
        None
    }
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.input.schema.clone()
    }

    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        self.ledger = Ledger::restore(positions)?;
        self.watcher = Watcher::start(&self.input.root, watch);
        self.phase = if watch.once { Phase::First } else { Phase::Watching };
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        self.begun = 0;
        loop {
            if self.current.is_some() || !self.queue.is_empty() {
                return Ok(Poll::Ready);
            }
            if self.phase == Phase::Ended || self.phase == Phase::Last && self.waiting.is_empty() {
                return Ok(Poll::Ended);
            }
            if self.watcher.take_news() {
                self.next_scan = self.next_scan.min(self.rested);
            }
            let wait = self.next_scan.saturating_duration_since(Instant::now());
            if !wait.is_zero() {
                return Ok(Poll::Idle(wait));
            }
            self.scan();
            if self.queue.is_empty() && self.phase == Phase::Watching {
                return Ok(Poll::Idle(self.next_scan.saturating_duration_since(Instant::now())));
            }
        }
    }

    fn next_chunk(&mut self) -> Result<Option<Box<dyn Chunk>>> {
        while let Some((due, mut reader)) = self.current.take().or_else(|| self.open_next()) {
            let trouble = match reader.cut(&due.file, due.settled) {
                Ok(Cut::Block(block)) => {
                    let chunk = reader.layout.chunk(block);
                    self.current = Some((due, reader));
                    return Ok(Some(chunk));
                }
                Ok(Cut::Drained) => None,
                Ok(Cut::Unended) => Some(Trouble::Incomplete),
                Ok(Cut::Stuck(cause)) => Some(Trouble::Refused(cause)),
                Err(trouble) => Some(trouble),
            };
            self.ledger.advance(due.key, &reader.splitter.cursor);
            match trouble {
                Some(trouble) => self.set_aside(due.file, trouble),
                None => self.ledger.finish(due.key),
            }
        }
        Ok(None)
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.input.decode_again(records)
    }

    fn progress(&mut self) -> Result<Progress> {
        if let Some((due, reader)) = &self.current {
            self.ledger.advance(due.key, &reader.splitter.cursor);
        }
        Ok(Progress {
            positions: self.ledger.take_changes()?,
            refusals: std::mem::take(&mut self.refusals),
        })
    }
}
