//! Database changes as signed rows, and totals that can take a row back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, StructArray};
use arrow::compute::interleave;
use arrow::compute::kernels::numeric::neg_wrapping;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use wasmhost_core::lists::Lists;
use wasmhost_core::types;
use wasmhost_functions::expr::Expr;
use wasmhost_functions::{Bound, exactly};

/// Takes a row before a change and after it, and gives an array of those that are not NULL, each as
/// a struct of `row`, `type` and `weight`.
pub fn signed_rows(pair: Vec<Expr>) -> Bound {
    let [before, after] = exactly(pair)?;
    let parts =
        [("row", before.data_type.clone()), ("type", DataType::Utf8), ("weight", DataType::Int64)];
    let fields: Fields = parts.map(|(name, of)| Field::new(name, of, true)).to_vec().into();
    Ok(Expr::call(
        vec![before, after],
        types::array(&DataType::Struct(fields.clone())),
        move |inputs, _| {
            let (before, after) = (inputs.array(0)?, inputs.array(1)?);
            let (mut picks, mut kinds, mut rows) = (Vec::new(), Vec::new(), Vec::new());
            for row in 0..inputs.rows {
                let own: &[_] = match (before.is_valid(row), after.is_valid(row)) {
                    (true, true) => &[(0, "update_preimage"), (1, "update_postimage")],
                    (true, false) => &[(0, "delete")],
                    (false, true) => &[(1, "insert")],
                    (false, false) => &[],
                };
                rows.push(Some(picks.len()..picks.len() + own.len()));
                picks.extend(own.iter().map(|(side, _)| (*side, row)));
                kinds.extend(own.iter().map(|(_, kind)| *kind));
            }
            let weights =
                Int64Array::from_iter_values(picks.iter().map(|(side, _)| [-1, 1][*side]));
            let columns: Vec<ArrayRef> = vec![
                interleave(&[&before, &after], &picks)?,
                Arc::new(StringArray::from(kinds)),
                Arc::new(weights),
            ];
            Lists::gather(&StructArray::try_new(fields.clone(), columns, None)?, rows)?
                .into_arrays()
        },
    ))
}

/// A number, negated where `weight` is negative.
pub fn weighted(number: Expr, weight: Expr) -> Expr {
    let result = number.data_type.clone();
    Expr::call(vec![number, weight], result, |inputs, _| {
        let (numbers, weights) = (inputs.array(0)?, inputs.array(1)?);
        let takes_back =
            BooleanArray::from_unary(weights.as_primitive::<Int64Type>(), |weight| weight < 0);
        Ok(zip(&takes_back, &neg_wrapping(&numbers)?, &numbers)?)
    })
}

/// 1, unless `value` is NULL.
pub fn presence(value: Expr) -> Expr {
    value.map(DataType::Int64, |values, _| {
        Ok(Arc::new(Int64Array::new(vec![1; values.len()].into(), values.logical_nulls())))
    })
}

/// Whether a count is above zero.
pub fn is_positive(count: Expr) -> Expr {
    count.map(DataType::Boolean, |counts, _| {
        Ok(Arc::new(BooleanArray::from_unary(counts.as_primitive::<Int64Type>(), |n| n > 0)))
    })
}
