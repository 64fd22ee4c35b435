//! Comparisons and logic.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Datum, StructArray};
use arrow::compute::kernels::cmp;
use arrow::compute::{and_kleene, is_null, not, or_kleene};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use wasmhost_core::lists::Lists;
use wasmhost_core::packed::Packed;
use wasmhost_core::types::{self, name};
use wasmhost_core::{Failures, Result};

use crate::calendar_interval::CALENDAR;
use crate::cast::convert;
use crate::coercion::{coerce, widen};
use crate::expr::{Arguments, Expr, Node};
use crate::{Bound, Unfit, because, exactly};

/// One of Arrow's kernels that test two values.
pub type Test = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

/// Brings `values` to one plain type, in which they compare as Spark's do.
pub fn comparable(values: Vec<Expr>) -> Bound<Vec<Expr>> {
    let by_place = |value: Expr| convert(value.clone(), &unnamed(&value.data_type));
    let (values, common) = widen(values.into_iter().map(by_place).collect::<Bound<_>>()?)?;
    let plain = |value| match &common {
        DataType::Null => convert(value, &DataType::Boolean),
        _ if common.is_nested() => Ok(packed(canonical(value)?)),
        _ => canonical(value),
    };
    values.into_iter().map(plain).collect()
}

/// Structs compare field by field, whatever those are called.
fn unnamed(of: &DataType) -> DataType {
    let DataType::Struct(fields) = of else { return of.clone() };
    let field = |(place, field): (usize, &FieldRef)| {
        Field::new(place.to_string(), unnamed(field.data_type()), true)
    };
    DataType::Struct(fields.iter().enumerate().map(field).collect())
}

/// Refuses a type that has no order.
pub fn orderable(of: &DataType) -> Bound<()> {
    if types::has(of, |of| *of == CALENDAR) {
        return Err(because(
            "an interval of `make_interval` cannot be compared, sorted or grouped",
        ));
    }
    let has_map = types::has(of, |of| matches!(of, DataType::Map(..)));
    if has_map { Err(because("a MAP cannot be compared, sorted or grouped")) } else { Ok(()) }
}

/// The value in a form in which equal values have equal bits.
pub fn canonical(value: Expr) -> Bound {
    orderable(&value.data_type)?;
    let of = value.data_type.clone();
    Ok(match types::has(&of, DataType::is_floating) {
        true => value.map(of, |values, _| one_of_each(values)),
        false => value,
    })
}

/// To Spark the two zeros are one value, and so are all NaNs, which rank above infinity.
pub fn one_of_each(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        of if !types::has(of, DataType::is_floating) => values.clone(),
        DataType::Float32 => {
            let one = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(one))
        }
        DataType::Float64 => {
            let one = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(one))
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().map(one_of_each);
            let (columns, nulls) = (columns.collect::<Result<_>>()?, values.nulls().cloned());
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
        }
        of => {
            let none = &mut Failures::default();
            Lists::of(values)?.map(none, |items, _| one_of_each(items))?.into_column(of, none)?
        }
    })
}

/// For each value, bytes that compare as it does. NULL is the least.
pub(super) fn ranks(values: &ArrayRef) -> Result<Packed> {
    Packed::new(&[one_of_each(values)?], values.len())
}

/// The value as bytes, unless it is NULL.
pub fn packed(value: Expr) -> Expr {
    value.map(DataType::Binary, |values, _| {
        Packed::new(std::slice::from_ref(values), values.len())?.into_column(values.logical_nulls())
    })
}

/// Applies `test`, such as `=`, to two `arguments`, once they have a common type.
pub fn comparison(test: Test, arguments: Vec<Expr>) -> Bound {
    Ok(tested(test, comparable(exactly::<2>(arguments)?.into())?))
}

/// Applies `test` to two values that need no conversion.
pub fn tested(test: Test, pair: Vec<Expr>) -> Expr {
    predicate(pair, move |inputs| against(test, inputs, 1))
}

/// `first BETWEEN second AND third`.
pub fn between(arguments: Vec<Expr>) -> Bound {
    Ok(predicate(comparable(exactly::<3>(arguments)?.into())?, |inputs| {
        and_kleene(&against(cmp::gt_eq, inputs, 1)?, &against(cmp::lt_eq, inputs, 2)?)
    }))
}

/// `first IN (the others)`.
pub fn among(arguments: Vec<Expr>) -> Bound {
    Ok(predicate(comparable(arguments)?, |inputs| {
        (1..inputs.values().len()).try_fold(vec![false; inputs.rows].into(), |found, choice| {
            or_kleene(&found, &against(cmp::eq, inputs, choice)?)
        })
    }))
}

/// `value IS NULL`.
pub fn missing(arguments: Vec<Expr>) -> Bound {
    let [value] = exactly(arguments)?;
    Ok(value.map(DataType::Boolean, |values, _| Ok(Arc::new(is_null(values)?))))
}

/// `NOT value`.
pub fn negation(arguments: Vec<Expr>) -> Bound {
    let [value] = exactly(arguments)?;
    Ok(condition(value)?
        .map(DataType::Boolean, |values, _| Ok(Arc::new(not(values.as_boolean())?))))
}

/// AND if `decisive` is false, OR if it is true.
pub fn connective(decisive: bool, arguments: Vec<Expr>) -> Bound {
    let inputs = arguments.into_iter().map(condition).collect::<Bound<_>>()?;
    Ok(Expr::new(Node::Until(decisive), inputs, DataType::Boolean))
}

/// `value` as a BOOLEAN, as WHERE, ON and CASE need it.
pub fn condition(value: Expr) -> Bound {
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
