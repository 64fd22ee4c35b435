//! Where one record ends and the next begins.
//!
//! Lines end at `delimiters`, CSV as its `dialect` says unless a quote is `stray`, and JSON by its
//! `brackets`.

pub mod brackets;
mod delimiters;
pub mod dialect;
pub mod stray;

use std::ops::Range;

use memchr::{memchr_iter, memrchr2};

use self::delimiters::Delimiters;
use self::dialect::{Dialect, Unended};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Every line, even an empty one.
    Lines,
    /// Every line that is not blank.
    JsonLines,
    /// Lines, but a quoted field may hold line breaks.
    Csv(Dialect),
    /// JSON values that span lines or share them, within arrays or not.
    JsonValues { in_array: bool },
}

/// How large a block may be, unless it is one record.
#[derive(Debug, Clone, Copy)]
pub struct BlockSize {
    pub bytes: usize,
    pub records: usize,
}

/// The records that some bytes begin with.
#[derive(Debug, Default)]
pub struct Whole {
    pub length: usize,
    /// Where each lies, if it took more than the last line break to find their end.
    pub records: Option<Vec<Range<usize>>>,
}

impl Whole {
    /// One record, and what follows it up to `length`.
    pub fn one(record: Range<usize>, length: usize) -> Self {
        Self { length, records: Some(vec![record]) }
    }
}

impl Framing {
    pub fn is_by_line(self) -> bool {
        !matches!(self, Self::JsonValues { .. })
    }

    /// The first record of `bytes` and where what follows it begins, if it has an end without more.
    pub fn first(self, bytes: &[u8]) -> Option<(Range<usize>, usize)> {
        let broken = || brackets::broken_value(bytes).map(|value| (value.clone(), value.end));
        let first = self.record_at(0, &mut self.delimiters(bytes), true);
        if self.is_by_line() { first } else { first.or_else(broken) }
    }

    /// The bytes that have a say in where a line's record ends.
    fn delimiters(self, bytes: &[u8]) -> Delimiters<'_, 4> {
        let [quote, escape] = match self {
            Self::Csv(dialect) if dialect.is_multi_line => [dialect.quote, dialect.escape],
            _ => [None; 2],
        };
        Delimiters::new(bytes, [b'\n', b'\r', quote.unwrap_or(b'\n'), escape.unwrap_or(b'\n')])
    }

    /// The record at `start`. `is_all` says that no more bytes can be waited for.
    #[inline(always)]
    fn record_at(
        self,
        start: usize,
        delimiters: &mut Delimiters<4>,
        is_all: bool,
    ) -> Option<(Range<usize>, usize)> {
        let end = match self {
            Self::Lines | Self::JsonLines => delimiters.next_from(start)?,
            Self::Csv(dialect) => dialect.end(start, delimiters, is_all).ok()?,
            Self::JsonValues { .. } => {
                let value = brackets::first_value(&delimiters.bytes[start..])?;
                return Some((start + value.start..start + value.end, start + value.end));
            }
        };
        Some((start..end, end + if delimiters.bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }))
    }

    /// As many of the first records as have an end whatever may follow, and fit in a block.
    pub fn whole(self, bytes: &[u8], max: BlockSize) -> Whole {
        let within = &bytes[..bytes.len().min(max.bytes)];
        let is_quoted = matches!(self, Self::Csv(dialect) if dialect.may_span_lines(within));
        if self.is_by_line() && !is_quoted {
            let ends = || memchr_iter(b'\n', within);
            let cap = (ends().count() > max.records).then(|| ends().nth(max.records)).flatten();
            if let Some(end) = cap.or_else(|| memrchr2(b'\n', b'\r', within)) {
                return Whole { length: end + 1, records: None };
            }
        }
        let (mut length, mut records, mut delimiters) = (0, Vec::new(), self.delimiters(bytes));
        while length < max.bytes
            && records.len() < max.records
            && let Some((record, next)) = self.record_at(length, &mut delimiters, false)
        {
            if !self.is_blank(&bytes[record.clone()]) {
                records.push(record);
            }
            length = next;
        }
        Whole { length, records: Some(records) }
    }

    /// Whether `bytes`, which hold no whole record, end within a quoted field.
    pub fn is_within_quotes(self, bytes: &[u8]) -> bool {
        let Self::Csv(dialect) = self else { return false };
        dialect.end(0, &mut self.delimiters(bytes), true) == Err(Unended::WithinQuotes)
    }

    /// The records of a block, but for blank ones. The last needs no end.
    pub fn records(self, block: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let (mut at, mut delimiters, end) = (0, self.delimiters(block), block.len());
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while at < end {
                    let record;
                    (record, at) =
                        self.record_at(at, &mut delimiters, true).unwrap_or((at..end, end));
                    if !self.is_blank(&block[record.clone()]) {
                        return Some(record);
                    }
                }
                None
            },
        )
    }

    #[inline(always)]
    pub fn is_blank(self, record: &[u8]) -> bool {
        match self {
            Self::Lines => false,
            Self::Csv(dialect @ Dialect { separator, .. }) => {
                record.iter().all(|byte| *byte == separator || byte.is_ascii_whitespace())
                    || dialect.is_comment(record)
            }
            _ => record.trim_ascii_start().is_empty(),
        }
    }
}

