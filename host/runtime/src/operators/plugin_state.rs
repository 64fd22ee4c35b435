//! The states that a plugin's function keeps for each key.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Error, Result};
use wasmhost_functions::expr::Callee;
use wasmhost_sql::plan::PluginCall;
use wasmhost_state::{Change, Store};

/// More at once would not fit an array.
const MAX_LOADED_BYTES: usize = 1 << 30;

pub struct PluginStates<'a> {
    pub call: &'a PluginCall,
    pub callee: Callee,
    pub store: Store,
}

impl<'a> PluginStates<'a> {
    pub fn new(call: &'a PluginCall, store: Store) -> Self {
        Self { call, callee: call.function.callee(), store }
    }

    /// One for each of `keys`. NULL is no state.
    pub fn load(&self, keys: &[&[u8]]) -> Result<ArrayRef> {
        let values = self.store.get(keys)?;
        let states = Vec::from_iter(values.iter().map(Option::unwrap_or_default));
        if states.iter().map(|state| state.len()).sum::<usize>() > MAX_LOADED_BYTES {
            let (call, count) = (&self.call.fingerprint, keys.len());
            return Err(Error::Failed(format!(
                "the states of {call} come to over 1 GiB for {count} keys"
            )));
        }
        let field = vec![Field::new("state", self.call.state_type(), true)].into();
        Ok(unpack(states, &field)?.remove(0))
    }

    pub fn save(&self, keys: &[&[u8]], states: &ArrayRef) -> Result<()> {
        let packed = Packed::new(std::slice::from_ref(states), states.len())?;
        let changes = keys.iter().zip(packed.iter()).enumerate().map(|(row, (key, state))| {
            if states.is_null(row) { Change::delete(key) } else { Change::set(key, state) }
        });
        self.store.put(changes);
        Ok(())
    }
}
