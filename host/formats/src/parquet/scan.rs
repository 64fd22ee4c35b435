//! Decodes some columns of a row group, side by side.

use ::parquet::arrow::ProjectionMask;
use ::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use ::parquet::basic::Compression;
use ::parquet::file::metadata::RowGroupMetaData;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::error::ArrowError;
use wasmhost_core::pool::Pool;

use super::footer::{Footer, damaged, guarded};
use crate::columns::scaled_to;
use crate::trouble::Trouble;

/// How much is decoded at once, as far as the footer lets us foresee it.
const DECODED_BYTES: usize = 1 << 20;
const DECODED_ROWS: u64 = 8192;
/// Narrow rows are decoded so many times that in one go, since a thread takes long to wake.
const MAX_ROUNDS: u64 = 8;
/// The room that a value takes while it is decoded, besides its bytes.
const VALUE_BYTES: u64 = 16;
/// A smaller row group is decoded sooner than other threads wake.
const MIN_SHARED_BYTES: u64 = 1 << 20;

pub struct Scan {
    /// Each decodes some of the columns, in order.
    readers: Vec<ParquetRecordBatchReader>,
    /// How often each does that in one go.
    rounds: usize,
    /// The rows of the file that are still to come.
    next: u64,
    end: u64,
    pool: Pool,
}

impl Scan {
    /// For the columns at the ascending places `roots`, from the row `first` of the file to the end of its
    /// row group. It gives `at_once` rows at a time, or else as many as suit.
    pub fn open(
        footer: &Footer,
        roots: &[usize],
        first: u64,
        at_once: Option<usize>,
        pool: &Pool,
    ) -> Result<Option<Self>, Trouble> {
        let (Footer { file, metadata, .. }, mut end) = (footer, 0_u64);
        let mut groups = metadata.metadata().row_groups().iter().enumerate();
        let found = groups.find(|(_, group)| {
            end = end.saturating_add(group.num_rows().unsigned_abs());
            end > first
        });
        let Some((index, group)) = found else { return Ok(None) };
        check_codecs(group)?;
        let (rows, sizes) = (group.num_rows().unsigned_abs(), decompressed_bytes(group, roots));
        let bytes = sizes.iter().copied().fold(rows, u64::saturating_add);
        let suited = scaled_to(roots.len(), DECODED_BYTES) as u64 / (bytes / rows);
        let rounds =
            at_once.map_or((2 * suited / DECODED_ROWS).clamp(1, MAX_ROUNDS) as usize, |_| 1);
        let at_once = at_once.unwrap_or(suited.clamp(1, DECODED_ROWS) as usize);
        let threads = if bytes < MIN_SHARED_BYTES { 1 } else { pool.size() };
        let reader = |roots: &[usize]| {
            let columns = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());
            guarded(|| {
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                    .with_row_groups(vec![index])
                    .with_projection(columns)
                    .with_offset((first - (end - rows)) as usize)
                    .with_batch_size(at_once)
                    .build()
            })
        };
        let shares = shares(roots, &sizes, bytes.div_ceil(2 * threads as u64 - 1));
        let readers = shares.into_iter().map(reader).collect::<Result<_, _>>()?;
        Ok(Some(Self { readers, rounds, next: first, end, pool: pool.clone() }))
    }

    pub fn has_ended(&self) -> bool {
        self.next == self.end
    }

    /// The next rows in one or more parts, each with its columns and how many rows it has.
    pub fn decode(&mut self) -> Result<Vec<(Vec<ArrayRef>, usize)>, Trouble> {
        let (readers, rounds) = (Vec::from_iter(&mut self.readers), self.rounds);
        let read = |reader: &mut ParquetRecordBatchReader| {
            reader.take(rounds).collect::<Result<_, ArrowError>>()
        };
        let shares = self.pool.map(readers, |reader| guarded(|| read(reader)));
        let shares: Vec<Vec<RecordBatch>> = shares.into_iter().collect::<Result<_, _>>()?;
        let counts = |share: &Vec<_>| Vec::from_iter(share.iter().map(RecordBatch::num_rows));
        let first = shares.first().map(counts).unwrap_or_default();
        let all = first.iter().sum::<usize>() as u64;
        let is_sound = !first.contains(&0) && (1..=self.end - self.next).contains(&all);
        if !is_sound || shares.iter().any(|share| counts(share) != first) {
            return Err(damaged("it has other rows than its footer counts"));
        }
        self.next += all;
        let part = |(at, count): (usize, usize)| {
            (shares.iter().flat_map(|share| share[at].columns()).cloned().collect(), count)
        };
        Ok(first.into_iter().enumerate().map(part).collect())
    }
}

/// Cuts `roots`, which have these `sizes`, into runs of about so many `bytes`. There is at least one.
fn shares<'a>(roots: &'a [usize], sizes: &[u64], bytes: u64) -> Vec<&'a [usize]> {
    let (mut shares, mut start, mut taken) = (Vec::new(), 0, 0_u64);
    for (at, size) in sizes.iter().enumerate() {
        if at > start && taken.saturating_add(size / 2) > bytes {
            shares.push(&roots[start..at]);
            (start, taken) = (at, 0);
        }
        taken = taken.saturating_add(*size);
    }
    shares.push(&roots[start..]);
    shares
}

fn check_codecs(group: &RowGroupMetaData) -> Result<(), Trouble> {
    let mut codecs = group.columns().iter().map(|column| column.compression());
    if codecs.any(|codec| matches!(codec, Compression::BROTLI(_) | Compression::LZO)) {
        let cause = "it is compressed with Brotli or LZO; snappy, gzip, zstd and LZ4 are supported";
        return Err(Trouble::Refused(cause.into()));
    }
    Ok(())
}

/// Of each of `roots`. The items of lists count extra, since a run of any length packs to nothing.
pub fn decompressed_bytes(group: &RowGroupMetaData, roots: &[usize]) -> Vec<u64> {
    let (rows, mut sizes) = (group.num_rows().unsigned_abs(), vec![0_u64; roots.len()]);
    for (leaf, column) in group.columns().iter().enumerate() {
        if let Ok(at) = roots.binary_search(&group.schema_descr().get_column_root_idx(leaf)) {
            let items = column.num_values().unsigned_abs().saturating_sub(rows);
            let own =
                [column.uncompressed_size().unsigned_abs(), items.saturating_mul(VALUE_BYTES)];
            sizes[at] = own.into_iter().fold(sizes[at], u64::saturating_add);
        }
    }
    sizes
}
