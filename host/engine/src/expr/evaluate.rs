//! Computes an expression for the rows of a frame.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, StructArray, TimestampMicrosecondArray, UInt32Array,
    new_null_array,
};
use arrow::compute::{interleave, take};
use wasmhost_sandbox::Argument;

use super::{Arguments, Expr, Node, PluginFunction, spread};
use crate::operators::context::Context;
use crate::operators::frame::Frame;
use crate::spark::types;
use crate::{Failures, Result};

impl Expr {
    pub fn evaluate(
        &self,
        frame: &Frame,
        context: &mut Context,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        Evaluation { frame, context, failures }.array(self, None)
    }
}

/// The rows of the frame that an expression is wanted for, in order. `None` is all of them.
type Wanted<'a> = Option<&'a UInt32Array>;

struct Evaluation<'a, 'b> {
    frame: &'a Frame,
    context: &'a mut Context<'b>,
    failures: &'a mut Failures,
}

impl Evaluation<'_, '_> {
    fn count(&self, wanted: Wanted) -> usize {
        wanted.map_or(self.frame.rows(), UInt32Array::len)
    }

    fn array(&mut self, expr: &Expr, wanted: Wanted) -> Result<ArrayRef> {
        spread(&self.value(expr, wanted)?, self.count(wanted))
    }

    fn value(&mut self, expr: &Expr, wanted: Wanted) -> Result<Argument> {
        let rows = self.count(wanted);
        let mut failures = Failures::default();
        let times = |micros| -> ArrayRef {
            Arc::new(
                TimestampMicrosecondArray::from_value(micros, rows)
                    .with_data_type(types::timestamp()),
            )
        };
        let column = match &expr.node {
            Node::Constant(value) | Node::Literal(value) => {
                return Ok(Argument::Constant(value.clone()));
            }
            _ if rows == 0 => new_null_array(&expr.data_type, 0),
            Node::Column(slot) => match wanted {
                Some(wanted) => take(self.frame.column(*slot)?, wanted, None)?,
                None => self.frame.column(*slot)?.clone(),
            },
            Node::Call(kernel) => {
                kernel(&Arguments { values: self.inputs(expr, wanted)?, rows }, &mut failures)?
            }
            Node::Plugin(function) => {
                let arguments = self.inputs(expr, wanted)?;
                self.context.plugins.call(function, &arguments, rows, &mut failures)?
            }
            Node::Variants(function) => self.variants(function, expr, wanted, &mut failures)?,
            Node::Case => self.case(&expr.inputs, wanted)?,
            Node::Coalesce => self.coalesce(&expr.inputs, wanted)?,
            Node::Until(decisive) => self.until(*decisive, &expr.inputs, wanted)?,
            Node::Now => times(self.context.moment.micros),
            Node::Watermark => times(self.context.watermark),
            Node::Arrival => {
                let places = (0..rows).map(|at| wanted.map_or(at as u32, |rows| rows.value(at)));
                self.context.moment.arrivals(self.frame, places)?
            }
            Node::Lambda(lambda) => {
                let (arguments, captured) =
                    (self.inputs(expr, wanted)?, lambda.captured(self.frame));
                let captured = wanted.map_or(Ok(captured.clone()), |rows| captured.take(rows))?;
                let arguments = Arguments { values: arguments, rows }.arrays()?;
                lambda.apply(&arguments, &captured, self.context, &mut failures)?
            }
        };
        self.failures.absorb(failures, |row| wanted.map_or(row, |rows| rows.value(row) as usize));
        Ok(Argument::Column(column))
    }

    fn inputs(&mut self, expr: &Expr, wanted: Wanted) -> Result<Vec<Argument>> {
        expr.inputs.iter().map(|input| self.value(input, wanted)).collect()
    }

