//! Typed expressions, and their evaluation on the columns of a frame.
//!
//! Arrow's kernels fail a whole array for one bad value. Ours note the row in [`Failures`] and go
//! on, and a branch is never evaluated for a row that does not take it.

mod binding;
mod direction;
mod environment;
mod evaluate;
mod frame;
mod lambda;
mod logical;
mod merge_sort;
mod time_limit;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, Datum, PrimitiveArray, UInt32Array,
    downcast_primitive_array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::DataType;
use wasmhost_core::memory::{self, admit, size_in_bytes};
use wasmhost_core::{Failures, Result};

pub use self::binding::Binding;
pub use self::direction::Direction;
pub use self::environment::{Argument, Callee, Environment, Moment};
pub use self::evaluate::truths;
pub use self::frame::{Frame, Slot, row_sizes};
pub use self::lambda::Lambda;
pub use self::logical::{CallSite, Form, Logical};
pub use self::time_limit::TimeLimit;

/// A plan holds no computed constant that is larger by this much than the literals that make it.
const MAX_FOLDED_BYTES: usize = 64 << 10;

/// Computes a column from its arguments.
pub type Kernel = Arc<dyn Fn(&Arguments, &mut Failures) -> Result<ArrayRef> + Send + Sync>;

/// A bound expression: its names are resolved, and its inputs have the types that it needs.
#[derive(Clone)]
pub struct Expr {
    /// What it does with its inputs.
    pub node: Node,
    /// Its operands or arguments.
    pub inputs: Vec<Expr>,
    /// The type of its result.
    pub data_type: DataType,
    /// What it means, if it stands for something in a query. A kernel cannot be looked into.
    pub logical: Option<Arc<Logical>>,
}

/// The operation at the root of an [`Expr`].
#[derive(Clone)]
pub enum Node {
    /// The column in this slot of the frame.
    Column(Slot),
    /// An array of one value.
    Constant(ArrayRef),
    /// A constant that was written as one. Spark types `2` and `1 + 1` differently beside a
    /// DECIMAL.
    Literal(ArrayRef),
    /// A built-in function, operator or cast.
    Call(Kernel),
    /// A plugin's scalar function, or the result of its aggregate from the state.
    Plugin(Callee),
    /// Several calls of a scalar function that differ only in their constants, as the fields of a
    /// STRUCT. The inputs are those of one call after another.
    Variants(Callee),
    /// CASE. The inputs are pairs of a condition and a result, and then the ELSE.
    Case,
    /// The first input that is not NULL.
    Coalesce,
    /// AND or OR: the first input to have this value decides.
    Until(bool),
    /// The time at which the batch began.
    Now,
    /// The query's watermark, as it was when the batch began.
    Watermark,
    /// Bytes that sort in the order in which rows arrived.
    Arrival,
    /// A lambda over the array that is the first input. A fold starts from the second.
    Lambda(Arc<Lambda>),
    /// The body of one of the job's functions. The inputs are its arguments.
    Binding(Arc<Binding>),
}

impl Expr {
    /// One that has no [logical](Self::logical) form yet.
    pub fn new(node: Node, inputs: Vec<Expr>, data_type: DataType) -> Self {
        Self { node, inputs, data_type, logical: None }
    }

    /// An expression without inputs.
    pub fn leaf(node: Node, data_type: DataType) -> Self {
        Self::new(node, Vec::new(), data_type)
    }

    /// The same, known to be `form` of `arguments`.
    pub fn meaning(
        self,
        form: Form,
        arguments: impl IntoIterator<Item = Option<Arc<Logical>>>,
    ) -> Self {
        Self { logical: Logical::new(form, arguments, &self.data_type), ..self }
    }

    /// Reads the column in `slot`, which must have `data_type`.
    pub fn column(slot: Slot, data_type: DataType) -> Self {
        Self::leaf(Node::Column(slot), data_type).meaning(Form::Column(slot), [])
    }

    /// A constant. `value` is an array of one value.
    pub fn constant(value: ArrayRef) -> Self {
        let data_type = value.data_type().clone();
        Self::leaf(Node::Constant(value), data_type)
    }

    /// A [constant that was written as one](Node::Literal).
    pub fn literal(value: ArrayRef) -> Self {
        Self { node: Node::Literal(value.clone()), ..Self::constant(value) }
    }

    /// The NULL of `data_type`.
    pub fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    /// A call of `kernel` on `inputs`, which gives `data_type`. A call on constants is folded to a
    /// constant, unless it fails or its result is large.
    pub fn call(
        inputs: Vec<Expr>,
        data_type: DataType,
        kernel: impl Fn(&Arguments, &mut Failures) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let constants =
            inputs.iter().map(|input| input.as_constant().cloned().map(Argument::Constant));
        if let Some(values) = constants.collect() {
            let mut failures = Failures::default();
            let literals = inputs.iter().filter_map(|input| match &input.node {
                Node::Literal(value) => Some(size_in_bytes(value)),
                _ => None,
            });
            let fold = || -> Result<ArrayRef> {
                let value = kernel(&Arguments { values, rows: 1 }, &mut failures)?;
                admit(size_in_bytes(&value)).map(|()| value)
            };
            let limit = MAX_FOLDED_BYTES + literals.sum::<usize>();
            if let Ok(value) = memory::with_value_limit(limit, fold)
                && failures.is_empty()
            {
                return Self::constant(value);
            }
        }
        Self::new(Node::Call(Arc::new(kernel)), inputs, data_type)
    }

