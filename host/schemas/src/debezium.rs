//! `debezium-avro`: each event and its key are printed as JSON, for the reader of `debezium-json`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use wasmhost_core::format::Decoder;
use wasmhost_core::{Failures, Result};
use wasmhost_formats::AvroEvents;
use wasmhost_functions::avro;

use super::decoder::{Group, SchemaDecoder};
use super::schema::Schema;

/// Reads Debezium's events in Avro.
pub struct DebeziumAvro {
    /// What finds their schemas.
    pub avro: Arc<SchemaDecoder>,
    /// What reads them once they are JSON.
    pub json: Arc<dyn Decoder>,
    /// Whether keys can be in Avro too, which needs a registry.
    pub has_keys: bool,
}

impl DebeziumAvro {
    fn print(
        &self,
        records: &[Option<&[u8]>],
        printer: fn(&avro::Schema) -> AvroEvents,
        failures: &mut Failures,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let mut printed = vec![None; records.len()];
        for Group { writer, rows, datums } in self.avro.groups(records, failures)? {
            let Schema::Avro(writer) = writer else { continue };
            let printer = printer(&writer);
            for (row, datum) in rows.into_iter().zip(datums) {
                printed[row] = datum
                    .and_then(|it| printer.print(it).map_err(|why| failures.push(row, why)).ok());
            }
        }
        Ok(printed)
    }
}

impl Decoder for DebeziumAvro {
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        keys: &[Option<&[u8]>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let events = self.print(values, |it| AvroEvents::new(it), failures)?;
        // Connect has a converter of its own for keys, which may write JSON or text.
        let framed =
            keys.iter().map(|key| key.filter(|it| self.has_keys && matches!(it, [0 | 1, ..])));
        let mut of_keys = Failures::default();
        let printed =
            self.print(&Vec::from_iter(framed), |it| AvroEvents::of_keys(it), &mut of_keys)?;
        for (row, reason) in
            of_keys.into_sorted().into_iter().filter(|(row, _)| values[*row].is_none())
        {
            failures.push(row, format!("its key: {reason}"));
        }
        let keys = Vec::from_iter(
            printed.iter().zip(keys).map(|(printed, key)| printed.as_deref().or(*key)),
        );
        self.json.decode(
            &Vec::from_iter(events.iter().map(Option::as_deref)),
            &keys,
            columns,
            failures,
        )
    }
}
