//! Takes the rows of a file in order, and holds few of them at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmhost_core::connector::{Chunk, Demand};
use wasmhost_core::pool::Task;

use super::chunk::{Reading, Rows};
use super::footer::Footer;
use super::scan::{Scan, decompressed_bytes};
use crate::compression::MaxRatio;
use crate::cursor::Cursor;
use crate::origin::RecordOrigin;
use crate::trouble::Trouble;

/// The rest of a file is decoded beside the workers if it has so many rows or bytes.
const MIN_SHARED_ROWS: u64 = 1 << 14;
const MIN_SHARED_BYTES: f64 = (1 << 20) as f64;

type Chunks = VecDeque<Rows>;

/// Reads the rows of one file.
pub struct Reader {
    /// It counts rows as lines. Its bytes are all of the file's, whatever has been read.
    pub cursor: Cursor,
    reading: Arc<Reading>,
    max_record_bytes: usize,
    decoded: Chunks,
    /// The rows after those, and what will decode the next.
    ahead: Option<Task<(Result<Chunks, Trouble>, Decoder)>>,
    /// The checksum of the first row, which the cursor gets once that is taken.
    first: Option<u32>,
}

/// The row group under way, and the places of the columns that are decoded of it.
#[derive(Default)]
struct Decoder {
    scan: Option<Scan>,
    roots: Vec<usize>,
}

impl Decoder {
    /// Some of the rows that follow so many.
    fn decode(
        &mut self,
        reading: &Arc<Reading>,
        mut before: u64,
        max_record_bytes: usize,
    ) -> Result<Chunks, Trouble> {
        if self.scan.as_ref().is_none_or(Scan::has_ended) || self.roots != reading.roots() {
            self.roots = reading.roots().into();
            self.scan = Scan::open(&reading.footer, &self.roots, before, None, &reading.pool)?;
        }
        let mut chunks = VecDeque::new();
        for (columns, count) in self.scan.as_mut().map_or(Ok(Vec::new()), Scan::decode)? {
            let rows = Rows::new(reading, &self.roots, columns, before, count);
            chunks.extend(rows.cut(max_record_bytes));
            before += count as u64;
        }
        Ok(chunks)
    }
}

impl Reader {
    /// Reads on from `cursor`, whose checksum covers the whole file already.
    pub fn new(
        footer: Footer,
        origin: RecordOrigin,
        cursor: Cursor,
        demand: Option<&Demand>,
        max_record_bytes: usize,
        max_ratio: MaxRatio,
    ) -> Result<Self, Trouble> {
        let reading = Arc::new(Reading::new(footer, origin, demand).map_err(Trouble::Refused)?);
        let groups = reading.footer.metadata.metadata().row_groups().iter();
        let sizes = groups.flat_map(|group| {
            let at_least = group.num_rows().unsigned_abs();
            decompressed_bytes(group, &reading.all).into_iter().chain([at_least])
        });
        max_ratio.admit(cursor.taken.length, sizes.fold(0, u64::saturating_add))?;
        let decoded = VecDeque::new();
        Ok(Self { cursor, reading, max_record_bytes, decoded, ahead: None, first: None })
    }

    /// Decodes more rows, unless some are waiting to be [taken](Self::take).
    pub fn fill(&mut self) -> Result<(), Trouble> {
        if !self.decoded.is_empty() {
            return Ok(());
        }
        let (before, max) = (self.cursor.lines, self.max_record_bytes);
        let (chunks, mut decoder) = self.ahead.take().map(Task::wait).unwrap_or_else(|| {
            let mut decoder = Decoder::default();
            (decoder.decode(&self.reading, before, max), decoder)
        });
        let (chunks, reading) = (chunks?, self.reading.clone());
        let end = before + chunks.iter().map(|it| it.count() as u64).sum::<u64>();
        if let left @ 1.. = self.rows().saturating_sub(end) {
            let bytes = self.cursor.taken.length as f64 * left as f64 / self.rows() as f64;
            let is_much = left >= MIN_SHARED_ROWS || bytes >= MIN_SHARED_BYTES;
            let decode = move || (decoder.decode(&reading, end, max), decoder);
            self.ahead = Some(self.reading.pool.spawn(is_much, decode));
        }
        if let Some(first) = chunks.front().filter(|_| self.cursor.first.is_none()) {
            self.first = Some(first.checksum_of_first(max).inspect_err(|_| self.ahead = None)?);
        }
        self.decoded = chunks;
        Ok(())
    }

    fn rows(&self) -> u64 {
        self.reading.footer.metadata.metadata().file_metadata().num_rows().unsigned_abs()
    }

    /// How much of the file's rows are still to be taken, from 0 to 1.
    pub fn unread_share(&self) -> f64 {
        (1.0 - self.cursor.lines as f64 / self.rows().max(1) as f64).max(0.0)
    }

    /// The next rows that [`fill`](Self::fill) has decoded.
    pub fn take(&mut self) -> Option<Box<dyn Chunk>> {
        let rows = self.decoded.pop_front()?;
        self.cursor.lines += rows.count() as u64;
        self.cursor.has_lost |= rows.loses_some();
        self.cursor.first = self.cursor.first.or(self.first);
        Some(Box::new(rows))
    }
}
