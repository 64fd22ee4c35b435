//! What the first bytes of a file or a stream say about the rest.

use std::sync::Arc;

use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use serde::Deserialize;
use serde_json::Value;
use wasmhost_core::connector::{Decoded, Original};
use wasmhost_core::{Failures, Result};

use crate::columns::strings;
use crate::compression::Compression;
use crate::csv::{Declared, FirstRow, Head};
use crate::framing::Framing;
use crate::input::{InputFormat, Syntax};
use crate::layout::{Layout, Parser};
use crate::origin::RecordOrigin;
use crate::trouble::{Finality, Trouble};
use crate::{avro, json};

/// How much of a file is searched for its header.
const HEAD_BYTES: usize = 256 << 10;
const SIGNATURE_BYTES: usize = 10;

/// How files begin that are no text, and what they are.
const SIGNATURES: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"\xD0\xCF\x11\xE0", "a spreadsheet"),
    (b"PAR1\x15", "Parquet"),
    (b"Obj\x01", "Avro"),
    (b"\xFD7zXZ\0", "an xz archive"),
];

impl InputFormat {
    /// How many bytes [`layout`](Self::layout) has a use for.
    pub fn head_bytes(&self) -> usize {
        if matches!(self.syntax, Syntax::Text(_) | Syntax::Binary | Syntax::Lines(_)) {
            SIGNATURE_BYTES
        } else {
            HEAD_BYTES
        }
    }

    /// The names in the header of CSV that begins with `head`, as STRING columns.
    pub fn header(&self, head: &[u8], finality: Finality) -> Result<SchemaRef, Trouble> {
        check_is_text(head)?;
        let Syntax::Csv(options) = &self.syntax else { return Err(Trouble::Incomplete) };
        let names = Head::new(head, is_all(head, finality), options).names();
        let names = judge(names, head, finality)?;
        if names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Trouble::Refused(format!("its header {}", crate::encoding::NOT_UTF8)));
        }
        Ok(strings(names))
    }

    /// How text that begins with `head` is laid out. `is_decoded` says that it was in another
    /// encoding.
    pub fn layout(
        &self,
        mut origin: RecordOrigin,
        head: &[u8],
        finality: Finality,
        is_decoded: bool,
    ) -> Result<Layout, Trouble> {
        if !matches!(self.syntax, Syntax::Binary) {
            check_is_text(head)?;
        }
        let framing_of = |json: &json::Parser| {
            let is_enough = finality == Finality::Final || head.len() >= HEAD_BYTES;
            json.framing(head, is_enough).ok_or(Trouble::Incomplete)
        };
        let (mut start, mut remarks) = Default::default();
        let (parser, framing) = match &self.syntax {
            Syntax::Text(_) | Syntax::Avro | Syntax::Parquet { .. } => {
                (Parser::Text, Framing::Lines)
            }
            Syntax::Binary => (Parser::Binary, Framing::Lines),
            Syntax::Lines(decoder) => (Parser::Other(decoder.clone()), Framing::Lines),
            Syntax::Json(parser) => (Parser::Json(parser.clone()), framing_of(parser)?),
            Syntax::Debezium(parser) => {
                (Parser::Debezium(parser.clone()), framing_of(&json::Parser::default())?)
            }
            Syntax::Csv(_)
                if head.len() < HEAD_BYTES
                    && head.iter().all(|byte| b" \t\r\n,;".contains(byte)) =>
            {
                return Err(Trouble::Incomplete);
            }
            Syntax::Csv(options) => {
                let rows = Head::new(head, is_all(head, finality), options);
                let reading = judge(rows.read(Declared(&origin.supplied())), head, finality)?;
                if let Ok(Value::Object(first_row)) = serde_json::to_value(reading.first_row) {
                    Arc::make_mut(&mut origin.context).extend(first_row);
                }
                (start, remarks) = (reading.start, reading.remarks);
                let framing = Framing::Csv(reading.parser.dialect);
                (Parser::Csv(reading.parser), framing)
            }
        };
        let mut layout = Layout::new(origin, framing, parser, self.max_record_bytes);
        (layout.start, layout.remarks, layout.is_decoded) = (start, remarks, is_decoded);
        layout.cutting.separator = self.syntax.separator();
        Ok(layout)
    }

    /// Parses rejected records again, without what they came from. `origin` recalls that for one.
    pub fn decode_again(
        &self,
        records: &[Original],
        schema: &SchemaRef,
        origin: impl Fn(&Original) -> Result<RecordOrigin, String>,
    ) -> Result<Decoded> {
        let (mut parts, mut failures, mut done) = (Vec::new(), Failures::default(), 0);
        let are_kin = |a: &Original, b: &Original| {
            a.context == b.context && RecordOrigin::name_in(a) == RecordOrigin::name_in(b)
        };
        for run in records.chunk_by(are_kin) {
            let decode = |origin| match self.syntax {
                Syntax::Avro => Ok(avro::decode_again(&origin, run)),
                _ => Ok(self.recalled(origin, &run[0])?.decode_again(run, self.encoding)),
            };
            let decoded = match origin(&run[0]).and_then(decode) {
                Ok(decoded) => decoded?,
                Err(cause) => RecordOrigin::new("", schema.clone())
                    .all_failed(run.len(), &format!("its file: {cause}"))?,
            };
            failures.absorb(decoded.failures, |row| done + row);
            parts.push(decoded.rows);
            done += run.len();
        }
        Ok(Decoded { rows: concat_batches(schema, &parts)?, failures })
    }

    fn recalled(&self, origin: RecordOrigin, record: &Original) -> Result<Layout, String> {
        let parser = match &self.syntax {
            Syntax::Text(_) => Parser::Text,
            Syntax::Binary | Syntax::Avro => Parser::Binary,
            Syntax::Lines(decoder) => Parser::Other(decoder.clone()),
            Syntax::Json(parser) => Parser::Json(parser.clone()),
            Syntax::Debezium(parser) => Parser::Debezium(parser.clone()),
            // A row of Parquet is kept as JSON.
            Syntax::Parquet { .. } => Parser::Json(json::Parser::default()),
            Syntax::Csv(options) => {
                let first = FirstRow::deserialize(&*record.context).or(Err("it was not CSV"))?;
                let reading = Head::recalled(first, options).read(Declared(&origin.supplied()))?;
                Parser::Csv(reading.ok_or("it had no rows")?.parser)
            }
        };
        Ok(Layout::new(origin, Framing::Lines, parser, self.max_record_bytes))
    }
}

