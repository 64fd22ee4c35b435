//! The numbers of a query's columns.

use std::cell::Cell;
use std::rc::Rc;

use arrow::datatypes::DataType;
use wasmhost_functions::expr::{Expr, Slot};

/// Hands out the slots of one query. Clones share the count.
#[derive(Clone, Default)]
pub struct Slots(Rc<Cell<Slot>>);

impl Slots {
    pub fn next(&self) -> Slot {
        self.0.replace(self.0.get() + 1)
    }

    /// The next slot, and the expression that reads it.
    pub fn reserve(&self, data_type: &DataType) -> (Slot, Expr) {
        let slot = self.next();
        (slot, Expr::column(slot, data_type.clone()))
    }
}
