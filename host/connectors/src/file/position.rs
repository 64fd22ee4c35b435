//! How far one file has been read, and whether another holds the same.

use std::io::Read;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use wasmhost_core::checksum::Checksum;
use wasmhost_formats::{Cursor, Finality, TAIL_BYTES, Trouble};

use super::content::each_part;
use super::digest::{Clues, Digest};
use super::input::Input;
use super::listing::Found;
use super::stamp::{Identity, Stamp};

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
    pub taken: Checksum,
    pub first: Option<u32>,
    /// Empty if it was recalled from a digest.
    tail: Checksum,
    pub lines: u64,
    pub has_lost: bool,
    /// `cleanSource` may have taken its file away. Format 1 does not say, so there it may have.
    #[serde(default = "in_doubt")]
    pub may_be_cleaned: bool,
    pub missing_since_ns: Option<u64>,
    /// The corrected copy that was last compared with it, so as not to read that through again.
    #[serde(skip)]
    pub corrected_by: Option<Stamp>,
    /// Set while its file is still gone, when it may know only one of its name and its identity.
    #[serde(skip)]
    pub recalled_from: Option<Clues>,
}

fn in_doubt() -> bool {
    true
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

impl Position {
    /// The beginning of a file.
    pub fn new(file: &Found) -> Self {
        Self { name: file.name().into(), stamp: file.stamp, ..Self::default() }
    }

    /// `is_replaced` says that another file has its name now.
    pub fn digest(self, is_replaced: bool) -> Digest {
        let clues = self.recalled_from.unwrap_or(Clues::new(&self.name, self.stamp.identity));
        let Self { stamp, encoding, taken, first, lines, has_lost, may_be_cleaned, .. } = self;
        let (modified, encoding) = (stamp.modified_ns, encoding.map(Into::into));
        let extent =
            (modified, taken.length, taken.crc, first, lines, [has_lost, may_be_cleaned], encoding);
        Digest(if is_replaced { clues.nameless() } else { clues }, extent)
    }

    /// That of a file which is gone, under the name and the identity that it is known to have had.
    pub fn recalled(Digest(clues, extent): Digest, name: String, identity: Identity) -> Self {
        let (modified, length, crc, first, lines, [has_lost, may_be_cleaned], encoding) = extent;
        Self {
            name,
            stamp: Stamp::recalled(identity, modified),
            finished: true,
            encoding: encoding.map(Into::into),
            taken: Checksum { length, crc },
            first,
            lines,
            has_lost,
            may_be_cleaned,
            missing_since_ns: Some(0),
            recalled_from: Some(clues),
            ..Self::default()
        }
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
        let length = taken.length.min(TAIL_BYTES as u64);
        input
            .content(file, encoding, taken.length - length)?
            .take(length)
            .read_to_end(&mut tail)?;
        if self.tail.length > 0 && Checksum::default().and(&tail) != self.tail {
            return Err(match file.is_unchanged() {
                true => Trouble::Refused("what was read of it has been overwritten".into()),
                false => Trouble::Changed,
            });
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
        mut finality: impl FnMut() -> Finality,
    ) -> Result<Likeness, Trouble> {
        if file.stamp == self.stamp {
            return Ok(Likeness::Same);
        }
        if self.corrected_by == Some(file.stamp) {
            return Ok(Likeness::Corrected);
        }
        let has_grown = file.stamp.identity == self.stamp.identity
            && file.stamp.size > self.stamp.size
            && self.tail.length > 0;
        let expected =
            if has_grown && self.taken.length > CHECKED_BYTES { self.tail } else { self.taken };
        let (start, mut found) =
            (self.taken.length.saturating_sub(expected.length), Checksum::default());
        input
            .content(file, self.encoding(), start)
            .and_then(|it| each_part(it.take(expected.length), |bytes| found = found.and(bytes)))
            .map_err(|cause| Trouble::from(cause).if_settled(finality() >= Finality::Settled))?;
        if found == expected {
            // A file that was one record cannot go on.
            let is_longer = input.format.syntax.is_whole()
                && self.first.is_some()
                && input.content(file, self.encoding(), self.length())?.read(&mut [0])? > 0;
            return Ok(if is_longer { Likeness::Corrected } else { Likeness::Same });
        }
        let finality = finality();
        match (self.first, input.first_record(file, finality)) {
            (Some(old), Some(new)) if old != new => Ok(Likeness::Other),
            (None, _) if found.length == expected.length => Ok(Likeness::Other),
            // It may be on its way to being the same again.
            _ if finality == Finality::Open => Err(Trouble::Incomplete),
            (Some(_), Some(_)) => Ok(Likeness::Corrected),
            // One that does not open says nothing, and the next copy may be the same again.
            (Some(_), None) => match input.skim(file, finality, |cursor| cursor.first.is_some()) {
                Err(Trouble::Incomplete) if finality == Finality::Final => Ok(Likeness::Other),
                Err(trouble) => Err(trouble),
                _ => Ok(Likeness::Other),
            },
            (None, _) => Ok(Likeness::Other),
        }
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes())
    }
}
