//! Functions that round a number, or take one out of a date or a time.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, TimestampMicrosecondType,
};

use crate::expr::Expr;
use crate::spark::cast::convert;
use crate::spark::decimal::{self, Digits};
use crate::spark::types::{self, coerce, numeric};
use crate::spark::{Bound, Unfit, calendar, exactly};

/// Halves go away from zero. A DOUBLE is rounded as it prints, so 1.005 gives 1.01.
pub(super) fn round(mut arguments: Vec<Expr>) -> Bound {
    let places = match arguments.len() {
        2 => arguments.pop().and_then(|places| {
            let places = places.as_constant()?.as_primitive_opt::<Int32Type>()?.iter().next()??;
            (0..=20).contains(&places).then_some(places)
        }),
        _ => Some(0),
    };
    let rule = "`round` needs a constant number of places, from 0 to 20";
    let places = places.ok_or(Unfit::Because(rule.into()))?;
    let [value] = exactly(arguments)?;
    let value = numeric(value)?;
    let result = value.data_type.clone();
    match Digits::of(&result) {
        Some(_) if result.is_integer() => Ok(value),
        Some(digits) => {
            let scale = digits.scale.min(places);
            convert(value, &Digits::bounded(digits.whole() + 1 + scale, scale).data_type())
        }
        None => {
            // A DOUBLE too large for this has no digits after its point.
            let exact = Digits::bounded(38, places);
            let round = move |x: f64| {
                let rounded = decimal::from_double(x).and_then(|(x, scale)| exact.hold(x, scale));
                rounded.map_or(x, |rounded| decimal::to_double(rounded, places))
            };
            let wide =
                convert(value, &DataType::Float64)?.map(DataType::Float64, move |values, _| {
                    Ok(Arc::new(
                        values.as_primitive::<Float64Type>().unary::<_, Float64Type>(round),
                    ))
                });
            convert(wide, &result)
        }
    }
}

/// `floor`, or with `up` `ceil`.
pub(super) fn whole(arguments: Vec<Expr>, up: bool) -> Bound {
    let [value] = exactly(arguments)?;
    let value = numeric(value)?;
    match Digits::of(&value.data_type) {
        Some(_) if value.data_type.is_integer() => convert(value, &DataType::Int64),
        Some(Digits { scale: 0, .. }) => Ok(value),
        Some(digits) => {
            let (result, one) =
                (Digits::bounded(digits.whole() + 1, 0), 10_i128.pow(digits.scale as u32));
            let round = move |x: i128| if up { -(-x).div_euclid(one) } else { x.div_euclid(one) };
            Ok(value.map(result.data_type(), move |values, _| {
                Ok(result.array(values.as_primitive::<Decimal128Type>().unary(round)))
            }))
        }
        None => {
            let whole =
                convert(value, &DataType::Float64)?.map(DataType::Float64, move |values, _| {
                    let round = |x: f64| {
                        if x.is_nan() {
                            0.0
                        } else if up {
                            x.ceil()
                        } else {
                            x.floor()
                        }
                    };
                    Ok(Arc::new(
                        values.as_primitive::<Float64Type>().unary::<_, Float64Type>(round),
                    ))
                });
            convert(whole, &DataType::Int64)
        }
    }
}

/// The year, month or day, by its place in that order.
pub(super) fn date_part(arguments: Vec<Expr>, place: usize) -> Bound {
    let [date] = exactly(arguments)?;
    Ok(coerce(date, &DataType::Date32)?.map(DataType::Int32, move |dates, _| {
        let part = |days: i32| calendar::date(days.into())[place] as i32;
        let parts: Int32Array = dates.as_primitive::<Date32Type>().unary(part);
        Ok(Arc::new(parts))
    }))
}

/// The hour, minute or second, by its place in that order.
pub(super) fn time_part(arguments: Vec<Expr>, place: usize) -> Bound {
    let [time] = exactly(arguments)?;
    Ok(coerce(time, &types::timestamp())?.map(DataType::Int32, move |times, _| {
        let part = |micros: i64| calendar::time(micros)[place] as i32;
        let parts: Int32Array = times.as_primitive::<TimestampMicrosecondType>().unary(part);
        Ok(Arc::new(parts))
    }))
}
