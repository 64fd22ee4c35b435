//! Rows to Parquet, by way of a draft in Arrow's own format.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use ::parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use ::parquet::basic::Compression;
use ::parquet::file::properties::WriterProperties;
use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use wasmhost_core::declaration::{OptionReader, one_of};
use wasmhost_core::{Diagnostic, Result};

use crate::columns::same_name;

/// A row group is held in memory until it is full.
const GROUP_BYTES: usize = 32 << 20;

pub struct Writer {
    schema: SchemaRef,
    properties: WriterProperties,
}

/// Refuses columns that a reader could not tell apart.
pub fn check(schema: &Schema) -> Result<(), Diagnostic> {
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    let is_repeated = |at: &usize| names[..*at].iter().any(|other| same_name(other, names[*at]));
    (0..names.len()).find(is_repeated).map_or(Ok(()), |at| {
        Err(Diagnostic::new(format!("Parquet cannot hold two columns called `{}`", names[at])))
    })
}

impl Writer {
    pub fn new(schema: &Schema, options: &mut OptionReader) -> Self {
        let codecs = [
            ("snappy", Compression::SNAPPY),
            ("gzip", Compression::GZIP(Default::default())),
            ("zstd", Compression::ZSTD(Default::default())),
            ("lz4_raw", Compression::LZ4_RAW),
            ("none", Compression::UNCOMPRESSED),
            ("uncompressed", Compression::UNCOMPRESSED),
        ];
        let properties = WriterProperties::builder()
            .set_compression(options.get("compression", one_of(&codecs)).unwrap_or(codecs[0].1))
            .set_max_row_group_bytes(Some(GROUP_BYTES))
            // The parts of lists and maps then have the names that the standard gives them.
            .set_coerce_types(true);
        let fields = schema.fields().iter().map(|field| (**field).clone().with_nullable(true));
        Self {
            schema: Arc::new(Schema::new(fields.collect::<Fields>())),
            properties: properties.build(),
        }
    }

    /// The rows of `table`, as a part of a draft.
    pub fn draft(&self, table: &RecordBatch) -> Result<Vec<u8>> {
        let mut stream = StreamWriter::try_new(Vec::new(), table.schema_ref())?;
        stream.write(table)?;
        Ok(stream.into_inner()?)
    }

    pub fn finish(&self, mut draft: impl BufRead, file: impl Write + Send) -> io::Result<()> {
        let options = ArrowWriterOptions::new()
            .with_properties(self.properties.clone())
            .with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(file, self.schema.clone(), options)?;
        while !draft.fill_buf()?.is_empty() {
            for rows in StreamReader::try_new(&mut draft, None).map_err(io::Error::other)? {
                writer.write(&rows.map_err(io::Error::other)?)?;
            }
        }
        Ok(writer.close().map(drop)?)
    }
}
