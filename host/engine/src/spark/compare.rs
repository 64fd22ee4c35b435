//! Comparisons and logic.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Datum};
use arrow::compute::kernels::cmp;
use arrow::compute::{and_kleene, is_null, not, or_kleene};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;

use super::cast::convert;
use super::types::{coerce, name, widen};
use super::{Bound, Unfit, exactly};
use crate::expr::{Arguments, Expr, Node};

/// One of Arrow's kernels that test two values.
pub(crate) type Test = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

/// Brings `values` to one type, and to a form in which equal values have equal bits.
pub(crate) fn comparable(values: Vec<Expr>) -> Bound<Vec<Expr>> {
    let (values, common) = widen(values)?;
    if common.is_nested() {
        return Err(Unfit::Because("comparing arrays or structs is not supported".into()));
    }
    let common = if common.is_null() { DataType::Boolean } else { common };
    values.into_iter().map(|value| Ok(canonical(convert(value, &common)?))).collect()
}

/// To Spark the two zeros are one value, and so are all NaNs, which rank above infinity.
pub(crate) fn canonical(value: Expr) -> Expr {
    match value.data_type {
        DataType::Float32 => value.map(DataType::Float32, |values, _| {
            let one = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            Ok(Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(one)))
        }),
        DataType::Float64 => value.map(DataType::Float64, |values, _| {
            let one = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
            Ok(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(one)))
        }),
        _ => value,
    }
}

pub(crate) fn comparison(test: Test, arguments: Vec<Expr>) -> Bound {
    Ok(tested(test, comparable(exactly::<2>(arguments)?.into())?))
}

/// Applies `test` to two values that need no conversion.
pub(crate) fn tested(test: Test, pair: Vec<Expr>) -> Expr {
    predicate(pair, move |inputs| against(test, inputs, 1))
}

pub(crate) fn between(arguments: Vec<Expr>) -> Bound {
    Ok(predicate(comparable(exactly::<3>(arguments)?.into())?, |inputs| {
        and_kleene(&against(cmp::gt_eq, inputs, 1)?, &against(cmp::lt_eq, inputs, 2)?)
    }))
}

/// `first IN (the others)`.
pub(crate) fn among(arguments: Vec<Expr>) -> Bound {
    Ok(predicate(comparable(arguments)?, |inputs| {
        (1..inputs.values().len()).try_fold(vec![false; inputs.rows].into(), |found, choice| {
            or_kleene(&found, &against(cmp::eq, inputs, choice)?)
        })
    }))
}

pub(crate) fn missing(arguments: Vec<Expr>) -> Bound {
    let [value] = exactly(arguments)?;
    Ok(value.map(DataType::Boolean, |values, _| Ok(Arc::new(is_null(values)?))))
}

pub(crate) fn negation(arguments: Vec<Expr>) -> Bound {
    let [value] = exactly(arguments)?;
    Ok(condition(value)?
        .map(DataType::Boolean, |values, _| Ok(Arc::new(not(values.as_boolean())?))))
}

/// AND if `decisive` is false, OR if it is true.
pub(crate) fn connective(decisive: bool, arguments: Vec<Expr>) -> Bound {
    let inputs = arguments.into_iter().map(condition).collect::<Bound<_>>()?;
    Ok(Expr { node: Node::Until(decisive), inputs, data_type: DataType::Boolean })
}

pub(crate) fn condition(value: Expr) -> Bound {
    let refusal = format!("a condition must be BOOLEAN, not {}", name(&value.data_type));
    coerce(value, &DataType::Boolean).map_err(|_| Unfit::Because(refusal))
}

fn predicate(
    inputs: Vec<Expr>,
    kernel: impl Fn(&Arguments) -> Result<BooleanArray, ArrowError> + Send + Sync + 'static,
) -> Expr {
    Expr::call(
        inputs,
        DataType::Boolean,
        move |inputs, _| Ok(Arc::new(kernel(inputs)?) as ArrayRef),
    )
}

/// Tests the first argument against another. Arrow answers only once for two constants.
fn against(test: Test, inputs: &Arguments, other: usize) -> Result<BooleanArray, ArrowError> {
    let answers = test(inputs.datum(0).as_ref(), inputs.datum(other).as_ref())?;
    Ok(match answers.len() {
        1 => vec![answers.iter().next().flatten(); inputs.rows].into(),
        _ => answers,
    })
}
