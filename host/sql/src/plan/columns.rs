//! The columns that an operator keeps.

use arrow::datatypes::{FieldRef, Fields};
use wasmhost_core::types;
use wasmhost_functions::expr::Slot;
use wasmhost_state::Column;

/// Some columns. The name of each field is the fingerprint of its column.
#[derive(Clone, Default)]
pub struct Columns {
    /// Where they are.
    pub slots: Vec<Slot>,
    /// One for each of those.
    pub fields: Fields,
}

impl Columns {
    /// Each slot with its field.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, FieldRef)> {
        self.slots.iter().copied().zip(self.fields.iter().cloned())
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name().as_str()).collect()
    }

    pub(crate) fn described(&self) -> Vec<Column> {
        described(&self.fields)
    }
}

impl FromIterator<(Slot, FieldRef)> for Columns {
    fn from_iter<T: IntoIterator<Item = (Slot, FieldRef)>>(columns: T) -> Self {
        let (slots, fields): (_, Vec<_>) = columns.into_iter().unzip();
        Self { slots, fields: fields.into() }
    }
}

/// As a checkpoint knows them.
pub fn described<'a>(fields: impl IntoIterator<Item = &'a FieldRef>) -> Vec<Column> {
    let column = |it: &FieldRef| Column {
        fingerprint: it.name().clone(),
        data_type: types::name(it.data_type()),
    };
    fields.into_iter().map(column).collect()
}