    /// Why it fails for every row, if it is a call on constants that does.
    pub fn certain_failure(&self) -> Option<String> {
        let Node::Call(kernel) = &self.node else { return None };
        let values = self.inputs.iter().map(|it| it.as_constant().cloned().map(Argument::Constant));
        let (values, mut failures) = (values.collect::<Option<_>>()?, Failures::default());
        let call = || kernel(&Arguments { values, rows: 1 }, &mut failures);
        memory::with_value_limit(MAX_FOLDED_BYTES, call).ok()?;
        failures.into_sorted().pop().map(|(_, reason)| reason.to_string())
    }

    /// A call on this expression alone.
    pub fn map(
        self,
        data_type: DataType,
        kernel: impl Fn(&ArrayRef, &mut Failures) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::call(vec![self], data_type, move |input, failures| kernel(&input.array(0)?, failures))
    }

    /// The value of a constant or a literal, as an array of one.
    pub fn as_constant(&self) -> Option<&ArrayRef> {
        match &self.node {
            Node::Constant(value) | Node::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Whether it is a column or a constant, and so takes no work to compute and cannot fail.
    pub fn is_at_hand(&self) -> bool {
        matches!(self.node, Node::Column(_) | Node::Constant(_) | Node::Literal(_))
    }

    /// Adds the slots that it reads to `slots`.
    pub fn reads(&self, slots: &mut BTreeSet<Slot>) {
        match &self.node {
            Node::Column(slot) => slots.extend([slot]),
            Node::Lambda(lambda) => slots.extend(&lambda.captures),
            _ => {}
        }
        self.inputs.iter().for_each(|input| input.reads(slots));
    }

    /// Whether it calls a function of the plugin at index `plugin` among the job's.
    pub fn calls(&self, plugin: usize) -> bool {
        self.callees().iter().any(|callee| callee.plugin == plugin)
    }

    /// The functions of plugins that it calls, the innermost first.
    pub fn callees(&self) -> Vec<&Callee> {
        let mut all: Vec<_> = self.parts().flat_map(Self::callees).collect();
        if let Node::Plugin(callee) | Node::Variants(callee) = &self.node {
            all.push(callee);
        }
        all
    }

    /// Whether it may give another value for the same row later.
    pub fn is_volatile(&self) -> bool {
        matches!(self.node, Node::Now) || self.parts().any(Self::is_volatile)
    }

    /// Whether computing it twice for a row of one batch may give two values.
    pub fn may_vary(&self) -> bool {
        self.logical.as_ref().is_none_or(|logical| logical.may_vary())
    }

    /// How many expressions it is made of.
    pub fn size(&self) -> usize {
        1 + self.parts().map(Self::size).sum::<usize>()
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        let body = match &self.node {
            Node::Lambda(lambda) => Some(&lambda.body),
            Node::Binding(binding) => Some(&binding.body),
            _ => None,
        };
        self.inputs.iter().chain(body)
    }
}

/// What a kernel is called with.
pub struct Arguments {
    values: Vec<Argument>,
    /// How many values the kernel must give.
    pub rows: usize,
}

impl Arguments {
    /// The argument at `index`, with a value for every row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        spread(&self.values[index], self.rows)
    }

    /// All arguments, each with a value for every row.
    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        let constants = self.values.iter().filter(|it| matches!(it, Argument::Constant(_)));
        admit(constants.map(|it| size_in_bytes(it.array())).sum::<usize>() * self.rows)?;
        self.values.iter().map(|value| spread(value, self.rows)).collect()
    }

    /// The argument at `index` without a copy for each row, and its stride: row `n` has the value
    /// at `n * stride`.
    pub fn shared(&self, index: usize) -> (&ArrayRef, usize) {
        let value = &self.values[index];
        (value.array(), usize::from(matches!(value, Argument::Column(_))))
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
        Argument::Constant(value) if rows == 1 => Ok(value.clone()),
        Argument::Constant(value) => {
            admit(size_in_bytes(value) * rows)?;
            downcast_primitive_array!(
                value => if value.is_valid(0) {
                    return Ok(repeated(value, rows));
                },
                _ => {}
            );
            Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
        }
    }
}

fn repeated<T: ArrowPrimitiveType>(value: &PrimitiveArray<T>, rows: usize) -> ArrayRef {
    let all = PrimitiveArray::<T>::from_value(value.value(0), rows);
    Arc::new(all.with_data_type(value.data_type().clone()))
}
