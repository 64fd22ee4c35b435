//! A file or a folder as a stream: each record of each file once, the oldest file first.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use wasmhost_engine::Result;
use wasmhost_engine::connector::{
    Backlog, Decoded, Glimpse, Lane, Log, Original, Poll, Progress, Source, Taken, Watch,
};
use wasmhost_engine::job::{OptionReader, count, one_of};

use super::burst::Burst;
use super::cleaner::Cleaner;
use super::input::Input;
use super::ledger::{Key, Ledger};
use super::listing::{Found, Identity, Listing, Stamp};
use super::pace::{Look, Pace, Phase};
use super::reader::Reader;
use super::review::{Review, Verdict};
use super::watcher::{BRIEFLY_QUIET, QUIET, Watcher};
use crate::format::{Packing, Trouble};

/// A new file that is still open is left alone this long. It may be a draft that is about to be
/// renamed over another, as with `sed -i`.
const DRAFT_AGE: Duration = Duration::from_secs(1);

pub struct FileSource {
    input: Input,
    read_corrected: bool,
    most_files: usize,
    cleaner: Option<Cleaner>,
    ledger: Ledger,
    watcher: Watcher,
    pace: Pace,
    burst: Burst,
    queue: VecDeque<Due>,
    current: Option<(Key, Reader)>,
    /// How many files this batch has begun.
    begun: usize,
    /// Files that are not settled, and can go no further until they are or until they change.
    waiting: HashMap<Identity, Stamp>,
    /// The paths within the root that the next glance is for, besides those that events name.
    revisits: BTreeSet<PathBuf>,
    /// What has been reported, so that it is reported again only when it changes.
    refused: HashMap<PathBuf, Option<Stamp>>,
    refusals: Vec<String>,
}

/// A file with something to read.
struct Due {
    key: Key,
    file: Found,
    settled: bool,
}

impl FileSource {
    /// The paths in `options` are relative to `base`.
    pub fn new(input: Option<Input>, base: &Path, options: &mut OptionReader) -> Option<Self> {
        let read_corrected = options.get("onReplace", one_of(&[("report", false), ("read", true)]));
        let most_files = options.get("maxFilesPerTrigger", count);
        let root = input.as_ref().map(|input| input.files.root.as_path());
        Some(Self {
            cleaner: Cleaner::new(root, base, options),
            input: input?,
            read_corrected: read_corrected.unwrap_or(false),
            most_files: most_files.unwrap_or(usize::MAX),
            ledger: Ledger::default(),
            watcher: Watcher::default(),
            pace: Pace::new(false),
            burst: Burst::default(),
            queue: VecDeque::new(),
            current: None,
            begun: 0,
            waiting: HashMap::new(),
            revisits: BTreeSet::new(),
            refused: HashMap::new(),
            refusals: Vec::new(),
        })
    }

    /// Whether it takes away the files that it has read.
    pub fn cleans(&self) -> bool {
        self.cleaner.is_some()
    }

