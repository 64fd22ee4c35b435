//! Records of a file as a chunk. One that is rejected is kept as it was, with its writer's schema.

use std::sync::Arc;

use wasmhost_core::connector::{Chunk, Decoded, Original};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::avro::{Reading, Schema};

use crate::limits::too_long;
use crate::origin::RecordOrigin;

/// The member of a rejected record that has the schema.
const FIELD: &str = "avro_schema";

pub fn with_schema(mut origin: RecordOrigin, schema: &Schema) -> RecordOrigin {
    Arc::make_mut(&mut origin.context).insert(FIELD.into(), schema.text.clone().into());
    origin
}

/// Consecutive records, each of which is whole.
pub struct Datums {
    schema: Arc<Schema>,
    origin: Arc<RecordOrigin>,
    /// How many records of the file come before them.
    before: u64,
    max_bytes: usize,
    bytes: Vec<u8>,
    /// Where each lies in those, unless it is too long to be kept.
    places: Vec<Option<std::ops::Range<usize>>>,
}

impl Datums {
    pub fn new(
        schema: Arc<Schema>,
        origin: Arc<RecordOrigin>,
        before: u64,
        max_bytes: usize,
    ) -> Self {
        Self { schema, origin, before, max_bytes, bytes: Vec::new(), places: Vec::new() }
    }

    pub fn push(&mut self, datum: &[u8]) {
        self.places.push((datum.len() <= self.max_bytes).then(|| {
            self.bytes.extend_from_slice(datum);
            self.bytes.len() - datum.len()..self.bytes.len()
        }));
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn loses_some(&self) -> bool {
        self.places.contains(&None)
    }
}

impl Chunk for Datums {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn decode(&self) -> Result<Decoded> {
        let mut failures = Failures::default();
        let datums: Vec<_> = failures.map(self.places.iter().cloned().map(Some), |place| {
            place.map(|it| &self.bytes[it]).ok_or_else(|| too_long(self.max_bytes))
        });
        decode(&self.schema, &datums, &self.origin, failures)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let originals = numbers.iter().map(|row| {
            let datum = self.places[*row].clone().map(|it| &self.bytes[it]);
            self.origin.original(
                self.before + *row as u64 + 1,
                datum.unwrap_or_default().into(),
                datum.is_some(),
            )
        });
        originals.collect()
    }
}

/// Rejected records of one file.
pub fn decode_again(origin: &RecordOrigin, records: &[Original]) -> Result<Decoded> {
    let text = records.first().and_then(|it| it.context.get(FIELD)?.as_str());
    let Some(schema) = text.and_then(|text| Schema::parse(text, &[]).ok()) else {
        return origin.all_failed(records.len(), "its file was not Avro");
    };
    let mut failures = Failures::default();
    let datums: Vec<_> = failures.map(records.iter().map(Some), |it| Ok(schema.whole(&it.bytes)?));
    decode(&schema, &datums, origin, failures)
}

fn decode(
    schema: &Schema,
    datums: &[Option<&[u8]>],
    origin: &RecordOrigin,
    mut failures: Failures,
) -> Result<Decoded> {
    let columns = Reading::new(schema, None).columns(datums, &origin.wanted(), &mut failures)?;
    origin.complete(columns, datums.len(), failures)
}
