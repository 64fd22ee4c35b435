//! Counts, sums and means. Exact sums are kept far wider than their result, so one that overflows
//! can come back in range.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};

use super::only;
use crate::accumulators::Accumulator;
use crate::arithmetic::{Operator, narrow, overflow};
use crate::builtins::AggregateBuilder;
use crate::cast::convert;
use crate::coercion::numeric;
use crate::compare::canonical;
use crate::decimal::Digits;
use crate::expr::{Argument, Expr};
use crate::per_row::constant;
use crate::scalars::conditionals::coalesce;
use crate::{Bound, Unfit};

/// The accumulators' states, and what makes the result of them.
type Summed = (Vec<Expr>, Box<dyn FnOnce(Vec<Expr>) -> Bound>);

pub fn count(values: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    if values.is_empty() {
        return Err(Unfit::Types);
    }
    let one = Expr::call(values, DataType::Int64, |inputs, _| {
        let nulls = inputs.values().iter().fold(None, |all, value| {
            let own = match (value, value.array().logical_nulls()) {
                (Argument::Constant(_), Some(own)) => {
                    own.is_null(0).then(|| NullBuffer::new_null(inputs.rows))
                }
                (_, own) => own,
            };
            NullBuffer::union(all.as_ref(), own.as_ref())
        });
        Ok(Arc::new(Int64Array::new(vec![1; inputs.rows].into(), nulls)))
    });
    or_zero(builder.keep("count", Accumulator::Sum, one)?)
}

pub fn or_zero(count: Expr) -> Bound {
    coalesce(vec![count, constant(0_i64)])
}

pub fn sum(value: Expr, builder: &mut dyn AggregateBuilder) -> Bound<Summed> {
    let value = numeric(value)?;
    Ok(match Digits::of(&value.data_type) {
        None => (vec![double_sum(value, builder)?], Box::new(only)),
        Some(_) if value.data_type.is_integer() => {
            let wide = Digits::bounded(38, 0);
            let value =
                convert(value, &DataType::Int64)?.map(wide.data_type(), move |values, _| {
                    Ok(wide.array(values.as_primitive::<Int64Type>().unary(i128::from)))
                });
            let result = |states| {
                Ok(only(states)?.map(DataType::Int64, |sums, failures| {
                    narrow(sums.clone(), &DataType::Int64, failures)
                }))
            };
            (vec![builder.keep("sum", Accumulator::Sum, value)?], Box::new(result))
        }
        Some(Digits { precision, scale }) => {
            let digits = Digits::bounded(precision + 10, scale);
            let result = move |states| {
                Ok(only(states)?.map(digits.data_type(), move |sums, failures| {
                    Ok(digits.array(failures.map(sums.as_primitive::<Decimal256Type>(), |sum| {
                        digits.hold(sum, scale).ok_or_else(|| overflow(&digits.data_type()))
                    })))
                }))
            };
            (vec![decimal_sum(value, scale, builder)?], Box::new(result))
        }
    })
}

pub fn average(value: Expr, builder: &mut dyn AggregateBuilder) -> Bound<Summed> {
    let value = numeric(value)?;
    let count = count(vec![value.clone()], builder)?;
    let DataType::Decimal128(precision, scale) = value.data_type else {
        return Ok((
            vec![double_sum(value, builder)?, count],
            Box::new(|states| Operator::Divide.bind(states)),
        ));
    };
    let (precision, scale) = (i32::from(precision), i32::from(scale));
    let digits = Digits::bounded(precision + 4, scale + 4);
    let result = move |states| {
        Ok(Expr::call(states, digits.data_type(), move |inputs, failures| {
            let (sums, counts) = (inputs.array(0)?, inputs.array(1)?);
            let pairs = sums
                .as_primitive::<Decimal256Type>()
                .iter()
                .zip(counts.as_primitive::<Int64Type>());
            let pairs = pairs.map(|(sum, count)| sum.zip(count.filter(|count| *count > 0)));
            Ok(digits.array(failures.map(pairs, |(sum, count)| {
                digits
                    .quotient(sum, count.into(), scale)
                    .ok_or_else(|| overflow(&digits.data_type()))
            })))
        }))
    };
    Ok((vec![decimal_sum(value, scale, builder)?, count], Box::new(result)))
}

fn double_sum(value: Expr, builder: &mut dyn AggregateBuilder) -> Bound {
    // Spark's sums start from 0.0, so none is -0.0.
    canonical(builder.keep("sum", Accumulator::Sum, convert(value, &DataType::Float64)?)?)
}

fn decimal_sum(value: Expr, scale: i32, builder: &mut dyn AggregateBuilder) -> Bound {
    let wide = DataType::Decimal256(76, scale as i8);
    let value = value.map(wide.clone(), move |values, _| {
        let values = values.as_primitive::<Decimal128Type>();
        Ok(Arc::new(
            values.unary::<_, Decimal256Type>(i256::from_i128).with_data_type(wide.clone()),
        ))
    });
    builder.keep("sum", Accumulator::Sum, value)
}
