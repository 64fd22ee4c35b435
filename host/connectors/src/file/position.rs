//! How far one file has been read, and whether another holds the same.

use std::io::Read;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::content::each_part;
use super::input::Input;
use super::listing::{Found, Stamp};
use crate::Place;
use crate::format::{Checksum, Cursor, Trouble};

/// Of a file that has grown in place and is longer than this, only the last that was read is
/// checked.
const CHECKED_BYTES: u64 = 4 << 20;

/// What the checkpoint holds for one file: its [`Cursor`], and what it was known as.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub name: String,
    /// The file as it was when it was last found to begin with what has been read.
    pub stamp: Stamp,
    /// All of it, as it was then, has been read.
    pub finished: bool,
    /// A file is read to its end as it was begun, or the offsets would point elsewhere.
    encoding: Option<String>,
    taken: Checksum,
    pub first: Option<u32>,
    tail: Checksum,
    lines: u64,
    pub has_lost: bool,
    pub missing_since_ns: Option<u64>,
    /// The corrected copy that was last compared with it, so as not to read that through again.
    #[serde(skip)]
    pub corrected_by: Option<Stamp>,
}

/// How a file compares with what was read of another, or of itself before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Likeness {
    /// It begins with all of that.
    Same,
    /// It has the same first record, and goes on otherwise.
    Corrected,
    Other,
}

/// A stored position for people, if it is a file's.
pub fn describe(stored: &str) -> Option<Place> {
    let Position { name, lines, taken, finished, .. } = serde_json::from_str(stored).ok()?;
    Some(Place::File { file: name, lines, bytes: taken.length, finished })
}

impl Position {
    /// The beginning of a file.
    pub fn new(file: &Found) -> Self {
        Self { name: file.name().into(), stamp: file.stamp, ..Self::default() }
    }

    /// How many bytes have been read.
    pub fn length(&self) -> u64 {
        self.taken.length
    }

    /// Where to read on from.
    pub fn cursor(&self, file: &Found, input: &Input) -> Result<Cursor, Trouble> {
        let &Self { taken, first, lines, has_lost, .. } = self;
        if taken.length == 0 {
            return Ok(input.beginning());
        }
        let (encoding, mut tail) = (self.encoding(), Vec::new());
        let content =
            input.content(file, encoding, taken.length.saturating_sub(self.tail.length))?;
        content.take(self.tail.length).read_to_end(&mut tail)?;
        if Checksum::default().and(&tail) != self.tail {
            return Err(Trouble::Refused("what was read of it has been overwritten".into()));
        }
        Ok(Cursor { encoding, taken, first, tail, lines, has_lost })
    }

    pub fn advance(&mut self, cursor: &Cursor) {
        (self.taken, self.first, self.lines) = (cursor.taken, cursor.first, cursor.lines);
        self.tail = Checksum::default().and(&cursor.tail);
        self.encoding = cursor.encoding.map(|encoding| encoding.name().into());
        self.has_lost |= cursor.has_lost;
    }

    pub fn compare(
        &self,
        file: &Found,
        input: &Input,
        mut is_settled: impl FnMut() -> bool,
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
        let (start, mut found) =
            (self.taken.length.saturating_sub(expected.length), Checksum::default());
        input
            .content(file, self.encoding(), start)
            .and_then(|it| each_part(it.take(expected.length), |bytes| found = found.and(bytes)))
            .map_err(|cause| Trouble::from(cause).if_settled(is_settled()))?;
        if found == expected {
            return Ok(Likeness::Same);
        }
        let settled = is_settled();
        match (self.first, input.first_record(file, settled)) {
            (Some(old), Some(new)) if old != new => Ok(Likeness::Other),
            (None, _) if found.length == expected.length => Ok(Likeness::Other),
            // It may be on its way to being the same again.
            _ if !settled => Err(Trouble::Incomplete),
            (Some(_), Some(_)) => Ok(Likeness::Corrected),
            // One that does not open says nothing, and the next copy may be the same again.
            (Some(_), None) => match input.open(file, input.beginning(), settled) {
                Err(Trouble::Refused(cause)) => Err(Trouble::Refused(cause)),
                _ => Ok(Likeness::Other),
            },
            (None, _) => Ok(Likeness::Other),
        }
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes())
    }
}
