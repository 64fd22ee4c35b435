//! An expression over values that are computed once, however often it reads them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use wasmhost_core::{Failures, Result};

use super::evaluate::Scope;
use super::{Argument, Environment, Expr, Node};
use crate::expr::{Frame, Slot};

/// The body of a SQL function, with a slot for each of its arguments.
pub struct Binding {
    /// The expression, which reads nothing but `slots`.
    pub body: Expr,
    /// Where the body finds each input.
    slots: Vec<Slot>,
}

impl Binding {
    /// `body`, which finds each of `values` in its slot. A value that it never reads is dropped.
    pub fn around(body: Expr, values: Vec<(Slot, Expr)>) -> Expr {
        let mut reads = BTreeSet::new();
        body.reads(&mut reads);
        let (slots, inputs): (Vec<_>, Vec<_>) =
            values.into_iter().filter(|(slot, _)| reads.contains(slot)).unzip();
        if inputs.is_empty() {
            return body;
        }
        let data_type = body.data_type.clone();
        Expr::new(Node::Binding(Arc::new(Self { body, slots })), inputs, data_type)
    }

    pub(super) fn apply(
        &self,
        inputs: Vec<Argument>,
        rows: usize,
        held_bytes: usize,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut frame = Frame::of([], (0..rows as u32).collect());
        let mut scope = Scope { held_bytes, ..Scope::default() };
        for (slot, input) in self.slots.iter().zip(inputs) {
            match input {
                Argument::Column(column) => frame.set(*slot, column),
                Argument::Constant(value) => _ = scope.constants.insert(*slot, value),
            }
        }
        self.body.evaluate_in(&scope, &frame, environment, failures)
    }
}
