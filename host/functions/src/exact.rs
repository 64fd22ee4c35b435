//! Conversions that fail where a cast would round or cut a value.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast as arrow_cast;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use wasmhost_core::{Failures, Result, types};

use crate::cast::cast;

/// Plain `values` as the type `to`. One fails unless it is the same after the way back.
pub fn exactly(values: &ArrayRef, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let (from, converted) = (values.data_type(), cast(values, to, failures)?);
    if never_rounds(from, to) {
        return Ok(converted);
    }
    let is_same = same(values, &cast(&converted, from, &mut Failures::default())?)?;
    // No floating-point number is the largest BIGINT, but a cast lets the nearest stand for it.
    let whole = [values, &converted].into_iter().find_map(|it| it.as_primitive_opt::<Int64Type>());
    let whole = whole.filter(|_| from.is_floating() || to.is_floating());
    let is_largest = |row: usize| whole.is_some_and(|it| it.value(row) == i64::MAX);
    for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
        if !is_same.value(row) || is_largest(row) {
            failures.push(row, would_change(to));
        }
    }
    Ok(converted)
}

/// The reason for such a failure.
pub fn would_change(to: &DataType) -> String {
    match types::name(to) {
        name if to.is_integer() => format!("it is not a whole number that {name} can hold"),
        name => format!("{name} would change its value; declare a type that holds it"),
    }
}

/// Whether a cast gives each value as it is, or else fails.
fn never_rounds(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (_, Utf8 | Binary) | (Date32, _) => true,
        (Int8 | Int16 | Int32 | Float32 | Decimal128(..=15, _), Float64) => true,
        (Decimal128(_, from), Decimal128(_, to)) => from <= to,
        _ => from == to || from.is_integer() && !to.is_floating(),
    }
}

/// Zero may have lost its sign, and NaN is itself.
fn same(a: &ArrayRef, b: &ArrayRef) -> Result<BooleanArray> {
    if !a.data_type().is_floating() {
        return Ok(not_distinct(a, b)?);
    }
    let (a, b) = (arrow_cast(a, &DataType::Float64)?, arrow_cast(b, &DataType::Float64)?);
    let pairs = a.as_primitive::<Float64Type>().iter().zip(b.as_primitive::<Float64Type>());
    let is_nan = |number: Option<f64>| number.is_some_and(f64::is_nan);
    Ok(pairs.map(|(a, b)| a == b || is_nan(a) && is_nan(b)).collect())
}
