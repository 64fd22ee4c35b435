//! What SQL means: Spark 4 in its default ANSI mode, in UTC.
//!
//! Where Spark would raise an error for a value, the row fails with a reason. Where we cannot give
//! Spark's answer, the job is refused when it is planned.

pub(crate) mod aggregates;
pub(crate) mod arithmetic;
mod calendar;
pub mod cast;
pub(crate) mod compare;
mod decimal;
pub(crate) mod functions;
pub mod json;
pub mod lists;
pub(crate) mod literal;
pub mod print;
pub mod time_pattern;
pub mod types;
mod zone;

use crate::expr::Expr;

/// A call that has been checked against its arguments.
pub(crate) type Bound<T = Expr> = Result<T, Unfit>;

/// Why a function cannot take its arguments.
#[derive(Debug)]
pub(crate) enum Unfit {
    /// Their number or their types are wrong. The planner says what they were.
    Types,
    Because(String),
}

/// The arguments, if there are exactly `N`.
pub(crate) fn exactly<const N: usize>(arguments: Vec<Expr>) -> Bound<[Expr; N]> {
    arguments.try_into().map_err(|_| Unfit::Types)
}
