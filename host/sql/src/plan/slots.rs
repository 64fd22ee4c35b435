//! The numbers of a query's columns, and what is known of each.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use arrow::datatypes::{DataType, Field, FieldRef};
use wasmhost_functions::expr::{Expr, Slot};

use super::columns::Columns;

/// Hands out the slots of one query, and the numbers of its steps. Clones share the counts.
#[derive(Clone, Default)]
pub struct Slots {
    slots: Rc<Cell<Slot>>,
    steps: Rc<Cell<usize>>,
    /// The type of each, and its fingerprint if it has one.
    fields: Rc<RefCell<HashMap<Slot, FieldRef>>>,
}

impl Slots {
    pub fn next(&self) -> Slot {
        self.slots.replace(self.slots.get() + 1)
    }

    pub fn next_step(&self) -> usize {
        self.steps.replace(self.steps.get() + 1)
    }

    /// The next slot, and the expression that reads it.
    pub fn reserve(&self, data_type: &DataType) -> (Slot, Expr) {
        let slot = self.next();
        self.note_type(slot, data_type);
        (slot, Expr::column(slot, data_type.clone()))
    }

    pub fn note_type(&self, slot: Slot, data_type: &DataType) {
        let unnamed = || Field::new("", data_type.clone(), true).into();
        self.fields.borrow_mut().entry(slot).or_insert_with(unnamed);
    }

    pub fn describe(&self, slot: Slot, field: FieldRef) {
        self.fields.borrow_mut().insert(slot, field);
    }

    /// The columns in these slots.
    pub fn columns(&self, slots: impl IntoIterator<Item = Slot>) -> Columns {
        let fields = self.fields.borrow();
        slots.into_iter().filter_map(|slot| Some((slot, fields.get(&slot)?.clone()))).collect()
    }

    /// The same in the order of their fingerprints, which does not change with that of a SELECT.
    pub fn sorted_columns(&self, slots: impl IntoIterator<Item = Slot>) -> Columns {
        let mut columns = Vec::from_iter(self.columns(slots).iter());
        columns.sort_by(|a, b| (a.1.name(), a.0).cmp(&(b.1.name(), b.0)));
        columns.dedup_by_key(|(slot, _)| *slot);
        columns.into_iter().collect()
    }
}
