//! A file or a folder as a stream: each record of each file once, the oldest file first.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use tracing::info;
use wasmhost_core::Result;
use wasmhost_core::connector::{
    Backlog, Decoded, Demand, Log, Original, Peek, Poll, Progress, Replay, Source, Split, Taken,
    Watch,
};
use wasmhost_core::declaration::{OptionReader, count, one_of};
use wasmhost_formats::{Finality, Told, Trouble};

use super::burst::Burst;
use super::cleaner::Cleaner;
use super::input::Input;
use super::ledger::{Key, Ledger, Missing};
use super::listing::{Found, Listing};
use super::pace::{Look, Phase, ScanSchedule};
use super::prefix::UNAVAILABLE;
use super::problems::{FileState, Problem, Problems};
use super::reader::Reader;
use super::replay::FileReplay;
use super::review::{Review, Verdict};
use super::stamp::{Identity, Stamp};
use super::watcher::{BRIEFLY_QUIET, QUIET, Watcher, tell_of_wait};

/// A new file that is still open is left alone this long. It may be a draft that is about to be
/// renamed over another, as with `sed -i`.
const DRAFT_AGE: Duration = Duration::from_secs(1);

/// With `--once`, more than a file needs that waits for rotation, to settle, and to be final.
const MAX_SCANS: u8 = 8;

pub struct FileSource {
    input: Arc<Input>,
    read_corrected: bool,
    max_files: usize,
    cleaner: Option<Cleaner>,
    ledger: Ledger,
    watcher: Watcher,
    pace: ScanSchedule,
    burst: Burst,
    queue: VecDeque<Due>,
    current: Option<(Key, Reader)>,
    /// How many files this batch has begun.
    begun: usize,
    /// Files that are not final, and can go no further until they are or until they change.
    waiting: HashMap<Identity, Stamp>,
    /// Those that were waiting before the last look.
    waited: HashMap<Identity, Stamp>,
    /// The paths within the root that the next glance is for, besides those that events name.
    revisits: BTreeSet<PathBuf>,
    problems: Problems,
    told: Told,
}

/// A file with something to read.
struct Due {
    key: Key,
    file: Found,
    finality: Finality,
}

impl FileSource {
    /// The paths in `options` are relative to `base`.
    pub fn new(input: Option<Arc<Input>>, base: &Path, options: &mut OptionReader) -> Option<Self> {
        let read_corrected = options.get("onReplace", one_of(&[("report", false), ("read", true)]));
        let max_files = options.get("maxFilesPerTrigger", count);
        let root = input.as_ref().map(|input| input.files.root.as_path());
        Some(Self {
            cleaner: Cleaner::new(root, base, options),
            input: input?,
            read_corrected: read_corrected.unwrap_or(false),
            max_files: max_files.unwrap_or(usize::MAX),
            ledger: Ledger::default(),
            watcher: Watcher::default(),
            pace: ScanSchedule::new(false),
            burst: Burst::default(),
            queue: VecDeque::new(),
            current: None,
            begun: 0,
            waiting: HashMap::new(),
            revisits: BTreeSet::new(),
            waited: HashMap::new(),
            problems: Problems::default(),
            told: Told::default(),
        })
    }

    /// Whether it takes away the files that it has read.
    pub fn cleans(&self) -> bool {
        self.cleaner.is_some()
    }

