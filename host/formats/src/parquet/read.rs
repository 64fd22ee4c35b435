//! Takes the rows of a file in order, and holds few of them at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use ::parquet::arrow::ProjectionMask;
use ::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use ::parquet::basic::Compression;
use ::parquet::file::metadata::RowGroupMetaData;
use arrow::array::RecordBatch;
use wasmhost_core::connector::Chunk;

use super::chunk::{Reading, Rows};
use super::footer::{Footer, damaged, guarded};
use crate::compression::MaxRatio;
use crate::cursor::Cursor;
use crate::origin::RecordOrigin;
use crate::trouble::Trouble;

/// How much is decoded at once, as far as the footer lets us foresee it.
const DECODED_BYTES: u64 = 1 << 20;
const DECODED_ROWS: u64 = 8192;
/// The room that a value takes while it is decoded, besides its bytes.
const VALUE_BYTES: u64 = 16;

/// Reads the rows of one file.
pub struct Reader {
    /// It counts rows as lines. Its bytes are all of the file's, whatever has been read.
    pub cursor: Cursor,
    footer: Footer,
    reading: Arc<Reading>,
    columns: ProjectionMask,
    max_record_bytes: usize,
    /// The row group under way, and the row that it ends before.
    group: Option<(ParquetRecordBatchReader, u64)>,
    decoded: VecDeque<Rows>,
}

impl Reader {
    /// Reads on from `cursor`, whose checksum covers the whole file already.
    pub fn new(
        footer: Footer,
        origin: RecordOrigin,
        cursor: Cursor,
        max_record_bytes: usize,
        max_ratio: MaxRatio,
    ) -> Result<Self, Trouble> {
        let (reading, roots) = Reading::new(&footer, origin).map_err(Trouble::Refused)?;
        let columns = ProjectionMask::roots(footer.metadata.parquet_schema(), roots);
        let groups = footer.metadata.metadata().row_groups().iter();
        let decompressed = groups.map(|group| decompressed_bytes(group, &columns));
        max_ratio.admit(cursor.taken.length, decompressed.fold(0, u64::saturating_add))?;
        let (reading, decoded) = (Arc::new(reading), VecDeque::new());
        Ok(Self { cursor, footer, reading, columns, max_record_bytes, group: None, decoded })
    }

    /// Decodes more rows, unless some are waiting to be [taken](Self::take).
    pub fn fill(&mut self) -> Result<(), Trouble> {
        if !self.decoded.is_empty() {
            return Ok(());
        }
        if self.group.as_ref().is_none_or(|(_, end)| *end <= self.cursor.lines) {
            self.group = self.open_group()?;
        }
        let Some((batches, end)) = &mut self.group else { return Ok(()) };
        let batch: Option<RecordBatch> = guarded(|| batches.next().transpose())?;
        let batch =
            batch.filter(|it| (1..=*end - self.cursor.lines).contains(&(it.num_rows() as _)));
        let batch = batch.ok_or_else(|| damaged("it has other rows than its footer counts"))?;
        self.decoded = Rows::cut(&batch, self.cursor.lines, &self.reading, self.max_record_bytes);
        Ok(())
    }

    /// How much of the file's rows are still to be taken, from 0 to 1.
    pub fn unread_share(&self) -> f64 {
        let rows = self.footer.metadata.metadata().file_metadata().num_rows().max(1);
        (1.0 - self.cursor.lines as f64 / rows as f64).max(0.0)
    }

    /// The next rows that [`fill`](Self::fill) has decoded.
    pub fn take(&mut self) -> Option<Box<dyn Chunk>> {
        let rows = self.decoded.pop_front()?;
        self.cursor.lines += rows.count() as u64;
        self.cursor.has_lost |= rows.loses_some();
        self.cursor.first.get_or_insert_with(|| crc32fast::hash(&rows.originals(&[0])[0].bytes));
        Some(Box::new(rows))
    }

    /// The row group that has the next row, from that row on.
    fn open_group(&self) -> Result<Option<(ParquetRecordBatchReader, u64)>, Trouble> {
        let (Footer { file, metadata, .. }, mut end) = (&self.footer, 0_u64);
        let mut groups = metadata.metadata().row_groups().iter().enumerate();
        let found = groups.find(|(_, group)| {
            end = end.saturating_add(group.num_rows().unsigned_abs());
            end > self.cursor.lines
        });
        let Some((index, group)) = found else { return Ok(None) };
        check_codecs(group)?;
        let rows = group.num_rows().unsigned_abs();
        let row_bytes = decompressed_bytes(group, &self.columns) / rows;
        let (file, read) = (file.clone(), self.cursor.lines - (end - rows));
        let batches = guarded(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
                .with_row_groups(vec![index])
                .with_projection(self.columns.clone())
                .with_offset(read as usize)
                .with_batch_size((DECODED_BYTES / row_bytes).clamp(1, DECODED_ROWS) as usize)
                .build()
        })?;
        Ok(Some((batches, end)))
    }
}

fn check_codecs(group: &RowGroupMetaData) -> Result<(), Trouble> {
    let mut codecs = group.columns().iter().map(|column| column.compression());
    if codecs.any(|codec| matches!(codec, Compression::BROTLI(_) | Compression::LZO)) {
        let cause = "it is compressed with Brotli or LZO; snappy, gzip, zstd and LZ4 are supported";
        return Err(Trouble::Refused(cause.into()));
    }
    Ok(())
}

/// At least a byte a row. The items of lists count extra, since a run of any length packs to
/// nothing.
fn decompressed_bytes(group: &RowGroupMetaData, columns: &ProjectionMask) -> u64 {
    let rows = group.num_rows().unsigned_abs();
    let read = group.columns().iter().enumerate().filter(|(leaf, _)| columns.leaf_included(*leaf));
    let sizes = read.flat_map(|(_, column)| {
        let items = column.num_values().unsigned_abs().saturating_sub(rows);
        [column.uncompressed_size().unsigned_abs(), items.saturating_mul(VALUE_BYTES)]
    });
    sizes.fold(rows, u64::saturating_add)
}
