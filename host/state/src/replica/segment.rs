//! Some pages of the database, as one object that never changes.
//!
//! It is a block of LZ4 with its size before it. In that, each page follows its number, which counts
//! from 0 and has four bytes, the lowest first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::CommitId;

pub const FOLDER: &str = "segments";
pub const PAGE_BYTES: usize = 4096;
const NUMBER_BYTES: usize = 4;

/// As the head lists it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Segment {
    /// It begins with the epoch of the run that wrote it.
    pub name: String,
    crc: u32,
}

pub struct Content(Vec<u8>);

impl Segment {
    /// Makes one of the pages with these `numbers`, and gives its bytes.
    pub fn encode(epoch: i64, database: &File, numbers: &[u32]) -> io::Result<(Self, Vec<u8>)> {
        let mut content = vec![0; numbers.len() * (NUMBER_BYTES + PAGE_BYTES)];
        for (number, entry) in numbers.iter().zip(content.chunks_mut(NUMBER_BYTES + PAGE_BYTES)) {
            let (start, page) = entry.split_at_mut(NUMBER_BYTES);
            start.copy_from_slice(&number.to_le_bytes());
            database.read_exact_at(page, u64::from(*number) * PAGE_BYTES as u64)?;
        }
        let bytes = lz4_flex::compress_prepend_size(&content);
        Ok((Self { name: CommitId::new(epoch).to_string(), crc: crc32fast::hash(&bytes) }, bytes))
    }

    /// `None` if the bytes are not those that were written.
    pub fn decode(&self, bytes: &[u8]) -> Option<Content> {
        let is_whole = crc32fast::hash(bytes) == self.crc;
        is_whole.then(|| lz4_flex::decompress_size_prepended(bytes).ok().map(Content))?
    }
}

impl Content {
    pub fn pages(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let entries = self.0.chunks_exact(NUMBER_BYTES + PAGE_BYTES);
        let entries = entries.filter_map(<[u8]>::split_first_chunk);
        entries.map(|(number, page)| (u32::from_le_bytes(*number), page))
    }
}

/// The epoch of the run that wrote the segment of this name.
pub fn epoch_of(name: &str) -> Option<i64> {
    name.split_once('-')?.0.parse().ok()
}
