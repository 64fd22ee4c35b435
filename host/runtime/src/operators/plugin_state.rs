//! The states that a plugin's function keeps for each key.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Error, Result};
use wasmhost_functions::expr::Callee;
use wasmhost_functions::print::literal_text;
use wasmhost_sql::plan::PluginCall;
use wasmhost_state::{Change, Store, Values};

use crate::plugins::Instances;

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

    /// One for each of `keys`. NULL is no state. Their type is that of the running version, and
    /// after a migration that is not the one in the plan.
    pub fn load(&self, keys: &[&[u8]], plugins: &Instances) -> Result<ArrayRef> {
        let values = self.load_packed(keys)?;
        let states = values.iter().map(Option::unwrap_or_default).collect();
        unpack_states(states, plugins.state_type(&self.callee)?)
    }

    /// The same as they are stored.
    pub fn load_packed(&self, keys: &[&[u8]]) -> Result<Values> {
        let values = self.store.get(keys)?;
        if values.iter().flatten().map(<[u8]>::len).sum::<usize>() > MAX_LOADED_BYTES {
            let (call, count) = (&self.call.fingerprint, keys.len());
            return Err(Error::Failed(format!(
                "the states of {call} come to over 1 GiB for {count} keys"
            )));
        }
        Ok(values)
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

/// An array of packed `states`. One that is empty is NULL.
pub fn unpack_states(states: Vec<&[u8]>, data_type: &DataType) -> Result<ArrayRef> {
    let field = vec![Field::new("state", data_type.clone(), true)].into();
    Ok(unpack(states, &field)?.remove(0))
}

/// A packed key, for a message.
pub fn describe_key(key: &[u8], fields: &Fields) -> Result<String> {
    let parts = fields.iter().zip(unpack(vec![key], fields)?);
    let parts =
        parts.map(|(field, value)| format!("{} = {}", field.name(), literal_text(&value, 0)));
    Ok(if fields.is_empty() { "the only key".into() } else { Vec::from_iter(parts).join(", ") })
}
