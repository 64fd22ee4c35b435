//! Parses rejected records again, without the files that they came from.

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::concat_batches;
use serde::Deserialize;
use serde_json::{Map, Value};
use wasmhost_engine::connector::{Decoded, Original};
use wasmhost_engine::{Failures, Result};

use super::input::{FOLDERS, Input};
use crate::format::csv::{FirstRow, Head};
use crate::format::{Framing, Layout, Parser, Syntax};

impl Input {
    pub fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        let (mut parts, mut failures, mut done) = (Vec::new(), Failures::default(), 0);
        for run in records.chunk_by(|a, b| a.context == b.context) {
            let decoded = match self.recalled_layout(&run[0].context) {
                Ok(layout) => layout.decode_again(run, self.format.encoding)?,
                Err(cause) => self.all_failed(run.len(), &format!("its file: {cause}"))?,
            };
            failures.absorb(decoded.failures, |row| done + row);
            parts.push(decoded.rows);
            done += run.len();
        }
        Ok(Decoded { rows: concat_batches(&self.schema, &parts)?, failures })
    }

    fn recalled_layout(&self, context: &Map<String, Value>) -> Result<Layout, String> {
        let folders = context.get(FOLDERS).and_then(Value::as_object).into_iter().flatten();
        let folders = folders.map(|(key, value)| (key.clone(), value.as_str().map(String::from)));
        let constants = self.constants(&folders.collect::<Vec<_>>())?;
        let parser = match &self.format.syntax {
            Syntax::Text => Parser::Text,
            Syntax::Json => Parser::Json,
            Syntax::Csv(options) => {
                let first_row = FirstRow::deserialize(context).map_err(|_| "it was not CSV")?;
                Parser::Csv(
                    Head::recalled(first_row, options).read(&self.supplied(&constants))?.parser,
                )
            }
        };
        Ok(Layout {
            name: String::new(),
            schema: self.schema.clone(),
            framing: Framing::Lines,
            parser,
            constants,
            most_record_bytes: self.format.most_record_bytes,
            context: Default::default(),
            is_decoded: false,
        })
    }

    fn all_failed(&self, rows: usize, reason: &str) -> Result<Decoded> {
        let columns = self.schema.fields().iter().map(|it| new_null_array(it.data_type(), rows));
        let mut failures = Failures::default();
        (0..rows).for_each(|row| failures.push(row, reason));
        Ok(Decoded {
            rows: RecordBatch::try_new(self.schema.clone(), columns.collect())?,
            failures,
        })
    }
}
