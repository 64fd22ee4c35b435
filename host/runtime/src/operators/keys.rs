//! The keys of some rows.

use arrow::array::ArrayRef;
use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;

pub struct Keys {
    distinct: KeySet,
    /// Each row's place among those.
    pub numbers: Vec<usize>,
}

impl Keys {
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let mut distinct = KeySet::default();
        let numbers = Packed::new(columns, rows)?.iter().map(|key| distinct.add(key)).collect();
        Ok(Self { distinct, numbers })
    }

    /// Each once, in the order of their first rows.
    pub fn packed(&self) -> Vec<&[u8]> {
        self.distinct.keys().iter().collect()
    }
}
