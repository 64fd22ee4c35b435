//! The built-in functions, a family to a file, and the operators.

pub(super) mod arrays;
pub(super) mod conditionals;
pub(super) mod conversions;
pub(super) mod csv;
pub(super) mod dates;
pub(super) mod encodings;
pub(super) mod formatting;
pub(super) mod generators;
pub(super) mod hashes;
pub(super) mod json;
pub(super) mod lambdas;
pub(super) mod maps;
pub(super) mod numbers;
mod options;
pub(super) mod patterns;
pub(super) mod serialized;
pub(super) mod sets;
pub(super) mod strings;
pub(super) mod times;
pub(super) mod urls;
pub(super) mod windows;

use arrow::array::AsArray;
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;

use crate::arithmetic::{Operator, negate};
use crate::builtins::Function;
use crate::cast::convert;
use crate::coercion::numeric;
use crate::compare::{among, between, comparison, connective, missing, negation};
use crate::expr::Expr;
use crate::{Bound, Unfit, exactly};
pub use maps::{field, structure};

/// What the rest of the grammar comes down to.
pub fn operator(symbol: &str) -> Option<Function> {
    Some(match symbol {
        "+" => |args| match exactly(args.clone()) {
            Ok([value]) => numeric(value),
            Err(_) => Operator::Add.bind(args),
        },
        "-" => {
            |args| if args.len() == 1 { negate(args, false) } else { Operator::Subtract.bind(args) }
        }
        "*" => |args| Operator::Multiply.bind(args),
        "/" => |args| Operator::Divide.bind(args),
        "%" => |args| Operator::Remainder.bind(args),
        "DIV" => |args| Operator::WholeDivide.bind(args),
        "&" => |args| numbers::bitwise(args, |a, b| a & b),
        "|" => |args| numbers::bitwise(args, |a, b| a | b),
        "^" => |args| numbers::bitwise(args, |a, b| a ^ b),
        "~" => |args| numbers::bitwise([args.clone(), args].concat(), |a, _| !a),
        "<<" => numbers::shift_left,
        ">>" => numbers::shift_right,
        "||" => strings::concat,
        "=" => |args| comparison(cmp::eq, args),
        "<>" => |args| comparison(cmp::neq, args),
        "<" => |args| comparison(cmp::lt, args),
        "<=" => |args| comparison(cmp::lt_eq, args),
        ">" => |args| comparison(cmp::gt, args),
        ">=" => |args| comparison(cmp::gt_eq, args),
        "<=>" => |args| comparison(cmp::not_distinct, args),
        "AND" => |args| connective(false, args),
        "OR" => |args| connective(true, args),
        "NOT" => negation,
        "IS NULL" => missing,
        "BETWEEN" => between,
        "IN" => among,
        "LIKE" => |args| patterns::like(args, false),
        "ILIKE" => |args| patterns::like(args, true),
        "RLIKE" => patterns::rlike,
        "CASE" => conditionals::case,
        "[]" => arrays::subscript,
        _ => return None,
    })
}

/// The value of a constant number.
pub(super) fn constant_number(value: &Expr) -> Option<f64> {
    let number = convert(value.clone(), &DataType::Float64).ok()?;
    number.as_constant()?.as_primitive::<arrow::datatypes::Float64Type>().iter().next()?
}

/// The input of a random function, which reads only its length. Being the clock, it makes the call
/// [volatile](Expr::is_volatile), and keeps it from being folded or computed once for all rows.
fn volatile() -> Expr {
    dates::now()
}

/// The arguments, if there are at least `fewest`.
fn at_least(fewest: usize, arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
    if arguments.len() < fewest { Err(Unfit::Types) } else { Ok(arguments) }
}
