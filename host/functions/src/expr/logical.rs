//! What an expression means, as plain data that can be compared, hashed and printed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use wasmhost_core::declaration::Span;

use super::{Callee, Direction, Slot};

/// An expression as it was written, with its names resolved. Equal ones have equal values in a row.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Logical {
    /// What it does with its arguments.
    pub form: Form,
    /// Its operands or arguments.
    pub arguments: Vec<Arc<Logical>>,
    /// The type of its result.
    pub data_type: DataType,
}

/// The operation at the root of a [`Logical`] expression.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Form {
    /// The column in this slot.
    Column(Slot),
    /// A number, a BINARY, a BOOLEAN or NULL, in SQL.
    Literal(String),
    /// A STRING, without its quotes.
    Text(String),
    /// The amounts and units of an INTERVAL.
    Interval(String),
    /// A constant that too many others have made up, by its fingerprint.
    Folded(String),
    /// An operator, by the symbol that [`operator`](crate::operator) takes.
    Operator(String),
    /// A field of a STRUCT, or a key of a MAP.
    Field(String),
    /// CAST.
    Cast,
    /// TRY_CAST.
    TryCast,
    /// A conversion that no CAST in the text stands for, as to the type of a UNION's column.
    Widen,
    /// A conversion that this clause makes of its operands by itself.
    Implicit(&'static str),
    /// A STRUCT whose fields are reordered or dropped for a parameter.
    ByName,
    /// A built-in function.
    Function(String),
    /// One that gives another value at each call.
    Random(String, CallSite),
    /// A built-in aggregate. The condition of its FILTER is its last argument.
    Aggregate {
        /// As it was written.
        name: String,
        /// Whether it takes each value once.
        is_distinct: bool,
        /// Whether it has a FILTER.
        has_filter: bool,
    },
    /// The keys of an aggregate's WITHIN GROUP, which stand as its first argument.
    WithinGroup(Vec<Direction>),
    /// A plugin's function.
    Plugin(Callee, CallSite),
    /// A function that the job declares.
    Routine(String, CallSite),
    /// A lambda with the variables of these numbers. Its body is its argument.
    Lambda(Range<usize>),
    /// One of those.
    Variable(usize),
}

/// Tells apart two calls that may give different values for the same arguments: the place of the call
/// in the job's text, after those of the calls that have led to it.
pub type CallSite = Vec<Span>;

impl Logical {
    /// `None` unless all `arguments` are there.
    pub fn new(
        form: Form,
        arguments: impl IntoIterator<Item = Option<Arc<Self>>>,
        data_type: &DataType,
    ) -> Option<Arc<Self>> {
        let arguments = arguments.into_iter().collect::<Option<_>>()?;
        Some(Arc::new(Self { form, arguments, data_type: data_type.clone() }))
    }

    /// It and all its parts, each before its own.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let part = waiting.pop()?;
            waiting.extend(part.arguments.iter().map(|argument| &**argument));
            Some(part)
        })
    }

    /// The slots that it reads.
    pub fn reads(&self) -> BTreeSet<Slot> {
        let slot = |it: &Self| if let Form::Column(slot) = it.form { Some(slot) } else { None };
        self.parts().filter_map(slot).collect()
    }

    /// Whether it may give another value each time that it is computed.
    pub fn may_vary(&self) -> bool {
        self.parts()
            .any(|it| matches!(it.form, Form::Random(..) | Form::Plugin(..) | Form::Routine(..)))
    }

    /// The same, with each column in the slot that `renumber` gives for it.
    pub fn with_slots(&self, renumber: &mut impl FnMut(Slot) -> Slot) -> Self {
        let form = match self.form {
            Form::Column(slot) => Form::Column(renumber(slot)),
            ref other => other.clone(),
        };
        let arguments = self.arguments.iter().map(|it| it.with_slots(renumber).into()).collect();
        Self { form, arguments, data_type: self.data_type.clone() }
    }
}
