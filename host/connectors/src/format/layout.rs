//! Parses the blocks of one file or stream into rows.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Fields;
use encoding_rs::Encoding;
use wasmhost_engine::connector::{Chunk, Decoded, Original};
use wasmhost_engine::texts::{self, Texts};
use wasmhost_engine::{Failures, Result};

use super::framing::{Framing, count_lines};
use super::marks::Marks;
use super::splitter::Block;
use super::{NOT_UTF8, Origin, csv, debezium, json, too_long};

/// How much is kept of a record that is over the limit.
const KEPT_BYTES: usize = 1024;

/// All that is needed to parse any block of one input.
pub struct Layout {
    pub origin: Origin,
    pub framing: Framing,
    pub parser: Parser,
    pub most_record_bytes: usize,
    /// The bytes were decoded from another encoding, which puts U+FFFD for what it cannot read.
    pub is_decoded: bool,
}

pub enum Parser {
    Text,
    Json(json::Parser),
    Debezium(debezium::Parser),
    Csv(csv::Parser),
}

impl Parser {
    /// Columns for `fields` from the text of each record. Text gives only the first of them.
    /// One for which `is_used` says false may be NULL.
    pub fn read(
        &self,
        texts: Vec<Option<&str>>,
        fields: &Fields,
        is_used: &[bool],
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Text => {
                let bytes = texts.iter().flatten().map(|text| text.len()).sum();
                let mut column = Texts::with_capacity(texts.len(), bytes);
                texts.into_iter().for_each(|text| column.push(text));
                Ok(vec![Arc::new(column.finish()?)])
            }
            Self::Json(parser) => parser.read(&texts, fields, failures),
            Self::Debezium(parser) => parser.read(&texts, &[], failures),
            Self::Csv(parser) => parser.read(&texts, fields, is_used, failures),
        }
    }

    /// The text of a record that has come by itself, and not been cut from a stream.
    pub fn one_record<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, String> {
        let text =
            str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.trim_end_matches(['\r', '\n']);
        let Self::Csv(csv::Parser { dialect, .. }) = *self else { return Ok(text) };
        let is_one = !text.is_empty() && Framing::Csv(dialect).is_one_record(text.as_bytes());
        if is_one { Ok(text) } else { Err("it is not exactly one row of CSV".into()) }
    }
}

impl Layout {
    pub fn chunk(self: &Arc<Self>, block: Block) -> Box<dyn Chunk> {
        Box::new(TextChunk { layout: self.clone(), block, plain_offsets: OnceLock::new() })
    }

    /// Whether `block` has a record that will be rejected, and not kept whole.
    pub fn loses_some(&self, Block { bytes, .. }: &Block) -> bool {
        let most = self.most_record_bytes;
        bytes.len() > most && self.framing.records(bytes).any(|record| record.len() > most)
            || self.is_decoded && self.is_garbled(&String::from_utf8_lossy(bytes))
    }

    /// Parses rejected records. Those that were not UTF-8 are read in `encoding`, if one is now
    /// set.
    pub fn decode_again(
        &self,
        records: &[Original],
        encoding: Option<&'static Encoding>,
    ) -> Result<Decoded> {
        let texts = records.iter().map(|Original { bytes, .. }| {
            let text = str::from_utf8(bytes).ok().map(Cow::from);
            text.or_else(|| encoding?.decode_without_bom_handling_and_without_replacement(bytes))
        });
        let (texts, mut failures) = (texts.collect::<Vec<_>>(), Failures::default());
        let texts = failures.map(records.iter().zip(&texts).map(Some), |(record, text)| {
            let text = self.fit(record.bytes.len(), text.as_deref())?;
            // Its line may have been edited.
            if let Parser::Csv(_) = self.parser {
                self.parser.one_record(text.as_bytes())
            } else {
                Ok(text)
            }
        });
        self.decode(texts, &[], failures)
    }

    /// The `text` of a record of this many bytes, if it is fit to be parsed.
    #[inline(always)]
    fn fit<'a>(&self, bytes: usize, text: Option<&'a str>) -> Result<&'a str, String> {
        if bytes > self.most_record_bytes {
            return Err(too_long(self.most_record_bytes));
        }
        if text.is_some_and(|text| self.is_garbled(text)) {
            return Err("it has bytes that mean nothing in the given `encoding`".into());
        }
        text.ok_or_else(|| format!("it {NOT_UTF8}"))
    }

    /// Whether decoding has lost some of its bytes.
    fn is_garbled(&self, text: &str) -> bool {
        self.is_decoded && text.contains(char::REPLACEMENT_CHARACTER)
    }

    fn decode(
        &self,
        texts: Vec<Option<&str>>,
        is_used: &[bool],
        mut failures: Failures,
    ) -> Result<Decoded> {
        let (rows, columns) = (texts.len(), is_used.iter().zip(&self.origin.constants));
        let is_used =
            Vec::from_iter(columns.filter_map(|(it, constant)| constant.is_none().then_some(*it)));
        let parsed = self.parser.read(texts, &self.origin.wanted(), &is_used, &mut failures)?;
        self.origin.complete(parsed, rows, failures)
    }
}

