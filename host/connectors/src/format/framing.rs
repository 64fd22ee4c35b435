//! Where one record ends and the next begins.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3, memrchr2};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Every line, even an empty one.
    Lines,
    /// Every line that is not blank.
    JsonLines,
    /// Lines, but a quoted field may hold line breaks.
    Csv { separator: u8 },
    /// JSON values that span lines, with anything from nothing to commas between them.
    JsonValues { in_array: bool },
}

impl Framing {
    pub fn is_by_line(self) -> bool {
        !matches!(self, Self::JsonValues { .. })
    }

    /// The first record of `bytes` and where what follows it begins, if it has an end.
    pub fn first(self, bytes: &[u8]) -> Option<(Range<usize>, usize)> {
        let end = match self {
            Self::Lines | Self::JsonLines => memchr2(b'\n', b'\r', bytes)?,
            Self::Csv { separator } => csv_end(bytes, separator).ok()?,
            Self::JsonValues { .. } => {
                return json_value(bytes).map(|value| (value.clone(), value.end));
            }
        };
        Some((0..end, end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }))
    }

    /// How many of `bytes` are records that have an end.
    pub fn whole(self, bytes: &[u8]) -> usize {
        let is_quoted = matches!(self, Self::Csv { .. }) && memchr(b'"', bytes).is_some();
        if self.is_by_line() && !is_quoted {
            return memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1);
        }
        let mut whole = 0;
        while let Some((_, length)) = self.first(&bytes[whole..]) {
            whole += length;
        }
        whole
    }

    /// Whether `bytes`, which hold no whole record, end within a quoted field.
    pub fn is_within_quotes(self, bytes: &[u8]) -> bool {
        let Self::Csv { separator } = self else { return false };
        csv_end(bytes, separator) == Err(Unended::WithinQuotes)
    }

    /// Whether `bytes` are one record without its end.
    pub fn is_one_record(self, bytes: &[u8]) -> bool {
        self.first(bytes).is_none() && !self.is_within_quotes(bytes)
    }

    /// The records of a block, but for blank ones. The last needs no end.
    pub fn records(self, block: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut at = 0;
        let all = std::iter::from_fn(move || {
            let (start, rest) = (at, &block[at..]);
            let (record, length) = self.first(rest).unwrap_or((0..rest.len(), rest.len()));
            at += length;
            (length > 0).then_some(start + record.start..start + record.end)
        });
        all.filter(move |record| !self.is_blank(&block[record.clone()]))
    }

    fn is_blank(self, record: &[u8]) -> bool {
        match self {
            Self::Lines => false,
            Self::Csv { separator } => {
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

#[derive(PartialEq)]
enum Unended {
    WithinQuotes,
    OutsideQuotes,
}

/// The first line break outside quotes. As for the parser, a quote opens only at a field's start.
fn csv_end(bytes: &[u8], separator: u8) -> Result<usize, Unended> {
    let (mut at, mut closed_at) = (0, None);
    loop {
        let found = at + memchr3(b'\n', b'\r', b'"', &bytes[at..]).ok_or(Unended::OutsideQuotes)?;
        if bytes[found] != b'"' {
            return Ok(found);
        }
        at = found + 1;
        // Straight after a closing quote, another one is the second half of `""`.
        if found == 0 || bytes[found - 1] == separator || closed_at == Some(found) {
            at += memchr(b'"', &bytes[at..]).ok_or(Unended::WithinQuotes)? + 1;
            closed_at = Some(at);
        }
    }
}

/// Whether a quoted field goes on after its closing quote. A parser would drop the quotes and
/// carry on, though one stray quote has perhaps swallowed the lines up to the next.
pub fn has_stray_quote(record: &[u8], separator: u8) -> bool {
    let (mut quotes, mut is_quoted) = (memchr_iter(b'"', record), false);
    while let Some(at) = quotes.next() {
        if !is_quoted {
            is_quoted = at == 0 || record[at - 1] == separator;
        } else if record.get(at + 1) == Some(&b'"') {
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

/// The first value, found by its brackets alone. Whether it is sound JSON is the parser's to say.
fn json_value(bytes: &[u8]) -> Option<Range<usize>> {
    let start = bytes.iter().position(|byte| *byte != b',' && !byte.is_ascii_whitespace())?;
    let (mut at, mut depth) = (start, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => loop {
                at += 1 + memchr2(b'"', b'\\', bytes.get(at + 1..)?)?;
                if bytes[at] == b'"' {
                    break;
                }
                at += 1;
            },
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
            while let Some((record, length)) = (Framing::Csv { separator: b',' }).first(rest) {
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
