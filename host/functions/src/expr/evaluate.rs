//! Computes an expression for the rows of a frame.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, StructArray,
    TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{interleave, nullif, take};
use wasmhost_core::memory::{MAX_RECORD_BYTES, admit, size_in_bytes};
use wasmhost_core::{Error, Failures, Result, types};

use super::{Argument, Arguments, Callee, Environment, Expr, Form, Node, TimeLimit, spread};
use crate::expr::{Frame, Slot};

/// A frame of several records that would grow past this is halved. Its halves keep all of it in
/// memory, as theirs do in turn, so this is far below the limit for one record.
const MAX_FRAME_BYTES: usize = 64 << 20;

impl Expr {
    /// Computes a value for each row of `frame`. `environment` runs the calls of plugins. A row
    /// that fails is noted in `failures`.
    ///
    /// [`Error::TooLarge`] asks the caller to try again with fewer records.
    pub fn evaluate(
        &self,
        frame: &Frame,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let limit = if frame.has_several_records() { MAX_FRAME_BYTES } else { MAX_RECORD_BYTES };
        let room = limit.checked_sub(frame.size_in_bytes()).ok_or(Error::TooLarge)?;
        let column = self.evaluate_in(&Scope::default(), frame, environment, failures)?;
        if size_in_bytes(&column) > room { Err(Error::TooLarge) } else { Ok(column) }
    }

    pub(super) fn evaluate_in(
        &self,
        scope: &Scope,
        frame: &Frame,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let (constants, held_bytes) = (&scope.constants, scope.held_bytes + frame.size_in_bytes());
        Evaluation { frame, constants, held_bytes, environment, failures }.array(self, None)
    }
}

/// What the body of a lambda or a function has from the expression around it.
#[derive(Default, Clone)]
pub(super) struct Scope {
    /// The slots that have one value for all rows, and are not in the frame.
    pub constants: BTreeMap<Slot, ArrayRef>,
    pub held_bytes: usize,
}

const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// The rows of the frame that an expression is wanted for, in order. `None` is all of them.
type Wanted<'a> = Option<&'a UInt32Array>;

struct Evaluation<'a> {
    frame: &'a Frame,
    constants: &'a BTreeMap<Slot, ArrayRef>,
    /// The size of the frame, and of the values that wait for a call to take them.
    held_bytes: usize,
    environment: &'a mut dyn Environment,
    failures: &'a mut Failures,
}

