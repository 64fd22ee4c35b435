//! Cuts a stream that may still be growing into blocks of whole records.

mod separated;

use std::io::{self, Read};
use std::ops::Range;

use crate::cursor::Cursor;
use crate::framing::brackets::{Brackets, all_values, start_of_value};
use crate::framing::{BlockSize, Framing, Whole, count_lines};
use crate::separator::Separator;

/// Small enough for a block and the columns made of it to stay in a core's cache. Tiny records
/// would make a block of far more rows than its bytes suggest.
pub const USUAL_BLOCK: BlockSize = BlockSize { bytes: 256 << 10, records: 16_384 };

/// It takes a search through all that follows to know that a JSON value has no end.
const MAX_BROKEN_VALUES: usize = 100;

/// Whole records.
#[derive(Debug)]
pub struct Block {
    pub bytes: Vec<u8>,
    /// Where each lies, unless they are its lines.
    pub records: Option<Vec<Range<usize>>>,
    /// The line that it begins on, from 1.
    pub line: u64,
    /// Set if it is the rest of a line whose beginning, given here, was taken as a record.
    pub rest_of: Option<String>,
}

/// What a [`Splitter`] has found next.
#[derive(Debug)]
pub enum Cut {
    /// Some whole records.
    Block(Block),
    /// All that there is has been taken.
    Drained,
    /// What is left may be only the beginning of a record.
    Unended,
    /// What is left cannot be cut, for this reason.
    Stuck(String),
}

/// How a stream is to be cut.
#[derive(Debug, Clone, Copy)]
pub struct Cutting {
    pub framing: Framing,
    /// What ends a record, if the framing does not.
    pub separator: Option<Separator>,
    pub block: BlockSize,
    pub max_record_bytes: usize,
}

/// Cuts a stream into blocks of whole records.
pub struct Splitter<R> {
    /// The stream.
    pub input: R,
    /// How much of the stream has been given out in blocks.
    pub cursor: Cursor,
    cutting: Cutting,
    /// What has been read. The first `spent` bytes have been taken too.
    buffer: Vec<u8>,
    spent: usize,
    /// The input had no more when it was last read.
    is_at_end: bool,
    /// The line under way is too long, and has been rejected already.
    skipping: bool,
    oversized: Option<Oversized>,
    /// How many JSON values were found to have no end.
    broken_values: usize,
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
    pub fn new(input: R, cursor: Cursor, cutting: Cutting) -> Self {
        Self {
            input,
            cursor,
            cutting,
            buffer: Vec::new(),
            spent: 0,
            is_at_end: false,
            skipping: false,
            oversized: None,
            broken_values: 0,
        }
    }

    /// Takes what is left of the stream's first `length` bytes, which are no records.
    pub fn pass_header(&mut self, length: usize) -> io::Result<()> {
        self.fill((length as u64).saturating_sub(self.cursor.taken.length) as usize)?;
        self.take(self.rest().len());
        Ok(())
    }

    /// The next block. If the input `is_final`, its end is also the end of a record.
    pub fn cut(&mut self, is_final: bool) -> io::Result<Cut> {
        let (usual, held) = (USUAL_BLOCK.bytes.max(self.cutting.block.bytes), self.rest().len());
        let mut wanted = if held < self.cutting.block.bytes { usual - held } else { 0 };
        loop {
            self.fill(wanted)?;
            let is_all = self.is_at_end && is_final;
            let cut = match self.cutting.separator {
                Some(Separator::End) => self.whole(is_all),
                Some(Separator::Given(line_sep)) => self.separated(line_sep.bytes(), is_all),
                None => self.finish_line(is_all).or_else(|| self.records(is_all)),
            };
            if let Some(cut) = cut.or_else(|| self.finish_oversized(is_all)) {
                return Ok(cut);
            }
            if self.is_at_end {
                return Ok(if self.is_drained() { Cut::Drained } else { Cut::Unended });
            }
            // Doubling keeps the search for the end of a long record linear.
            wanted = usual.max(self.rest().len());
        }
    }