    fn review(&mut self) -> Review<'_> {
        Review { ledger: &mut self.ledger, input: &self.input, watcher: &mut self.watcher }
    }

    fn look(&mut self, look: Look) {
        let (began, is_last) = (Instant::now(), self.pace.phase == Phase::Last);
        let Some(Listing { mut files, errors }) = self.list(look) else { return self.pace.doubt() };
        let is_draft = |file: &mut Found| {
            file.stamp.age() < DRAFT_AGE
                && self.watcher.is_open(file)
                && self.ledger.of(file).is_none()
        };
        let drafts: Vec<_> = files.extract_if(.., is_draft).collect();
        let verdicts = self.review().judge(files, look == Look::Scan);
        self.pace.looked(look, began);

        if look == Look::Scan {
            let open = verdicts.iter().filter(|(_, verdict)| !matches!(verdict, Verdict::Read(_)));
            let open = open.map(|(file, _)| &file.path).chain(errors.iter().map(|(path, _)| path));
            let open: HashSet<_> = open.collect();
            self.refused.retain(|path, _| open.contains(path));
        }
        errors.into_iter().for_each(|(path, cause)| self.refuse(path, None, &cause));
        drafts.iter().for_each(|it| self.revisit(it, DRAFT_AGE.saturating_sub(it.stamp.age())));
        let waited = take(&mut self.waiting);
        for (file, verdict) in verdicts {
            let waited = waited.get(&file.stamp.identity);
            if waited.is_some() || !is_last {
                self.act(verdict, waited == Some(&file.stamp), file);
            }
        }
    }

    /// `None` if a glance will not do.
    fn list(&mut self, look: Look) -> Option<Listing> {
        let (news, mut paths) = (self.watcher.take_news(), take(&mut self.revisits));
        if look == Look::Scan {
            return Some(self.input.files.list_with_neighbours());
        }
        paths.extend(news?);
        let (listing, review) = (self.input.files.list_only(&paths)?, self.review());
        listing.files.iter().all(|file| review.stands_alone(file)).then_some(listing)
    }

    /// `is_stalled` says that the file had to wait, and has not changed since.
    fn act(&mut self, verdict: Verdict, is_stalled: bool, file: Found) {
        match verdict {
            Verdict::Read(key) => self.hand_over(key, &file),
            _ if self.refused.get(&file.path) == Some(&Some(file.stamp)) => {}
            Verdict::Held(wait) => self.wait(&file, wait),
            _ if is_stalled && !self.watcher.is_settled(&file) => {
                self.set_aside(file, Trouble::Incomplete)
            }
            Verdict::Unread(key) => self.enqueue(key, file),
            Verdict::Corrected(old) if self.read_corrected => {
                self.ledger.forget(old);
                let key = self.ledger.begin(&file);
                self.enqueue(key, file);
            }
            Verdict::Corrected(_) => {
                let cause = "it begins like the file that was read under this name, and differs \
                             further on; it is not read again unless onReplace = 'read'";
                self.refuse(file.path, Some(file.stamp), cause);
            }
            Verdict::Trouble(trouble) => self.set_aside(file, trouble),
        }
    }

    fn enqueue(&mut self, key: Key, file: Found) {
        if self.pace.phase == Phase::Watching && self.ledger[key].first.is_none() {
            self.burst.note_file();
        }
        self.queue.push_back(Due { key, settled: self.watcher.is_settled(&file), file });
    }

    fn set_aside(&mut self, file: Found, trouble: Trouble) {
        match trouble {
            Trouble::Changed | Trouble::Incomplete => {
                let settles = self.watcher.settles_in(&file);
                self.wait(&file, settles);
            }
            Trouble::Refused(cause) => self.refuse(file.path, Some(file.stamp), &cause),
        }
    }

    fn wait(&mut self, file: &Found, wait: Duration) {
        self.waiting.insert(file.stamp.identity, file.stamp);
        self.revisit(file, wait);
    }

    fn revisit(&mut self, file: &Found, wait: Duration) {
        self.revisits.insert(file.relative.clone());
        self.pace.come_back_in(wait);
    }

    fn refuse(&mut self, path: PathBuf, stamp: Option<Stamp>, cause: &str) {
        if self.refused.insert(path.clone(), stamp) != Some(stamp) {
            self.refusals.push(format!("{}: {cause}", path.display()));
        }
    }

    /// Notes that a file need not be opened again until it changes.
    fn finish(&mut self, key: Key, file: &Found) {
        self.ledger.change(key, |at| at.finished = true);
        self.hand_over(key, file);
    }

    fn hand_over(&mut self, key: Key, file: &Found) {
        if let Some(cleaner) = self.cleaner.as_mut().filter(|_| file.is_selected) {
            cleaner.note(file, self.ledger[key].has_lost, self.watcher.quiet);
        }
    }

    /// Opens the next file that can be read, unless the batch has had its share.
    fn open_next(&mut self) -> Option<(Key, Reader)> {
        while self.begun < self.most_files {
            let Due { key, file, settled } = self.queue.pop_front()?;
            let cursor = self.ledger[key].cursor(&file, &self.input);
            match cursor.and_then(|cursor| self.input.open(&file, cursor, settled)) {
                Ok(reader) => {
                    self.begun += 1;
                    return Some((key, reader));
                }
                // Nothing but blank lines, and nothing more to come.
                Err(Trouble::Incomplete) if settled => self.finish(key, &file),
                Err(trouble) => self.set_aside(file, trouble),
            }
        }
        None
    }

    fn has_input(&self) -> bool {
        self.current.is_some() || !self.queue.is_empty()
    }

    /// How long until the next look. `None` if there is to be none.
    fn next_look(&self) -> Option<(Look, Duration)> {
        match self.pace.phase {
            Phase::Ended => None,
            Phase::Last if self.waiting.is_empty() => None,
            _ => Some(self.pace.next()),
        }
    }
}

