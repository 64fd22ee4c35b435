//! Remembers how far each file has been read, and knows a file again when it has changed.
//!
//! A name proves nothing, since files are renamed and names are reused. So a position is looked
//! for first by a file's identity, then by its name, and holds only if the content that was read
//! is still there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::time::{Duration, SystemTime};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use wasmhost_engine::Result;
use wasmhost_engine::checkpoint::from_json;

use super::input::{Input, Trouble};
use super::listing::{Found, Stamp, nanoseconds};
use crate::Place;
use crate::format::{Checksum, Cursor};

const FORGOTTEN_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// Of a file that has grown in place and is longer than this, only the last that was read is
/// checked.
const CHECKED_BYTES: u64 = 4 << 20;

/// What the checkpoint holds for one file. Offsets count bytes of its text as UTF-8.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Position {
    name: String,
    /// The file as it was when it was last found to begin with what has been read.
    stamp: Stamp,
    /// All of it, as it was then, has been read.
    finished: bool,
    /// A file is read to its end as it was begun, or the offsets would point elsewhere.
    encoding: Option<String>,
    taken: Checksum,
    first: Option<u32>,
    tail: Checksum,
    lines: u64,
    missing_since_ns: Option<u64>,
    /// The corrected copy that was last compared with it, so as not to read that through again.
    #[serde(skip)]
    corrected_by: Option<Stamp>,
}

/// A stored position for people, if it is a file's.
pub fn describe(stored: &str) -> Option<Place> {
    let Position { name, lines, taken, finished, .. } = serde_json::from_str(stored).ok()?;
    Some(Place::File { file: name, lines, bytes: taken.length, finished })
}

/// A number for a file, which stays the same through renames.
pub type Key = u64;

#[derive(Default)]
pub struct Ledger {
    positions: BTreeMap<Key, Position>,
    changed: BTreeSet<Key>,
}

/// What is to be done about a file.
pub enum Verdict {
    /// Read it from its position on.
    Unread(Key),
    /// It begins like a file that was read and goes on otherwise.
    Corrected(Key),
    Trouble(Trouble),
}

/// How a file compares with what was read of another, or of itself before.
enum Likeness {
    Same,
    Corrected,
    Other,
}

impl Ledger {
    pub fn restore(stored: BTreeMap<String, String>) -> Result<Self> {
        let positions =
            stored.iter().map(|(key, position)| Ok((from_json(key)?, from_json(position)?)));
        Ok(Self { positions: positions.collect::<Result<_>>()?, changed: BTreeSet::new() })
    }