impl Evaluation<'_> {
    fn count(&self, wanted: Wanted) -> usize {
        wanted.map_or(self.frame.rows(), UInt32Array::len)
    }

    fn array(&mut self, expr: &Expr, wanted: Wanted) -> Result<ArrayRef> {
        spread(&self.value(expr, wanted)?, self.count(wanted))
    }

    fn value(&mut self, expr: &Expr, wanted: Wanted) -> Result<Argument> {
        let held_before = self.held_bytes;
        let value = self.compute(expr, wanted)?;
        let is_copy = wanted.is_some() && matches!(value, Argument::Column(_));
        if !expr.inputs.is_empty() || is_copy {
            let bytes = size_in_bytes(value.array());
            admit(bytes)?;
            self.held_bytes = held_before + bytes;
        }
        if self.held_bytes > MAX_RECORD_BYTES { Err(Error::TooLarge) } else { Ok(value) }
    }

    /// Whether it has one value for all rows.
    fn is_uniform(&self, expr: &Expr) -> bool {
        let is_constant = |slot| self.constants.contains_key(slot);
        let is_pure = match &expr.node {
            Node::Column(slot) => is_constant(slot),
            Node::Lambda(lambda) => lambda.is_pure && lambda.captures.iter().all(is_constant),
            Node::Constant(_) | Node::Literal(_) | Node::Call(_) => true,
            Node::Case | Node::Coalesce | Node::Until(_) => true,
            Node::Plugin(_) | Node::Variants(_) | Node::Binding(_) => false,
            Node::Now | Node::Watermark | Node::Arrival => false,
        };
        is_pure && expr.inputs.iter().all(|input| self.is_uniform(input))
    }

    /// Computes a uniform expression for one row, on behalf of all.
    fn once(&mut self, expr: &Expr, wanted: Wanted) -> Result<Argument> {
        let others = std::mem::take(self.failures);
        let value = self.array(expr, Some(&UInt32Array::from(vec![0])));
        for (_, reason) in std::mem::replace(self.failures, others).into_sorted() {
            for at in 0..self.count(wanted) {
                self.failures.push(wanted.map_or(at, |rows| rows.value(at) as usize), &reason);
            }
        }
        value.map(Argument::Constant)
    }

    fn compute(&mut self, expr: &Expr, wanted: Wanted) -> Result<Argument> {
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
            Node::Column(slot) if let Some(value) = self.constants.get(slot) => {
                return Ok(Argument::Constant(value.clone()));
            }
            _ if rows > 1 && self.is_uniform(expr) => return self.once(expr, wanted),
            Node::Column(slot) => match wanted {
                Some(wanted) => take(self.frame.column(*slot)?, wanted, None)?,
                None => self.frame.column(*slot)?.clone(),
            },
            Node::Call(kernel) => {
                kernel(&Arguments { values: self.inputs(expr, wanted)?, rows }, &mut failures)?
            }
            Node::Plugin(function) => {
                let arguments = self.inputs(expr, wanted)?;
                let call = || self.environment.call(function, &[&arguments], rows, &mut failures);
                TimeLimit::excluding(call)?.swap_remove(0)
            }
            Node::Variants(function) => self.variants(function, expr, wanted, &mut failures)?,
            Node::Case => self.case(&expr.inputs, wanted)?,
            Node::Coalesce => self.coalesce(&expr.inputs, wanted)?,
            Node::Until(decisive) => self.until(*decisive, &expr.inputs, wanted)?,
            Node::Now => times(self.environment.moment().micros),
            Node::Watermark => times(self.environment.watermark()),
            Node::Arrival => {
                let places = (0..rows).map(|at| wanted.map_or(at as u32, |rows| rows.value(at)));
                self.environment.moment().arrivals(self.frame, places)?
            }
            Node::Binding(binding) => {
                let held_bytes = self.held_bytes;
                let inputs = self.inputs(expr, wanted)?;
                binding.apply(inputs, rows, held_bytes, self.environment, &mut failures)?
            }
            Node::Lambda(lambda) => {
                let (arguments, captured) =
                    (self.inputs(expr, wanted)?, lambda.captured(self.frame));
                let captured = wanted.map_or(Ok(captured.clone()), |rows| captured.take(rows))?;
                let arguments = Arguments { values: arguments, rows }.arrays()?;
                let scope =
                    Scope { constants: self.constants.clone(), held_bytes: self.held_bytes };
                lambda.apply(&arguments, &captured, &scope, self.environment, &mut failures)?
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
        callee: &Callee,
        expr: &Expr,
        wanted: Wanted,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let width = callee.arity;
        let first = expr.inputs[..width].iter().map(|input| self.value(input, wanted));
        let first = first.collect::<Result<Vec<_>>>()?;
        let arguments = expr.inputs.iter().zip(first.iter().cycle()).map(|(input, first)| {
            input.as_constant().cloned().map_or_else(|| first.clone(), Argument::Constant)
        });
        let (arguments, rows) = (Vec::from_iter(arguments), self.count(wanted));
        let calls = Vec::from_iter(arguments.chunks(width));
        let columns =
            TimeLimit::excluding(|| self.environment.call(callee, &calls, rows, failures))?;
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
        // This is what FILTER comes to. A value that is at hand cannot fail, and need not be copied.
        if let [condition, value, otherwise] = inputs
            && value.is_at_hand()
            && otherwise.as_constant().is_some_and(|it| it.is_null(0))
        {
            let passes = truths(&self.array(condition, wanted)?);
            let value = self.array(value, wanted)?;
            return Ok(nullif(&value, &BooleanArray::from(!&passes))?);
        }
        let mut choice = Choice::among(self.count(wanted));
        for branch in inputs.chunks(2) {
            let (taken, result) = match branch {
                [condition, result] => {
                    let holds = truths(&self.within(condition, wanted, &choice.open)?);
                    (&holds & &choice.open, result)
                }
                _ => (choice.open.clone(), &branch[0]),
            };
            match taken.count_set_bits() {
                count if count == taken.len() => return self.array(result, wanted),
                0 => continue,
                _ => self.offer(result, wanted, &taken, &mut choice)?,
            }
            choice.open = &choice.open ^ &taken;
        }
        choice.merge()
    }

    fn coalesce(&mut self, inputs: &[Expr], wanted: Wanted) -> Result<ArrayRef> {
        let Some((first, rest)) = inputs.split_first() else { return Choice::among(0).merge() };
        let first = self.array(first, wanted)?;
        let Some(nulls) = first.logical_nulls().filter(|it| it.null_count() > 0) else {
            return Ok(first);
        };
        let picks = (0..first.len()).map(|row| (0, row)).collect();
        let mut choice = Choice { open: !nulls.inner(), branches: vec![first], picks };
        for input in rest {
            self.offer(input, wanted, &choice.open.clone(), &mut choice)?;
            choice.keep_nulls_open();
        }
        choice.merge()
    }

    /// Has those of the wanted rows that are `taken` get their values from `expr`.
    fn offer(
        &mut self,
        expr: &Expr,
        wanted: Wanted,
        taken: &BooleanBuffer,
        choice: &mut Choice,
    ) -> Result<()> {
        let (branch, picks) = (choice.branches.len(), &mut choice.picks);
        // What is at hand cannot fail, so its rows need not be picked out beforehand.
        let values = if expr.is_at_hand() && wanted.is_none() || expr.as_constant().is_some() {
            let value = self.value(expr, wanted)?;
            let step = usize::from(matches!(value, Argument::Column(_)));
            if step == 0 {
                admit(size_in_bytes(value.array()) * taken.count_set_bits())?;
            }
            taken.set_indices().for_each(|at| picks[at] = (branch, at * step));
            value.array().clone()
        } else {
            let places = Vec::from_iter(taken.set_indices());
            places.iter().enumerate().for_each(|(row, at)| picks[*at] = (branch, row));
            self.some(expr, wanted, &places)?
        };
        choice.branches.push(values);
        Ok(())
    }

    fn until(&mut self, decisive: bool, inputs: &[Expr], wanted: Wanted) -> Result<ArrayRef> {
        let count = self.count(wanted);
        let (mut open, mut known) = (BooleanBuffer::new_set(count), BooleanBuffer::new_set(count));
        for input in inputs {
            let values = self.within(input, wanted, &open)?;
            let values = values.as_boolean();
            let mut goes_on = if decisive { !values.values() } else { values.values().clone() };
            if let Some(nulls) = values.nulls() {
                (goes_on, known) = (&goes_on | &!nulls.inner(), &known & nulls.inner());
            }
            open = &open & &goes_on;
        }
        let decided = !&open;
        let nulls = Some(NullBuffer::new(&known | &decided)).filter(|it| it.null_count() > 0);
        Ok(Arc::new(BooleanArray::new(if decisive { decided } else { open }, nulls)))
    }

    /// A condition for the wanted rows that are `open`. Its value for the others means nothing.
    fn within(&mut self, expr: &Expr, wanted: Wanted, open: &BooleanBuffer) -> Result<ArrayRef> {
        if is_free(expr) || open.count_set_bits() == open.len() {
            return self.array(expr, wanted);
        }
        let places = Vec::from_iter(open.set_indices());
        let values = self.some(expr, wanted, &places)?;
        let spread = |bits: &BooleanBuffer| {
            let mut all = BooleanBufferBuilder::new(open.len());
            all.append_n(open.len(), false);
            bits.set_indices().for_each(|at| all.set_bit(places[at], true));
            all.finish()
        };
        let values = values.as_boolean();
        let nulls = values.nulls().map(|nulls| spread(nulls.inner()).into());
        Ok(Arc::new(BooleanArray::new(spread(values.values()), nulls)))
    }
}

