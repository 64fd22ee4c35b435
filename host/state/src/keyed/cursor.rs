//! Reads a map in the order of its keys, a block at a time.

use std::iter::repeat;

use wasmhost_core::Result;

use super::block::Entries;
use super::blocks::{Blocks, Found};

/// A key and its value.
type Entry<'a> = (&'a [u8], &'a [u8]);

/// A place in a store. It is quickest for keys that ascend, and does not see pending changes.
pub struct Cursor<'a> {
    blocks: &'a Blocks,
    /// `None` beyond the last.
    block: Option<Found>,
    /// The key by which that was found. `None` before the first search.
    found_by: Option<Vec<u8>>,
    /// The first key that it can find without going back.
    sought: Option<Vec<u8>>,
    pub(super) blocks_read: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(blocks: &'a Blocks) -> Self {
        Self { blocks, block: None, found_by: None, sought: None, blocks_read: 0 }
    }

    /// Moves to the first entry whose key is `key` or later.
    pub fn seek(&mut self, key: &[u8]) -> Result<Option<Entry<'_>>> {
        let is_in_reach = self.found_by.as_deref().is_some_and(|first| first <= key)
            && self.block.as_ref().is_none_or(|block| key <= &*block.last);
        if !is_in_reach {
            (self.block, self.found_by) = (self.blocks.at(key)?, Some(key.into()));
            self.blocks_read += 1;
        }
        let Some(Found { reader, .. }) = &mut self.block else { return Ok(None) };
        if self.sought.as_deref().is_none_or(|sought| key < sought) {
            reader.rewind();
        }
        key.clone_into(self.sought.get_or_insert_default());
        reader.seek(key)?;
        Ok(Some((reader.key(), reader.value())))
    }

    /// Moves to the entry after the one that it last gave.
    pub fn advance(&mut self) -> Result<Option<Entry<'_>>> {
        let Some(block) = &mut self.block else { return Ok(None) };
        let sought = self.sought.get_or_insert_default();
        block.reader.key().clone_into(sought);
        sought.push(0);
        if !block.reader.advance()? {
            let next = [&*block.last, &[0]].concat();
            return self.seek(&next);
        }
        Ok(self.block.as_ref().map(|it| (it.reader.key(), it.reader.value())))
    }

    /// Shows `visit` the entries from `first` on, for as long as it says true.
    pub fn scan(
        &mut self,
        first: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut entry = self.seek(first)?;
        while let Some((key, value)) = entry
            && visit(key, value)?
        {
            entry = self.advance()?;
        }
        Ok(())
    }

    /// Shows `visit` the entries before `end`, the last first, for as long as it says true.
    pub fn scan_back(
        &self,
        end: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut end = end.to_vec();
        let finders = [Blocks::at, Blocks::before];
        for (round, find) in finders.into_iter().chain(repeat(finders[1])).enumerate() {
            let mut entries = Entries::default();
            match find(self.blocks, &end)? {
                None if round > 0 => break,
                None => {}
                Some(Found { mut reader, .. }) => {
                    while reader.advance()? && reader.key() < &*end {
                        entries.push(reader.key(), reader.value());
                    }
                }
            }
            for at in (0..entries.keys.len()).rev() {
                if !visit(entries.keys.get(at), entries.values.get(at))? {
                    return Ok(());
                }
            }
            entries.keys.iter().take(1).for_each(|first| first.clone_into(&mut end));
        }
        Ok(())
    }

    /// The last entry whose key is before `key`.
    pub fn last_before(&self, key: &[u8]) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        for find in [Blocks::at, Blocks::before] {
            let Some(Found { mut reader, .. }) = find(self.blocks, key)? else { continue };
            let mut last: Option<(Vec<u8>, Vec<u8>)> = None;
            while reader.advance()? && reader.key() < key {
                let (key, value) = last.get_or_insert_default();
                reader.key().clone_into(key);
                reader.value().clone_into(value);
            }
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }
}