    /// The positions to store since the last call. `None` is for one to forget.
    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let changes = std::mem::take(&mut self.changed).into_iter().map(|key| {
            Ok((key.to_string(), self.positions.get(&key).map(serde_json::to_string).transpose()?))
        });
        changes.collect()
    }

    /// Matches the files that are there now with the positions, and gives those that need more.
    pub fn review(
        &mut self,
        mut files: Vec<Found>,
        input: &Input,
        mut is_settled: impl FnMut(&Found) -> bool,
    ) -> Vec<(Found, Verdict)> {
        // An empty file is not judged: it is about to be written. Nor is a second link to a file.
        let mut seen = HashSet::new();
        files.retain(|file| file.stamp.size > 0 && seen.insert((file.device, file.stamp.identity)));

        let by_identity: HashMap<_, _> =
            self.positions.iter().map(|(key, at)| (at.stamp.identity, *key)).collect();
        let by_both: HashMap<_, _> = self
            .positions
            .iter()
            .map(|(key, at)| ((at.stamp.identity, at.name.clone()), *key))
            .collect();
        let mut owners = Vec::new();
        for file in &files {
            let unmoved = by_both.get(&(file.stamp.identity, name_of(file)));
            let key = unmoved
                .or(by_identity.get(&file.stamp.identity))
                .filter(|key| self.positions.contains_key(key));
            let mut owner = key.map(|key| self.owner(*key, file, input, &mut is_settled));
            // Under another name it may be another file's position still: some file systems deal
            // their inodes anew when they are mounted.
            let overwritten = owner.take_if(|owner| matches!(owner.likeness, Ok(Likeness::Other)));
            overwritten.and(unmoved).into_iter().for_each(|key| self.forget(*key));
            owners.push(owner);
        }

        let mut present: HashSet<Key> = owners.iter().flatten().map(|owner| owner.key).collect();
        let absent = self.positions.iter().filter(|(key, _)| !present.contains(key));
        let by_name: HashMap<_, _> = absent.map(|(key, at)| (at.name.clone(), *key)).collect();
        let mut verdicts = Vec::new();
        for (file, owner) in files.into_iter().zip(owners) {
            let namesake = || {
                let key = *by_name.get(&name_of(&file)).filter(|key| !present.contains(key))?;
                Some(self.owner(key, &file, input, &mut is_settled))
            };
            let verdict = match owner.or_else(namesake) {
                None | Some(Owner { likeness: Ok(Likeness::Other), .. }) => {
                    Some(Verdict::Unread(self.begin(&file, None)))
                }
                Some(Owner { key, likeness }) => {
                    present.insert(key);
                    match likeness {
                        Ok(Likeness::Same) => {
                            self.follow(key, &file).then_some(Verdict::Unread(key))
                        }
                        Ok(_) => {
                            self.positions
                                .entry(key)
                                .and_modify(|at| at.corrected_by = Some(file.stamp));
                            Some(Verdict::Corrected(key))
                        }
                        Err(trouble) => Some(Verdict::Trouble(trouble)),
                    }
                }
            };
            if let Some(Verdict::Unread(key)) = verdict {
                present.insert(key);
            }
            verdicts.extend(verdict.map(|verdict| (file, verdict)));
        }
        self.age(&present);
        verdicts
    }

    fn owner(
        &self,
        key: Key,
        file: &Found,
        input: &Input,
        is_settled: &mut impl FnMut(&Found) -> bool,
    ) -> Owner {
        Owner { key, likeness: self.positions[&key].compare(file, input, is_settled) }
    }

    /// Whether some of this very file has been read, under any name.
    pub fn knows(&self, file: &Found) -> bool {
        self.positions.values().any(|at| at.stamp.identity == file.stamp.identity)
    }

    /// Puts a file at its beginning, under a new key or in place of an old one.
    pub fn begin(&mut self, file: &Found, replacing: Option<Key>) -> Key {
        let next = || {
            self.positions.keys().next_back().max(self.changed.last()).map_or(0, |last| last + 1)
        };
        let key = replacing.unwrap_or_else(next);
        let (taken, tail) = Default::default();
        let (name, stamp) = (name_of(file), file.stamp);
        let position = Position {
            name,
            stamp,
            finished: false,
            encoding: None,
            taken,
            first: None,
            tail,
            lines: 0,
            missing_since_ns: None,
            corrected_by: None,
        };
        self.positions.insert(key, position);
        self.changed.insert(key);
        key
    }

    /// Where to read on from.
    pub fn cursor(&self, key: Key, file: &Found, input: &Input) -> Result<Cursor, Trouble> {
        let at @ &Position { taken, first, lines, .. } = &self.positions[&key];
        if taken.length == 0 {
            return Ok(input.beginning());
        }
        let (encoding, mut tail) = (at.encoding(), Vec::new());
        Input::text(file, encoding, taken.length.saturating_sub(at.tail.length))?
            .take(at.tail.length)
            .read_to_end(&mut tail)?;
        if Checksum::default().and(&tail) != at.tail {
            return Err(Trouble::Refused("what was read of it has been overwritten".into()));
        }
        Ok(Cursor { encoding, taken, first, tail, lines })
    }

    pub fn advance(&mut self, key: Key, cursor: &Cursor) {
        self.change(key, |at| {
            (at.taken, at.first, at.lines) = (cursor.taken, cursor.first, cursor.lines);
            at.tail = Checksum::default().and(&cursor.tail);
            at.encoding = cursor.encoding.map(|encoding| encoding.name().into());
        });
    }

    /// Notes that a file need not be opened again until it changes.
    pub fn finish(&mut self, key: Key) {
        self.change(key, |at| at.finished = true);
    }

    fn change(&mut self, key: Key, change: impl FnOnce(&mut Position)) {
        self.positions.entry(key).and_modify(change);
        self.changed.insert(key);
    }

    /// Notes what a known file is called now and how it stands. Says whether any of it is unread.
    fn follow(&mut self, key: Key, file: &Found) -> bool {
        let (Some(at), name) = (self.positions.get_mut(&key), name_of(file)) else { return false };
        if at.stamp != file.stamp || at.name != name || at.missing_since_ns.is_some() {
            at.finished &= at.stamp == file.stamp;
            (at.stamp, at.name, at.missing_since_ns) = (file.stamp, name, None);
            self.changed.insert(key);
        }
        !at.finished
    }

    /// Forgets files that have been gone for long, or whose name another has had for two scans.
    /// One scan is not enough: it may have raced with the rename that moved the file aside.
    fn age(&mut self, present: &HashSet<Key>) {
        let now = nanoseconds(SystemTime::now());
        let (here, gone): (Vec<_>, Vec<_>) =
            self.positions.iter_mut().partition(|(key, _)| present.contains(key));
        let names: HashSet<&str> = here.iter().map(|(_, at)| at.name.as_str()).collect();
        let mut forgotten = Vec::new();
        for (key, at) in gone {
            match at.missing_since_ns {
                None => {
                    at.missing_since_ns = Some(now);
                    self.changed.insert(*key);
                }
                Some(since)
                    if names.contains(at.name.as_str())
                        || Duration::from_nanos(now.saturating_sub(since)) > FORGOTTEN_AFTER =>
                {
                    forgotten.push(*key);
                }
                Some(_) => {}
            }
        }
        forgotten.into_iter().for_each(|key| self.forget(key));
    }

    fn forget(&mut self, key: Key) {
        self.positions.remove(&key);
        self.changed.insert(key);
    }
}

