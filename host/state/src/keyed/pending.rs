//! The write-back cache: changes to a map that have yet to be merged into its runs.

use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;

use super::Change;
use super::runs::Runs;

/// A flush writes so many changes at a time.
pub const CHANGES_AT_ONCE: usize = 1 << 16;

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

    pub fn has(&self, keys: &[&[u8]]) -> Vec<bool> {
        self.keys.find_all(keys.iter().copied()).iter().map(Option::is_some).collect()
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

    pub fn write_to(self, runs: &Runs) -> Result<()> {
        let keys = self.keys.into_keys();
        for page in keys.sorted(&runs.pool).chunks(CHANGES_AT_ONCE) {
            // A loop that does nothing else waits for many keys at once.
            let own = keys.take(page);
            let values = page.iter().map(|at| self.values[*at as usize].as_deref());
            let changes =
                own.iter().zip(values).map(|(key, value)| Change { key, value, expires: None });
            runs.write(&Vec::from_iter(changes))?;
        }
        Ok(())
    }
}
