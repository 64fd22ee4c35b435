//! Rows as the blocks of a file, which can be put end to end after its header.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Schema};
use wasmhost_core::declaration::{OptionReader, one_of};
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_functions::avro::{self, Style, put_bytes, put_long};

use super::codec::Codec;
use super::{CODEC, MAGIC, SCHEMA, SYNC_BYTES};

pub struct Writer {
    schema: avro::Schema,
    codec: Codec,
    sync: [u8; SYNC_BYTES],
}

impl Writer {
    pub fn new(columns: &Schema, options: &mut OptionReader) -> Option<Self> {
        let codec = options.get("compression", one_of(&Codec::NAMES)).unwrap_or(Codec::Snappy);
        let name = options.get("recordName", wasmhost_functions::wire::full_name);
        let rows = DataType::Struct(columns.fields().clone());
        let schema = avro::Schema::for_type(
            &rows,
            name.as_deref().unwrap_or(avro::USUAL_NAME),
            &Style::Evolving,
        );
        let schema = options.check(schema.map_err(Diagnostic::new))?;
        Some(Self { schema, codec, sync: fastrand::u128(..).to_le_bytes() })
    }

    pub fn header(&self) -> Vec<u8> {
        let (notes, mut header) =
            ([[SCHEMA, &self.schema.text], [CODEC, self.codec.name()]], MAGIC.to_vec());
        put_long(notes.len() as i64, &mut header);
        notes.as_flattened().iter().for_each(|text| put_bytes(text.as_bytes(), &mut header));
        put_long(0, &mut header);
        header.extend(self.sync);
        header
    }

    pub fn block(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<u8>> {
        let (rows, mut block): (ArrayRef, _) =
            (Arc::new(StructArray::from(rows.clone())), Vec::new());
        if !rows.is_empty() {
            let packed = self.codec.pack(self.schema.write(&rows, &[], failures)?.value_data());
            put_long(rows.len() as i64, &mut block);
            put_bytes(&packed.map_err(|_| Error::TooLarge)?, &mut block);
            block.extend(self.sync);
        }
        Ok(block)
    }
}