/// The position that a file may be the heir to, and how the two compare.
struct Owner {
    key: Key,
    likeness: Result<Likeness, Trouble>,
}

impl Position {
    fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes())
    }

    fn compare(
        &self,
        file: &Found,
        input: &Input,
        is_settled: &mut impl FnMut(&Found) -> bool,
    ) -> Result<Likeness, Trouble> {
        if file.stamp == self.stamp {
            return Ok(Likeness::Same);
        }
        if self.corrected_by == Some(file.stamp) {
            return Ok(Likeness::Corrected);
        }
        let has_grown =
            file.stamp.identity == self.stamp.identity && file.stamp.size > self.stamp.size;
        let expected =
            if has_grown && self.taken.length > CHECKED_BYTES { self.tail } else { self.taken };
        let text =
            Input::text(file, self.encoding(), self.taken.length.saturating_sub(expected.length))?;
        let found = checksum(text.take(expected.length))?;
        if found == expected {
            return Ok(Likeness::Same);
        }
        let settled = is_settled(file);
        let first = input.first_record(file, input.beginning(), settled);
        match (self.first, first) {
            (Some(old), Some(new)) if old != new => Ok(Likeness::Other),
            (None, _) if found.length == expected.length => Ok(Likeness::Other),
            // It may be on its way to being the same again.
            _ if !settled => Err(Trouble::Incomplete),
            (Some(_), Some(_)) => Ok(Likeness::Corrected),
            _ => Ok(Likeness::Other),
        }
    }
}

fn name_of(file: &Found) -> String {
    file.relative.to_string_lossy().into_owned()
}

fn checksum(text: impl Read) -> io::Result<Checksum> {
    let (mut text, mut sum) = (BufReader::with_capacity(64 << 10, text), Checksum::default());
    while let bytes @ [_, ..] = text.fill_buf()? {
        sum = sum.and(bytes);
        let length = bytes.len();
        text.consume(length);
    }
    Ok(sum)
}
