//! The rows that one side of a join has taken in this batch, for the other side to find.
//!
//! Time is cut into periods as long as the join's bound, each with an index of its own. So a search
//! looks into two small indexes at most, however many rows have its key.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;

const MIN_PERIOD_MICROS: i64 = 100_000;
/// About what a row and a period take, besides keys and columns.
const BYTES_OF_A_ROW: usize = 80;
const BYTES_OF_A_PERIOD: usize = 700;

/// The number of a row's period, and its place there.
#[derive(Clone, Copy)]
pub struct Position(i64, u32);

#[derive(Default)]
pub struct Buffer {
    period_micros: i64,
    periods: BTreeMap<i64, Period>,
    count: u64,
    bytes: usize,
}

#[derive(Default)]
struct Period {
    links: Vec<Link>,
    columns: Packed,
    keys: KeySet,
    /// For each key, its latest row.
    latest: Vec<Option<u32>>,
}

struct Link {
    time: i64,
    number: u64,
    key: u32,
    /// The row before it with that key.
    previous: Option<u32>,
    is_matched: bool,
}

pub struct Row<'a> {
    pub key: &'a [u8],
    pub time: i64,
    /// In the order of arrival.
    pub number: u64,
    pub is_matched: bool,
    pub columns: &'a [u8],
}

impl Buffer {
    /// For searches that span about this many microseconds.
    pub fn new(span_micros: i64) -> Self {
        Self { period_micros: span_micros.max(MIN_PERIOD_MICROS), ..Self::default() }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes + self.periods.len() * BYTES_OF_A_PERIOD
    }

    fn period_of(&self, time: i64) -> i64 {
        time.div_euclid(self.period_micros)
    }

    pub fn add(&mut self, key: &[u8], time: i64, columns: &[u8], is_matched: bool) {
        self.bytes += key.len() + columns.len() + BYTES_OF_A_ROW;
        let period = self.periods.entry(self.period_of(time)).or_default();
        let key = period.keys.add(key);
        period.latest.resize(period.keys.len(), None);
        let previous = period.latest[key].replace(period.links.len() as u32);
        period.links.push(Link { time, number: self.count, key: key as u32, previous, is_matched });
        period.columns.push_bytes(columns);
        self.count += 1;
    }

    /// The rows with this key and one of these times, each with its columns.
    pub fn find(
        &self,
        key: &[u8],
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (Position, &[u8])> {
        let (first, last) = (self.period_of(*times.start()), self.period_of(*times.end()));
        self.periods.range(first..=last.max(first)).flat_map(move |(number, period)| {
            let latest = period.keys.find(key).and_then(|key| period.latest[key]);
            let rows = std::iter::successors(latest, |row| period.links[*row as usize].previous);
            let times = times.clone();
            let within = rows.filter(move |row| times.contains(&period.links[*row as usize].time));
            within.map(|row| (Position(*number, row), period.columns.get(row as usize)))
        })
    }

    /// Says whether it had been.
    pub fn mark_matched(&mut self, Position(period, row): Position) -> bool {
        let link = self.periods.get_mut(&period).map(|it| &mut it.links[row as usize]);
        link.is_some_and(|link| std::mem::replace(&mut link.is_matched, true))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.periods.values().flat_map(|period| {
            period.links.iter().zip(period.columns.iter()).map(|(link, columns)| {
                let Link { time, number, key, is_matched, .. } = *link;
                Row { key: period.keys.get(key as usize), time, number, is_matched, columns }
            })
        })
    }
}
