//! The write-back cache: changes to a map that have yet to be merged into its blocks.

use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::pool::Pool;

use super::blocks::{Blocks, EDITS_AT_ONCE};

#[derive(Default)]
pub struct Pending {
    keys: KeySet,
    /// By the number of their key. `None` deletes it.
    values: Vec<Option<Box<[u8]>>>,
    value_bytes: usize,
}

impl Pending {
    /// Each is `None` if its key has no change.
    pub fn get(&self, keys: &[&[u8]]) -> impl Iterator<Item = Option<Option<&[u8]>>> {
        let numbers = self.keys.find_all(keys.iter().copied()).into_iter();
        numbers.map(|number| Some(self.values[number? as usize].as_deref()))
    }

    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>) {
        let number = self.keys.add(key);
        self.values.resize(self.keys.len(), None);
        let old = std::mem::replace(&mut self.values[number], value.map(Box::from));
        self.value_bytes += value.map_or(0, <[u8]>::len);
        self.value_bytes -= old.map_or(0, |it| it.len());
    }

    pub fn bytes(&self) -> usize {
        self.keys.size() + size_of_val(&*self.values) + self.value_bytes
    }

    pub fn write_to(self, blocks: &Blocks, pool: &Pool) -> Result<()> {
        let keys = self.keys.into_keys();
        for page in keys.sorted(pool).chunks(EDITS_AT_ONCE) {
            let edit = |at: &u32| (keys.get(*at as usize), self.values[*at as usize].as_deref());
            blocks.write(&Vec::from_iter(page.iter().map(edit)), pool)?;
        }
        Ok(())
    }
}
