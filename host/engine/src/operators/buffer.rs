//! The rows that one side of a stream join holds for the other to find.
//!
//! They are in memory, since every record looks for some. The checkpoint has a log of them: each
//! batch appends the rows that it added or matched, in blocks that go when their last row expires.
//! A row of the log is its time, its number, whether it has matched, two lengths, its key and its
//! values. Numbers are little-endian, and the rest is packed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use foldhash::fast::RandomState;

use crate::{Error, Result};

const BLOCK_BYTES: usize = 256 << 10;
/// About what the tree, the heap and the allocator take for a row.
const BYTES_OF_A_ROW: usize = 120;

/// The hash of a row's key, its time, and its number in the order of arrival.
pub type Place = (u64, i64, u64);

pub struct Row {
    /// Its key, then its values.
    bytes: Box<[u8]>,
    key_length: u32,
    pub is_matched: bool,
}

impl Row {
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    pub fn values(&self) -> &[u8] {
        &self.bytes[self.key_length as usize..]
    }
}

#[derive(Default)]
pub struct Buffer {
    rows: BTreeMap<Place, Row>,
    /// The time, the number and the hash of each, the earliest first.
    by_time: BinaryHeap<Reverse<(i64, u64, u64)>>,
    /// Those that the log lacks.
    changed: Vec<Place>,
    hasher: RandomState,
    next_number: u64,
    bytes: usize,
}

impl Buffer {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, key: &[u8], time: i64, values: &[u8], is_matched: bool) {
        let row =
            Row { bytes: [key, values].concat().into(), key_length: key.len() as u32, is_matched };
        let place = self.insert(time, self.next_number, row);
        self.changed.push(place);
    }

    fn insert(&mut self, time: i64, number: u64, row: Row) -> Place {
        let (hash, bytes) = (self.hasher.hash_one(row.key()), row.bytes.len() + BYTES_OF_A_ROW);
        if self.rows.insert((hash, time, number), row).is_none() {
            self.by_time.push(Reverse((time, number, hash)));
            self.bytes += bytes;
        }
        self.next_number = self.next_number.max(number + 1);
        (hash, time, number)
    }

    /// The rows with this key and one of these times, of which there must be some.
    pub fn find<'a>(
        &'a self,
        key: &[u8],
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (&'a Place, &'a Row)> {
        let hash = self.hasher.hash_one(key);
        let found = self.rows.range((hash, *times.start(), 0)..);
        found
            .take_while(move |(place, _)| place.0 == hash && place.1 <= *times.end())
            .filter(move |(_, row)| row.key() == key)
    }

    pub fn mark_matched(&mut self, place: Place) {
        if self
            .rows
            .get_mut(&place)
            .is_some_and(|row| !std::mem::replace(&mut row.is_matched, true))
        {
            self.changed.push(place);
        }
    }

    /// Takes out the earliest row, if its time is at most `last`.
    pub fn expire(&mut self, last: i64) -> Option<Row> {
        self.by_time.peek().filter(|Reverse((time, ..))| *time <= last)?;
        let Reverse((time, number, hash)) = self.by_time.pop()?;
        self.rows
            .remove(&(hash, time, number))
            .inspect(|row| self.bytes -= row.bytes.len() + BYTES_OF_A_ROW)
    }

    /// Shows `append` the blocks that the log lacks, each with its latest time. All rows up to the
    /// time `expired` have been taken out.
    pub fn log(&mut self, expired: i64, mut append: impl FnMut(&[u8], i64)) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.retain(|(_, time, _)| *time > expired);
        // In order of time, so that one row from the future keeps few others in the log.
        changed.sort_unstable_by_key(|(_, time, number)| (*time, *number));
        changed.dedup();
        let mut block = Vec::new();
        for (at, place @ (_, time, number)) in changed.iter().enumerate() {
            if let Some(row) = self.rows.get(place) {
                block.extend(time.to_le_bytes().into_iter().chain(number.to_le_bytes()));
                block.push(row.is_matched.into());
                block.extend(
                    [row.key_length, row.bytes.len() as u32].into_iter().flat_map(u32::to_le_bytes),
                );
                block.extend_from_slice(&row.bytes);
            }
            if block.len() >= BLOCK_BYTES || at + 1 == changed.len() {
                append(&std::mem::take(&mut block), *time);
            }
        }
    }

    /// Takes in a block of the log, but for its rows up to the time `expired`.
    pub fn restore(&mut self, mut block: &[u8], expired: i64) -> Result<()> {
        while !block.is_empty() {
            let damaged =
                || Error::Failed("the checkpoint is damaged: a join's rows are cut short".into());
            let (time, number, row) = next_row(&mut block).ok_or_else(damaged)?;
            if time > expired {
                self.insert(time, number, row);
            }
        }
        Ok(())
    }
}

fn next_row(block: &mut &[u8]) -> Option<(i64, u64, Row)> {
    fn take<const N: usize>(block: &mut &[u8]) -> Option<[u8; N]> {
        block.split_off(..N)?.try_into().ok()
    }
    let (time, number) = (i64::from_le_bytes(take(block)?), u64::from_le_bytes(take(block)?));
    let is_matched = take(block)? == [1];
    let (key_length, length) = (u32::from_le_bytes(take(block)?), u32::from_le_bytes(take(block)?));
    let bytes = block.split_off(..length as usize).filter(|_| key_length <= length)?.into();
    Some((time, number, Row { bytes, key_length, is_matched }))
}