/// Those lines of a block that are `wanted`. Each has an end.
#[inline(always)]
pub fn lines(block: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Vec<Range<usize>> {
    let (mut lines, mut start) = (Vec::with_capacity(block.len() / 32), 0);
    Delimiters::new(block, [b'\n', b'\r']).each(|end| {
        let is_second_half = start == end && block[..=end].ends_with(b"\r\n");
        if !is_second_half && wanted(&block[start..end]) {
            lines.push(start..end);
        }
        start = end + 1;
    });
    lines
}

/// How many lines end in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ANY: BlockSize = BlockSize { bytes: usize::MAX, records: usize::MAX };

    fn parse(bytes: &[u8]) -> Vec<::csv::ByteRecord> {
        let mut reader =
            ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
        reader.byte_records().map(Result::unwrap).collect()
    }

    fn items(array: &[u8]) -> Vec<Option<serde_json::Value>> {
        let records = Framing::JsonValues { in_array: true }.whole(array, ANY).records.unwrap();
        records.into_iter().map(|item| serde_json::from_slice(&array[item]).ok()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sound_csv_is_cut_where_its_parser_ends_a_record(
            text in r#"((a*|"([a,\r\n]|""){0,6}")(,|\n|\r\n)){0,12}"#,
        ) {
            let (mut rest, mut parts) = (text.as_bytes(), Vec::new());
            while let Some((record, length)) = Framing::Csv(Dialect::default()).first(rest) {
                let parsed = parse(&rest[record]);
                prop_assert!(parsed.len() <= 1);
                parts.extend(parsed);
                rest = &rest[length..];
            }
            parts.extend(parse(rest));
            prop_assert_eq!(parts, parse(text.as_bytes()));
        }

        #[test]
        fn an_array_is_cut_into_its_items(texts in prop::collection::vec("[\\[\\]{}\",:\\\\ é\n]{0,6}", 0..6)) {
            let sound: Vec<_> = texts.iter().map(|text| Some(serde_json::json!({ text: [text, { "n": 1 }] }))).collect();
            let pretty = serde_json::to_string_pretty(&sound).unwrap();
            let flush = pretty.lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
            for array in [pretty, flush, serde_json::to_string(&sound).unwrap()] {
                prop_assert_eq!(&items(array.as_bytes()), &sound);
            }
        }

        #[test]
        fn an_item_that_lacks_a_brace_or_has_a_stray_quote_costs_no_other(
            place in 0..3_usize, is_pretty: bool, is_stray: bool,
        ) {
            let item = |id: usize| serde_json::json!({"id": id, "in": [{"id": 9}], "s": "5 disk"});
            let print = if is_pretty { serde_json::to_string_pretty } else { serde_json::to_string };
            let mut texts = Vec::from_iter((0..4).map(|id| print(&item(id)).unwrap()));
            texts[place] = match is_stray {
                true => texts[place].replace("5 ", "5\" "),
                false => texts[place].trim_end_matches('}').into(),
            };
            let array = format!("[\n{}\n]", texts.join(if is_pretty { ",\n" } else { "," }));
            let expected = Vec::from_iter((0..4).map(|id| (id != place).then(|| item(id))));
            prop_assert_eq!(items(array.as_bytes()), expected);
        }
    }
}