struct TextChunk {
    layout: Arc<Layout>,
    block: Block,
    /// Those of its [`plain_lines`](Self::plain_lines), which spare a search for the rejected ones.
    plain_offsets: OnceLock<OffsetBuffer<i32>>,
}

impl TextChunk {
    fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let framing =
            if self.block.rest_of.is_some() { Framing::Lines } else { self.layout.framing };
        framing.records(&self.block.bytes)
    }

    /// All of it as a column of text, if it is for one and no line needs a closer look.
    fn plain_lines(&self) -> Option<Result<StringArray>> {
        let (Block { bytes, rest_of, .. }, layout) = (&self.block, &self.layout);
        let is_plain = matches!(layout.parser, Parser::Text)
            && rest_of.is_none()
            && bytes.ends_with(b"\n")
            && memchr::memchr(b'\r', bytes).is_none();
        let text = is_plain.then(|| simdutf8::basic::from_utf8(bytes).ok())?;
        let text = layout.fit(bytes.len(), text).ok()?;
        let (mut ends, mut start) = (Marks::new(bytes, [b'\n']), 0);
        let lines = std::iter::from_fn(|| {
            let end = ends.next_from(start)?;
            Some(std::mem::replace(&mut start, end + 1)..end)
        });
        Some(texts::cut(text, lines))
    }

    /// The line that each of these records begins on, and where it lies. The numbers ascend.
    fn places(&self, numbers: &[usize]) -> Vec<(u64, Range<usize>)> {
        let (bytes, mut line) = (&self.block.bytes, self.block.line);
        if let Some(offsets) = self.plain_offsets.get() {
            // The column lacks the line break of each line before it.
            let place = |n: usize| offsets[n] as usize + n..offsets[n + 1] as usize + n;
            return Vec::from_iter(numbers.iter().map(|n| (line + *n as u64, place(*n))));
        }
        let (mut wanted, mut counted) = (numbers.iter().peekable(), 0);
        let records =
            self.records().enumerate().filter(|(number, _)| wanted.next_if_eq(&number).is_some());
        let places = records.map(|(_, record)| {
            line +=
                count_lines(&bytes[std::mem::replace(&mut counted, record.start)..record.start]);
            (line, record)
        });
        places.collect()
    }

    /// The text of each record, or `None` for one that is not fit to be parsed.
    fn texts(&self, failures: &mut Failures) -> Vec<Option<&str>> {
        let Block { bytes, rest_of, .. } = &self.block;
        let (all, mut texts) = (simdutf8::basic::from_utf8(bytes).ok(), Vec::new());
        for record in self.records() {
            let text = all.map_or_else(
                || str::from_utf8(&bytes[record.clone()]).ok(),
                |all| all.get(record.clone()),
            );
            let text = match rest_of {
                Some(begun) => {
                    Err(format!("it is the rest of a line that was already read as `{begun}`"))
                }
                None => self.layout.fit(record.len(), text),
            };
            texts.push(text.map_err(|reason| failures.push(texts.len(), reason)).ok());
        }
        texts
    }
}

impl Chunk for TextChunk {
    fn size(&self) -> usize {
        self.block.bytes.len()
    }

    fn decode(&self) -> Result<Decoded> {
        self.decode_only(&[])
    }

    fn decode_only(&self, is_used: &[bool]) -> Result<Decoded> {
        let mut failures = Failures::default();
        if let Some(lines) = self.plain_lines().transpose()? {
            let rows = lines.len();
            self.plain_offsets.get_or_init(|| lines.offsets().clone());
            return self.layout.origin.complete(vec![Arc::new(lines)], rows, failures);
        }
        self.layout.decode(self.texts(&mut failures), is_used, failures)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let (Layout { origin, most_record_bytes, .. }, bytes) = (&*self.layout, &self.block.bytes);
        let originals = self.places(numbers).into_iter().map(|(line, record)| {
            let too_long = record.len() > *most_record_bytes;
            let kept = if too_long { record.len().min(KEPT_BYTES) } else { record.len() };
            let bytes = bytes[record][..kept].to_vec();
            let is_garbled = self.layout.is_garbled(&String::from_utf8_lossy(&bytes));
            let is_whole = !too_long && !is_garbled && self.block.rest_of.is_none();
            origin.original(line, bytes, is_whole)
        });
        originals.collect()
    }
}
