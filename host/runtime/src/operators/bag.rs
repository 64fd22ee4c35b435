//! Counts of some keys of a store, as they are changed row by row.

use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_state::entries::Counted;
use wasmhost_state::{Change, Store};

/// No one else may change those keys until it is saved.
pub struct Bag<'a> {
    store: &'a Store,
    keys: KeySet,
    /// For each row, the number of its key.
    numbers: Vec<usize>,
    items: Vec<Item>,
}

#[derive(Default)]
struct Item {
    count: u64,
    /// What came with the first row that had the key.
    first: Vec<u8>,
    is_changed: bool,
}

impl<'a> Bag<'a> {
    /// For rows that have these keys.
    pub fn load(store: &'a Store, of_rows: &Packed) -> Result<Self> {
        let mut keys = KeySet::default();
        let numbers = keys.add_all(of_rows);
        let item = |value: Option<&[u8]>| {
            let Some(value) = value else { return Ok(Item::default()) };
            Counted::read(value).map(|it| Item {
                count: it.count,
                first: it.rest.into(),
                is_changed: false,
            })
        };
        let items = store
            .get(&Vec::from_iter(keys.keys().iter()))?
            .iter()
            .map(item)
            .collect::<Result<_>>()?;
        Ok(Self { store, keys, numbers, items })
    }

    pub fn count(&self, row: usize) -> u64 {
        self.items[self.numbers[row]].count
    }

    /// What came with the first row that had the key of this one.
    pub fn first(&self, row: usize) -> &[u8] {
        &self.items[self.numbers[row]].first
    }

    /// Counts a row that comes `with` something, and gives the new count.
    pub fn add(&mut self, row: usize, with: &[u8]) -> u64 {
        let item = &mut self.items[self.numbers[row]];
        if item.count == 0 {
            with.clone_into(&mut item.first);
        }
        (item.count, item.is_changed) = (item.count + 1, true);
        item.count
    }

    /// The reverse.
    pub fn remove(&mut self, row: usize) -> u64 {
        let item = &mut self.items[self.numbers[row]];
        (item.count, item.is_changed) = (item.count.saturating_sub(1), true);
        item.count
    }

    pub fn save(self) {
        let mut value = Vec::new();
        for (key, item) in self.keys.keys().iter().zip(self.items).filter(|(_, it)| it.is_changed) {
            value.clear();
            Counted { count: item.count, rest: &item.first }.write(&mut value);
            self.store.put([Change {
                key,
                value: (item.count > 0).then_some(&value),
                expires: None,
            }]);
        }
    }
}
