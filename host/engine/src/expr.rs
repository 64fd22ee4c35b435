//! Typed expressions, and their evaluation on the columns of a frame.
//!
//! DataFusion's own evaluator fails a whole array for one bad value. Ours notes the row in
//! [`Failures`] and goes on, and never evaluates a branch for a row that does not take it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use wasmhost_sandbox::{Argument, Function};

use crate::operators::frame::{Frame, Slot};
use crate::plugins::Instances;
use crate::{Failures, Result};

/// Computes a column from its arguments.
pub(crate) type Kernel = Arc<dyn Fn(&Arguments, &mut Failures) -> Result<ArrayRef> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Expr {
    pub node: Node,
    pub inputs: Vec<Expr>,
    pub data_type: DataType,
}

#[derive(Clone)]
pub(crate) enum Node {
    Column(Slot),
    /// An array of one value.
    Constant(ArrayRef),
    /// A constant that was written as one. Spark types `2` and `1 + 1` differently beside a
    /// DECIMAL.
    Literal(ArrayRef),
    Call(Kernel),
    /// A scalar function, or the result of an aggregate from its state.
    Plugin(PluginFunction),
    /// The inputs are a condition and a result, any number of times, then the last resort.
    Case,
    Coalesce,
    /// AND or OR: the first input to have this value decides.
    Until(bool),
}

/// A function, as it was when the job was planned, and the place of its plugin among the job's.
#[derive(Debug, Clone)]
pub(crate) struct PluginFunction {
    pub plugin: usize,
    pub function: Arc<Function>,
}

impl Expr {
    pub fn column(slot: Slot, data_type: DataType) -> Self {
        Self { node: Node::Column(slot), inputs: Vec::new(), data_type }
    }

    pub fn constant(value: ArrayRef) -> Self {
        let data_type = value.data_type().clone();
        Self { node: Node::Constant(value), inputs: Vec::new(), data_type }
    }

    pub fn literal(value: ArrayRef) -> Self {
        Self { node: Node::Literal(value.clone()), ..Self::constant(value) }
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    /// A call of `kernel`. One on constants is made now, unless it fails: then it fails per row.
    pub fn call(
        inputs: Vec<Expr>,
        data_type: DataType,
        kernel: impl Fn(&Arguments, &mut Failures) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let constants =
            inputs.iter().map(|input| input.as_constant().cloned().map(Argument::Constant));
        if let Some(values) = constants.collect() {
            let mut failures = Failures::default();
            if let Ok(value) = kernel(&Arguments { values, rows: 1 }, &mut failures)
                && failures.is_empty()
            {
                return Self::constant(value);
            }
        }
        Self { node: Node::Call(Arc::new(kernel)), inputs, data_type }
    }

    pub fn plugin(callee: &PluginFunction, inputs: Vec<Expr>) -> Self {
        let data_type = callee.function.returns.clone();
        Self { node: Node::Plugin(callee.clone()), inputs, data_type }
    }

    /// A call on this expression alone.
    pub fn map(
        self,
        data_type: DataType,
        kernel: impl Fn(&ArrayRef, &mut Failures) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::call(vec![self], data_type, move |input, failures| kernel(&input.array(0)?, failures))
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        match &self.node {
            Node::Constant(value) | Node::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Adds the slots that it reads to `slots`.
    pub fn reads(&self, slots: &mut impl Extend<Slot>) {
        if let Node::Column(slot) = self.node {
            slots.extend([slot]);
        }
        self.inputs.iter().for_each(|input| input.reads(slots));
    }

    pub fn calls(&self, plugin: usize) -> bool {
        matches!(&self.node, Node::Plugin(callee) if callee.plugin == plugin)
            || self.inputs.iter().any(|input| input.calls(plugin))
    }

    pub fn evaluate(
        &self,
        frame: &Frame,
        plugins: &mut Instances,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        Evaluation { frame, plugins, failures }.array(self, None)
    }
}

/// What a kernel is called with.
pub(crate) struct Arguments {
    values: Vec<Argument>,
    pub rows: usize,
}

impl Arguments {
    /// One argument, with a value for every row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        spread(&self.values[index], self.rows)
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        self.values.iter().map(|value| spread(value, self.rows)).collect()
    }

    /// The arguments as they are, for kernels that take a constant as such.
    pub fn values(&self) -> &[Argument] {
        &self.values
    }

    /// One argument, for Arrow's kernels.
    pub fn datum(&self, index: usize) -> Box<dyn Datum> {
        match &self.values[index] {
            Argument::Column(column) => Box::new(column.clone()),
            Argument::Constant(value) => Box::new(arrow::array::Scalar::new(value.clone())),
        }
    }
}

fn spread(value: &Argument, rows: usize) -> Result<ArrayRef> {
    match value {
        Argument::Column(column) => Ok(column.clone()),
        Argument::Constant(value) => Ok(take(value, &UInt32Array::from_value(0, rows), None)?),
    }
}

/// The rows of the frame that an expression is wanted for, in order. `None` is all of them.
type Wanted<'a> = Option<&'a UInt32Array>;

struct Evaluation<'a> {
    frame: &'a Frame,
    plugins: &'a mut Instances,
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
        let rows = self.count(wanted);
        let mut failures = Failures::default();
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
                self.plugins.call(function, arguments, rows, &mut failures)?
            }
            Node::Case => self.case(&expr.inputs, wanted)?,
            Node::Coalesce => self.coalesce(&expr.inputs, wanted)?,
            Node::Until(decisive) => self.until(*decisive, &expr.inputs, wanted)?,
        };
        self.failures.absorb(failures, |row| wanted.map_or(row, |rows| rows.value(row) as usize));
        Ok(Argument::Column(column))
    }

    fn inputs(&mut self, expr: &Expr, wanted: Wanted) -> Result<Vec<Argument>> {
        expr.inputs.iter().map(|input| self.value(input, wanted)).collect()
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
