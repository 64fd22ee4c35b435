//! Functions that choose among their arguments.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;
use wasmhost_core::packed;

use super::at_least;
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::{is_like, numeric, widen};
use crate::compare::{comparison, condition, missing, negation, orderable, ranks};
use crate::expr::{Binding, Expr, Node};
use crate::per_row::{Defaults, Fallible, constant, per_row};
use crate::{Bound, Unfit, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// `a` if the condition holds, else `b`.
    "if(condition, a, b)" => Scalar(|args| case(exactly::<3>(args)?.into()));
    /// The first that is not NULL.
    "coalesce(a, …)" => Scalar(coalesce);
    /// `a`, or `b` if that is NULL.
    "ifnull(a, b)" or "nvl" => Scalar(|args| coalesce(exactly::<2>(args)?.into()));
    /// `a` if the value is not NULL, else `b`.
    "nvl2(value, a, b)" => Scalar(|args| {
        let [value, a, b] = exactly(args)?;
        case(vec![missing(vec![value])?, b, a])
    });
    /// `a`, or NULL if it equals `b`.
    "nullif(a, b)" => Scalar(nullif);
    /// NULL in place of 0.
    "nullifzero(x)" => Scalar(|args| nullif(with_zero(args)?));
    /// 0 in place of NULL.
    "zeroifnull(x)" => Scalar(|args| coalesce(with_zero(args)?));
    /// Whether it is NULL.
    "isnull(value)" => Scalar(missing);
    /// Whether it is not NULL.
    "isnotnull(value)" => Scalar(|args| negation(vec![missing(args)?]));
    /// As `=`, but NULL equals NULL.
    "equal_null(a, b)" => Scalar(|args| comparison(cmp::not_distinct, args));
    /// Whether it is NaN.
    "isnan(x)" => Scalar(is_nan);
    /// `a`, or `b` if that is NaN.
    "nanvl(a, b)" => Scalar(nanvl);
    /// The largest that is not NULL.
    "greatest(a, b, …)" => Scalar(|args| extreme(args, true));
    /// The smallest that is not NULL.
    "least(a, b, …)" => Scalar(|args| extreme(args, false));
    /// The text at place `n`, from 1.
    "elt(n, text, …)" => Scalar(elt);
    /// Rejects the record, with this reason.
    "raise_error(reason)" => Scalar(|args| fail_unless([vec![constant(false)], args].concat()));
    /// NULL, or rejects the record if the condition does not hold.
    "assert_true(condition[, reason])" => Scalar(|args| fail_unless(args.or(1, "an assertion does not hold")));
};

/// Takes a condition and a result, any number of times, then the result if none holds.
pub(crate) fn case(mut arguments: Vec<Expr>) -> Bound {
    let otherwise = arguments.pop().ok_or(Unfit::Types)?;
    let conditions = arguments.iter().step_by(2).cloned().map(condition);
    let results = arguments.iter().skip(1).step_by(2).cloned().chain([otherwise]);
    let (results, data_type) = widen(results.collect())?;
    let (mut inputs, mut results) = (Vec::new(), results.into_iter());
    for condition in conditions {
        inputs.push(condition?);
        inputs.extend(results.next());
    }
    inputs.extend(results);
    Ok(Expr::new(Node::Case, inputs, data_type))
}

pub(crate) fn coalesce(arguments: Vec<Expr>) -> Bound {
    let (inputs, data_type) = widen(at_least(1, arguments)?)?;
    Ok(Expr::new(Node::Coalesce, inputs, data_type))
}

fn nullif(arguments: Vec<Expr>) -> Bound {
    reading_twice(exactly(arguments)?, |value, unwanted| {
        let equal = comparison(cmp::eq, vec![value.clone(), unwanted])?;
        Ok(Expr::call(vec![value.clone(), equal], value.data_type, |inputs, _| {
            Ok(arrow::compute::nullif(&inputs.array(0)?, inputs.array(1)?.as_boolean())?)
        }))
    })
}

fn nanvl(arguments: Vec<Expr>) -> Bound {
    reading_twice(exactly(arguments)?, |a, b| {
        let [a, b] = [a, b].map(|x| match x.data_type {
            DataType::Float32 => Ok(x),
            _ => convert(numeric(x)?, &DataType::Float64),
        });
        let a = a?;
        case(vec![is_nan(vec![a.clone()])?, b?, a])
    })
}

/// What `body` makes of `a` and `b`. It reads `a` twice, so if that may vary, both are computed beforehand.
fn reading_twice([a, b]: [Expr; 2], body: fn(Expr, Expr) -> Bound) -> Bound {
    if !a.logical.as_ref().is_some_and(|it| it.may_vary()) {
        return body(a, b);
    }
    let first = Expr::column(0, a.data_type.clone());
    let second =
        if b.as_constant().is_some() { b.clone() } else { Expr::column(1, b.data_type.clone()) };
    Ok(Binding::around(body(first, second)?, vec![(0, a), (1, b)]))
}

fn with_zero(arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
    let [value] = exactly(arguments)?;
    Ok(vec![value, constant(0)])
}

fn is_nan(arguments: Vec<Expr>) -> Bound {
    per_row(arguments, |x: Option<f64>| x.is_some_and(f64::is_nan))
}

fn extreme(arguments: Vec<Expr>, largest: bool) -> Bound {
    if !arguments.iter().all(|a| arguments.iter().all(|b| is_like(&a.data_type, &b.data_type))) {
        return Err(Unfit::Types);
    }
    let (inputs, data_type) = widen(at_least(2, arguments)?)?;
    orderable(&data_type)?;
    Ok(Expr::call(inputs, data_type, move |inputs, _| {
        let columns = inputs.arrays()?;
        let ranks = columns.iter().map(ranks).collect::<Result<Vec<_>, _>>()?;
        let pick = |row: usize| {
            let present = (0..ranks.len()).filter(|at| ranks[*at].get(row) != [0]);
            let order =
                |a: &usize, b: &usize| packed::compare(ranks[*a].get(row), ranks[*b].get(row));
            let best = if largest { present.max_by(order) } else { present.min_by(order) };
            (best.unwrap_or(0), row)
        };
        let columns: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&columns, &(0..inputs.rows).map(pick).collect::<Vec<_>>())?)
    }))
}

fn elt(arguments: Vec<Expr>) -> Bound {
    let mut texts = at_least(2, arguments)?;
    let (place, count) = (texts.remove(0), texts.len() as i32);
    let index = per_row(vec![place], move |place: i32| match (1..=count).contains(&place) {
        true => Ok(place - 1),
        false => Err(format!("index {place} is out of bounds for {count} choices")),
    })?;
    let texts = texts.into_iter().map(super::strings::text).collect::<Bound<_>>()?;
    super::arrays::subscript(vec![super::arrays::array(texts)?, index])
}

fn fail_unless(arguments: Vec<Expr>) -> Bound {
    let check = |holds: Option<bool>, reason: Option<&str>| -> Fallible<bool> {
        holds.filter(|holds| *holds).ok_or_else(|| format!("{:.1000}", reason.unwrap_or("NULL")))
    };
    let nothing =
        |checked: &ArrayRef, _: &mut _| Ok(new_null_array(&DataType::Null, checked.len()));
    Ok(per_row(arguments, check)?.map(DataType::Null, nothing))
}
