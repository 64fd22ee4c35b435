//! Where one record ends and the next begins.

use std::ops::Range;

use memchr::{memchr_iter, memchr2, memchr2_iter, memrchr2};

use super::csv::{Dialect, Unended};
use super::marks::Marks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Every line, even an empty one.
    Lines,
    /// Every line that is not blank.
    JsonLines,
    /// Lines, but a quoted field may hold line breaks.
    Csv(Dialect),
    /// JSON values that span lines, with anything from nothing to commas between them.
    JsonValues { in_array: bool },
}

impl Framing {
    pub fn is_by_line(self) -> bool {
        !matches!(self, Self::JsonValues { .. })
    }

    /// The first record of `bytes` and where what follows it begins, if it has an end.
    pub fn first(self, bytes: &[u8]) -> Option<(Range<usize>, usize)> {
        self.record_at(0, &mut self.marks(bytes))
    }

    /// The bytes that have a say in where a line's record ends.
    fn marks(self, bytes: &[u8]) -> Marks<'_, 4> {
        let [quote, escape] = match self {
            Self::Csv(dialect) if dialect.is_multi_line => [dialect.quote, dialect.escape],
            _ => [None; 2],
        };
        Marks::new(bytes, [b'\n', b'\r', quote.unwrap_or(b'\n'), escape.unwrap_or(b'\n')])
    }

    /// As [`first`](Self::first), from `start` on.
    #[inline(always)]
    fn record_at(self, start: usize, marks: &mut Marks<4>) -> Option<(Range<usize>, usize)> {
        let end = match self {
            Self::Lines | Self::JsonLines => marks.next_from(start)?,
            Self::Csv(dialect) => dialect.end(start, marks).ok()?,
            Self::JsonValues { .. } => {
                let value = json_value(&marks.bytes[start..])?;
                return Some((start + value.start..start + value.end, start + value.end));
            }
        };
        Some((start..end, end + if marks.bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }))
    }

    /// How many of `bytes` are records that have an end.
    pub fn whole(self, bytes: &[u8]) -> usize {
        let is_quoted = matches!(self, Self::Csv(dialect) if dialect.may_span_lines(bytes));
        if self.is_by_line() && !is_quoted {
            return memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1);
        }
        let (mut whole, mut marks) = (0, self.marks(bytes));
        while let Some((_, next)) = self.record_at(whole, &mut marks) {
            whole = next;
        }
        whole
    }

    /// Whether `bytes`, which hold no whole record, end within a quoted field.
    pub fn is_within_quotes(self, bytes: &[u8]) -> bool {
        let Self::Csv(dialect) = self else { return false };
        dialect.end(0, &mut self.marks(bytes)) == Err(Unended::WithinQuotes)
    }

    /// Whether `bytes` are one record without its end.
    pub fn is_one_record(self, bytes: &[u8]) -> bool {
        self.first(bytes).is_none() && !self.is_within_quotes(bytes)
    }

    /// The records of a block, but for blank ones. The last needs no end.
    pub fn records(self, block: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let (mut at, mut marks, end) = (0, self.marks(block), block.len());
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while at < end {
                    let record;
                    (record, at) = self.record_at(at, &mut marks).unwrap_or((at..end, end));
                    if !self.is_blank(&block[record.clone()]) {
                        return Some(record);
                    }
                }
                None
            },
        )
    }

    #[inline]
    pub fn is_blank(self, record: &[u8]) -> bool {
        match self {
            Self::Lines => false,
            Self::Csv(Dialect { separator, .. }) => {
                record.iter().all(|byte| *byte == separator || byte.is_ascii_whitespace())
            }
            _ => record.trim_ascii_start().is_empty(),
        }
    }
}

/// How many lines end in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Whether some of `json` is within more than `most` brackets.
pub fn nests_deeper(json: &[u8], most: usize) -> bool {
    if json.len() <= most || memchr2_iter(b'{', b'[', json).nth(most).is_none() {
        return false;
    }
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = json.get(at).filter(|_| depth <= most) {
        match byte {
            b'"' => at = end_of_string(json, at).unwrap_or(json.len()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    depth > most
}

/// The quote that closes the string which opens `at`.
pub fn end_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr2(b'"', b'\\', json.get(at + 1..)?)?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Follows the brackets of a JSON value that is too long to be held, a part at a time.
#[derive(Default)]
pub struct Brackets {
    depth: usize,
    is_quoted: bool,
    is_escaped: bool,
}

impl Brackets {
    /// How many bytes of this part are the value's, if it ends here.
    pub fn close(&mut self, part: &[u8]) -> Option<usize> {
        let last = part.iter().position(|byte| {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_quoted = !self.is_quoted,
                _ if self.is_quoted => self.is_escaped = *byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return true,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            false
        });
        last.map(|last| last + 1)
    }
}

/// The first value, found by its brackets alone. Whether it is sound JSON is the parser's to say.
fn json_value(bytes: &[u8]) -> Option<Range<usize>> {
    let start = bytes.iter().position(|byte| *byte != b',' && !byte.is_ascii_whitespace())?;
    let (mut at, mut depth) = (start, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at = end_of_string(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(start..at + 1),
            b'}' | b']' if depth > 1 => depth -= 1,
            b']' | b',' if depth == 0 => return (at > start).then_some(start..at),
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(bytes: &[u8]) -> Vec<::csv::ByteRecord> {
        let mut reader =
            ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
        reader.byte_records().map(Result::unwrap).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn csv_is_cut_where_its_parser_ends_a_record(text in "[a,\"\"\r\n]{0,40}") {
            let (mut rest, mut pieces) = (text.as_bytes(), Vec::new());
            while let Some((record, length)) = Framing::Csv(Dialect::default()).first(rest) {
                let parsed = parse(&rest[record]);
                prop_assert!(parsed.len() <= 1);
                pieces.extend(parsed);
                rest = &rest[length..];
            }
            pieces.extend(parse(rest));
            prop_assert_eq!(pieces, parse(text.as_bytes()));
        }

        #[test]
        fn an_array_is_cut_into_its_items(texts in prop::collection::vec("[\\[\\]{}\",\\\\ é\n]{0,6}", 0..6)) {
            let items: Vec<_> = texts.iter().map(|text| serde_json::json!({ text: [text, { "n": 1 }] })).collect();
            let array = serde_json::to_vec_pretty(&items).unwrap();
            let (framing, body) = (Framing::JsonValues { in_array: true }, &array[1..]);
            let block = &body[..framing.whole(body)];
            let found = framing.records(block).map(|item| serde_json::from_slice(&block[item]).unwrap());
            prop_assert_eq!(found.collect::<Vec<serde_json::Value>>(), items);
        }
    }
}