/// Whether `head` is all that there will be of its file.
fn is_all(head: &[u8], finality: Finality) -> bool {
    finality == Finality::Final && head.len() < HEAD_BYTES
}

fn check_is_text(head: &[u8]) -> Result<(), Trouble> {
    if let Some(compression) = Compression::shown_by(head) {
        let name = compression.name();
        return Err(Trouble::Refused(format!(
            "it is packed with {name}; unpack it, or for files set compression = '{name}'"
        )));
    }
    if let Some((_, what)) = SIGNATURES.iter().find(|(start, _)| head.starts_with(start)) {
        return Err(Trouble::Refused(format!("it is {what}, and not text")));
    }
    match head {
        // Latin letters in UTF-16 are sound UTF-8 too, with a NUL beside each.
        [1..=255, 0, _, 0, ..] | [0, 1..=255, 0, ..] => Err(Trouble::Refused(
            "every other byte of it is NUL; if it is UTF-16 without a byte order mark, set the \
             option `encoding` to 'UTF-16LE' or 'UTF-16BE'"
                .into(),
        )),
        _ => Ok(()),
    }
}

/// What was `found` in the first rows of CSV, or why there is nothing.
fn judge<T>(
    found: Result<Option<T>, String>,
    head: &[u8],
    finality: Finality,
) -> Result<T, Trouble> {
    let is_full = head.len() >= HEAD_BYTES;
    let cause = match found {
        Ok(Some(found)) => return Ok(found),
        Ok(None) if is_full => "its first row does not end within 256 KiB".into(),
        Ok(None) => return Err(Trouble::Incomplete),
        Err(cause) => cause,
    };
    // So far there may be only a title, with the header still to come.
    let is_ended = matches!(head.last(), Some(b'\n' | b'\r'));
    let is_judged =
        is_full || finality >= if is_ended { Finality::Settled } else { Finality::Final };
    // A header that does not fit may be only in another encoding.
    let is_foreign = str::from_utf8(head).is_err_and(|fault| fault.error_len().is_some());
    let hint = if is_foreign {
        format!(". Also, it {}", crate::encoding::NOT_UTF8)
    } else {
        String::new()
    };
    Err(Trouble::Refused(cause + &hint).if_settled(is_judged))
}
