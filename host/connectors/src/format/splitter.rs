//! Cuts a stream that may still be growing into blocks of whole records.

use std::io::{self, Read};

use crc32fast::Hasher;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::framing::{Brackets, Framing, count_lines};

/// Small enough for a block and the columns made of it to stay in a core's cache.
const BLOCK_BYTES: usize = 256 << 10;
/// Tiny records would otherwise make a block of far more rows than bytes suggest.
const BLOCK_LINES: usize = 16_384;
const TAIL_BYTES: usize = 1024;

/// The length and CRC-32 of some bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub length: u64,
    pub crc: u32,
}

impl Checksum {
    /// The checksum of the same bytes with `more` after them.
    pub fn and(self, more: &[u8]) -> Self {
        let mut hasher = Hasher::new_with_initial(self.crc);
        hasher.update(more);
        Self { length: self.length + more.len() as u64, crc: hasher.finalize() }
    }
}

/// How much of a stream has been taken, with enough about it to know it again.
#[derive(Debug, Clone, Default)]
pub struct Cursor {
    /// What the stream was decoded from. Its lengths count the bytes that this gave.
    pub encoding: Option<&'static Encoding>,
    pub taken: Checksum,
    /// A checksum of the first record that does not depend on its quotes, padding or separators.
    pub first: Option<u32>,
    /// The last bytes that were taken.
    pub tail: Vec<u8>,
    /// Lines, or the rows of Parquet.
    pub lines: u64,
    /// Some record was rejected, and not all of it was kept.
    pub has_lost: bool,
}

impl Cursor {
    /// Moves on over `bytes`, without counting their lines.
    pub fn pass(&mut self, bytes: &[u8]) {
        self.taken = self.taken.and(bytes);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}

/// Whole records.
#[derive(Debug)]
pub struct Block {
    pub bytes: Vec<u8>,
    /// The line that it begins on, from 1.
    pub line: u64,
    /// Set if it is the rest of a line whose beginning, given here, was taken as a record.
    pub rest_of: Option<String>,
}

#[derive(Debug)]
pub enum Cut {
    Block(Block),
    /// All that there is has been taken.
    Drained,
    /// What is left may be only the beginning of a record.
    Unended,
    /// What is left cannot be cut, for this reason.
    Stuck(String),
}

pub struct Splitter<R> {
    pub input: R,
    pub cursor: Cursor,
    framing: Framing,
    most_record_bytes: usize,
    buffer: Vec<u8>,
    /// The line under way is too long, and has been rejected already.
    skipping: bool,
    oversized: Option<Oversized>,
}

/// A JSON value that is too long, and whose end is being sought. Until that is found none of it
/// counts as taken, since a later run could not tell how deep within it the cursor was.
struct Oversized {
    beginning: Block,
    brackets: Brackets,
    passed: Cursor,
}

impl<R: Read> Splitter<R> {
    /// `input` gives what follows `cursor`. It reads as ended whenever it has no more for now.
    pub fn new(input: R, cursor: Cursor, framing: Framing, most_record_bytes: usize) -> Self {
        Self {
            input,
            cursor,
            framing,
            most_record_bytes,
            buffer: Vec::new(),
            skipping: false,
            oversized: None,
        }
    }

    /// Takes what is left of the stream's first `length` bytes, which are no records.
    pub fn pass_header(&mut self, length: usize) -> io::Result<()> {
        self.fill((length as u64).saturating_sub(self.cursor.taken.length) as usize)?;
        self.take(self.buffer.len());
        Ok(())
    }

    /// The next block. If the input is `settled`, its end is also the end of a record.
    pub fn cut(&mut self, settled: bool) -> io::Result<Cut> {
        let mut wanted = BLOCK_BYTES.saturating_sub(self.buffer.len());
        loop {
            let at_end = self.fill(wanted)? < wanted;
            let is_all = at_end && settled;
            let cut = self.finish_line(is_all).or_else(|| self.records(is_all));
            if let Some(cut) = cut.or_else(|| self.finish_oversized(is_all)) {
                return Ok(cut);
            }
            if at_end {
                return Ok(if self.is_at_rest() { Cut::Drained } else { Cut::Unended });
            }
            // Doubling keeps the search for the end of a long record linear.
            wanted = BLOCK_BYTES.max(self.buffer.len());
        }
    }

    fn fill(&mut self, wanted: usize) -> io::Result<usize> {
        self.buffer.reserve(wanted);
        (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer)
    }

    /// Whether nothing is left, and nothing is missing either, as an array's closing bracket may
    /// be.
    fn is_at_rest(&self) -> bool {
        self.buffer.is_empty()
            && self.oversized.is_none()
            && self.framing != (Framing::JsonValues { in_array: true })
    }

    fn is_within_line(&self) -> bool {
        self.framing.is_by_line() && !matches!(self.cursor.tail.last(), None | Some(b'\n' | b'\r'))
    }

