//! What SQL means: Spark 4 in its default ANSI mode, in UTC.
//!
//! Where Spark would raise an error for a value, the row fails with a reason. Where we cannot give
//! Spark's answer, the job is refused when it is planned.

pub mod accumulators;
mod aggregates;
mod arithmetic;
pub mod builtins;
pub mod by_name;
mod calendar;
pub mod cast;
pub mod coercion;
pub mod compare;
mod decimal;
pub mod expr;
pub mod interval;
pub mod json;
pub mod literal;
mod per_row;
pub mod print;
mod regex;
mod scalars;
mod search;
pub mod syntax;
pub mod time_pattern;
mod zone;

pub use aggregates::AggregateBuilder;
pub use scalars::windows::{constant_micros, window_time};
pub use scalars::{Lambdas, field, operator, structure};
use wasmhost_core::Diagnostic;

use crate::expr::Expr;

/// A call that has been checked against its arguments.
pub type Bound<T = Expr> = Result<T, Unfit>;

/// Why a function cannot take its arguments.
#[derive(Debug)]
pub enum Unfit {
    /// Their number or their types are wrong. The planner says what they were.
    Types,
    Because(String),
    /// There is a mistake within one of them.
    Within(Diagnostic),
}

fn because(reason: impl Into<String>) -> Unfit {
    Unfit::Because(reason.into())
}

/// The arguments, if there are exactly `N`.
pub fn exactly<const N: usize>(arguments: Vec<Expr>) -> Bound<[Expr; N]> {
    arguments.try_into().map_err(|_| Unfit::Types)
}
