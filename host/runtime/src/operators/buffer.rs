//! The changes that an operator has taken in a batch, until it stores them in the order of their keys.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_core::packed::{Packed, head};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_state::{Change, Store};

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
    let mut order = Vec::with_capacity(parts.iter().map(|part| part.keys.len()).sum());
    for (part, number) in parts.iter().zip(0_u32..) {
        let heads =
            part.keys.iter().map(|key| [head(key), head(key.get(16..).unwrap_or_default())]);
        let heads = heads
            .map(|[first, second]| [(first >> 64) as u64, first as u64, (second >> 64) as u64]);
        order.extend(heads.zip(0_u32..).map(|(head, row)| (head, number, row)));
    }
    let key = |&(_, part, row): &([u64; 3], u32, u32)| parts[part as usize].keys.get(row as usize);
    pool.sort_by(&mut order, |a, b| a.0.cmp(&b.0).then_with(|| key(a).cmp(key(b))));
    let can_cancel = parts.iter().any(|part| !part.is_added);
    let runs = order.chunk_by(|a, b| can_cancel && a.0 == b.0 && key(a) == key(b));
    let single = runs.filter(|run| run.len() == 1);
    single.map(|run| parts[run[0].1 as usize].get(run[0].2 as usize)).collect()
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