    fn review(&mut self) -> Review<'_> {
        let Self { ledger, input, watcher, cleaner, .. } = self;
        Review { ledger, input, watcher, is_cleaned: cleaner.is_some() }
    }

    fn look(&mut self, look: Look) -> Result<()> {
        let (began, is_for_all) =
            (Instant::now(), matches!(self.pace.phase, Phase::Watching | Phase::Once(0)));
        let Some(Listing { mut files, errors }) = self.list(look) else {
            self.pace.doubt();
            return Ok(());
        };
        let is_draft = |file: &mut Found| {
            file.stamp.age() < DRAFT_AGE
                && self.watcher.is_open(file)
                && self.ledger.of(file).is_none()
        };
        let drafts: Vec<_> = files.extract_if(.., is_draft).collect();
        let (verdicts, missing) = self.review().judge(files, look == Look::Scan);
        self.input.files.check()?;
        self.pace.looked(look, began);
        if self.input.files.prefix.is_some() {
            let is_news = |(file, verdict): &(_, _)| {
                !matches!(verdict, Verdict::Read(_)) && !self.problems.has(file)
            };
            self.pace.listed(verdicts.len(), verdicts.iter().any(is_news));
        }

        let root = &self.input.files.root;
        let name =
            |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        if look == Look::Scan {
            let open = verdicts.iter().filter(|(_, verdict)| !matches!(verdict, Verdict::Read(_)));
            let open = open.map(|(file, _)| file.name().into_owned());
            let open: HashSet<_> = open.chain(errors.iter().map(|(path, _)| name(path))).collect();
            self.problems.retain(|name| open.contains(name));
        }
        for (path, reason) in errors {
            let problem = Problem { file: name(&path), state: FileState::Refused, reason };
            self.problems.note(&path, None, problem);
        }
        self.report(missing);
        drafts.iter().for_each(|it| self.revisit(it, DRAFT_AGE.saturating_sub(it.stamp.age())));
        self.waited = take(&mut self.waiting);
        for (file, verdict) in verdicts {
            if is_for_all || self.waited.contains_key(&file.stamp.identity) {
                self.act(verdict, file);
            }
        }
        Ok(())
    }

    /// `None` if a glance will not do.
    fn list(&mut self, look: Look) -> Option<Listing> {
        let (news, mut paths) = (self.watcher.take_news(), take(&mut self.revisits));
        let listing = if look == Look::Scan {
            self.input.files.list_with_neighbours()
        } else {
            paths.extend(news?);
            self.input.files.list_only(&paths)?
        };
        listing.files.iter().for_each(|file| self.ledger.recall(file));
        let review = self.review();
        let will_do = look == Look::Scan || listing.files.iter().all(|it| review.stands_alone(it));
        will_do.then_some(listing)
    }

    fn report(&mut self, Missing { unread, is_in_doubt }: Missing) {
        if is_in_doubt {
            self.pace.doubt();
        }
        for (key, at) in unread {
            let rest = match at.first {
                Some(_) => format!("it was read past line {}", at.lines),
                None => "any record of it was read".into(),
            };
            let reason = format!("it was removed or overwritten before {rest}");
            let path = self.input.files.path_of(&at.name);
            let problem = Problem { file: at.name, state: FileState::Gone, reason };
            self.problems.note_gone(&path, key, problem);
        }
    }

    /// Whether a file had to wait, and has not changed since.
    fn is_stalled(&self, file: &Found) -> bool {
        self.waited.get(&file.stamp.identity) == Some(&file.stamp)
    }

    fn act(&mut self, verdict: Verdict, file: Found) {
        match verdict {
            Verdict::Read(key) => self.hand_over(key, &file),
            _ if self.problems.has(&file) => {}
            Verdict::Held(wait) => self.wait(&file, wait),
            _ if self.is_stalled(&file) && self.watcher.finality(&file) == Finality::Open => {
                self.set_aside(None, file, Trouble::Incomplete)
            }
            Verdict::Unread(key) => self.enqueue(key, file),
            Verdict::Corrected(old) if self.read_corrected => {
                let key = self.ledger.begin(&file);
                self.ledger.retire(old, |other| other == key);
                self.enqueue(key, file);
            }
            Verdict::Corrected(_) => {
                let cause = "it begins like the file that was read under this name, and differs \
                             further on; if it is a corrected copy, `wasmhost rebuild` all sinks \
                             of this source at once, and if it is a new file, set onReplace = 'read'";
                self.set_aside(None, file, Trouble::Refused(cause.into()));
            }
            Verdict::Trouble(trouble) => self.set_aside(None, file, trouble),
        }
    }

    fn enqueue(&mut self, key: Key, file: Found) {
        if self.pace.phase == Phase::Watching && self.ledger[key].first.is_none() {
            self.burst.note_file();
        }
        self.queue.push_back(Due { key, finality: self.watcher.finality(&file), file });
    }

    /// `key` is given if it has met `trouble` while it was being read.
    fn set_aside(&mut self, key: Option<Key>, file: Found, trouble: Trouble) {
        let reason = match trouble {
            Trouble::Refused(reason) => reason,
            Trouble::Changed if file.object.is_some() && self.is_stalled(&file) => {
                UNAVAILABLE.into()
            }
            _ => {
                let wait = self.watcher.advances_in(&file);
                return self.wait(&file, wait);
            }
        };
        let is_begun = key.is_some_and(|key| self.ledger[key].first.is_some());
        let state = if is_begun { FileState::Stuck } else { FileState::Refused };
        let problem = Problem { file: file.name().into(), state, reason };
        self.problems.note(&file.path, Some(file.stamp), problem);
    }

    fn wait(&mut self, file: &Found, wait: Duration) {
        let name = file.path.display();
        match self.pace.phase {
            Phase::Once(2..) if !self.is_stalled(file) => {
                return info!("{name} is still being written, so the rest of it is not read");
            }
            Phase::Watching => {}
            _ if wait > BRIEFLY_QUIET => tell_of_wait(file),
            _ => {}
        }
        self.waiting.insert(file.stamp.identity, file.stamp);
        self.revisit(file, wait);
    }

    fn revisit(&mut self, file: &Found, wait: Duration) {
        self.revisits.insert(file.relative.clone());
        self.pace.come_back_in(wait);
    }

    /// Notes that a file need not be opened again until it changes.
    fn finish(&mut self, key: Key, file: &Found) {
        self.ledger.change(key, |at| at.finished = true);
        self.problems.resolve(key, file);
        self.hand_over(key, file);
    }

    fn hand_over(&mut self, key: Key, file: &Found) {
        if let Some(cleaner) = self.cleaner.as_mut().filter(|_| file.is_selected) {
            cleaner.note(key, file, self.ledger[key].has_lost, self.watcher.quiet);
        }
    }

    /// Opens the next file that can be read, unless the batch has had its share.
    fn open_next(&mut self) -> Option<(Key, Reader)> {
        while self.begun < self.max_files {
            self.input.files.prefetch(self.queue.iter().map(|due| &due.file));
            let Due { key, file, finality } = self.queue.pop_front()?;
            let cursor = self.ledger[key].cursor(&file, &self.input);
            match cursor.and_then(|cursor| self.input.open(&file, cursor, finality)) {
                Ok(reader) => {
                    if self.ledger[key].length() == 0 {
                        self.input.remark_on(&reader, &mut self.told);
                    }
                    self.problems.resolve(key, &file);
                    self.begun += 1;
                    return Some((key, reader));
                }
                // Nothing but blank lines, and nothing more to come.
                Err(Trouble::Incomplete) if finality == Finality::Final => self.finish(key, &file),
                Err(trouble) => self.set_aside(Some(key), file, trouble),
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
            Phase::Once(MAX_SCANS..) => None,
            Phase::Once(1..) if self.waiting.is_empty() && !self.pace.is_in_doubt => None,
            _ => Some(self.pace.next()),
        }
    }
}

