//! The characters that give CSV its structure, and one record taken apart by them.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter, memchr2, memchr3};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
    /// `None` if no field is quoted.
    pub quote: Option<u8>,
    /// Within quotes, it makes a quote or itself mere text. A doubled quote is always that.
    pub escape: Option<u8>,
    /// Whether a quoted field may hold line breaks.
    pub is_multi_line: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { separator: b',', quote: Some(b'"'), escape: None, is_multi_line: true }
    }
}

#[derive(PartialEq)]
pub enum Unended {
    WithinQuotes,
    OutsideQuotes,
}

impl Dialect {
    /// Whether some line break in `bytes` might be within a field.
    pub fn may_span_lines(self, bytes: &[u8]) -> bool {
        self.is_multi_line && self.quote.is_some_and(|quote| memchr(quote, bytes).is_some())
    }

    /// The line break that ends the first record. A quote opens only at a field's start.
    pub fn end(self, bytes: &[u8]) -> Result<usize, Unended> {
        let Some(quote) = self.quote.filter(|_| self.is_multi_line) else {
            return memchr2(b'\n', b'\r', bytes).ok_or(Unended::OutsideQuotes);
        };
        let (mut at, mut closed_at) = (0, None);
        loop {
            let found =
                at + memchr3(b'\n', b'\r', quote, &bytes[at..]).ok_or(Unended::OutsideQuotes)?;
            if bytes[found] != quote {
                return Ok(found);
            }
            at = found + 1;
            // Straight after a closing quote, another one is the second half of `""`.
            if found == 0 || bytes[found - 1] == self.separator || closed_at == Some(found) {
                at += self.closing(quote, &bytes[at..]).ok_or(Unended::WithinQuotes)? + 1;
                closed_at = Some(at);
            }
        }
    }

    /// The first quote that is not escaped.
    fn closing(self, quote: u8, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            at += memchr2(quote, self.escape.unwrap_or(quote), bytes.get(at..)?)?;
            if bytes[at] == quote {
                return Some(at);
            }
            at += 2;
        }
    }

    /// `record` with doubled quotes for escaped ones, and if it is `spaced`, without the space
    /// after each separator. The parser would drop every escape, where Spark keeps `C:\temp`.
    fn standard(self, record: &[u8], spaced: bool) -> Cow<'_, [u8]> {
        if !spaced && self.escape.is_none_or(|escape| memchr(escape, record).is_none()) {
            return record.into();
        }
        let (mut bytes, mut standard) = (record.iter().copied().peekable(), Vec::new());
        let (mut is_quoted, mut may_open) = (false, true);
        let is_special = |byte: &u8| [self.quote, self.escape].contains(&Some(*byte));
        while let Some(byte) = bytes.next() {
            if is_quoted
                && Some(byte) == self.escape
                && let Some(escaped) = bytes.next_if(is_special)
            {
                standard.push(escaped);
                standard.extend(self.quote.filter(|quote| *quote == escaped));
                continue;
            }
            standard.push(byte);
            if Some(byte) == self.quote {
                (is_quoted, may_open) = (may_open, is_quoted);
            } else {
                may_open = !is_quoted && byte == self.separator;
                bytes.next_if(|next| spaced && may_open && *next == b' ');
            }
        }
        standard.into()
    }

    /// Whether a quoted field goes on after its closing quote. A parser would drop the quotes and
    /// carry on, though one stray quote has perhaps swallowed the lines up to the next.
    fn has_stray_quote(self, record: &[u8]) -> bool {
        let Self { separator, quote: Some(quote), .. } = self else { return false };
        let (mut quotes, mut is_quoted) = (memchr_iter(quote, record), false);
        while let Some(at) = quotes.next() {
            if !is_quoted {
                is_quoted = at == 0 || record[at - 1] == separator;
            } else if record.get(at + 1) == Some(&quote) {
                quotes.next();
            } else if record[at + 1..]
                .iter()
                .find(|byte| **byte != b' ' || separator == b' ')
                .is_some_and(|next| *next != separator)
            {
                return true;
            } else {
                is_quoted = false;
            }
        }
        false
    }
}

/// The fields of one record at a time.
pub struct Record {
    dialect: Dialect,
    reader: Reader,
    bytes: Vec<u8>,
    /// 0, then where each field ends.
    bounds: Vec<usize>,
}

/// A record's fields end to end, and their bounds.
pub struct Split<'a> {
    pub bytes: &'a [u8],
    pub bounds: &'a [usize],
    /// What is wrong with its quotes, if anything.
    pub fault: Option<&'static str>,
}

impl Record {
    pub fn new(dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(dialect.separator)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or_default())
            .build();
        let mut record = Self { dialect, reader, bytes: Vec::new(), bounds: Vec::new() };
        record.reset();
        record
    }

    fn reset(&mut self) {
        self.reader.reset();
        // The reader drops a byte order mark from the first input that it sees, so it sees this.
        self.reader.read_record(b"\n", &mut [0], &mut [0]);
    }

    #[inline]
    pub fn split(&mut self, record: &[u8], spaced: bool) -> Split<'_> {
        let record = &*self.dialect.standard(record, spaced);
        if self.bytes.len() <= record.len() {
            self.bytes.resize(record.len() + 1, 0);
            self.bounds.resize(record.len() + 3, 0);
        }
        let (_, _, length, fields) =
            self.reader.read_record(record, &mut self.bytes, &mut self.bounds[1..]);
        let (bytes, bounds) = (&mut self.bytes[length..], &mut self.bounds[1 + fields..]);
        let (state, .., last) = self.reader.read_record(b"\n", bytes, bounds);
        let fault = if state != ReadRecordResult::Record {
            self.reset();
            Some("a quote in it is not closed")
        } else {
            // Only quotes make the fields shorter than the record without its separators.
            (length + fields < record.len() && self.dialect.has_stray_quote(record)).then_some(
                "a quoted field goes on after its closing quote; a quote within one is written \
                 twice, or after the character that `escape` names",
            )
        };
        Split { bytes: &self.bytes[..length], bounds: &self.bounds[..=fields + last], fault }
    }
}