    fn variants(
        &mut self,
        callee: &PluginFunction,
        expr: &Expr,
        wanted: Wanted,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let width = callee.function.parameters.len();
        let first = expr.inputs[..width].iter().map(|input| self.value(input, wanted));
        let first = first.collect::<Result<Vec<_>>>()?;
        let arguments = expr.inputs.iter().zip(first.iter().cycle()).map(|(input, first)| {
            input.as_constant().cloned().map_or_else(|| first.clone(), Argument::Constant)
        });
        let (arguments, rows) = (Vec::from_iter(arguments), self.count(wanted));
        let calls = Vec::from_iter(arguments.chunks(width));
        let columns = self.context.plugins.call_each(callee, &calls, rows, failures)?;
        let fields = columns.into_iter().map(|column| ("", column));
        Ok(Arc::new(StructArray::try_from(Vec::from_iter(fields))?))
    }

    /// Evaluates `expr` for those of the wanted rows that are at `places` among them.
    fn some(&mut self, expr: &Expr, wanted: Wanted, places: &[usize]) -> Result<ArrayRef> {
        if places.len() == self.count(wanted) {
            return self.array(expr, wanted);
        }
        let rows = places.iter().map(|&at| wanted.map_or(at as u32, |rows| rows.value(at)));
        self.array(expr, Some(&UInt32Array::from_iter_values(rows)))
    }

    fn case(&mut self, inputs: &[Expr], wanted: Wanted) -> Result<ArrayRef> {
        let mut choice = Choice::among(self.count(wanted));
        for branch in inputs.chunks(2) {
            let (places, result) = match branch {
                [condition, result] => {
                    let holds = self.some(condition, wanted, &choice.open)?;
                    let holds = holds.as_boolean();
                    (choice.close(|at| holds.is_valid(at) && holds.value(at)), result)
                }
                _ => (choice.close(|_| true), &branch[0]),
            };
            let values = self.some(result, wanted, &places)?;
            choice.offer(values, &places);
        }
        choice.merge()
    }

    fn coalesce(&mut self, inputs: &[Expr], wanted: Wanted) -> Result<ArrayRef> {
        let mut choice = Choice::among(self.count(wanted));
        for input in inputs {
            let places = choice.open.clone();
            let values = self.some(input, wanted, &places)?;
            let nulls = values.logical_nulls();
            choice.close(|at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)));
            choice.offer(values, &places);
        }
        choice.merge()
    }

    fn until(&mut self, decisive: bool, inputs: &[Expr], wanted: Wanted) -> Result<ArrayRef> {
        let mut results = vec![Some(!decisive); self.count(wanted)];
        let mut open: Vec<usize> = (0..results.len()).collect();
        for input in inputs {
            let values = self.some(input, wanted, &open)?;
            for (&at, value) in open.iter().zip(values.as_boolean()) {
                if value != Some(!decisive) {
                    results[at] = value;
                }
            }
            open.retain(|&at| results[at] != Some(decisive));
        }
        Ok(Arc::new(BooleanArray::from(results)))
    }
}

/// Assembles a column whose rows come from different branches.
struct Choice {
    /// The places that no branch has settled.
    open: Vec<usize>,
    branches: Vec<ArrayRef>,
    /// For each place, a branch and a row of it.
    picks: Vec<(usize, usize)>,
}

impl Choice {
    fn among(rows: usize) -> Self {
        Self { open: (0..rows).collect(), branches: Vec::new(), picks: vec![(0, 0); rows] }
    }

    /// Settles and returns the open places whose rank among the open ones passes `test`.
    fn close(&mut self, test: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut ranks = 0..;
        self.open.extract_if(.., |_| ranks.next().is_some_and(&test)).collect()
    }

    /// Gives `places` these values, in place of any that they had.
    fn offer(&mut self, values: ArrayRef, places: &[usize]) {
        for (row, &at) in places.iter().enumerate() {
            self.picks[at] = (self.branches.len(), row);
        }
        self.branches.push(values);
    }

    fn merge(self) -> Result<ArrayRef> {
        let branches: Vec<&dyn Array> = self.branches.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&branches, &self.picks)?)
    }
}
