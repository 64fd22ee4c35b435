//! Some entries in the order of their keys, as one string of bytes.
//!
//! SQLite takes as long over a row of a few bytes as over one that fills a page, and rewrites the
//! page either way. So a row holds a page's worth of entries. Each is three varints: how much of the
//! key before it its own key repeats, the length of the rest of that key, and the length of its
//! value. That rest and the value follow. This is part of the checkpoint's format.

use std::ops::Range;

use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, common_prefix};

use crate::varint::{self, cut_short};

/// With its last key, a block of this size fits one of SQLite's pages.
pub const BLOCK_BYTES: usize = 3800;
const USUAL_HEADER_BYTES: usize = 3;
/// What a block begins with if LZ4 follows. Any other begins with 0, since its first key repeats nothing.
const COMPRESSED: u8 = 1;
/// Smaller entries, as those of groups are, take more time to compress than to write.
const MIN_COMPRESSED_ENTRY_BYTES: usize = 48;

/// Keys with their values.
#[derive(Default)]
pub struct Entries {
    /// In the order in which they were added.
    pub keys: Packed,
    /// One for each key.
    pub values: Packed,
}

/// Until its builder has finished, its data is not compressed.
#[derive(Default)]
pub struct Block {
    pub last: Vec<u8>,
    pub entries: usize,
    pub data: Vec<u8>,
}

impl Entries {
    /// Adds one at the end.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.keys.push_bytes(key);
        self.values.push_bytes(value);
    }

    /// Takes all away, and keeps their memory.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.keys.iter().zip(self.values.iter())
    }
}

/// Makes blocks of ascending entries.
#[derive(Default)]
pub struct Builder {
    sealed: Vec<Block>,
    open: Block,
}

impl Builder {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        // A large value has a block to itself, so that no change to a neighbour rewrites it.
        let is_large = value.len() > BLOCK_BYTES / 2;
        let mut shared = common_prefix(&self.open.last, key);
        if is_large || self.open.data.len() + key.len() - shared + value.len() > BLOCK_BYTES {
            self.seal();
            shared = 0;
        }
        let Block { last, entries, data } = &mut self.open;
        if data.is_empty() {
            data.reserve(BLOCK_BYTES + USUAL_HEADER_BYTES);
        }
        match [shared, key.len() - shared, value.len()] {
            [a, b, c] if a | b | c < 0x80 => data.extend_from_slice(&[a as u8, b as u8, c as u8]),
            lengths => lengths.into_iter().for_each(|it| varint::write(data, it as u64)),
        }
        data.extend_from_slice(&key[shared..]);
        data.extend_from_slice(value);
        last.truncate(shared);
        last.extend_from_slice(&key[shared..]);
        *entries += 1;
        if is_large {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if self.open.entries > 0 {
            self.sealed.push(std::mem::take(&mut self.open));
        }
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        let is_short = (1..BLOCK_BYTES / 2).contains(&self.open.data.len());
        if let Some(full) = self.sealed.pop_if(|it| is_short && it.entries > 1) {
            let short = std::mem::take(&mut self.open);
            self.even_out([full, short])?;
        }
        self.seal();
        let compress = |it: Block| Block { data: compressed(it.data, it.entries), ..it };
        Ok(self.sealed.into_iter().map(compress).collect())
    }

    /// Adds the entries of two blocks as two of about equal size, which leaves each room to grow.
    fn even_out(&mut self, blocks: [Block; 2]) -> Result<()> {
        let half = blocks.iter().map(|it| it.data.len()).sum::<usize>() / 2;
        let earlier = self.sealed.len();
        for block in blocks {
            let mut reader = Reader::new(block.data)?;
            while reader.advance()? {
                self.push(reader.key(), reader.value());
                if self.sealed.len() == earlier && self.open.data.len() >= half {
                    self.seal();
                }
            }
        }
        Ok(())
    }
}

/// A block of so many `entries`, as it is stored.
fn compressed(data: Vec<u8>, entries: usize) -> Vec<u8> {
    let is_worthwhile =
        data.len() >= entries * MIN_COMPRESSED_ENTRY_BYTES && data.len() <= 2 * BLOCK_BYTES;
    match is_worthwhile.then(|| lz4_flex::compress_prepend_size(&data)) {
        Some(smaller) if smaller.len() < data.len() * 3 / 4 => [&[COMPRESSED], &*smaller].concat(),
        _ => data,
    }
}

/// Steps through the entries of a block. It begins before the first.
#[derive(Default)]
pub struct Reader {
    data: Vec<u8>,
    key: Vec<u8>,
    /// The next entry begins where this ends.
    value: Range<usize>,
}

/// Where the parts of an entry are.
struct Header {
    shared: usize,
    rest: Range<usize>,
    value: Range<usize>,
}

impl Reader {
    /// For a block as it is stored.
    pub fn new(stored: Vec<u8>) -> Result<Self> {
        let data = match stored.split_first() {
            Some((&COMPRESSED, rest)) => {
                lz4_flex::decompress_size_prepended(rest).map_err(|_| cut_short())?
            }
            _ => stored,
        };
        Ok(Self { data, ..Self::default() })
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.data[self.value.clone()]
    }

    pub fn rewind(&mut self) {
        self.key.clear();
        self.value = 0..0;
    }

    /// Moves to the next entry, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let Some(Header { shared, rest, value }) = self.header()? else { return Ok(false) };
        self.key.truncate(shared);
        self.key.extend_from_slice(&self.data[rest]);
        self.value = value;
        Ok(true)
    }

    /// Moves on to the first entry whose key is `wanted` or later, which the block must have.
    pub fn seek(&mut self, wanted: &[u8]) -> Result<()> {
        let mut matched = common_prefix(&self.key, wanted);
        if self.value.end > 0 && self.key.get(matched) >= wanted.get(matched) {
            return Ok(());
        }
        // An entry that repeats more of the last key than `wanted` has of it comes too early as well.
        // So the keys that are passed over need not be put together.
        loop {
            let Header { shared, rest, value } = self.header()?.ok_or_else(cut_short)?;
            self.value = value;
            if shared > matched {
                continue;
            }
            let (rest, wanted_rest) = (&self.data[rest], &wanted[shared..]);
            let same = common_prefix(rest, wanted_rest);
            if rest.get(same) >= wanted_rest.get(same) {
                self.key.clear();
                self.key.extend_from_slice(&wanted[..shared]);
                self.key.extend_from_slice(rest);
                return Ok(());
            }
            matched = shared + same;
        }
    }

    #[inline(always)]
    fn header(&self) -> Result<Option<Header>> {
        let mut bytes = &self.data[self.value.end..];
        let [shared, rest, value] = match *bytes {
            [] => return Ok(None),
            [a, b, c, ref after @ ..] if a | b | c < 0x80 => {
                bytes = after;
                [a, b, c].map(usize::from)
            }
            _ => {
                let mut next = || varint::read(&mut bytes).map(|it| it as usize);
                [next()?, next()?, next()?]
            }
        };
        if rest.saturating_add(value) > bytes.len() {
            return Err(cut_short());
        }
        let start = self.data.len() - bytes.len();
        let middle = start + rest;
        Ok(Some(Header { shared, rest: start..middle, value: middle..middle + value }))
    }
}
