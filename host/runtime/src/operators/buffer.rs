//! The rows that one side of a stream join holds for the other to find.
//!
//! They are in memory, since every record looks for some. Time is cut into periods as long as the
//! join's bound, each with an index of its own. So a search looks into two small indexes at most,
//! however many rows have its key, and a period that has expired is dropped whole.
//!
//! The checkpoint has a log of them: each batch appends the rows that it added or matched, in
//! blocks that go when their last row expires. A row of the log is its time, its number, whether it
//! has matched, and its key and its values, each packed and after its length. Numbers are
//! little-endian.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::RangeInclusive;

use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Error, Result};

const BLOCK_BYTES: usize = 256 << 10;
const SHORTEST_PERIOD_MICROS: i64 = 100_000;
/// About what a row and a period take, besides keys and values.
const BYTES_OF_A_ROW: usize = 80;
const BYTES_OF_A_PERIOD: usize = 700;

/// The number of a row's period, and its place there.
pub type Place = (i64, u32);

pub struct Buffer {
    period_micros: i64,
    periods: BTreeMap<i64, Period>,
    /// Those with something that the log lacks.
    changed: BTreeSet<i64>,
    next_number: u64,
    bytes: usize,
}

#[derive(Default)]
struct Period {
    rows: Vec<Row>,
    values: Packed,
    keys: KeySet,
    /// For each key, its latest row.
    latest: Vec<Option<u32>>,
    bytes: usize,
    /// How many rows the log has, and those of them that have matched since.
    logged: usize,
    matched_since: Vec<u32>,
    /// Of the first `queued` rows, those that may yet expire without a match, by their times.
    unmatched: BinaryHeap<Reverse<(i64, u32)>>,
    queued: usize,
}

struct Row {
    time: i64,
    /// In the order of arrival.
    number: u64,
    key: u32,
    /// The one before it with that key.
    previous: Option<u32>,
    is_matched: bool,
}

