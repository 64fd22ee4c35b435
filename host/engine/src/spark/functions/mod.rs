//! The built-in functions and operators, by name.

mod collections;
mod conditionals;
mod numbers;
mod patterns;
mod strings;

use arrow::compute::kernels::{cmp, comparison};
use arrow::datatypes::DataType;
pub(crate) use collections::field;
pub(crate) use conditionals::case;

use super::arithmetic::{Operator, negate};
use super::cast::convert;
use super::compare::{among, between, comparison, connective, missing, negation};
use super::types::{self, numeric};
use super::{Bound, Unfit, exactly};
use crate::expr::Expr;

/// Checks a call's arguments, and gives the expression that computes it.
pub(crate) type Function = fn(Vec<Expr>) -> Bound;

/// What a job can call by name.
pub(crate) const FUNCTIONS: &[(&str, Function)] = &[
    ("abs", |args| negate(args, true)),
    ("array", collections::array),
    ("ceil", |args| numbers::whole(args, true)),
    ("coalesce", conditionals::coalesce),
    ("concat", strings::concat),
    ("concat_ws", strings::concat_ws),
    ("contains", |args| strings::test(comparison::contains, args)),
    ("day", |args| numbers::date_part(args, 2)),
    ("endswith", |args| strings::test(comparison::ends_with, args)),
    ("floor", |args| numbers::whole(args, false)),
    ("hour", |args| numbers::time_part(args, 0)),
    ("if", |args| case(exactly::<3>(args)?.into())),
    ("ifnull", |args| conditionals::coalesce(exactly::<2>(args)?.into())),
    ("length", strings::length),
    ("lower", |args| strings::change(args, |text| text.to_lowercase())),
    ("ltrim", |args| strings::change(args, |text| text.trim_start_matches(' ').into())),
    ("minute", |args| numbers::time_part(args, 1)),
    ("month", |args| numbers::date_part(args, 1)),
    ("named_struct", collections::named_struct),
    ("nullif", conditionals::nullif),
    ("nvl", |args| conditionals::coalesce(exactly::<2>(args)?.into())),
    ("replace", strings::replace),
    ("round", numbers::round),
    ("rtrim", |args| strings::change(args, |text| text.trim_end_matches(' ').into())),
    ("second", |args| numbers::time_part(args, 2)),
    ("size", collections::size),
    ("split", patterns::split),
    ("startswith", |args| strings::test(comparison::starts_with, args)),
    ("substring", strings::substring),
    ("to_date", |args| parse_time(args, &DataType::Date32)),
    ("to_timestamp", |args| parse_time(args, &types::timestamp())),
    ("trim", |args| strings::change(args, |text| text.trim_matches(' ').into())),
    ("upper", |args| strings::change(args, |text| text.to_uppercase())),
    ("year", |args| numbers::date_part(args, 0)),
];

/// What the rest of the grammar comes down to.
pub(crate) const OPERATORS: &[(&str, Function)] = &[
    ("+", |args| match exactly(args.clone()) {
        Ok([value]) => numeric(value),
        Err(_) => Operator::Add.bind(args),
    }),
    ("-", |args| if args.len() == 1 { negate(args, false) } else { Operator::Subtract.bind(args) }),
    ("*", |args| Operator::Multiply.bind(args)),
    ("/", |args| Operator::Divide.bind(args)),
    ("%", |args| Operator::Remainder.bind(args)),
    ("DIV", |args| Operator::WholeDivide.bind(args)),
    ("||", strings::concat),
    ("=", |args| comparison(cmp::eq, args)),
    ("<>", |args| comparison(cmp::neq, args)),
    ("<", |args| comparison(cmp::lt, args)),
    ("<=", |args| comparison(cmp::lt_eq, args)),
    (">", |args| comparison(cmp::gt, args)),
    (">=", |args| comparison(cmp::gt_eq, args)),
    ("<=>", |args| comparison(cmp::not_distinct, args)),
    ("AND", |args| connective(false, args)),
    ("OR", |args| connective(true, args)),
    ("NOT", negation),
    ("IS NULL", missing),
    ("BETWEEN", between),
    ("IN", among),
    ("LIKE", |args| patterns::like(args, false)),
    ("ILIKE", |args| patterns::like(args, true)),
    ("CASE", case),
    ("[]", collections::item),
];

fn parse_time(arguments: Vec<Expr>, to: &DataType) -> Bound {
    if arguments.len() == 2 {
        return Err(Unfit::Because("a format for dates and times is not supported".into()));
    }
    let [value] = exactly(arguments)?;
    convert(value, to)
}

/// The value of a constant STRING.
fn constant_text(value: &Expr) -> Option<&str> {
    use arrow::array::AsArray;
    value.as_constant()?.as_string_opt::<i32>()?.iter().next()?
}
