//! The changes that an operator has taken in a batch, until it stores them in the order of their keys.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_state::entries::split_serial;
use wasmhost_state::{Change, Store};

use super::outlet::join;

/// What a row takes while it is sorted.
const BYTES_OF_A_ROW: usize = 80;
const WRITTEN_AT_ONCE: usize = 1 << 16;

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
        let bytes = part.keys.size() + part.values.size() + part.keys.len() * BYTES_OF_A_ROW;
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
    let can_cancel = parts.iter().any(|part| !part.is_added);
    // Rows of one part that stay together, each with the key of its first.
    let (mut runs, mut keys): (Vec<(u32, Range<u32>)>, _) = (Vec::new(), Packed::default());
    for (own, part) in parts.iter().zip(0..) {
        // No other part has a serial between two of one that adds.
        let mut last = None;
        for (key, row) in own.keys.iter().zip(0..) {
            let place = Some(split_serial(key).0);
            match runs.last_mut().filter(|_| !can_cancel && last == place) {
                Some((_, rows)) => rows.end += 1,
                None => {
                    runs.push((part, row..row + 1));
                    join(&[key], &mut keys);
                }
            }
            last = place;
        }
    }
    let cancel = |a: &u32, b: &u32| can_cancel && keys.get(*a as usize) == keys.get(*b as usize);
    let mut entries = Vec::with_capacity(parts.iter().map(|part| part.keys.len()).sum());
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
