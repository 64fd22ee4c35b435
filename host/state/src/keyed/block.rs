//! A run of entries in the order of their keys, as one string of bytes.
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
const BLOCK_BYTES: usize = 3800;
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

pub struct Block {
    pub last: Vec<u8>,
    pub entries: usize,
    pub data: Vec<u8>,
}

impl Entries {
    /// Adds one at the end.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.keys.push(|out| out.extend_from_slice(key));
        self.values.push(|out| out.extend_from_slice(value));
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.keys.iter().zip(self.values.iter())
    }

    /// Cuts ascending entries into blocks of about equal size, which leaves each room to grow.
    pub(super) fn to_blocks(&self) -> Vec<Block> {
        let previous = [&[][..]].into_iter().chain(self.keys.iter());
        let shared =
            Vec::from_iter(self.keys.iter().zip(previous).map(|(a, b)| common_prefix(a, b)));
        let size = |key: &[u8], value: &[u8], shared: usize| {
            USUAL_HEADER_BYTES + key.len() - shared + value.len()
        };
        let total: usize = self.iter().zip(&shared).map(|((k, v), it)| size(k, v, *it)).sum();
        let target = total.div_ceil(total.div_ceil(BLOCK_BYTES).max(1));

        let (mut blocks, mut data, mut first) = (Vec::new(), Vec::with_capacity(target + 64), 0);
        let mut seal = |data: &mut Vec<u8>, rows: Range<usize>| {
            let last = self.keys.get(rows.end - 1).to_vec();
            blocks.push(Block { last, entries: rows.len(), data: compressed(data, rows.len()) });
            data.clear();
        };
        for (row, ((key, value), shared)) in self.iter().zip(shared).enumerate() {
            // A large value has a block to itself, so that no change to a neighbour rewrites it.
            if row > first && (data.len() >= target || value.len() > BLOCK_BYTES / 2) {
                seal(&mut data, std::mem::replace(&mut first, row)..row);
            }
            let shared = if row == first { 0 } else { shared };
            for length in [shared, key.len() - shared, value.len()] {
                varint::write(&mut data, length as u64);
            }
            data.extend_from_slice(&key[shared..]);
            data.extend_from_slice(value);
        }
        if !data.is_empty() {
            seal(&mut data, first..self.keys.len());
        }
        blocks
    }
}

/// A block of so many `entries`, as it is stored.
fn compressed(data: &[u8], entries: usize) -> Vec<u8> {
    let is_worthwhile =
        data.len() >= entries * MIN_COMPRESSED_ENTRY_BYTES && data.len() <= 2 * BLOCK_BYTES;
    match is_worthwhile.then(|| lz4_flex::compress_prepend_size(data)) {
        Some(smaller) if smaller.len() < data.len() * 3 / 4 => [&[COMPRESSED], &*smaller].concat(),
        _ => data.into(),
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

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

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
        if self.value.end > 0 && *self.key >= *wanted {
            return Ok(());
        }
        // An entry that repeats more of the last key than `wanted` has of it comes too early as well.
        // So the keys that are passed over need not be put together.
        let mut matched = common_prefix(&self.key, wanted);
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