impl Buffer {
    /// For searches that span about this many microseconds.
    pub fn new(span_micros: i64) -> Self {
        let (periods, changed, next_number, bytes) = Default::default();
        Self {
            period_micros: span_micros.max(SHORTEST_PERIOD_MICROS),
            periods,
            changed,
            next_number,
            bytes,
        }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn period_of(&self, time: i64) -> i64 {
        time.div_euclid(self.period_micros)
    }

    pub fn add(&mut self, key: &[u8], time: i64, values: &[u8], is_matched: bool) {
        let number = self.period_of(time);
        let period = self.periods.entry(number).or_default();
        if period.logged == period.rows.len() {
            self.changed.insert(number);
        }
        let overhead = BYTES_OF_A_ROW + if period.rows.is_empty() { BYTES_OF_A_PERIOD } else { 0 };
        let bytes = key.len() + values.len() + overhead;
        (period.bytes, self.bytes) = (period.bytes + bytes, self.bytes + bytes);

        let key = period.keys.add(key);
        period.latest.resize(period.keys.len(), None);
        let previous = period.latest[key].replace(period.rows.len() as u32);
        period.rows.push(Row {
            time,
            number: self.next_number,
            key: key as u32,
            previous,
            is_matched,
        });
        period.values.push(|out| out.extend_from_slice(values));
        self.next_number += 1;
    }

    /// The rows with this key and one of these times, each with its values.
    pub fn find(
        &self,
        key: &[u8],
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (Place, &[u8])> {
        let (first, last) = (self.period_of(*times.start()), self.period_of(*times.end()));
        self.periods.range(first..=last.max(first)).flat_map(move |(number, period)| {
            let latest = period.keys.find(key).and_then(|key| period.latest[key]);
            let (rows, times) = (
                std::iter::successors(latest, |row| period.rows[*row as usize].previous),
                times.clone(),
            );
            let within = rows.filter(move |row| times.contains(&period.rows[*row as usize].time));
            within.map(|row| ((*number, row), period.values.get(row as usize)))
        })
    }

    pub fn mark_matched(&mut self, (number, row): Place) {
        let Some(period) = self.periods.get_mut(&number) else { return };
        if !std::mem::replace(&mut period.rows[row as usize].is_matched, true)
            && (row as usize) < period.logged
        {
            period.matched_since.push(row);
            self.changed.insert(number);
        }
    }

    /// The values of at most `most` rows up to the time `expired` that have not matched. Each is
    /// given once.
    pub fn take_unmatched(&mut self, expired: i64, most: usize) -> Packed {
        let (mut found, last) = (Packed::default(), self.period_of(expired));
        for period in self.periods.range_mut(..=last).map(|(_, period)| period) {
            let new = (0..)
                .zip(&period.rows)
                .skip(std::mem::replace(&mut period.queued, period.rows.len()));
            period.unmatched.extend(
                new.filter(|(_, row)| !row.is_matched).map(|(at, row)| Reverse((row.time, at))),
            );
            while let Some(&Reverse((_, row))) =
                period.unmatched.peek().filter(|next| next.0.0 <= expired)
            {
                if found.len() == most {
                    return found;
                }
                period.unmatched.pop();
                if !period.rows[row as usize].is_matched {
                    found.push(|out| out.extend_from_slice(period.values.get(row as usize)));
                }
            }
        }
        found
    }

    /// Drops the periods that end by the time `expired`.
    pub fn forget(&mut self, expired: i64) {
        let kept = self.periods.split_off(&self.period_of(expired.saturating_add(1)));
        self.bytes -=
            std::mem::replace(&mut self.periods, kept).values().map(|it| it.bytes).sum::<usize>();
    }

    /// Shows `append` the blocks that the log lacks, each with its latest time. It leaves out the
    /// rows up to the time `expired`.
    pub fn log(&mut self, expired: i64, mut append: impl FnMut(&[u8], i64)) {
        let (mut block, mut latest) = (Vec::new(), i64::MIN);
        for number in std::mem::take(&mut self.changed) {
            let Some(Period { rows, values, keys, logged, matched_since, .. }) =
                self.periods.get_mut(&number)
            else {
                continue;
            };
            let new = std::mem::replace(logged, rows.len())..rows.len();
            for at in matched_since
                .drain(..)
                .map(|at| at as usize)
                .chain(new)
                .filter(|at| rows[*at].time > expired)
            {
                let Row { time, number, key, is_matched, .. } = rows[at];
                block.extend_from_slice(&time.to_le_bytes());
                block.extend_from_slice(&number.to_le_bytes());
                block.push(is_matched.into());
                for part in [keys.get(key as usize), values.get(at)] {
                    block.extend_from_slice(&(part.len() as u32).to_le_bytes());
                    block.extend_from_slice(part);
                }
                latest = latest.max(time);
                if block.len() >= BLOCK_BYTES {
                    append(&block, std::mem::replace(&mut latest, i64::MIN));
                    block.clear();
                }
            }
        }
        if !block.is_empty() {
            append(&block, latest);
        }
    }

    /// Takes in a block of the log, but for its rows up to the time `expired`.
    pub fn restore(&mut self, mut block: &[u8], expired: i64) -> Result<()> {
        while !block.is_empty() {
            let damaged = || Error::Damaged("a join's rows are cut short".into());
            let (time, number, is_matched, [key, values]) =
                next_row(&mut block).ok_or_else(damaged)?;
            let (next, place) =
                (self.next_number.max(number.saturating_add(1)), self.period_of(time));
            let rows = self.periods.get_mut(&place).map(|it| &mut it.rows[..]).unwrap_or_default();
            match rows.binary_search_by_key(&number, |row| row.number) {
                Ok(known) => rows[known].is_matched = is_matched,
                Err(_) if time <= expired => {}
                Err(_) => {
                    self.next_number = number;
                    self.add(key, time, values, is_matched);
                    self.periods.entry(place).and_modify(|it| it.logged = it.rows.len());
                }
            }
            self.next_number = next;
        }
        Ok(())
    }
}

fn next_row<'a>(block: &mut &'a [u8]) -> Option<(i64, u64, bool, [&'a [u8]; 2])> {
    fn take<const N: usize>(block: &mut &[u8]) -> Option<[u8; N]> {
        block.split_off(..N)?.try_into().ok()
    }
    let (time, number) = (i64::from_le_bytes(take(block)?), u64::from_le_bytes(take(block)?));
    let is_matched = take(block)? == [1];
    let mut part =
        || take(block).and_then(|length| block.split_off(..u32::from_le_bytes(length) as usize));
    Some((time, number, is_matched, [part()?, part()?]))
}
