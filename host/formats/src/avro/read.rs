//! Takes the records of a file in order, and holds few blocks at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmhost_core::connector::Chunk;

use super::chunk::{Datums, with_schema};
use super::container::{Container, damaged};
use crate::compression::MaxRatio;
use crate::cursor::Cursor;
use crate::origin::RecordOrigin;
use crate::trouble::Trouble;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_RECORDS: usize = 16 << 10;

/// Reads the records of one file.
pub struct Reader {
    /// It counts records as lines. Its bytes are all of the file's, whatever has been read.
    pub cursor: Cursor,
    container: Container,
    origin: Arc<RecordOrigin>,
    max_record_bytes: usize,
    max_ratio: MaxRatio,
    unpacked_bytes: u64,
    waiting: VecDeque<Datums>,
}

impl Reader {
    /// Reads on from `cursor`, whose checksum covers the whole file already.
    pub fn new(
        container: Container,
        origin: RecordOrigin,
        cursor: Cursor,
        max_record_bytes: usize,
        max_ratio: MaxRatio,
    ) -> Result<Self, Trouble> {
        let (wanted, written) = (origin.wanted(), container.schema.root().fields());
        let is_written = |name: &str| written.iter().any(|it| crate::same_name(&it.name, name));
        if let Some(first) = wanted.first()
            && !written.is_empty()
            && !wanted.iter().any(|column| is_written(column.name()))
        {
            return Err(Trouble::Refused(format!(
                "it has no `{}`, nor any other of the columns",
                first.name()
            )));
        }
        let (origin, waiting) = (with_schema(origin, &container.schema).into(), VecDeque::new());
        Ok(Self {
            cursor,
            container,
            origin,
            max_record_bytes,
            max_ratio,
            unpacked_bytes: 0,
            waiting,
        })
    }

    /// Unpacks more blocks, unless records are waiting to be [taken](Self::take).
    pub fn fill(&mut self) -> Result<(), Trouble> {
        if !self.waiting.is_empty() {
            return Ok(());
        }
        let Self { container, origin, max_record_bytes, .. } = self;
        let after = |before| {
            Datums::new(container.schema.clone(), origin.clone(), before, *max_record_bytes)
        };
        let (mut chunk, mut full) = (after(self.cursor.lines), VecDeque::new());
        let first = container.blocks.partition_point(|block| block.end <= self.cursor.lines);
        for block in &container.blocks[first..] {
            let content = container.unpack(*block)?;
            self.unpacked_bytes += content.len() as u64;
            self.max_ratio.admit(self.cursor.taken.length, self.unpacked_bytes)?;
            if block.records > (content.len() + CHUNK_RECORDS) as u64 {
                return Err(damaged("a block claims too many records"));
            }
            let mut rest = &content[..];
            for number in block.end - block.records..block.end {
                let datum = container.schema.take(&mut rest);
                let datum =
                    datum.map_err(|cause| damaged(format!("record {}: {cause}", number + 1)))?;
                if chunk.size() >= CHUNK_BYTES || chunk.count() == CHUNK_RECORDS {
                    full.push_back(std::mem::replace(&mut chunk, after(number)));
                }
                if number >= self.cursor.lines {
                    chunk.push(datum);
                }
            }
            if !rest.is_empty() {
                return Err(damaged("a block has more than its records"));
            } else if !full.is_empty() || chunk.size() >= CHUNK_BYTES / 2 {
                break;
            }
        }
        full.extend((chunk.count() > 0).then_some(chunk));
        self.waiting = full;
        Ok(())
    }

    /// How much of the file's records are still to be taken, from 0 to 1.
    pub fn unread_share(&self) -> f64 {
        let records = self.container.blocks.last().map_or(0, |block| block.end);
        records.saturating_sub(self.cursor.lines) as f64 / records.max(1) as f64
    }

    /// The next records that [`fill`](Self::fill) has unpacked.
    pub fn take(&mut self) -> Option<Box<dyn Chunk>> {
        let datums = self.waiting.pop_front()?;
        self.cursor.lines += datums.count() as u64;
        self.cursor.has_lost |= datums.loses_some();
        self.cursor.first.get_or_insert_with(|| crc32fast::hash(&datums.originals(&[0])[0].bytes));
        Some(Box::new(datums))
    }
}
