//! Parses the blocks of one file or stream into rows.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{Fields, SchemaRef};
use bytesize::ByteSize;
use encoding_rs::Encoding;
use wasmhost_engine::connector::{Chunk, Decoded, Original};
use wasmhost_engine::{Failures, Result};

use super::framing::{Framing, count_lines};
use super::splitter::Block;
use super::{csv, json};

/// How much is kept of a record that is over the limit.
const KEPT_BYTES: usize = 1024;

/// All that is needed to parse any block of one input.
pub struct Layout {
    /// What positions call the input.
    pub name: String,
    pub schema: SchemaRef,
    pub framing: Framing,
    pub parser: Parser,
    /// For each column, the one value that it has throughout, if it does not come from the records.
    pub constants: Vec<Option<ArrayRef>>,
    pub most_record_bytes: usize,
    /// What is kept with each rejected record.
    pub context: Arc<serde_json::Map<String, serde_json::Value>>,
    /// The bytes were decoded from another encoding, which puts U+FFFD for what it cannot read.
    pub is_decoded: bool,
}

pub enum Parser {
    Text,
    Json,
    Csv(csv::Parser),
}

impl Parser {
    /// Columns for `fields` from the text of each record. Text gives only the first of them.
    pub fn read(
        &self,
        texts: Vec<Option<&str>>,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Text => Ok(vec![Arc::new(StringArray::from(texts))]),
            Self::Json => json::read(&texts, fields, failures),
            Self::Csv(parser) => parser.read(&texts, fields, failures),
        }
    }

    /// The text of a record that has come by itself, and not been cut from a stream.
    pub fn one_record<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, String> {
        let text =
            str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.trim_end_matches(['\r', '\n']);
        let Self::Csv(csv::Parser { separator, .. }) = *self else { return Ok(text) };
        let is_one = !text.is_empty() && Framing::Csv { separator }.is_one_record(text.as_bytes());
        if is_one { Ok(text) } else { Err("it is not exactly one row of CSV".into()) }
    }
}

impl Layout {
    pub fn chunk(self: &Arc<Self>, block: Block) -> Box<dyn Chunk> {
        Box::new(TextChunk { layout: self.clone(), block })
    }

    /// Parses rejected records. Those that were not UTF-8 are read in `encoding`, if one is now set.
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
        self.decode(texts, failures)
    }

    /// The `text` of a record of this many bytes, if it is fit to be parsed.
    #[inline]
    fn fit<'a>(&self, bytes: usize, text: Option<&'a str>) -> Result<&'a str, String> {
        if bytes > self.most_record_bytes {
            let most = ByteSize(self.most_record_bytes as u64);
            return Err(format!("it is longer than maxRecordBytes, which is {most}"));
        }
        if text.is_some_and(|text| self.is_garbled(text)) {
            return Err("it has bytes that mean nothing in the given `encoding`".into());
        }
        text.ok_or_else(|| {
            "it is not UTF-8; set the option `encoding`, such as to 'windows-1252'".into()
        })
    }

    /// Whether decoding has lost some of its bytes.
    fn is_garbled(&self, text: &str) -> bool {
        self.is_decoded && text.contains(char::REPLACEMENT_CHARACTER)
    }

    fn decode(&self, texts: Vec<Option<&str>>, mut failures: Failures) -> Result<Decoded> {
        let (Self { schema, parser, constants, .. }, rows) = (self, texts.len());
        let wanted =
            schema.fields().iter().zip(constants).filter(|(_, constant)| constant.is_none());
        let wanted = wanted.map(|(field, _)| field.clone()).collect();
        let mut parsed = parser.read(texts, &wanted, &mut failures)?.into_iter();
        let columns =
            schema.fields().iter().zip(constants).map(|(field, constant)| match constant {
                Some(value) => take(value, &UInt32Array::from_value(0, rows), None),
                None => {
                    Ok(parsed.next().unwrap_or_else(|| new_null_array(field.data_type(), rows)))
                }
            });
        Ok(Decoded {
            rows: RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?,
            failures,
        })
    }
}

struct TextChunk {
    layout: Arc<Layout>,
    block: Block,
}

impl TextChunk {
    fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let framing =
            if self.block.rest_of.is_some() { Framing::Lines } else { self.layout.framing };
        framing.records(&self.block.bytes)
    }

    /// The text of each record, or `None` for one that is not fit to be parsed.
    fn texts(&self, failures: &mut Failures) -> Vec<Option<&str>> {
        let Block { bytes, rest_of, .. } = &self.block;
        let all = simdutf8::basic::from_utf8(bytes).ok();
        failures.map(self.records().map(Some), |record| {
            if let Some(beginning) = rest_of {
                return Err(format!(
                    "it is the rest of a line that was already read as `{beginning}`"
                ));
            }
            let text = all
                .and_then(|all| all.get(record.clone()))
                .or_else(|| str::from_utf8(&bytes[record.clone()]).ok());
            self.layout.fit(record.len(), text)
        })
    }
}

impl Chunk for TextChunk {
    fn size(&self) -> usize {
        self.block.bytes.len()
    }

    fn decode(&self) -> Result<Decoded> {
        let mut failures = Failures::default();
        self.layout.decode(self.texts(&mut failures), failures)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let (Layout { name, context, most_record_bytes, .. }, bytes) =
            (&*self.layout, &self.block.bytes);
        let (mut wanted, mut line, mut counted) = (numbers.iter().peekable(), self.block.line, 0);
        let records =
            self.records().enumerate().filter(|(number, _)| wanted.next_if_eq(&number).is_some());
        let originals = records.map(|(_, record)| {
            line += count_lines(&bytes[counted..record.start]);
            counted = record.start;
            let too_long = record.len() > *most_record_bytes;
            let kept = if too_long { record.len().min(KEPT_BYTES) } else { record.len() };
            let bytes = bytes[record][..kept].to_vec();
            let is_garbled = self.layout.is_garbled(&String::from_utf8_lossy(&bytes));
            let is_whole = !too_long && !is_garbled && self.block.rest_of.is_none();
            Original {
                position: format!("{name}:{line}"),
                bytes,
                context: context.clone(),
                is_whole,
            }
        });
        originals.collect()
    }
}
