//! How a built-in function is declared, and what the planner lends it while a call is bound.

use std::path::Path;

use crate::Bound;
use crate::accumulators::Accumulator;
use crate::expr::{Expr, Slot};

/// A function, and what the reference says of it.
#[derive(Debug, Clone, Copy)]
pub struct Builtin {
    /// Its name and its parameters.
    pub usage: &'static str,
    /// Its other names.
    pub aliases: &'static [&'static str],
    /// What it gives.
    pub about: &'static str,
    /// How a call of it is bound.
    pub kind: Kind,
}

/// Checks a call's arguments, and gives the expression that computes it.
pub type Function = fn(Vec<Expr>) -> Bound;

/// The kinds of function, each with the code that binds a call to its arguments.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    /// Gives one value for each row, the same for the same arguments.
    Scalar(Function),
    /// Is volatile: each call gives another value, as `uuid()` does.
    Random(Function),
    /// Also gets the name of each argument that has one, as `struct` needs.
    Named(fn(Vec<Expr>, Vec<Option<String>>) -> Bound),
    /// A higher-order function, whose last arguments are lambdas.
    Higher(fn(Vec<Expr>, &mut dyn Lambdas) -> Bound),
    /// Gives an array of structs, each of which becomes a row.
    Generator(Function),
    /// Gives an array of time windows, each of which becomes a row.
    Window(Function),
    /// Asks the builder for accumulators, and gives its result in terms of their states.
    Aggregate(fn(Vec<Expr>, &mut dyn AggregateBuilder) -> Bound),
    /// Takes no arguments in SQL. It gets the hidden column of a record's file, if there is one.
    OfFile(Function),
    /// Takes a schema, and also gets the folder in which to look for the file of one.
    OfSchema(fn(Vec<Expr>, &Path) -> Bound),
}

/// The planner's side of one call of an aggregate function.
pub trait AggregateBuilder {
    /// Has `accumulator` combine `input` over each group, and gives the expression that reads the
    /// group's state. The checkpoint knows that state by `name` and by the call's value arguments.
    fn keep(&mut self, name: &str, accumulator: Accumulator, input: Expr) -> Bound;
    /// Says that only the first `count` arguments are values. The rest are settings, such as the
    /// share of a percentile, and do not name the state.
    fn values_end_at(&mut self, count: usize);
}

/// The lambdas of one call. Their bodies can be bound only once their parameters' types are known.
pub trait Lambdas {
    /// How many parameters each lambda has.
    fn arities(&self) -> Vec<usize>;
    /// A slot that nothing else uses.
    fn variable(&mut self) -> Slot;
    /// Binds the body of the lambda at index `place`, with `parameters` in place of its own.
    fn body(&mut self, place: usize, parameters: Vec<Expr>) -> Bound;
}

/// Lists functions: for each a doc comment, its usage, any other names, and how it is bound.
macro_rules! builtins {
    ($($(#[doc = $about:literal])+ $usage:literal $(or $alias:literal)* => $kind:ident($bind:expr);)*) => {
        &[$($crate::builtins::Builtin {
            usage: $usage,
            aliases: &[$($alias),*],
            about: concat!($($about),+),
            kind: $crate::builtins::Kind::$kind($bind),
        }),*]
    };
}
pub(super) use builtins;

impl Builtin {
    /// All names that it is called by, its own first.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.usage.split('(').take(1).chain(self.aliases.iter().copied())
    }
}