    /// Deals with what remains of a line of which some has been taken.
    fn finish_line(&mut self, is_all: bool) -> Option<Cut> {
        if self.cursor.tail.ends_with(b"\r") && self.buffer.starts_with(b"\n") {
            self.take(1);
            self.cursor.lines -= 1;
        }
        if !self.is_within_line() {
            return None;
        }
        let (end, length) = match Framing::Lines.first(&self.buffer) {
            Some((rest, length)) => (rest.end, length),
            None if is_all || self.skipping || self.buffer.len() > self.most_record_bytes => {
                (self.buffer.len(), self.buffer.len())
            }
            None => return None,
        };
        let begun =
            self.cursor.tail.rsplit(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let (rest_of, line) =
            (Some(String::from_utf8_lossy(begun).into_owned()), self.cursor.lines + 1);
        let mut bytes = self.take(length);
        bytes.truncate(end);
        let is_news = !self.skipping && !bytes.is_empty();
        self.skipping = self.is_within_line() && (self.skipping || end > self.most_record_bytes);
        is_news.then_some(Cut::Block(Block { bytes, line, rest_of }))
    }

    /// Passes over more of a value that is too long. Its beginning stands for it, to be rejected.
    fn finish_oversized(&mut self, is_all: bool) -> Option<Cut> {
        let Oversized { beginning, brackets, passed } = self.oversized.as_mut()?;
        let end = brackets.close(&self.buffer);
        let part = self.buffer.drain(..end.unwrap_or(self.buffer.len()));
        passed.pass(part.as_slice());
        passed.lines += count_lines(part.as_slice());
        if end.is_none() {
            return is_all.then(|| cut_short(beginning.line));
        }
        let Oversized { beginning, passed, .. } = self.oversized.take()?;
        self.cursor = passed;
        Some(Cut::Block(beginning))
    }

    fn records(&mut self, is_all: bool) -> Option<Cut> {
        if self.is_at_rest() || self.is_within_line() || self.oversized.is_some() {
            return None;
        }
        let (line, too_long) = (self.cursor.lines + 1, self.buffer.len() > self.most_record_bytes);
        let length = match (self.whole(), self.framing) {
            (0, _) if !is_all && !too_long => return None,
            (0, Framing::JsonValues { in_array }) => return self.end_of_json(in_array, too_long),
            (0, framing)
                if framing.is_within_quotes(&self.buffer)
                    && (!too_long || count_lines(&self.buffer) > 0) =>
            {
                let within = if too_long { " within maxRecordBytes" } else { "" };
                return Some(Cut::Stuck(format!(
                    "the quote opened on line {line} is not closed{within}"
                )));
            }
            (0, _) => {
                self.skipping = too_long;
                self.buffer.len()
            }
            (whole, _) => whole,
        };
        if self.cursor.first.is_none()
            && let Some(record) = self.framing.records(&self.buffer[..length]).next()
        {
            let text = self.buffer[record].iter().take(self.most_record_bytes);
            let text: Vec<u8> =
                text.filter(|byte| !b"\" \t\r\n,;|".contains(byte)).copied().collect();
            self.cursor.first = Some(crc32fast::hash(&text));
        }
        Some(Cut::Block(Block { bytes: self.take(length), line, rest_of: None }))
    }

    /// How many bytes of the buffer make the next block of whole records.
    fn whole(&self) -> usize {
        let ends = || memchr::memchr_iter(b'\n', &self.buffer);
        let cap = (ends().count() > BLOCK_LINES).then(|| ends().nth(BLOCK_LINES)).flatten();
        let capped =
            cap.map(|end| self.framing.whole(&self.buffer[..=end])).filter(|length| *length > 0);
        capped.unwrap_or_else(|| self.framing.whole(&self.buffer))
    }

    /// An array's closing bracket is never taken, so a file can grow by items written over it.
    fn end_of_json(&mut self, in_array: bool, too_long: bool) -> Option<Cut> {
        let rest = self.buffer.trim_ascii();
        let line = self.cursor.lines + 1;
        Some(match rest.strip_prefix(b",").unwrap_or(rest).trim_ascii() {
            b"]" if in_array => Cut::Drained,
            b"" if !in_array => Cut::Drained,
            [b']', ..] => {
                Cut::Stuck(format!("there is more after the JSON array, past line {line}"))
            }
            [b'{' | b'[', ..] if too_long => {
                let beginning = Block { bytes: self.buffer.clone(), line, rest_of: None };
                let (brackets, passed) = (Brackets::default(), self.cursor.clone());
                self.oversized = Some(Oversized { beginning, brackets, passed });
                return None;
            }
            _ if too_long => Cut::Stuck(format!(
                "the JSON value after line {line} does not end within maxRecordBytes"
            )),
            _ => cut_short(line),
        })
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        self.cursor.pass(&bytes);
        self.cursor.lines += count_lines(&bytes);
        bytes
    }
}

fn cut_short(line: u64) -> Cut {
    Cut::Stuck(format!("the JSON is cut short after line {line}"))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each record with its line, from input that arrives in these pieces.
    fn records(framing: Framing, pieces: &[&[u8]]) -> Vec<(u64, Vec<u8>)> {
        let (mut splitter, mut found) =
            (Splitter::new(VecDeque::new(), Cursor::default(), framing, 1000), Vec::new());
        for (index, piece) in pieces.iter().enumerate() {
            splitter.input.extend(*piece);
            while let Cut::Block(Block { bytes, line, .. }) =
                splitter.cut(index + 1 == pieces.len()).unwrap()
            {
                let records = framing.records(&bytes);
                found.extend(
                    records.map(|at| (line + count_lines(&bytes[..at.start]), bytes[at].to_vec())),
                );
            }
        }
        found
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn records_do_not_depend_on_how_the_bytes_arrive(text in "[ab,\"\r\n]{1,60}", size in 1..8_usize, csv: bool) {
            let framing = if csv { Framing::Csv(Default::default()) } else { Framing::Lines };
            let pieces: Vec<&[u8]> = text.as_bytes().chunks(size).collect();
            prop_assert_eq!(records(framing, &pieces), records(framing, &[text.as_bytes()]));
        }
    }
}
