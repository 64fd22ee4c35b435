//! The numbers of a query's columns.

use std::cell::Cell;
use std::rc::Rc;

use arrow::datatypes::DataType;
use wasmhost_functions::expr::{Expr, Slot};

/// Hands out the slots of one query, and the numbers of its steps. Clones share the counts.
#[derive(Clone, Default)]
pub struct Slots {
    slots: Rc<Cell<Slot>>,
    steps: Rc<Cell<usize>>,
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
        (slot, Expr::column(slot, data_type.clone()))
    }
}