    /// Whether no record is left, and nothing is missing either, as an array's closing bracket may
    /// be. That bracket is never taken, so a file can grow by items written over it.
    pub fn is_drained(&self) -> bool {
        let rest = self.rest();
        let is_empty = match self.cutting.framing {
            Framing::JsonValues { in_array } => {
                let last = rest.iter().rfind(|byte| b"[]".contains(byte));
                start_of_value(rest).is_none() && last.map_or(!in_array, |last| *last == b']')
            }
            _ => rest.is_empty(),
        };
        self.is_at_end && self.oversized.is_none() && is_empty
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.spent..]
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.is_at_end = false;
        if wanted > 0 {
            self.buffer.drain(..std::mem::take(&mut self.spent));
            self.buffer.reserve(wanted);
            let mut input = (&mut self.input).take(wanted as u64);
            self.is_at_end = input.read_to_end(&mut self.buffer)? < wanted;
        }
        Ok(())
    }

    fn is_within_line(&self) -> bool {
        match (self.cutting.framing, self.cursor.tail.last()) {
            (Framing::JsonValues { .. }, _) | (_, None | Some(b'\n' | b'\r')) => false,
            (Framing::JsonLines, Some(b'}')) => self.skipping,
            _ => true,
        }
    }

    /// Deals with what remains of a line of which some has been taken.
    fn finish_line(&mut self, is_all: bool) -> Option<Cut> {
        if self.cursor.tail.ends_with(b"\r") && self.rest().starts_with(b"\n") {
            self.take(1);
            self.cursor.lines -= 1;
        }
        if !self.is_within_line() {
            return None;
        }
        let (max, held) = (self.cutting.max_record_bytes, self.rest().len());
        let (end, length) = match Framing::Lines.first(self.rest()) {
            Some((rest, length)) => (rest.end, length),
            None if is_all || self.skipping || held > max => (held, held),
            None => return None,
        };
        let begun =
            self.cursor.tail.rsplit(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let rest_of = Some(String::from_utf8_lossy(begun).into_owned());
        let (block, was_skipping) = (self.block(Whole::one(0..end, length)), self.skipping);
        self.skipping = end == length && (was_skipping || end > max);
        (!was_skipping && end > 0).then_some(Cut::Block(Block { rest_of, ..block }))
    }

    /// Passes over more of a value that is too long. Its beginning stands for it, to be rejected.
    fn finish_oversized(&mut self, is_all: bool) -> Option<Cut> {
        let Oversized { beginning, brackets, passed } = self.oversized.as_mut()?;
        let rest = &self.buffer[self.spent..];
        let end = brackets.close(rest);
        let part = &rest[..end.unwrap_or(rest.len())];
        passed.pass(part);
        passed.lines += count_lines(part);
        self.spent += part.len();
        if end.is_none() {
            return is_all.then(|| cut_short(beginning.line));
        }
        let Oversized { beginning, passed, .. } = self.oversized.take()?;
        self.cursor = passed;
        Some(Cut::Block(beginning))
    }

    fn records(&mut self, is_all: bool) -> Option<Cut> {
        if self.is_drained() || self.is_within_line() || self.oversized.is_some() {
            return None;
        }
        let Cutting { framing, block, .. } = self.cutting;
        let whole = match framing.whole(self.rest(), block) {
            Whole { length: 0, .. } => match self.unended(is_all)? {
                Ok(whole) => whole,
                Err(stuck) => return Some(stuck),
            },
            whole => whole,
        };
        Some(self.take_records(whole))
    }

    fn take_records(&mut self, whole: Whole) -> Cut {
        let Cutting { framing, max_record_bytes, .. } = self.cutting;
        let block = self.block(whole);
        if self.cursor.first.is_none() {
            let first = match &block.records {
                Some(records) => records.first().cloned(),
                None => framing.records(&block.bytes).next(),
            };
            self.cursor.first = first.map(|record| {
                let text = block.bytes[record].iter().take(max_record_bytes);
                let text = text.filter(|byte| !b"\" \t\r\n,;|".contains(byte));
                crc32fast::hash(&Vec::from_iter(text.copied()))
            });
        }
        Cut::Block(block)
    }

    /// What becomes of a first record whose end has not been seen. `None` waits for more.
    fn unended(&mut self, is_all: bool) -> Option<Result<Whole, Cut>> {
        let (framing, rest, line) = (self.cutting.framing, self.rest(), self.cursor.lines + 1);
        let (all, too_long) = (rest.len(), rest.len() > self.cutting.max_record_bytes);
        // An object shows its own end.
        let is_object = || rest.ends_with(b"}") && all_values(rest).is_some();
        if !(is_all || too_long || framing == Framing::JsonLines && self.is_at_end && is_object()) {
            return None;
        }
        if let Some((record, length)) = framing.first(rest)
            && self.broken_values < MAX_BROKEN_VALUES
        {
            self.broken_values += usize::from(!framing.is_by_line());
            return Some(Ok(Whole::one(record, length)));
        }
        let stuck = |cause| Some(Err(Cut::Stuck(cause)));
        match (framing, start_of_value(rest)) {
            (Framing::JsonValues { .. }, _) if !too_long => Some(Err(cut_short(line))),
            (Framing::JsonValues { .. }, Some(start)) if rest[start] == b'{' => {
                self.take(start);
                let (bytes, line) = (self.rest().to_vec(), self.cursor.lines + 1);
                let records = Whole::one(0..bytes.len(), 0).records;
                let beginning = Block { bytes, records, line, rest_of: None };
                let (brackets, passed) = (Brackets::default(), self.cursor.clone());
                self.oversized = Some(Oversized { beginning, brackets, passed });
                None
            }
            (Framing::JsonValues { .. }, _) => stuck(format!(
                "the JSON value after line {line} does not end within maxRecordBytes"
            )),
            _ if too_long && framing.is_within_quotes(rest) && count_lines(rest) > 0 => stuck(
                format!("the quote opened on line {line} is not closed within maxRecordBytes"),
            ),
            _ if framing.is_blank(rest) && !too_long => {
                Some(Ok(Whole { length: all, records: Some(Vec::new()) }))
            }
            _ => {
                self.skipping = too_long;
                Some(Ok(Whole::one(0..all, all)))
            }
        }
    }

    fn block(&mut self, Whole { length, records }: Whole) -> Block {
        let line = self.cursor.lines + 1;
        Block { bytes: self.take(length), records, line, rest_of: None }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        // The shorter part is the one that is copied.
        let bytes = if self.spent == 0 && 2 * length >= self.buffer.len() {
            let rest = self.buffer.split_off(length);
            std::mem::replace(&mut self.buffer, rest)
        } else {
            self.spent += length;
            self.buffer[self.spent - length..self.spent].to_vec()
        };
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
    use crate::framing::dialect::Dialect;
    use crate::framing::lines;

    /// Each record with its line, from input that arrives in these parts.
    fn records(framing: Framing, block: BlockSize, parts: &[&[u8]]) -> Vec<(u64, Vec<u8>)> {
        let cutting = Cutting { framing, separator: None, block, max_record_bytes: 1000 };
        let (mut splitter, mut found) =
            (Splitter::new(VecDeque::new(), Cursor::default(), cutting), Vec::new());
        for (index, part) in parts.iter().enumerate() {
            splitter.input.extend(*part);
            while let Cut::Block(Block { bytes, records, line, .. }) =
                splitter.cut(index + 1 == parts.len()).unwrap()
            {
                let records =
                    records.unwrap_or_else(|| lines(&bytes, |line| !framing.is_blank(line)));
                let place =
                    |at: Range<_>| (line + count_lines(&bytes[..at.start]), bytes[at].into());
                found.extend(records.into_iter().map(place));
            }
        }
        found
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn records_do_not_depend_on_how_the_bytes_arrive_or_are_cut(
            text in "([ab1,\"\r\n]|1,a\n){1,40}", size in 1..8_usize, bytes in 1..20_usize, csv: bool,
        ) {
            let dialect = Dialect { width: 2, doubts_quotes: true, ..Dialect::default() };
            let framing = if csv { Framing::Csv(dialect) } else { Framing::Lines };
            let parts: Vec<&[u8]> = text.as_bytes().chunks(size).collect();
            let at_once = records(framing, USUAL_BLOCK, &[text.as_bytes()]);
            prop_assert_eq!(&records(framing, USUAL_BLOCK, &parts), &at_once);
            prop_assert_eq!(&records(framing, BlockSize { bytes, records: size }, &parts), &at_once);
        }

        #[test]
        fn damaged_json_values_do_not_depend_on_how_the_bytes_arrive(
            text in r#"[\[\]{}",: a\\\n]{1,40}"#, size in 1..8_usize,
        ) {
            let framing = Framing::JsonValues { in_array: true };
            let parts: Vec<&[u8]> = text.as_bytes().chunks(size).collect();
            let at_once = records(framing, USUAL_BLOCK, &[text.as_bytes()]);
            prop_assert_eq!(records(framing, USUAL_BLOCK, &parts), at_once);
        }
    }
}
