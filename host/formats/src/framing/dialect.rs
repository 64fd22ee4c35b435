//! The characters that give CSV its structure, and one record taken apart by them.

use std::borrow::Cow;
use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter};

use super::stray::Quote;
use crate::framing::Framing;
use crate::framing::delimiters::Delimiters;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
    /// `None` if no field is quoted.
    pub quote: Option<u8>,
    /// Within quotes, it makes a quote or itself mere text. A doubled quote is always that.
    pub escape: Option<u8>,
    /// Whether a quoted field may hold line breaks.
    pub is_multi_line: bool,
    /// Whether such a field is taken for a stray quote if its lines look like records.
    pub doubts_quotes: bool,
    /// How many fields a record has, or 0 if that is not known.
    pub width: u32,
    /// What the lines begin with that are no records.
    pub comment: Option<u8>,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            separator: b',',
            quote: Some(b'"'),
            escape: None,
            is_multi_line: true,
            doubts_quotes: false,
            width: 0,
            comment: None,
        }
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

    /// The line break that ends the record at `start`. A quote opens only at a field's start, and a
    /// stray one ends with its line.
    ///
    /// `delimiters` finds line breaks, and if a field may hold them, quotes and escapes. `is_all`
    /// says that no more bytes can be waited for.
    #[inline(always)]
    pub(crate) fn end(
        self,
        start: usize,
        delimiters: &mut Delimiters<4>,
        is_all: bool,
    ) -> Result<usize, Unended> {
        let (bytes, mut at) = (delimiters.bytes, start);
        let quote = if self.is_comment(&bytes[start..]) { None } else { self.quote };
        loop {
            let found = delimiters.next_from(at).ok_or(Unended::OutsideQuotes)?;
            if matches!(bytes[found], b'\n' | b'\r') {
                return Ok(found);
            }
            at = found + 1;
            if Some(bytes[found]) == quote && (found == start || bytes[found - 1] == self.separator)
            {
                let (closing, line_end) = self.closing(at, delimiters);
                if let Some(line_end) = line_end {
                    let open = Quote {
                        bytes: &bytes[start..],
                        opening: found - start,
                        line_end: line_end - start,
                        closing: closing.map(|at| at - start),
                    };
                    if open.is_stray(self, is_all).ok_or(Unended::WithinQuotes)? {
                        delimiters.look_at(line_end);
                        return Ok(line_end);
                    }
                }
                at = closing.ok_or(Unended::WithinQuotes)? + 1;
            }
        }
    }

    #[inline(always)]
    pub fn is_comment(self, line: &[u8]) -> bool {
        self.comment.is_some_and(|mark| line.first() == Some(&mark))
    }

    /// The first quote from `at` on that is neither doubled nor escaped, and the first line break
    /// before it.
    #[inline(always)]
    fn closing(
        self,
        mut at: usize,
        delimiters: &mut Delimiters<4>,
    ) -> (Option<usize>, Option<usize>) {
        let mut line_end = None;
        while let Some(found) = delimiters.next_from(at) {
            let (byte, next) =
                (Some(delimiters.bytes[found]), delimiters.bytes.get(found + 1).copied());
            at = found + 1;
            if byte == self.quote && next != byte {
                return (Some(found), line_end);
            } else if byte == self.quote || byte == self.escape {
                at += usize::from(next == self.quote || next == byte);
            } else {
                line_end = line_end.or(Some(found));
            }
        }
        (None, line_end)
    }

    /// Whether `bytes` are one record without its end. A quote in it may be unclosed.
    pub fn is_one_record(self, bytes: &[u8]) -> bool {
        Framing::Csv(Self { doubts_quotes: false, ..self }).first(bytes).is_none()
    }

    /// Notes where each field lies in `record`, unless it takes more than that to read one: if a
    /// quote is anywhere but around a field, or there is an escape.
    #[inline]
    pub fn find_fields(self, record: &[u8], fields: &mut Vec<Range<usize>>) -> Option<()> {
        let Self { separator, quote, escape, .. } = self;
        let wanted = [separator, quote.unwrap_or(separator), escape.unwrap_or(separator)];
        let (mut delimiters, mut start) = (Delimiters::new(record, wanted), 0);
        fields.clear();
        loop {
            let mut end = delimiters.next_from(start).unwrap_or(record.len());
            if end == start && quote.is_some() && record.get(end).copied() == quote {
                end = delimiters.next_from(end + 1)?;
                while record[end] == separator {
                    end = delimiters.next_from(end + 1)?;
                }
                fields.push((Some(record[end]) == quote).then_some(start + 1..end)?);
                end += 1;
            } else {
                fields.push(start..end);
            }
            match record.get(end) {
                Some(byte) => start = (*byte == separator).then_some(end + 1)?,
                None => return Some(()),
            }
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
pub struct Tokenized<'a> {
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
    pub fn split(&mut self, record: &[u8], spaced: bool) -> Tokenized<'_> {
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
            Some("a quote in it is not closed; if the file quotes no field, set quote = ''")
        } else {
            // Only quotes make the fields shorter than the record without its separators.
            (length + fields < record.len() && self.dialect.has_stray_quote(record)).then_some(
                "a quoted field goes on after its closing quote; a quote within one is written \
                 twice, or after the character that `escape` names",
            )
        };
        Tokenized { bytes: &self.bytes[..length], bounds: &self.bounds[..=fields + last], fault }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn fields_found_in_place_are_those_that_the_parser_gives(
            text in r#"([,,"\\ é]|a{1,40}|,"[a,\n]{0,3}",){1,12}"#,
            quote in prop::option::weighted(0.9, Just(b'"')),
            escape in prop::option::of(Just(b'\\')),
        ) {
            let dialect = Dialect { quote, escape, ..Dialect::default() };
            let (mut found, mut record) = (Vec::new(), Record::new(dialect));
            let is_one = dialect.is_one_record(text.as_bytes());
            if is_one && dialect.find_fields(text.as_bytes(), &mut found).is_some() {
                let Tokenized { bytes, bounds, fault } = record.split(text.as_bytes(), false);
                let parsed = Vec::from_iter(bounds.windows(2).map(|ends| &bytes[ends[0]..ends[1]]));
                let found = Vec::from_iter(found.into_iter().map(|field| text[field].as_bytes()));
                prop_assert_eq!((found, None), (parsed, fault));
            } else {
                prop_assert!(text.contains(['"', '\\']));
            }
        }
    }
}
