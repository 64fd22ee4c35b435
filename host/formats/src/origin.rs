//! What the records of one file or stream have in common.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::{Fields, SchemaRef};
use serde_json::{Map, Value};
use wasmhost_core::connector::{Decoded, Original, metadata_field};
use wasmhost_core::texts::take;
use wasmhost_core::{Failures, Result};

/// What the records of one file or stream have in common.
pub struct RecordOrigin {
    /// What positions call it.
    pub name: String,
    /// The columns of its rows.
    pub schema: SchemaRef,
    /// For each column, the one value that it has throughout, if it does not come from the records.
    pub constants: Vec<Option<ArrayRef>>,
    /// What is kept with each rejected record.
    pub context: Arc<Map<String, Value>>,
}

impl RecordOrigin {
    /// One whose records give every column.
    pub fn new(name: &str, schema: SchemaRef) -> Self {
        let constants = vec![None; schema.fields().len()];
        Self { name: name.into(), schema, constants, context: Arc::default() }
    }

    /// The columns that come from the records.
    pub(super) fn wanted(&self) -> Fields {
        let columns = self.schema.fields().iter().zip(&self.constants);
        columns.filter(|(_, constant)| constant.is_none()).map(|(it, _)| it.clone()).collect()
    }

    /// The name of each column that a record may hold, and whether it must.
    pub(super) fn supplied(&self) -> Vec<(&str, bool)> {
        let (columns, metadata) = (self.schema.fields().iter(), metadata_field());
        let columns = columns.zip(&self.constants).filter(|(field, _)| ***field != metadata);
        columns.map(|(field, constant)| (field.name().as_str(), constant.is_none())).collect()
    }

    /// Whole rows, from the [`wanted`](Self::wanted) columns. Those left out at the end are NULL.
    pub(super) fn complete(
        &self,
        parsed: Vec<ArrayRef>,
        rows: usize,
        failures: Failures,
    ) -> Result<Decoded> {
        let (columns, mut parsed) = (self.schema.fields().iter(), parsed.into_iter());
        let columns = columns.zip(&self.constants).map(|(field, constant)| match constant {
            Some(value) => take(value, &UInt32Array::from_value(0, rows)),
            None => Ok(parsed.next().unwrap_or_else(|| new_null_array(field.data_type(), rows))),
        });
        let rows = RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?;
        Ok(Decoded { rows, failures })
    }

    /// Rows that stand for so many records, which all fail for one reason.
    pub(super) fn all_failed(&self, rows: usize, reason: &str) -> Result<Decoded> {
        let mut failures = Failures::default();
        (0..rows).for_each(|row| failures.push(row, reason));
        self.complete(Vec::new(), rows, failures)
    }

    /// The name of the one that a record came from.
    pub fn name_in(record: &Original) -> &str {
        record.position.rsplit_once(':').map_or("", |(name, _)| name)
    }

    pub(super) fn original(&self, line: u64, bytes: Vec<u8>, is_whole: bool) -> Original {
        let position = format!("{}:{line}", self.name);
        Original { position, bytes, context: self.context.clone(), is_whole }
    }
}