/// With `--once` it is simply read until it has ended.
impl Log for FileSource {
    fn mark_end(&mut self) -> Result<()> {
        self.pace.catch_up();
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

    fn expect(&mut self, demand: Demand) {
        self.input.demand.get_or_init(|| demand);
    }

    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        let quiet = if watch.once { BRIEFLY_QUIET } else { QUIET };
        self.problems = Problems::restore(&positions);
        self.ledger = Ledger::restore(positions)?;
        self.watcher = Watcher::start(&self.input.files, quiet, watch);
        self.pace = ScanSchedule::new(watch.once);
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
                Some((look, Duration::ZERO)) if !self.has_input() => self.look(look)?,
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
            let splits = vec![(reader.file.split(), 0)];
            let chunk = match outcome {
                // Its end is noted with its last chunk, after which the job may stop.
                Ok(Some(chunk)) if !reader.is_drained() => {
                    self.current = Some((key, reader));
                    Some(chunk)
                }
                Ok(last) => {
                    self.ledger.change(key, |at| at.advance(reader.cursor()));
                    self.finish(key, &reader.file);
                    last
                }
                Err(trouble) => {
                    self.ledger.change(key, |at| at.advance(reader.cursor()));
                    self.set_aside(Some(key), reader.file, trouble);
                    None
                }
            };
            if let Some(chunk) = chunk {
                return self.input.files.check().map(|()| Some(Taken { chunk, splits }));
            }
        }
        self.input.files.check().map(|()| None)
    }

    fn behind(&self) -> Vec<Split> {
        let open = self.current.iter().map(|(_, reader)| &reader.file);
        let files =
            open.chain(self.queue.iter().map(|due| &due.file)).map(|file| &file.stamp.identity);
        let coming = self.burst.is_on().then(|| Split::of("the files that may follow"));
        files.chain(self.waiting.keys()).map(Split::of).chain(coming).collect()
    }

    fn backlog(&self) -> Option<Backlog> {
        let unread = |Due { key, file, .. }: &Due| match self.input.compression(file) {
            Some(_) => file.stamp.size,
            None => file.stamp.size.saturating_sub(self.ledger[*key].length()),
        };
        let open = self.current.iter().map(|(_, reader)| reader.unread_bytes());
        Some(Backlog::Bytes(open.chain(self.queue.iter().map(unread)).sum()))
    }

    /// A file that gives trouble is reported when its turn comes. An object is not downloaded just
    /// for this, and so holds back the watermark until it is near.
    fn peek(&self, wanted: &dyn Fn(Split) -> bool, visit: Peek) -> Result<()> {
        for Due { key, file, finality } in self.queue.iter().filter(|it| wanted(it.file.split())) {
            self.input.peek(file, &self.ledger[*key], *finality, visit)?;
        }
        self.input.files.check()
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.input.decode_again(records)
    }

    fn replay(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(FileReplay::new(self.input.clone(), self.read_corrected, self.cleans())))
    }

    fn correct(&mut self, positions: BTreeMap<String, String>) -> Result<()> {
        let keys = self.ledger.replace(Ledger::restore(positions)?);
        self.queue.retain(|due| !keys.contains(&due.key));
        self.current.take_if(|(key, _)| keys.contains(key));
        self.pace.doubt();
        Ok(())
    }

    fn progress(&mut self) -> Result<Progress> {
        if let Some((key, reader)) = &self.current {
            self.ledger.change(*key, |at| at.advance(reader.cursor()));
        }
        self.cleaner.iter_mut().for_each(|cleaner| cleaner.choose(&mut self.ledger));
        let positions = [self.ledger.take_changes()?, self.problems.take_changes()?].concat();
        Ok(Progress { positions, refusals: self.problems.take_reports() })
    }

    fn committed(&mut self) {
        self.cleaner.iter_mut().for_each(|cleaner| cleaner.sweep(&mut self.ledger));
    }
}
