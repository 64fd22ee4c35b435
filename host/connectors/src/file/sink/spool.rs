//! The drafts of any number of objects, in one temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub struct Spool {
    file: File,
    length: u64,
}

/// Where one draft lies in a spool.
#[derive(Default)]
pub struct Extents {
    ranges: VecDeque<Range<u64>>,
    pub bytes: usize,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, length: 0 })
    }

    pub fn append(&mut self, draft: &mut Extents, bytes: &[u8]) -> io::Result<()> {
        let start = self.length;
        self.file.write_all_at(bytes, start)?;
        self.length += bytes.len() as u64;
        draft.ranges.extend((start < self.length).then_some(start..self.length));
        draft.bytes += bytes.len();
        Ok(())
    }

    pub fn read(&self, draft: Extents) -> impl Read {
        Reader { file: &self.file, ranges: draft.ranges }
    }
}

struct Reader<'a> {
    file: &'a File,
    ranges: VecDeque<Range<u64>>,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(range) = self.ranges.front_mut() else { return Ok(0) };
        let length = buffer.len().min((range.end - range.start) as usize);
        self.file.read_exact_at(&mut buffer[..length], range.start)?;
        range.start += length as u64;
        self.ranges.pop_front_if(|range| range.is_empty());
        Ok(length)
    }
}
