//! Cuts a stream whose records end at a [`Separator`](crate::Separator).

use std::io::Read;

use memchr::memmem;

use super::{Block, Cut, Splitter};
use crate::framing::Whole;
use crate::limits::too_long;

/// How much of a record's beginning is quoted when its rest is rejected.
const QUOTED_BYTES: usize = 100;

impl<R: Read> Splitter<R> {
    /// All of the stream as one record. One that is too long is left, for a higher limit to read.
    pub(super) fn whole(&mut self, is_all: bool) -> Option<Cut> {
        let (length, max) = (self.rest().len(), self.cutting.max_record_bytes);
        if length > max {
            return Some(Cut::Stuck(too_long(max)));
        }
        if length == 0 || !is_all {
            return None;
        }
        if self.cursor.taken.length > 0 {
            return Some(Cut::Stuck("some of it has been read, so it cannot be read whole".into()));
        }
        let block = self.block(Whole::one(0..length, length));
        self.cursor.first = Some(self.cursor.taken.crc);
        Some(Cut::Block(block))
    }

    /// The next records that `separator` ends. `None` waits for more.
    pub(super) fn separated(&mut self, separator: &[u8], is_all: bool) -> Option<Cut> {
        while self.is_within_record(separator) {
            let rest = self.finish_record(separator, is_all)?;
            if rest.is_some() {
                return rest.map(Cut::Block);
            }
        }
        let (rest, max) = (self.rest(), self.cutting.block);
        let (mut length, mut records) = (0, Vec::new());
        for end in memmem::find_iter(rest, separator) {
            records.push(length..end);
            length = end + separator.len();
            if length >= max.bytes || records.len() >= max.records {
                break;
            }
        }
        if records.is_empty() {
            // Its last bytes may be the first of the separator.
            let is_too_long = rest.len() >= self.cutting.max_record_bytes + separator.len();
            if rest.is_empty() || !(is_all || is_too_long) {
                return None;
            }
            length = rest.len();
            records.push(0..length);
            self.skipping = is_too_long;
        }
        Some(self.take_records(Whole { length, records: Some(records) }))
    }

    fn is_within_record(&self, separator: &[u8]) -> bool {
        self.skipping || !(self.cursor.tail.is_empty() || self.cursor.tail.ends_with(separator))
    }

    /// Takes more of a record of which some has been taken, and gives that if it is to be rejected.
    /// `None` waits for more.
    fn finish_record(&mut self, separator: &[u8], is_all: bool) -> Option<Option<Block>> {
        let (tail, rest) = (&self.cursor.tail, self.rest());
        // What was taken may end with the first bytes of the separator.
        let mut halves = (1..separator.len()).rev().map(|at| separator.split_at(at));
        let straddling = halves.find(|(old, new)| tail.ends_with(old) && rest.starts_with(new));
        let ended = match straddling {
            Some((_, new)) => Some((0, new.len())),
            None => memmem::find(rest, separator).map(|end| (end, end + separator.len())),
        };
        let is_too_long = rest.len() > self.cutting.max_record_bytes;
        let (end, length) = match ended {
            Some(ended) => ended,
            None if rest.is_empty() || !(is_all || is_too_long || self.skipping) => return None,
            None => (rest.len(), rest.len()),
        };
        let begun = memmem::rfind(tail, separator).map_or(0, |at| at + separator.len());
        let begun = &tail[begun.max(tail.len().saturating_sub(QUOTED_BYTES))..];
        let rest_of = Some(String::from_utf8_lossy(begun).into_owned());
        let (block, was_skipping) = (self.block(Whole::one(0..end, length)), self.skipping);
        self.skipping = ended.is_none() && (was_skipping || is_too_long);
        Some((!was_skipping && end > 0).then_some(Block { rest_of, ..block }))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::{Cutting, USUAL_BLOCK};
    use super::*;
    use crate::cursor::Cursor;
    use crate::framing::Framing;
    use crate::separator::{LineSep, Separator};

    const MAX_BYTES: usize = 6;

    /// The records of `text` if it arrives in parts of `size`, with `None` for one that is too long.
    fn records(text: &str, separator: &str, size: usize) -> Vec<Option<Vec<u8>>> {
        let cutting = Cutting {
            framing: Framing::Lines,
            separator: Some(Separator::Given(LineSep::parse(separator).unwrap())),
            block: USUAL_BLOCK,
            max_record_bytes: MAX_BYTES,
        };
        let mut splitter = Splitter::new(VecDeque::new(), Cursor::default(), cutting);
        let (mut found, mut parts) = (Vec::new(), text.as_bytes().chunks(size).peekable());
        while let Some(part) = parts.next() {
            splitter.input.extend(part);
            while let Cut::Block(block) = splitter.cut(parts.peek().is_none()).unwrap() {
                let records = block.records.unwrap().into_iter().map(|at| block.bytes[at].to_vec());
                found.extend(records.map(|record| (record.len() <= MAX_BYTES).then_some(record)));
            }
        }
        found
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn records_end_at_the_separator_however_the_bytes_arrive(
            text in "[ab\n]{1,40}", separator in "[ab\n]{1,3}", size in 1..12_usize,
        ) {
            let expected = text.split_terminator(&separator);
            let expected = expected.map(|it| (it.len() <= MAX_BYTES).then(|| it.as_bytes().to_vec()));
            prop_assert_eq!(records(&text, &separator, size), Vec::from_iter(expected));
        }
    }
}
