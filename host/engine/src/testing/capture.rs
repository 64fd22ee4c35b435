//! Keeps in memory what a job writes.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, RecordBatch, StructArray};
use wasmhost_connectors::to_json;
use wasmhost_core::connector::{
    CommitId, Encoder, Opening, Payload, Refused, Sink, SinkStatus, Staged,
};
use wasmhost_core::declaration::OutputMode;
use wasmhost_core::output::{GROUP_KEY, Output, delete_field, is_added};
use wasmhost_core::{Failures, Result, lock};

/// Takes the place of a sink. Clones share its rows.
#[derive(Clone)]
pub struct Capture {
    pub name: String,
    is_complete: bool,
    /// The places of the columns by which a row replaces another, if it does.
    key: Option<Vec<usize>>,
    table: Arc<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    appended: Vec<String>,
    by_key: BTreeMap<String, String>,
    last_batch: Option<i64>,
}

/// The key of each row, if it has one, and the row unless it is a delete.
pub struct Changes(Vec<(Option<String>, Option<String>)>);

impl Payload for Changes {
    fn size(&self) -> usize {
        self.0.iter().flat_map(|(key, row)| key.iter().chain(row)).map(String::len).sum()
    }
}

impl Capture {
    pub fn new(Output { declaration, mode, key, schema, .. }: &Output) -> Self {
        let has_updates = *mode == OutputMode::Update || !declaration.primary_key.is_empty();
        let of_group = schema.index_of(GROUP_KEY).ok().map(|place| vec![place]);
        Self {
            name: declaration.name.text.clone(),
            is_complete: *mode == OutputMode::Complete,
            key: if has_updates { key.clone().or(of_group) } else { None },
            table: Arc::default(),
        }
    }

    pub fn rows(&self) -> Vec<String> {
        let table = lock(&self.table);
        table.appended.iter().chain(table.by_key.values()).cloned().collect()
    }
}

impl Encoder<Changes> for Capture {
    fn encode(&self, rows: &RecordBatch, _: &mut Failures) -> Result<Vec<Changes>> {
        let fields = rows.schema_ref().fields();
        let own = Vec::from_iter((0..fields.len()).filter(|at| !is_added(&fields[*at])));
        let deletes = fields.iter().position(|it| **it == delete_field()).map(|at| rows.column(at));
        let keys =
            self.key.as_ref().map(|key| rows.project(key).map(StructArray::from)).transpose()?;
        let values = StructArray::from(rows.project(&own)?);
        let changes = (0..rows.num_rows()).map(|row| {
            let is_kept = deletes.is_none_or(|deletes| deletes.is_null(row));
            let key = keys.as_ref().map(|keys| to_json(keys, row)).transpose()?;
            Ok((key, is_kept.then(|| to_json(&values, row)).transpose()?))
        });
        Ok(vec![Changes(changes.collect::<Result<_>>()?)])
    }
}

impl Sink<Changes> for Capture {
    fn encoder(&self) -> Arc<dyn Encoder<Changes>> {
        Arc::new(self.clone())
    }

    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, _: &Opening) -> Result<SinkStatus> {
        self.peek()
    }

    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &CommitId, Changes(changes): Changes) -> Result<()> {
        let mut table = lock(&self.table);
        if self.is_complete && table.last_batch != Some(batch.batch) {
            *table = Table { last_batch: Some(batch.batch), ..Table::default() };
        }
        for change in changes {
            match change {
                (Some(key), Some(row)) => _ = table.by_key.insert(key, row),
                (Some(key), None) => _ = table.by_key.remove(&key),
                (None, row) => table.appended.extend(row),
            }
        }
        Ok(())
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        Ok(None)
    }

    fn publish(&mut self, _: &CommitId, _: &Staged) -> Result<Option<Refused>> {
        Ok(None)
    }
}

/// What is written to any of its clones.
#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<Vec<u8>>>);

impl Lines {
    pub fn all(&self) -> Vec<String> {
        String::from_utf8_lossy(&lock(&self.0)).lines().map(String::from).collect()
    }
}

impl io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
