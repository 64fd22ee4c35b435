//! Parses the blocks of one file or stream into rows.

use std::borrow::Cow;
use std::sync::{Arc, Once};

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use encoding_rs::Encoding;
use tracing::info;
use wasmhost_core::connector::{Decoded, Original};
use wasmhost_core::format::Decoder;
use wasmhost_core::texts::Texts;
use wasmhost_core::{Error, Failures, Result};

use crate::columns::scaled_to;
use crate::encoding::NOT_UTF8;
use crate::framing::{BlockSize, Framing};
use crate::json::size::{MAX_VALUES, item_width, width};
use crate::limits::too_long;
use crate::origin::RecordOrigin;
use crate::remarks::Remarks;
use crate::splitter::{Cutting, USUAL_BLOCK};
use crate::{binary, csv, debezium, json};

/// All that is needed to parse any block of one input.
pub struct Layout {
    /// What its records have in common.
    pub origin: RecordOrigin,
    /// How a [`Splitter`](crate::Splitter) is to cut it.
    pub cutting: Cutting,
    pub(crate) parser: Parser,
    /// The bytes were decoded from another encoding, which puts U+FFFD for what it cannot read.
    pub(crate) is_decoded: bool,
    /// Where the records begin.
    pub start: usize,
    /// What the user should hear of it.
    pub remarks: Remarks,
    repeats_header: Once,
}

pub enum Parser {
    Text,
    /// It takes any bytes, through [`Layout::decode_binary`].
    Binary,
    Json(json::Parser),
    Debezium(debezium::Parser),
    Csv(csv::Parser),
    /// A format that is not built in.
    Other(Arc<dyn Decoder>),
}

impl Parser {
    /// Columns for `fields` from the text of each record. Text gives only the first of them.
    /// One for which `is_used` says false may be NULL.
    pub(crate) fn read(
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
            Self::Binary => Err(Error::Internal("a binary file is taken for text".into())),
            Self::Json(parser) => parser.read(&texts, fields, failures),
            Self::Debezium(parser) => parser.read(&texts, &[], failures),
            Self::Csv(parser) => parser.read(&texts, fields, is_used, failures),
            Self::Other(decoder) => {
                let values = Vec::from_iter(texts.iter().map(|text| text.map(str::as_bytes)));
                decoder.decode(&values, &[], fields, failures)
            }
        }
    }

    /// The text of a record that has come by itself, and not been cut from a stream.
    pub(crate) fn one_record<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, String> {
        let text =
            str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.trim_end_matches(['\r', '\n']);
        let Self::Csv(csv::Parser { dialect, .. }) = *self else { return Ok(text) };
        let is_one = !text.is_empty() && dialect.is_one_record(text.as_bytes());
        if is_one { Ok(text) } else { Err("it is not exactly one row of CSV".into()) }
    }
}

impl Layout {
    /// For records that begin with the first byte, in UTF-8.
    pub(super) fn new(
        origin: RecordOrigin,
        framing: Framing,
        parser: Parser,
        max_record_bytes: usize,
    ) -> Self {
        // However short a record or an item is, it takes room in each column.
        let fields = origin.schema.fields();
        let block = BlockSize {
            bytes: scaled_to(fields.len(), USUAL_BLOCK.bytes)
                .min(MAX_VALUES.div_ceil(item_width(fields).max(1)) * "{},".len()),
            records: USUAL_BLOCK.records.min(MAX_VALUES.div_ceil(width(fields).max(1))),
        };
        Self {
            origin,
            cutting: Cutting { framing, separator: None, block, max_record_bytes },
            parser,
            is_decoded: false,
            start: 0,
            remarks: Remarks::default(),
            repeats_header: Once::new(),
        }
    }

    /// Whether it is JSON other than one object on each line.
    pub fn is_multi_line_json(&self) -> bool {
        matches!(self.cutting.framing, Framing::JsonValues { .. })
    }

    /// How its columns are laid out, for Spark, if it is CSV.
    pub fn arrangement(&self) -> Option<serde_json::Value> {
        let Parser::Csv(parser) = &self.parser else { return None };
        serde_json::to_value(parser.arrangement(&self.origin)).ok()
    }

    pub(super) fn tell_of_repeated_header(&self) {
        self.repeats_header
            .call_once(|| info!("{}: skipped a repeat of its header", self.origin.name));
    }

    /// Parses rejected records. Those that were not UTF-8 are read in `encoding`, if one is now
    /// set.
    pub(crate) fn decode_again(
        &self,
        records: &[Original],
        encoding: Option<&'static Encoding>,
    ) -> Result<Decoded> {
        if let Parser::Binary = self.parser {
            return self.decode_binary(records.iter().map(|record| &record.bytes[..]));
        }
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

    /// A row for each of the `contents` of files.
    pub(super) fn decode_binary<'a>(
        &self,
        contents: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Decoded> {
        let contents = Vec::from_iter(contents);
        let columns = binary::columns(&contents, &self.origin.wanted())?;
        self.origin.complete(columns, contents.len(), Failures::default())
    }

    /// The `text` of a record of this many bytes, if it is fit to be parsed.
    #[inline(always)]
    pub(super) fn fit<'a>(&self, bytes: usize, text: Option<&'a str>) -> Result<&'a str, String> {
        if bytes > self.cutting.max_record_bytes {
            return Err(too_long(self.cutting.max_record_bytes));
        }
        if text.is_some_and(|text| self.is_garbled(text)) {
            return Err("it has bytes that mean nothing in the given `encoding`".into());
        }
        text.ok_or_else(|| format!("it {NOT_UTF8}"))
    }

    /// Whether decoding has lost some of its bytes.
    pub(super) fn is_garbled(&self, text: &str) -> bool {
        self.is_decoded && text.contains(char::REPLACEMENT_CHARACTER)
    }

    pub(super) fn decode(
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
