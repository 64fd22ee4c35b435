//! Reads the blocks of one run, forwards or backwards.

use wasmhost_core::Result;
use wasmhost_core::packed::compare;

use super::block::Entries;
use super::blocks::{Blocks, Found};

/// A key and its value.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

pub struct Forward {
    blocks: Blocks,
    /// `None` beyond the last.
    block: Option<Found>,
    /// The key by which that was found. `None` before the first search.
    found_by: Option<Vec<u8>>,
    pub blocks_read: u64,
}

impl Forward {
    pub fn new(blocks: Blocks) -> Self {
        Self { blocks, block: None, found_by: None, blocks_read: 0 }
    }

    /// The one that it is at, unless it is beyond the last.
    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.block.as_ref().map(|it| (it.reader.key(), it.reader.value()))
    }

    /// Moves on to the first entry whose key is `key` or later, unless it is there or beyond.
    #[inline]
    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        match &mut self.block {
            Some(block) if compare(key, &block.last).is_le() => block.reader.seek(key),
            None if self.found_by.is_some() => Ok(()),
            _ => self.fetch(key),
        }
    }

    /// The same, from wherever it is.
    pub fn seek_back(&mut self, key: &[u8]) -> Result<()> {
        if self.found_by.as_deref().is_none_or(|first| key < first) {
            return self.fetch(key);
        }
        self.block.iter_mut().for_each(|block| block.reader.rewind());
        self.seek(key)
    }

    /// Moves to the next entry.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(Found { last, reader }) = &mut self.block else { return Ok(()) };
        if reader.advance()? {
            return Ok(());
        }
        let next = [last, &[0][..]].concat();
        self.fetch(&next)
    }

    fn fetch(&mut self, key: &[u8]) -> Result<()> {
        (self.block, self.found_by) = (self.blocks.at(key)?, Some(key.into()));
        self.blocks_read += 1;
        self.block.iter_mut().try_for_each(|block| block.reader.seek(key))
    }
}

pub struct Backward {
    blocks: Blocks,
    /// Of one block, and how many of them are still to come.
    entries: Entries,
    left: usize,
}

impl Backward {
    /// At the last entry whose key is before `end`.
    pub fn new(blocks: Blocks, end: &[u8]) -> Result<Self> {
        let mut cursor = Self { blocks, entries: Entries::default(), left: 0 };
        cursor.load(cursor.blocks.at(end)?, end)?;
        if cursor.left == 0 {
            cursor.load(cursor.blocks.before(end)?, end)?;
        }
        Ok(cursor)
    }

    /// The one that it is at, unless it is before the first.
    pub fn entry(&self) -> Option<Entry<'_>> {
        let at = self.left.checked_sub(1)?;
        Some((self.entries.keys.get(at), self.entries.values.get(at)))
    }

    /// Moves to the entry before.
    pub fn retreat(&mut self) -> Result<()> {
        if self.left != 1 {
            self.left = self.left.saturating_sub(1);
            return Ok(());
        }
        let first = self.entries.keys.get(0).to_vec();
        self.load(self.blocks.before(&first)?, &first)
    }

    fn load(&mut self, block: Option<Found>, end: &[u8]) -> Result<()> {
        self.entries = Entries::default();
        if let Some(Found { mut reader, .. }) = block {
            while reader.advance()? && reader.key() < end {
                self.entries.push(reader.key(), reader.value());
            }
        }
        self.left = self.entries.keys.len();
        Ok(())
    }
}
