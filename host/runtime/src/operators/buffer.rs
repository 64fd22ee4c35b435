//! The changes that an operator has taken in a batch, until it stores them in the order of their keys.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use wasmhost_core::packed::{Packed, are_equal};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_state::entries::split_serial;
use wasmhost_state::{Change, Store};

const WRITTEN_AT_ONCE: usize = 1 << 16;
/// A range of keys has about so many rows. It is found from a sample of one row in so many.
const ROWS_OF_A_RANGE: usize = if cfg!(test) { 1 << 8 } else { 1 << 16 };
const ROWS_PER_SAMPLE: usize = ROWS_OF_A_RANGE >> 6;

#[derive(Default)]
pub struct Buffer {
    parts: Mutex<Vec<Part>>,
    bytes: AtomicUsize,
}

/// Rows that are all added, or all taken back. Each key ends with the row's serial.
#[derive(Default)]
pub struct Part {
    pub keys: Packed,
    pub values: Packed,
    /// The watermark at which each is due, if any is.
    pub times: Vec<i64>,
    pub is_added: bool,
}

/// One of those rows.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub due: Option<i64>,
    pub is_added: bool,
}

impl Buffer {
    pub fn add(&self, part: Part) {
        let part = part.sorted();
        let bytes = part.keys.size() + part.values.size() + size_of_val(&*part.times);
        self.bytes.fetch_add(bytes, Relaxed);
        lock(&self.parts).push(part);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn take(&self) -> Vec<Part> {
        self.bytes.store(0, Relaxed);
        std::mem::take(&mut lock(&self.parts))
    }
}

impl Part {
    /// A worker does this while the rows are in its cache, so that they are later read in runs.
    fn sorted(self) -> Self {
        if self.keys.iter().is_sorted() {
            return self;
        }
        let order = self.keys.sorted(&Pool::inline());
        let times = order.iter().filter_map(|row| self.times.get(*row as usize).copied()).collect();
        Self { keys: self.keys.take(&order), values: self.values.take(&order), times, ..self }
    }

    fn get(&self, row: usize) -> Entry<'_> {
        let (key, value) = (self.keys.get(row), self.values.get(row));
        Entry { key, value, due: self.times.get(row).copied(), is_added: self.is_added }
    }
}

impl<'a> Entry<'a> {
    pub fn change(self) -> Change<'a> {
        Change { key: self.key, value: self.is_added.then_some(self.value), expires: self.due }
    }
}

/// The rows of `parts` by their keys, without those that are both added and taken back.
pub fn net<'a>(parts: &'a [Part], pool: &Pool) -> Vec<Entry<'a>> {
    net_between(parts, None, None, pool)
}