/// With `--once` it is simply read until it has ended.
impl Log for FileSource {
    fn mark_end(&mut self) -> Result<()> {
        if self.pace.phase == Phase::Watching {
            self.pace.insist();
        }
        Ok(())
    }

    fn has_reached_mark(&mut self) -> Result<bool> {
        // A file that was closed just before the start is known to be whole only once it is quiet.
        let may_be_whole = !self.waiting.is_empty() && self.pace.started.elapsed() < QUIET;
        let has_more = self.pace.is_in_doubt || self.has_input() || may_be_whole;
        Ok(self.pace.phase == Phase::Watching && !has_more)
    }
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.input.schema.clone()
    }

    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        let quiet = if watch.once { BRIEFLY_QUIET } else { QUIET };
        self.ledger = Ledger::restore(positions)?;
        self.watcher = Watcher::start(&self.input.files.root, quiet, watch);
        self.pace = Pace::new(watch.once);
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        self.begun = 0;
        if self.watcher.has_news() {
            self.pace.come_back_in(Duration::ZERO);
        }
        // A glance may call for a scan.
        for _ in 0..2 {
            match self.next_look() {
                Some((look, Duration::ZERO)) if !self.has_input() => self.look(look),
                _ => break,
            }
        }
        let burst = self.burst.check();
        if self.has_input() {
            return Ok(Poll::Ready);
        }
        let waits =
            [self.next_look().map(|it| it.1), self.cleaner.as_ref().and_then(Cleaner::wait), burst];
        Ok(waits.into_iter().flatten().min().map_or(Poll::Ended, Poll::Idle))
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        while let Some((key, mut reader)) = self.current.take().or_else(|| self.open_next()) {
            let outcome = reader.next_chunk();
            if let Ok(Some(chunk)) = outcome {
                let lanes = vec![(Lane::of(reader.file.stamp.identity), 0)];
                self.current = Some((key, reader));
                return Ok(Some(Taken { chunk, lanes }));
            }
            self.ledger.change(key, |at| at.advance(reader.cursor()));
            match outcome {
                Ok(_) => self.finish(key, &reader.file),
                Err(trouble) => self.set_aside(reader.file, trouble),
            }
        }
        Ok(None)
    }

    fn behind(&self) -> Vec<Lane> {
        let open = self.current.iter().map(|(_, reader)| &reader.file);
        let files =
            open.chain(self.queue.iter().map(|due| &due.file)).map(|file| &file.stamp.identity);
        let coming = self.burst.is_on().then(|| Lane::of("the files that may follow"));
        files.chain(self.waiting.keys()).map(Lane::of).chain(coming).collect()
    }

    fn backlog(&self) -> Option<Backlog> {
        let unread = |Due { key, file, .. }: &Due| match Packing::of(&file.path) {
            Some(_) => file.stamp.size,
            None => file.stamp.size.saturating_sub(self.ledger[*key].length()),
        };
        let open = self.current.iter().map(|(_, reader)| reader.unread_bytes());
        Some(Backlog::Bytes(open.chain(self.queue.iter().map(unread)).sum()))
    }

    /// A file that gives trouble is reported when its turn comes.
    fn glimpse(&self, wanted: &dyn Fn(Lane) -> bool, visit: Glimpse) -> Result<()> {
        for Due { key, file, settled } in &self.queue {
            let lane = Lane::of(file.stamp.identity);
            let cursor = wanted(lane).then(|| self.ledger[*key].cursor(file, &self.input));
            let first = cursor.map(|cursor| self.input.open(file, cursor?, *settled)?.next_chunk());
            if let Some(Ok(Some(chunk))) = first {
                visit(lane, &*chunk)?;
            }
        }
        Ok(())
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.input.decode_again(records)
    }

    fn progress(&mut self) -> Result<Progress> {
        if let Some((key, reader)) = &self.current {
            self.ledger.change(*key, |at| at.advance(reader.cursor()));
        }
        Ok(Progress { positions: self.ledger.take_changes()?, refusals: take(&mut self.refusals) })
    }

    fn committed(&mut self) {
        self.cleaner.iter_mut().for_each(Cleaner::sweep);
    }
}
