//! Rows to Parquet, by way of a draft.
//!
//! A draft is a sequence of frames, each of which is its kind, its length and its content. Enough rows
//! for a row group are encoded at once, as a small file whose pages the finished one takes over as
//! they are. Fewer wait in Arrow's own format, to share a row group with the next. So no row is
//! encoded twice. Checkpoints hold drafts, so any change needs a new format.

use std::io::{self, BufRead, Write};
use std::mem::take;
use std::sync::Arc;

use ::bytes::Bytes;
use ::parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use ::parquet::basic::Compression;
use ::parquet::column::writer::ColumnCloseResult;
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::statistics::Statistics;
use ::parquet::file::writer::SerializedFileWriter;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use wasmhost_core::declaration::{OptionReader, one_of};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Error, Result};

use super::GROUP_BYTES;
use crate::columns::same_name;

const ENCODED: u8 = b'P';
const WAITING: u8 = b'A';
const HEADER_BYTES: usize = 9;
/// A column of under 100,000 different values will most likely repeat five among so many.
const SAMPLE_ROWS: usize = 1000;

/// Makes the frames of drafts, and files of those. All rows of a draft have the same schema.
#[derive(Clone)]
pub struct Writer {
    properties: Arc<WriterProperties>,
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
    /// Reads the option `compression`.
    pub fn new(options: &mut OptionReader) -> Self {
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
            .set_max_row_group_row_count(None)
            // The parts of lists and maps then have the names that the standard gives them.
            .set_coerce_types(true);
        Self { properties: properties.build().into() }
    }

    /// A frame that is a row group. There must be a batch, though it may be empty.
    pub fn row_group(&self, rows: &[RecordBatch]) -> Result<Vec<u8>> {
        let file = self.encode(rows, vec![ENCODED; HEADER_BYTES]);
        Ok(with_length(file.map_err(|cause| Error::caused("cannot encode Parquet", cause))?))
    }

    /// A frame whose rows wait for more. The same holds.
    pub fn waiting(&self, rows: &[RecordBatch]) -> Result<Vec<u8>> {
        let rows = concat_batches(rows[0].schema_ref(), rows)?;
        let mut stream = StreamWriter::try_new(vec![WAITING; HEADER_BYTES], rows.schema_ref())?;
        stream.write(&rows)?;
        Ok(with_length(stream.into_inner()?))
    }

