//! Arithmetic on dates, timestamps and intervals.

use arrow::datatypes::DataType;
use wasmhost_core::types;

use crate::arithmetic::Operator::{self, Add, Divide, Multiply, Subtract};
use crate::calendar_interval::{CALENDAR, CalendarInterval};
use crate::cast::convert;
use crate::coercion::{self, integer};
use crate::expr::Expr;
use crate::interval::{DAY, YEAR_TO_MONTH};
use crate::per_row::{Date, Fallible, Micros, Months, Timestamp, per_row};
use crate::{Bound, Unfit, because, calendar};

/// A result, unless it is out of range.
pub(super) fn within<T: TryFrom<i64>>(result: Option<i64>) -> Fallible<T> {
    let result = result.and_then(|result| result.try_into().ok());
    result.ok_or_else(out_of_range)
}

pub(super) fn out_of_range() -> String {
    "arithmetic overflow: the date, time or interval is out of range".into()
}

/// The type of a time that is computed from a value of the type `from`.
pub(super) fn time_like(from: &DataType) -> DataType {
    if *from == types::TIMESTAMP_NTZ { types::TIMESTAMP_NTZ } else { types::timestamp() }
}

/// `a operator b`, where one of them is a date, a time or an interval.
pub(super) fn arithmetic(operator: Operator, a: Expr, b: Expr) -> Bound {
    use DataType::{Date32, Duration, Interval, Null, Timestamp as Time, Utf8};
    let sign: i64 = if operator == Subtract { -1 } else { 1 };
    let plus = move |a: i64, b: i64| a.checked_add(b.checked_mul(sign)?);
    let (of_a, of_b) = (a.data_type.clone(), b.data_type.clone());
    match (operator, &of_a, &of_b) {
        (Add, _, Date32 | Time(..)) if !types::is_time(&of_a) => arithmetic(operator, b, a),
        (Multiply, _, Duration(_) | Interval(_)) if !of_a.is_temporal() => {
            arithmetic(operator, b, a)
        }
        (Add | Subtract, _, Null) => Ok(Expr::null(&of_a)),
        (Add | Subtract, Date32, &CALENDAR) => {
            per_row(vec![a, b], move |Date(day), by: CalendarInterval| match by.has_time() {
                true => Err("hours, minutes or seconds cannot be added to a DATE".into()),
                false => within(by.add_to_date(sign, day)).map(Date),
            })
        }
        (Add | Subtract, Time(..) | Utf8, &CALENDAR) => {
            let sum = move |Timestamp(time), by: CalendarInterval| {
                within(by.add_to_time(sign, time)).map(Timestamp)
            };
            convert(per_row(vec![a, b], sum)?, &of_a)
        }
        (Add | Subtract, &CALENDAR, &CALENDAR) => {
            per_row(vec![a, b], move |a: CalendarInterval, b: CalendarInterval| {
                a.plus(sign, b).ok_or_else(out_of_range)
            })
        }
        (_, &CALENDAR, _) | (_, _, &CALENDAR) => Err(because(
            "an interval of `make_interval` can only be added to or subtracted from a date, a \
             time or another such interval",
        )),
        (Add | Subtract, Date32, Interval(_)) => {
            per_row(vec![a, b], move |Date(day), Months(by)| {
                within(calendar::add_months(day.into(), sign * i64::from(by))).map(Date)
            })
        }
        (Add | Subtract, Time(..), Interval(_)) => {
            let sum = per_row(vec![a, b], move |Timestamp(time), Months(by)| {
                within(calendar::add_months_to_time(time, sign * i64::from(by))).map(Timestamp)
            });
            convert(sum?, &of_a)
        }
        (Add | Subtract, Date32 | Time(..) | Utf8, Duration(_)) => {
            let sum = move |Timestamp(time), Micros(by)| within(plus(time, by)).map(Timestamp);
            let sum = per_row(vec![a, b], sum)?;
            if of_a == Date32 && of_b != DAY { Ok(sum) } else { convert(sum, &of_a) }
        }
        (Add | Subtract, Date32, _) if of_b.is_integer() => {
            let sum = move |Date(day), by: i64| within(plus(day.into(), by)).map(Date);
            per_row(vec![a, integer(b, &DataType::Int32)?], sum)
        }
        (Subtract, Date32 | Time(..) | Utf8, Date32 | Time(..) | Utf8) => {
            let common = coercion::wider(&of_a, &of_b).ok_or(Unfit::Types)?;
            let pair = vec![convert(a, &common)?, convert(b, &common)?];
            let span =
                per_row(pair, move |Timestamp(a), Timestamp(b)| within(plus(a, b)).map(Micros))?;
            if common == Date32 { convert(span, &DAY) } else { Ok(span) }
        }
        (Add | Subtract, Duration(_), Duration(_)) => {
            let sum =
                per_row(vec![a, b], move |Micros(a), Micros(b)| within(plus(a, b)).map(Micros))?;
            convert(sum, &coercion::wider(&of_a, &of_b).ok_or(Unfit::Types)?)
        }
        (Add | Subtract, Interval(_), Interval(_)) => {
            per_row(vec![a, b], move |Months(a), Months(b)| {
                within(plus(a.into(), b.into())).map(Months)
            })
        }
        (Multiply | Divide, Duration(_), _) => {
            per_row(vec![a, b], move |Micros(a), by: f64| scale(operator, a, by).map(Micros))
        }
        (Multiply | Divide, Interval(_), _) => {
            per_row(vec![a, b], move |Months(a), by: f64| scale(operator, a.into(), by).map(Months))
        }
        _ => Err(Unfit::Types),
    }
}

fn scale<T: TryFrom<i64>>(operator: Operator, length: i64, by: f64) -> Fallible<T> {
    let exact = match operator {
        Divide if by == 0.0 => return Err("division by zero".into()),
        Divide => length as f64 / by,
        _ => length as f64 * by,
    };
    within((exact.abs() < i64::MAX as f64).then_some(exact.round() as i64))
}

pub(super) fn negate(interval: Expr, only_negatives: bool) -> Bound {
    let flip =
        move |length: i64| if only_negatives { length.checked_abs() } else { length.checked_neg() };
    match interval.data_type.clone() {
        CALENDAR if only_negatives => Err(Unfit::Types),
        CALENDAR => per_row(vec![interval], |it: CalendarInterval| {
            CalendarInterval::default().plus(-1, it).ok_or_else(out_of_range)
        }),
        YEAR_TO_MONTH => {
            per_row(vec![interval], move |Months(n)| within(flip(n.into())).map(Months))
        }
        of => convert(per_row(vec![interval], move |Micros(n)| within(flip(n)).map(Micros))?, &of),
    }
}
