//! What SQL means: Spark 4 in its default ANSI mode, in UTC.
//!
//! Where Spark would raise an error for a value, the row fails with a reason. Where we cannot give
//! Spark's answer, the job is refused when it is planned.

mod aggregates;
pub(crate) mod arithmetic;
pub mod builtins;
pub(crate) mod by_name;
mod calendar;
pub mod cast;
pub(crate) mod compare;
mod decimal;
mod functions;
pub(crate) mod interval;
pub mod json;
pub mod lists;
pub(crate) mod literal;
mod per_row;
pub mod print;
mod regex;
mod search;
pub mod time_pattern;
pub mod types;
mod zone;

pub(crate) use aggregates::AggregateBuilder;
pub(crate) use functions::windows::constant_micros;
pub(crate) use functions::{Lambdas, field, operator, structure};

use crate::Diagnostic;
use crate::expr::Expr;

/// A call that has been checked against its arguments.
pub(crate) type Bound<T = Expr> = Result<T, Unfit>;

/// Why a function cannot take its arguments.
#[derive(Debug)]
pub(crate) enum Unfit {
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
pub(crate) fn exactly<const N: usize>(arguments: Vec<Expr>) -> Bound<[Expr; N]> {
    arguments.try_into().map_err(|_| Unfit::Types)
}