    /// Adds a file of `rows` to `out`.
    fn encode(&self, rows: &[RecordBatch], out: Vec<u8>) -> Result<Vec<u8>, ParquetError> {
        let mut properties = (*self.properties).clone().into_builder();
        for (field, column) in rows[0].schema_ref().fields().iter().zip(rows[0].columns()) {
            if seldom_repeats(column) {
                properties =
                    properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
            }
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(out, rows[0].schema(), options)?;
        rows.iter().try_for_each(|batch| writer.write(batch))?;
        writer.into_inner()
    }

    /// Makes a file of a draft that has at least one frame.
    pub fn finish(
        &self,
        mut draft: impl BufRead,
        file: impl Write + Send,
        pool: &Pool,
    ) -> io::Result<()> {
        let (mut file, mut writer) = (Some(file), None);
        while !draft.fill_buf()?.is_empty() {
            let groups = read_groups(&mut draft, pool.size())?;
            for encoded in pool.map(groups, |group| self.encoded(group)) {
                let encoded = encoded?;
                let reader = ParquetMetaDataReader::new();
                let reader = reader.with_page_index_policy(PageIndexPolicy::Optional);
                let metadata = reader.parse_and_finish(&encoded)?;
                if let Some(file) = file.take() {
                    let schema = metadata.file_metadata().schema_descr().root_schema_ptr();
                    writer =
                        Some(SerializedFileWriter::new(file, schema, self.properties.clone())?);
                }
                writer.iter_mut().try_for_each(|writer| splice(&encoded, &metadata, writer))?;
            }
        }
        Ok(writer.ok_or(io::ErrorKind::UnexpectedEof)?.close().map(drop)?)
    }

    fn encoded(&self, group: Group) -> Result<Bytes, ParquetError> {
        match group {
            Group::Encoded(file) => Ok(file.into()),
            Group::Waiting(frames) => {
                let mut rows = Vec::new();
                for frame in frames {
                    for batch in StreamReader::try_new(frame.as_slice(), None)? {
                        rows.push(batch?);
                    }
                }
                Ok(self.encode(&rows, Vec::new())?.into())
            }
        }
    }
}

/// Whether a dictionary would only cost time and room, to judge by the first values.
fn seldom_repeats(column: &ArrayRef) -> bool {
    let mut distinct = KeySet::default();
    if column.len() >= SAMPLE_ROWS && !column.data_type().is_nested() {
        let sample = Packed::new(&[column.slice(0, SAMPLE_ROWS)], SAMPLE_ROWS);
        sample.iter().for_each(|sample| drop(distinct.add_all(sample)));
    }
    distinct.len() > SAMPLE_ROWS - SAMPLE_ROWS / 200
}

fn with_length(mut frame: Vec<u8>) -> Vec<u8> {
    let length = (frame.len() - HEADER_BYTES) as u64;
    frame[1..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    frame
}

/// The content of the frames that make one row group.
enum Group {
    Encoded(Vec<u8>),
    Waiting(Vec<Vec<u8>>),
}

/// The next `count` of them, or one more.
fn read_groups(draft: &mut impl BufRead, count: usize) -> io::Result<Vec<Group>> {
    let (mut groups, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
    while groups.len() < count && !draft.fill_buf()?.is_empty() {
        let mut header = [0; HEADER_BYTES];
        draft.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let mut content = vec![0; u64::from_le_bytes(length) as usize];
        draft.read_exact(&mut content)?;
        let mut encoded = None;
        if kind == ENCODED {
            encoded = Some(Group::Encoded(content));
        } else {
            waiting_bytes += content.len();
            waiting.push(content);
        }
        let is_last = encoded.is_some() || draft.fill_buf()?.is_empty();
        if !waiting.is_empty() && (is_last || waiting_bytes >= GROUP_BYTES) {
            groups.push(Group::Waiting(take(&mut waiting)));
            waiting_bytes = 0;
        }
        groups.extend(encoded);
    }
    Ok(groups)
}

/// Copies the row groups of `file` to `writer`, without decoding them.
fn splice(
    file: &Bytes,
    metadata: &ParquetMetaData,
    writer: &mut SerializedFileWriter<impl Write + Send>,
) -> Result<(), ParquetError> {
    let index = metadata.page_index();
    for (number, group) in metadata.row_groups().iter().enumerate() {
        let mut copy = writer.next_row_group()?;
        for (leaf, column) in group.columns().iter().enumerate() {
            let mut closed = ColumnCloseResult {
                bytes_written: column.compressed_size().unsigned_abs(),
                rows_written: group.num_rows().unsigned_abs(),
                metadata: column.clone(),
                bloom_filter: None,
                column_index: index.and_then(|it| it.column_index(number, leaf)).cloned(),
                offset_index: index.and_then(|it| it.offset_index(number, leaf)).cloned(),
            };
            if let Some(unbounded) = column.statistics().and_then(without_bounds_if_nan) {
                closed.metadata =
                    closed.metadata.into_builder().set_statistics(unbounded).build()?;
                closed.column_index = None;
            }
            copy.append_column(file, closed)?;
        }
        copy.close()?;
    }
    Ok(())
}

/// The library's bounds leave NaN out. To Spark it is the largest number, so a filter would miss it.
fn without_bounds_if_nan(statistics: &Statistics) -> Option<Statistics> {
    let nulls = statistics.null_count_opt();
    match (statistics, statistics.nan_count_opt()) {
        (Statistics::Float(_), Some(1..)) => {
            Some(Statistics::float(None, None, None, nulls, false))
        }
        (Statistics::Double(_), Some(1..)) => {
            Some(Statistics::double(None, None, None, nulls, false))
        }
        _ => None,
    }
}
