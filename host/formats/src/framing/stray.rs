//! Tells a quoted field that spans lines from a stray quote, which would swallow the records after
//! it.

use memchr::{memchr2, memrchr2};

use super::dialect::Dialect;

/// How many of the lines after a quote are looked at.
const SAMPLE_LINES: usize = 100;

/// A quote that opens a field, and is not closed on its line. Places count from its record's start.
pub struct Quote<'a> {
    /// All that has arrived.
    pub bytes: &'a [u8],
    pub opening: usize,
    pub line_end: usize,
    pub closing: Option<usize>,
}

impl Quote<'_> {
    /// `None` if it is too early to tell. `is_all` says that no more bytes can be waited for.
    pub fn is_stray(&self, dialect: Dialect, is_all: bool) -> Option<bool> {
        let Self { bytes, line_end, closing, .. } = *self;
        let last_end = closing.and_then(|at| Some(at + memchr2(b'\n', b'\r', &bytes[at..])?));
        let last_end = last_end.or(is_all.then_some(bytes.len()));
        let end = last_end.or_else(|| memrchr2(b'\n', b'\r', bytes)).unwrap_or(line_end);
        let lines = bytes[line_end..end].split(|byte| b"\r\n".contains(byte));
        let lines = lines.filter(|line| !line.trim_ascii().is_empty()).take(SAMPLE_LINES);
        if last_end.is_none() {
            let is_evident = lines.clone().count() == SAMPLE_LINES;
            return (is_evident && self.hides_records(dialect, lines)).then_some(true);
        }
        let after = closing.map(|at| bytes[at + 1..end].iter().find(|byte| **byte != b' '));
        if after.is_some_and(|next| next.is_none_or(|byte| *byte == dialect.separator)) {
            return Some(self.hides_records(dialect, lines));
        }
        // It is no sound field, but the lines of a text that was cut short are no records either.
        let is_wide = |line: &&[u8]| fields(line, dialect).count() > dialect.width as usize / 2;
        Some(2 * lines.clone().filter(is_wide).count() >= lines.count())
    }

    /// Whether the quote's own line is a whole record without it, and those that follow are so like
    /// that one that they can hardly be text.
    fn hides_records<'a>(&self, dialect: Dialect, lines: impl Iterator<Item = &'a [u8]>) -> bool {
        let own = &self.bytes[..self.line_end];
        let is_record = dialect.doubts_quotes
            && dialect.width > 1
            && memrchr2(b'\n', b'\r', &own[..self.opening]).is_none()
            && fields(own, dialect).count() == dialect.width as usize;
        if !is_record {
            return false;
        }
        // Prose has a space after its commas.
        let shape = |field: &[u8]| {
            let bare = field.iter().filter(|byte| Some(**byte) != dialect.quote);
            let text = String::from_iter(bare.map(|byte| char::from(*byte)));
            (!text.is_empty()).then(|| (is_number(&text), text.starts_with(' ')))
        };
        let shapes = Vec::from_iter(fields(own, dialect).map(shape));
        let is_alike = |line: &[u8]| {
            let mut pairs = fields(line, dialect).map(shape).zip(&shapes);
            fields(line, dialect).count() == shapes.len()
                && pairs.all(|(its, own)| its.zip(*own).is_none_or(|(its, own)| its == own))
        };
        // A line of text may begin with a tab or end with a comma, so one value shows nothing.
        let is_telling = |line: &&[u8]| {
            let mut values = fields(line, dialect).filter(|field| !field.is_empty());
            fields(line, dialect).count() != shapes.len() || values.nth(1).is_some()
        };
        let count = |(alike, all), line| (alike + usize::from(is_alike(line)), all + 1);
        let (alike, all) = lines.filter(is_telling).fold((0, 0), count);
        // One line with a comma is nothing unusual in a text, but one with a tab is.
        all >= (if dialect.separator == b'\t' { 1 } else { 2 }) && 4 * alike >= 3 * all
    }
}

/// Those of a line in which quotes mean nothing.
fn fields(line: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> {
    line.split(move |byte| *byte == dialect.separator)
}

/// Whether a field looks like a number, a date or a time, and so not like a name.
pub fn is_number(field: &str) -> bool {
    field.contains(|c: char| c.is_ascii_digit())
        && !field.starts_with(char::is_alphabetic)
        && !field.contains(|c: char| c.is_alphabetic() && !"TZEe".contains(c))
}
