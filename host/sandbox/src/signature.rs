//! A plugin's functions, as their callers see them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use wasmtime::component::ComponentExportIndex;

use crate::companions::Companions;
use crate::shape::Shape;

/// An export that can be called on arrays, or an exported interface that keeps a state.
#[derive(Clone, Debug)]
pub struct Function {
    /// In snake_case.
    pub name: String,
    /// In the order of a call's arguments. The state is not among them.
    pub parameters: Vec<Parameter>,
    /// The type of its results, any of which may be NULL.
    pub returns: DataType,
    /// What the host keeps for each key, unless it is a scalar function.
    pub state: Option<State>,
    pub(crate) result: Shape,
    pub(crate) entry: Entry,
}

/// The way to a function's code.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    Plain(PlainExports),
    /// The number by which the `described` interface knows it.
    Routine(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainExports {
    /// The function itself, or `step`, or `scan`.
    pub(crate) export: ComponentExportIndex,
    /// An aggregate's `merge` and `finish`.
    pub(crate) closing: Option<[ComponentExportIndex; 2]>,
    /// The number by which the `columns` interface knows it.
    pub(crate) number: Option<u32>,
    /// The number of its generated loop.
    pub(crate) looped: Option<u32>,
}

/// Where the loop over a chunk's records runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// In the guest's own code, which takes whole columns.
    Columns,
    /// In code that is generated around the guest, and calls its plain export.
    GeneratedLoop,
    /// In the host, which enters the guest for each record.
    PerRecord,
}

/// What a function gives results for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One result for each row, from that row alone.
    Scalar,
    /// One result for each group: `step`, `merge` and `finish`.
    Aggregate,
    /// One result for each row, from that row and its key's state: `scan`.
    Scan,
}

/// One of a function's parameters.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// In snake_case.
    pub name: String,
    /// The type that its arguments must have.
    pub data_type: DataType,
    pub(crate) shape: Shape,
}

/// The state of an aggregate or of a scan.
#[derive(Clone, Debug)]
pub struct State {
    /// The type of an array of states. It is only for storing: a `u64` there may look negative.
    pub data_type: DataType,
    pub(crate) shape: Shape,
    pub(crate) is_aggregate: bool,
    pub(crate) companions: Arc<Companions>,
}

/// An exported function that cannot be called on arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unusable {
    /// In snake_case.
    pub name: String,
    /// What stands in the way.
    pub reason: String,
}

impl Entry {
    /// The number by which it takes batches. An aggregate's `merge` and `finish` have the next two.
    pub(crate) fn routine(self) -> Option<u32> {
        match self {
            Self::Plain(plain) => plain.looped,
            Self::Routine(number) => Some(number),
        }
    }
}

impl Function {
    /// What it gives results for.
    pub fn kind(&self) -> Kind {
        match self.state {
            None => Kind::Scalar,
            Some(State { is_aggregate: true, .. }) => Kind::Aggregate,
            Some(_) => Kind::Scan,
        }
    }

    /// Has it called through its plain exports, if it has any.
    pub(crate) fn forgo_loops(&mut self) {
        if let Entry::Plain(plain) = &mut self.entry {
            (plain.number, plain.looped) = (None, None);
        }
    }

    /// How it is called.
    pub fn convention(&self) -> Convention {
        match self.entry {
            Entry::Routine(_) | Entry::Plain(PlainExports { number: Some(_), .. }) => {
                Convention::Columns
            }
            Entry::Plain(PlainExports { looped: Some(_), .. }) => Convention::GeneratedLoop,
            Entry::Plain(_) => Convention::PerRecord,
        }
    }
}

impl Parameter {
    pub(crate) fn new(name: String, shape: Shape) -> Self {
        Self { name, data_type: shape.data_type(), shape }
    }

    /// Whether the function is called for a NULL too.
    pub fn is_optional(&self) -> bool {
        self.shape.is_optional()
    }
}

impl State {
    pub(crate) fn new(shape: Shape, is_aggregate: bool) -> Self {
        Self { data_type: shape.data_type(), shape, is_aggregate, companions: Arc::default() }
    }

    /// Its WIT type, spelled out. States of one spelling pass unchanged from version to version.
    pub fn wit(&self) -> String {
        self.shape.to_string()
    }
}
