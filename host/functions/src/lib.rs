//! Spark's operators, casts, functions and accumulators: Spark 4 in its default ANSI mode, in UTC.
//!
//! A function is used in two phases. The planner *binds* a call: it passes the arguments as typed
//! expressions, and gets an [`Expr`] back, or an [`Unfit`] that refuses the job. The runtime then
//! *evaluates* that expression on a [`Frame`](expr::Frame) of columns. Where Spark would raise an
//! error for a value, only that row fails, with a reason.
//!
//! - Expressions: [`expr`] has the tree and its evaluation.
//! - Functions: [`builtins`] says how one is declared, and [`FAMILIES`] lists them all. They are in
//!   `scalars/` and `aggregates/`, a family to a file. Most scalar functions are a closure on single
//!   values, which `per_row` turns into a kernel. Aggregates are made of a few [`accumulators`],
//!   and [`exact_sum`] is the one for doubles that may be taken back.
//! - Operators: [`operator`] finds one by its symbol, in `arithmetic`, `time_arithmetic` or
//!   [`compare`].
//! - Types: [`cast`] converts on request, [`coercion`] where Spark does so unasked, and [`exact`] only
//!   what it would not change. [`by_name`] matches the fields of structs.
//!   `decimal`, `calendar`, `zone`, [`interval`] and
//!   `calendar_interval` know the values of those types.
//! - Text: [`literal`] reads values and [`print`](mod@print) writes them. [`json`] and
//!   [`time_pattern`] do both, for the file formats too, and `csv_line` and `number_pattern` for
//!   functions alone. `regex` and `search` run Java's regular expressions, and [`syntax`] is
//!   Spark's dialect for sqlparser.
//! - Bytes: [`avro`] and [`protobuf`] go both ways, for sources and sinks too, and share [`wire`].

pub mod accumulators;
mod aggregates;
mod arithmetic;
pub mod avro;
pub mod builtins;
pub mod by_name;
mod calendar;
mod calendar_interval;
pub mod cast;
pub mod coercion;
pub mod compare;
mod csv_line;
mod decimal;
pub mod exact;
pub mod exact_sum;
pub mod expr;
mod families;
pub mod interval;
pub mod json;
pub mod literal;
mod number_pattern;
mod per_row;
pub mod print;
pub mod protobuf;
mod regex;
mod scalars;
mod search;
pub mod syntax;
mod time_arithmetic;
pub mod time_pattern;
pub mod wire;
mod zone;

use wasmhost_core::Diagnostic;

use crate::expr::Expr;
pub use aggregates::order::within_group;
pub use builtins::{AggregateBuilder, Lambdas};
pub use families::FAMILIES;
pub use scalars::windows::{constant_micros, last_end, window_length, window_time};
pub use scalars::{field, operator, structure};

/// A call that has been checked against its arguments.
pub type Bound<T = Expr> = Result<T, Unfit>;

/// Why a function cannot take its arguments.
#[derive(Debug)]
pub enum Unfit {
    /// Their number or their types are wrong. The planner adds which types it passed.
    Types,
    /// Any other reason, as a message for the user.
    Because(String),
    /// One argument, such as a lambda's body, has an error of its own.
    Within(Diagnostic),
}

fn because(reason: impl Into<String>) -> Unfit {
    Unfit::Because(reason.into())
}

/// The arguments, if there are exactly `N`.
pub fn exactly<const N: usize>(arguments: Vec<Expr>) -> Bound<[Expr; N]> {
    arguments.try_into().map_err(|_| Unfit::Types)
}
