//! A block of text, CSV or JSON as a chunk.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use wasmhost_core::connector::{Chunk, Decoded, Original};
use wasmhost_core::{Failures, Result, texts};

use crate::framing::brackets::all_values;
use crate::framing::{Framing, count_lines, lines};
use crate::layout::{Layout, Parser};
use crate::splitter::Block;

/// How much is kept of a record that is over the limit.
const KEPT_BYTES: usize = 1024;

/// Records of text that are still to be parsed.
pub struct TextChunk {
    layout: Arc<Layout>,
    block: Block,
    /// Where each of its records lies, once they have been parsed.
    records: OnceLock<Vec<Range<usize>>>,
}

impl TextChunk {
    /// The records of `block`, which was cut from a stream with this `layout`.
    pub fn new(layout: Arc<Layout>, block: Block) -> Self {
        Self { layout, block, records: OnceLock::new() }
    }

    /// Whether it has a record that will be rejected, and not kept whole.
    pub fn loses_some(&self) -> bool {
        let (bytes, max) = (&self.block.bytes, self.layout.cutting.max_record_bytes);
        bytes.len() > max && self.framed().iter().any(|record| record.len() > max)
            || self.layout.is_decoded && self.layout.is_garbled(&String::from_utf8_lossy(bytes))
    }

    fn framed(&self) -> Vec<Range<usize>> {
        let (Block { bytes, records, .. }, layout) = (&self.block, &self.layout);
        let framing = layout.cutting.framing;
        let header =
            if let Parser::Csv(csv) = &layout.parser { csv.repeats.as_deref() } else { None };
        let is_header = |row: &[u8]| {
            let is_header = header.is_some_and(|header| header.is_same(row));
            if is_header {
                layout.tell_of_repeated_header();
            }
            is_header
        };
        match records {
            Some(all) => {
                all.iter().filter(|at| !is_header(&bytes[(*at).clone()])).cloned().collect()
            }
            None if framing == Framing::Lines => lines(bytes, |_| true),
            None => lines(bytes, |line| !framing.is_blank(line) && !is_header(line)),
        }
    }

    /// `lines` with each that has `failed` for holding several objects in their place, if one has.
    /// That is rare enough not to look for it before.
    fn divided(&self, lines: &[Range<usize>], failed: &Failures) -> Option<Vec<Range<usize>>> {
        if self.layout.cutting.framing != Framing::JsonLines || self.block.rest_of.is_some() {
            return None;
        }
        let objects_in = |line: &Range<usize>| {
            let text = &self.block.bytes[line.clone()];
            let is_array = text.trim_ascii().starts_with(b"[");
            let are_objects = |all: &Vec<Range<usize>>| {
                let is_object =
                    |it: &Range<usize>| text[it.start] == b'{' && text[it.end - 1] == b'}';
                let is_closed = text.trim_ascii().ends_with(b"]") == is_array;
                is_closed && all.iter().all(is_object) && (all.len() > 1 || is_array)
            };
            let fits = text.len() <= self.layout.cutting.max_record_bytes;
            if fits { all_values(text).filter(are_objects) } else { None }
        };
        let failed = failed.clone().into_sorted().into_iter();
        let mut divided =
            failed.filter_map(|(row, _)| Some((row, objects_in(&lines[row])?))).peekable();
        divided.peek()?;
        let mut records = Vec::new();
        for (row, line) in lines.iter().enumerate() {
            match divided.next_if(|(its, _)| *its == row) {
                Some((_, objects)) => records
                    .extend(objects.iter().map(|it| line.start + it.start..line.start + it.end)),
                None => records.push(line.clone()),
            }
        }
        Some(records)
    }

    /// Fails each line that is within an object which spans lines, though it is sound by itself.
    fn fail_nested(&self, lines: &[Range<usize>], failures: &mut Failures) {
        if self.layout.cutting.framing != Framing::JsonLines {
            return;
        }
        let line = |row: usize| lines.get(row).map_or(&[][..], |at| &self.block.bytes[at.clone()]);
        for (row, _) in failures.clone().into_sorted() {
            let goes_on = matches!(line(row).trim_ascii_end(), [.., b'[' | b',' | b':']);
            if goes_on && matches!(line(row + 1), [b' ' | b'\t', ..]) {
                failures.push(row + 1, "it is part of an object that spans lines");
            }
        }
    }

    fn parse(&self, records: &[Range<usize>], is_used: &[bool]) -> Result<Decoded> {
        let (Block { bytes, rest_of, .. }, layout) = (&self.block, &self.layout);
        if let Parser::Binary = layout.parser {
            return layout.decode_binary(records.iter().map(|record| &bytes[record.clone()]));
        }
        let (all, mut failures) = (simdutf8::basic::from_utf8(bytes).ok(), Failures::default());
        // No line of text needs a closer look if all of them together are fit.
        if let (Parser::Text, None, Ok(all)) =
            (&layout.parser, rest_of, layout.fit(bytes.len(), all))
        {
            let lines = texts::cut(all, records.iter().cloned())?;
            return layout.origin.complete(vec![Arc::new(lines)], records.len(), failures);
        }
        let texts = failures.map(records.iter().map(Some), |record| {
            let text = match all {
                Some(all) => all.get(record.clone()),
                None => str::from_utf8(&bytes[record.clone()]).ok(),
            };
            match rest_of {
                Some(begun) => {
                    Err(format!("it is the rest of a line that was already read as `{begun}`"))
                }
                None => layout.fit(record.len(), text),
            }
        });
        layout.decode(texts, is_used, failures)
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
        let mut records = self.framed();
        let mut decoded = self.parse(&records, is_used)?;
        if let Some(divided) = self.divided(&records, &decoded.failures) {
            (decoded, records) = (self.parse(&divided, is_used)?, divided);
        }
        self.fail_nested(&records, &mut decoded.failures);
        self.records.get_or_init(|| records);
        Ok(decoded)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let (layout, bytes) = (&self.layout, &self.block.bytes);
        let records = self.records.get_or_init(|| self.framed());
        let (mut line, mut counted) = (self.block.line, 0);
        let originals = numbers.iter().map(|number| {
            let record = records[*number].clone();
            line +=
                count_lines(&bytes[std::mem::replace(&mut counted, record.start)..record.start]);
            let too_long = record.len() > layout.cutting.max_record_bytes;
            let kept = if too_long { record.len().min(KEPT_BYTES) } else { record.len() };
            let bytes = bytes[record][..kept].to_vec();
            let is_garbled = layout.is_garbled(&String::from_utf8_lossy(&bytes));
            let is_whole = !too_long && !is_garbled && self.block.rest_of.is_none();
            layout.origin.original(line, bytes, is_whole)
        });
        originals.collect()
    }
}
