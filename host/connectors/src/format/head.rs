//! What the first bytes of a file or a stream say about the rest.

use std::sync::Arc;

use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use serde::Deserialize;
use serde_json::Value;
use wasmhost_engine::connector::{Decoded, Original};
use wasmhost_engine::{Failures, Result};

use super::csv::{FirstRow, Head};
use super::{Format, Framing, Layout, Origin, Parser, Syntax, Trouble, json, strings};

/// How much of a file is searched for its header.
const HEAD_BYTES: usize = 256 << 10;

impl Format {
    /// How many bytes [`layout`](Self::layout) has a use for.
    pub fn head_bytes(&self) -> usize {
        if matches!(self.syntax, Syntax::Text) { 4 } else { HEAD_BYTES }
    }

    /// The names in the header of CSV that begins with `head`, as STRING columns.
    pub fn header(&self, head: &[u8], settled: bool) -> Result<SchemaRef, Trouble> {
        check_not_wide(head)?;
        let Syntax::Csv(options) = &self.syntax else { return Err(Trouble::Incomplete) };
        let names = Head::new(head, settled && head.len() < HEAD_BYTES, options).names();
        let names = names.ok_or(Trouble::Incomplete)?;
        if names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Trouble::Refused(format!("its header {}", super::NOT_UTF8)));
        }
        Ok(strings(names))
    }

    /// How text that begins with `head` is laid out, and where its records begin. `settled` says
    /// that its writer has finished, and `is_decoded` that it was in another encoding.
    pub fn layout(
        &self,
        mut origin: Origin,
        head: &[u8],
        settled: bool,
        is_decoded: bool,
    ) -> Result<(Layout, usize), Trouble> {
        check_not_wide(head)?;
        let is_short = head.len() < HEAD_BYTES;
        let framing_of = |json: &json::Parser| {
            json.framing(head, settled || !is_short).ok_or(Trouble::Incomplete)
        };
        let (parser, (framing, start)) = match &self.syntax {
            Syntax::Text | Syntax::Parquet { .. } => (Parser::Text, (Framing::Lines, 0)),
            Syntax::Json(parser) => (Parser::Json(parser.clone()), framing_of(parser)?),
            Syntax::Debezium(parser) => {
                (Parser::Debezium(parser.clone()), framing_of(&json::Parser::default())?)
            }
            Syntax::Csv(_) if is_short && head.iter().all(|byte| b" \t\r\n,;".contains(byte)) => {
                return Err(Trouble::Incomplete);
            }
            Syntax::Csv(options) => {
                let reading = Head::new(head, settled && is_short, options)
                    .read(&origin.supplied())
                    // So far there may be only a title, with the header still to come.
                    .map_err(|cause| misfit(head, cause).if_settled(settled || !is_short))?;
                if let Ok(Value::Object(first_row)) = serde_json::to_value(reading.first_row) {
                    Arc::make_mut(&mut origin.context).extend(first_row);
                }
                let framing = Framing::Csv(reading.parser.dialect);
                (Parser::Csv(reading.parser), (framing, reading.start))
            }
        };
        let most_record_bytes = self.most_record_bytes;
        Ok((Layout { origin, framing, parser, most_record_bytes, is_decoded }, start))
    }

    /// Parses rejected records again, without what they came from. `origin` recalls that for one.
    pub fn decode_again(
        &self,
        records: &[Original],
        schema: &SchemaRef,
        origin: impl Fn(&Original) -> Result<Origin, String>,
    ) -> Result<Decoded> {
        let (mut parts, mut failures, mut done) = (Vec::new(), Failures::default(), 0);
        let are_kin = |a: &Original, b: &Original| {
            a.context == b.context && Origin::name_in(a) == Origin::name_in(b)
        };
        for run in records.chunk_by(are_kin) {
            let decoded = match origin(&run[0]).and_then(|it| self.recalled(it, &run[0])) {
                Ok(layout) => layout.decode_again(run, self.encoding)?,
                Err(cause) => Origin::new("", schema.clone())
                    .all_failed(run.len(), &format!("its file: {cause}"))?,
            };
            failures.absorb(decoded.failures, |row| done + row);
            parts.push(decoded.rows);
            done += run.len();
        }
        Ok(Decoded { rows: concat_batches(schema, &parts)?, failures })
    }

    fn recalled(&self, origin: Origin, record: &Original) -> Result<Layout, String> {
        let parser = match &self.syntax {
            Syntax::Text => Parser::Text,
            Syntax::Json(parser) => Parser::Json(parser.clone()),
            Syntax::Debezium(parser) => Parser::Debezium(parser.clone()),
            // A row of Parquet is kept as JSON.
            Syntax::Parquet { .. } => Parser::Json(json::Parser::default()),
            Syntax::Csv(options) => {
                let first = FirstRow::deserialize(&*record.context).or(Err("it was not CSV"))?;
                Parser::Csv(Head::recalled(first, options).read(&origin.supplied())?.parser)
            }
        };
        let most_record_bytes = self.most_record_bytes;
        Ok(Layout { origin, framing: Framing::Lines, parser, most_record_bytes, is_decoded: false })
    }
}

/// Latin letters in UTF-16 are sound UTF-8 too, with a NUL beside each.
fn check_not_wide(head: &[u8]) -> Result<(), Trouble> {
    match head {
        [1..=255, 0, _, 0, ..] | [0, 1..=255, 0, ..] => Err(Trouble::Refused(
            "every other byte of it is NUL; if it is UTF-16 without a byte order mark, set the \
             option `encoding` to 'UTF-16LE' or 'UTF-16BE'"
                .into(),
        )),
        _ => Ok(()),
    }
}

/// A header that does not fit may be only in another encoding.
fn misfit(head: &[u8], cause: String) -> Trouble {
    let is_foreign = str::from_utf8(head).is_err_and(|fault| fault.error_len().is_some());
    let hint = if is_foreign { format!(". Also, it {}", super::NOT_UTF8) } else { String::new() };
    Trouble::Refused(cause + &hint)
}