/// Where a condition is true, and so neither false nor NULL.
pub fn truths(holds: &ArrayRef) -> BooleanBuffer {
    let values = holds.as_boolean().values();
    holds.nulls().map_or(values.clone(), |nulls| nulls.inner() & values)
}

/// Whether a condition cannot fail, and costs less for all rows than picking some would.
fn is_free(expr: &Expr) -> bool {
    let is_cheap = |it: &Expr| it.data_type.is_primitive() && it.is_at_hand();
    let form = expr.logical.as_ref().map(|it| &it.form);
    let compares = matches!(form, Some(Form::Operator(it)) if COMPARISONS.contains(&it.as_str()));
    compares && matches!(expr.node, Node::Call(_)) && expr.inputs.iter().all(is_cheap)
}

/// Assembles a column whose rows come from different branches.
struct Choice {
    /// The places that no branch has settled.
    open: BooleanBuffer,
    branches: Vec<ArrayRef>,
    /// For each place, a branch and a row of it.
    picks: Vec<(usize, usize)>,
}

impl Choice {
    fn among(rows: usize) -> Self {
        Self { open: BooleanBuffer::new_set(rows), branches: Vec::new(), picks: vec![(0, 0); rows] }
    }

    /// Settles the open places to which the last branch has given a value.
    fn keep_nulls_open(&mut self) {
        let Self { open, branches, picks } = self;
        *open = match branches.last().and_then(|last| last.logical_nulls()) {
            Some(nulls) => BooleanBuffer::collect_bool(open.len(), |at| {
                open.value(at) && nulls.is_null(picks[at].1)
            }),
            None => BooleanBuffer::new_unset(open.len()),
        };
    }

    fn merge(self) -> Result<ArrayRef> {
        let branches: Vec<&dyn Array> = self.branches.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&branches, &self.picks)?)
    }
}
