//! Reads the files of a source a second time, in the order of the first, and each as far as then.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::UInt32Array;
use tracing::info;
use wasmhost_core::connector::{Chunk, Peek, Replay, Split, Taken, Watch};
use wasmhost_core::{Error, Result, counted};
use wasmhost_formats::{Finality, Trouble};

use super::input::Input;
use super::ledger::{Key, Ledger};
use super::listing::Found;
use super::position::Position;
use super::reader::Reader;
use super::review::{Review, Verdict};
use super::watcher::Watcher;
use crate::selected::Selected;

pub struct FileReplay {
    input: Arc<Input>,
    /// The source takes a corrected copy for a new file.
    reads_corrected: bool,
    is_cleaned: bool,
    /// How far each file will have been read once the queue is empty.
    planned: HashMap<Key, Position>,
    /// The first may have a `reader`.
    queue: VecDeque<Stretch>,
    reader: Option<Reader>,
    /// The files that the source has yet to read on in, and from where.
    later: Vec<(Found, Position)>,
    /// The ends of the corrected copies that it has read, as they are stored.
    corrected: BTreeMap<String, String>,
}

struct Stretch {
    key: Key,
    file: Found,
    from: Position,
    /// Where it ends, in bytes of text or else in the rows of a container.
    end: u64,
}

/// The end of a corrected copy.
const ALL: u64 = u64::MAX;

impl FileReplay {
    pub fn new(input: Arc<Input>, reads_corrected: bool, is_cleaned: bool) -> Self {
        let (planned, queue, later, corrected) = Default::default();
        Self { input, reads_corrected, is_cleaned, planned, queue, reader: None, later, corrected }
    }

    fn offset(&self, bytes: u64, lines: u64) -> u64 {
        if self.input.format.syntax.is_container() { lines } else { bytes }
    }

    /// What is there now, by the keys of its positions.
    fn find(&self, ledger: &mut Ledger) -> Result<BTreeMap<Key, (Found, Verdict)>> {
        let files = self.input.files.list_with_neighbours().files;
        files.iter().for_each(|file| ledger.recall(file));
        let (input, watcher) = (&*self.input, &mut Watcher::default());
        let mut review = Review { ledger, input, watcher, is_cleaned: self.is_cleaned };
        let (verdicts, _) = review.judge(files, false);
        self.input.files.check()?;
        let known = verdicts.into_iter().filter_map(|(file, verdict)| match verdict {
            Verdict::Corrected(_) if self.reads_corrected => None,
            Verdict::Read(key) | Verdict::Unread(key) | Verdict::Corrected(key) => {
                Some((key, (file, verdict)))
            }
            Verdict::Held(_) | Verdict::Trouble(_) => None,
        });
        Ok(known.collect())
    }

    /// The next records of the first stretch, unless it has ended.
    fn read(&mut self) -> Result<Option<Box<dyn Chunk>>, Trouble> {
        let Some(Stretch { key, file, from, end }) = self.queue.front() else { return Ok(None) };
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                self.input.files.prefetch(self.queue.iter().map(|it| &it.file));
                let cursor = from.cursor(file, &self.input)?;
                self.input.open_up_to(file, cursor, Finality::Final, *end)?
            }
        };
        let offset = |it: &Reader| self.offset(it.cursor().taken.length, it.cursor().lines);
        let before = offset(&reader);
        let Some(chunk) = (before < *end).then(|| reader.next_chunk()).transpose()?.flatten()
        else {
            if *end == ALL {
                let mut at = Position::new(file);
                at.advance(reader.cursor());
                at.finished = true;
                self.corrected.extend(serde_json::to_string(&at).map(|at| (key.to_string(), at)));
            }
            return Ok(None);
        };
        let is_too_long = offset(&reader) > *end;
        self.reader = Some(reader);
        if is_too_long {
            let kept = UInt32Array::from_iter_values(0..(end - before) as u32);
            return Ok(Some(Box::new(Selected { chunk, kept })));
        }
        Ok(Some(chunk))
    }
}

impl Replay for FileReplay {
    fn extend(&mut self, positions: BTreeMap<String, String>, _: &Watch) -> Result<Vec<String>> {
        let mut ledger = Ledger::restore(positions)?;
        let mut missing = ledger.begun();
        let found = self.find(&mut ledger)?;
        let present = HashSet::<_>::from_iter(found.keys().chain(self.planned.keys()).copied());
        missing.retain(|(key, _)| !present.contains(key));
        let names = HashSet::<_>::from_iter(found.values().map(|it| it.0.name().into_owned()));
        self.later.clear();
        for (key, (file, verdict)) in found {
            let (until, earlier) = (&ledger[key], self.planned.get(&key).cloned());
            let mut end = self.offset(until.length(), until.lines);
            match verdict {
                Verdict::Corrected(_) if earlier.is_some() => continue,
                Verdict::Corrected(_) => {
                    info!("{} was corrected, and is read as it is now", file.path.display());
                    end = ALL;
                }
                Verdict::Unread(_) => self.later.push((file.clone(), until.clone())),
                _ => {}
            }
            let from = earlier.unwrap_or_default();
            if self.offset(from.length(), from.lines) < end {
                self.corrected.remove(&key.to_string());
                self.queue.push_back(Stretch { key, file, from, end });
                self.planned.insert(key, until.clone());
            }
        }
        let path = |name: &String| {
            let path = self.input.files.path_of(name);
            let note = " as it was read; what has its name now counts as a new file";
            format!("{}{}", path.display(), if names.contains(name) { note } else { "" })
        };
        let named = missing.iter().filter_map(|(_, name)| name.as_ref());
        let mut gone = Vec::from_iter(named.map(path));
        if let others @ 1.. = missing.len() - gone.len() {
            gone.push(format!("{} that it has read", counted(others as u64, "older file")));
        }
        gone.extend(self.is_cleaned.then(|| "the files that `cleanSource` has taken away".into()));
        Ok(gone)
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        loop {
            let outcome = self.read();
            self.input.files.check()?;
            let Some(Stretch { file, .. }) = self.queue.front() else { return Ok(None) };
            let cause = match outcome {
                Ok(Some(chunk)) => {
                    return Ok(Some(Taken { chunk, splits: vec![(file.split(), 0)] }));
                }
                Ok(None) => {
                    self.queue.pop_front();
                    continue;
                }
                Err(Trouble::Refused(cause)) => cause,
                Err(Trouble::Changed | Trouble::Incomplete) => "it is being changed".into(),
            };
            return Err(Error::Failed(format!(
                "cannot read {} again: {cause}",
                file.path.display()
            )));
        }
    }

    fn corrections(&self) -> BTreeMap<String, String> {
        self.corrected.clone()
    }

    fn behind(&self) -> Vec<Split> {
        let files = self.queue.iter().map(|it| &it.file).chain(self.later.iter().map(|it| &it.0));
        files.map(Found::split).collect()
    }

    fn peek(&self, wanted: &dyn Fn(Split) -> bool, visit: Peek) -> Result<()> {
        let queued = self.queue.iter().map(|it| (&it.file, &it.from));
        for (file, at) in queued.chain(self.later.iter().map(|(file, at)| (file, at))) {
            if wanted(file.split()) {
                self.input.peek(file, at, Finality::Open, visit)?;
            }
        }
        self.input.files.check()
    }
}
