//! Aggregate functions, each made of totals that can be stored and merged.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};

use super::arithmetic::{Operator, narrow, overflow};
use super::cast::convert;
use super::compare::canonical;
use super::decimal::Digits;
use super::types::numeric;
use super::{Bound, Unfit};
use crate::expr::Expr;

/// What is kept for a group. The total of two totals is a total, so batches merge in any order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Total {
    Count,
    Sum,
    Min,
    Max,
}

impl Total {
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    pub fn data_type(self, input: &DataType) -> DataType {
        if self == Self::Count { DataType::Int64 } else { input.clone() }
    }
}

/// Asks for a total over an input, and gives the expression by which to read it.
pub(crate) type Keep<'a> = &'a mut dyn FnMut(Total, Expr) -> Expr;

/// Gives an aggregate's result in terms of the totals that it has asked for.
pub(crate) type Aggregate = fn(Expr, Keep) -> Bound;

pub(crate) const AGGREGATES: &[(&str, Aggregate)] = &[
    ("avg", average),
    ("count", |value, keep| Ok(keep(Total::Count, value))),
    ("max", |value, keep| extreme(Total::Max, value, keep)),
    ("mean", average),
    ("min", |value, keep| extreme(Total::Min, value, keep)),
    ("sum", sum),
];

/// Exact sums are kept far wider than their result, so one that overflows can come back in range.
fn sum(value: Expr, keep: Keep) -> Bound {
    let value = numeric(value)?;
    match Digits::of(&value.data_type) {
        None => Ok(keep(Total::Sum, convert(value, &DataType::Float64)?)),
        Some(_) if value.data_type.is_integer() => {
            let wide = Digits::bounded(38, 0);
            let value =
                convert(value, &DataType::Int64)?.map(wide.data_type(), move |values, _| {
                    Ok(wide.array(values.as_primitive::<Int64Type>().unary(i128::from)))
                });
            Ok(keep(Total::Sum, value).map(DataType::Int64, |sums, failures| {
                narrow(sums.clone(), &DataType::Int64, failures)
            }))
        }
        Some(Digits { precision, scale }) => {
            let result = Digits::bounded(precision + 10, scale);
            Ok(decimal_sum(value, scale, keep).map(result.data_type(), move |sums, failures| {
                Ok(result.array(failures.map(sums.as_primitive::<Decimal256Type>(), |sum| {
                    result.hold(sum, scale).ok_or_else(|| overflow(&result.data_type()))
                })))
            }))
        }
    }
}

fn average(value: Expr, keep: Keep) -> Bound {
    let value = numeric(value)?;
    let count = keep(Total::Count, value.clone());
    let DataType::Decimal128(precision, scale) = value.data_type else {
        let sum = keep(Total::Sum, convert(value, &DataType::Float64)?);
        return Operator::Divide.bind(vec![sum, count]);
    };
    let (precision, scale) = (i32::from(precision), i32::from(scale));
    let result = Digits::bounded(precision + 4, scale + 4);
    let inputs = vec![decimal_sum(value, scale, keep), count];
    Ok(Expr::call(inputs, result.data_type(), move |inputs, failures| {
        let (sums, counts) = (inputs.array(0)?, inputs.array(1)?);
        let pairs =
            sums.as_primitive::<Decimal256Type>().iter().zip(counts.as_primitive::<Int64Type>());
        let pairs = pairs.map(|(sum, count)| sum.zip(count.filter(|count| *count > 0)));
        Ok(result.array(failures.map(pairs, |(sum, count)| {
            result.quotient(sum, count.into(), scale).ok_or_else(|| overflow(&result.data_type()))
        })))
    }))
}

fn decimal_sum(value: Expr, scale: i32, keep: Keep) -> Expr {
    let wide = DataType::Decimal256(76, scale as i8);
    let value = value.map(wide.clone(), move |values, _| {
        let values = values.as_primitive::<Decimal128Type>();
        Ok(Arc::new(
            values.unary::<_, Decimal256Type>(i256::from_i128).with_data_type(wide.clone()),
        ))
    });
    keep(Total::Sum, value)
}

fn extreme(total: Total, value: Expr, keep: Keep) -> Bound {
    match value.data_type.clone() {
        DataType::Null => Ok(Expr::null(&DataType::Null)),
        DataType::Boolean => {
            convert(keep(total, convert(value, &DataType::Int8)?), &DataType::Boolean)
        }
        other if other.is_nested() => Err(Unfit::Types),
        _ => Ok(keep(total, canonical(value))),
    }
}