/// Shows `visit` the same for each of some `inputs`, a range of keys at a time, while another thread sorts
/// the next. The rows whose keys begin with the same `prefix` stay together.
pub fn each_range<'a, const INPUTS: usize>(
    inputs: [&'a [Part]; INPUTS],
    prefix: fn(Entry<'a>) -> Result<&'a [u8]>,
    pool: &Pool,
    mut visit: impl FnMut([Vec<Entry<'a>>; INPUTS]) -> Result<()>,
) -> Result<()> {
    let parts = inputs.into_iter().flatten();
    let rows = parts.flat_map(|part| (0..part.keys.len()).map(move |row| (part, row)));
    let samples = rows.step_by(ROWS_PER_SAMPLE).map(|(part, row)| prefix(part.get(row)));
    let mut samples = samples.collect::<Result<Vec<_>>>()?;
    samples.sort_unstable();
    let starts = samples.into_iter().step_by(ROWS_OF_A_RANGE / ROWS_PER_SAMPLE).dedup().skip(1);
    let starts = Vec::from_iter(starts);
    let range =
        |start, end: usize| inputs.map(|it| net_between(it, start, starts.get(end).copied(), pool));
    let mut changes = range(None, 0);
    for (at, start) in starts.iter().enumerate() {
        let visited;
        (changes, visited) = pool.beside(true, || range(Some(start), at + 1), || visit(changes));
        visited?;
    }
    visit(changes)
}

/// Those whose keys are `start` or later, and before `end`.
fn net_between<'a>(
    parts: &'a [Part],
    start: Option<&[u8]>,
    end: Option<&[u8]>,
    pool: &Pool,
) -> Vec<Entry<'a>> {
    let can_cancel = parts.iter().any(|part| !part.is_added);
    // Rows of one part that stay together, each with the key of its first.
    let (mut runs, mut keys): (Vec<(u32, Range<u32>)>, _) = (Vec::new(), Packed::default());
    for (own, part) in parts.iter().zip(0..) {
        let place_of = |key| own.keys.count_before(key) as u32;
        // No other part has a serial between two of one that adds.
        let mut last = None;
        for row in start.map_or(0, place_of)..end.map_or(own.keys.len() as u32, place_of) {
            let key = own.keys.get(row as usize);
            let place = split_serial(key).0;
            match runs
                .last_mut()
                .filter(|_| !can_cancel && last.is_some_and(|it| are_equal(it, place)))
            {
                Some((_, rows)) => rows.end += 1,
                None => {
                    runs.push((part, row..row + 1));
                    keys.push_bytes(key);
                }
            }
            last = Some(place);
        }
    }
    let cancel = |a: &u32, b: &u32| can_cancel && keys.get(*a as usize) == keys.get(*b as usize);
    let mut entries = Vec::with_capacity(runs.iter().map(|(_, rows)| rows.len()).sum());
    for equal in keys.sorted(pool).chunk_by(cancel) {
        if let [only] = equal {
            let (part, rows) = runs[*only as usize].clone();
            entries.extend(rows.map(|row| parts[part as usize].get(row as usize)));
        }
    }
    entries
}

/// Stores `changes`, whose keys ascend, and all that is pending.
pub fn write<'a>(store: &Store, changes: impl IntoIterator<Item = Change<'a>>) -> Result<()> {
    store.flush()?;
    let mut changes = changes.into_iter().peekable();
    while changes.peek().is_some() {
        store.write(&Vec::from_iter(changes.by_ref().take(WRITTEN_AT_ONCE)))?;
    }
    store.flush()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn ranges_give_each_net_change_once_and_in_order_and_split_no_prefix() {
        let (random, pool) = (&mut fastrand::Rng::with_seed(1), Pool::new(2.try_into().unwrap()));
        for (prefixes, takes_back) in [(1, false), (30, false), (30, true), (5000, true)] {
            let (buffer, mut expected) = (Buffer::default(), BTreeMap::new());
            for part in 0..20_u128 {
                let mut parts = [true, false].map(|is_added| Part { is_added, ..Part::default() });
                for row in 0..random.u128(..400) {
                    let (prefix, serial) = (random.u16(..prefixes), part << 32 | row);
                    let key = [&prefix.to_be_bytes()[..], &serial.to_be_bytes()].concat();
                    let kinds =
                        [0..1, 1..2, 0..2][random.usize(..=2 * usize::from(takes_back))].clone();
                    expected.extend((kinds.len() == 1).then(|| (key.clone(), kinds.start == 0)));
                    for part in &mut parts[kinds] {
                        part.keys.push_bytes(&key);
                        part.values.push_bytes(&[]);
                    }
                }
                parts.into_iter().filter(|it| !it.keys.is_empty()).for_each(|it| buffer.add(it));
            }
            let (parts, mut found) = (buffer.take(), Vec::<(Vec<u8>, bool)>::new());
            let visit = |[changes]: [Vec<Entry>; 1]| {
                let border = found.last().zip(changes.first());
                assert!(border.is_none_or(|((last, _), first)| last[..2] < first.key[..2]));
                assert!(prefixes == 1 || changes.len() < 4 * ROWS_OF_A_RANGE);
                found.extend(changes.iter().map(|it| (it.key.to_vec(), it.is_added)));
                Ok(())
            };
            each_range([&parts], |it| Ok(&it.key[..2]), &pool, visit).unwrap();
            assert_eq!(found, Vec::from_iter(expected));
        }
    }
}
