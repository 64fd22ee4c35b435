//! Takes the rows of a file in order, and holds few of them at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmhost_core::connector::{Chunk, Demand};

use super::chunk::{Reading, Rows};
use super::footer::Footer;
use super::scan::{Scan, decompressed_bytes};
use crate::compression::MaxRatio;
use crate::cursor::Cursor;
use crate::origin::RecordOrigin;
use crate::trouble::Trouble;

/// Reads the rows of one file.
pub struct Reader {
    /// It counts rows as lines. Its bytes are all of the file's, whatever has been read.
    pub cursor: Cursor,
    reading: Arc<Reading>,
    max_record_bytes: usize,
    /// The row group under way, and the places of the columns that are decoded of it.
    scan: Option<Scan>,
    roots: Vec<usize>,
    decoded: VecDeque<Rows>,
    /// The checksum of the first row, which the cursor gets once that is taken.
    first: Option<u32>,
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
        let (roots, decoded) = (Vec::new(), VecDeque::new());
        Ok(Self { cursor, reading, max_record_bytes, scan: None, roots, decoded, first: None })
    }

    /// Decodes more rows, unless some are waiting to be [taken](Self::take).
    pub fn fill(&mut self) -> Result<(), Trouble> {
        if !self.decoded.is_empty() {
            return Ok(());
        }
        let (reading, before) = (&self.reading, self.cursor.lines);
        if self.scan.as_ref().is_none_or(Scan::has_ended) || self.roots != reading.roots() {
            self.roots = reading.roots().into();
            self.scan = Scan::open(&reading.footer, &self.roots, before, None, &reading.pool)?;
        }
        let Some(scan) = &mut self.scan else { return Ok(()) };
        let (columns, count) = scan.decode()?;
        let rows = Rows::new(reading, &self.roots, columns, before, count);
        let chunks = rows.cut(self.max_record_bytes);
        if let Some(first) = chunks.front().filter(|_| self.cursor.first.is_none()) {
            self.first = Some(first.checksum_of_first(self.max_record_bytes)?);
        }
        self.decoded = chunks;
        Ok(())
    }

    /// How much of the file's rows are still to be taken, from 0 to 1.
    pub fn unread_share(&self) -> f64 {
        let rows = self.reading.footer.metadata.metadata().file_metadata().num_rows().max(1);
        (1.0 - self.cursor.lines as f64 / rows as f64).max(0.0)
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
