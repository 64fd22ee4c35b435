//! Intervals, and arithmetic on dates and times.
//!
//! Spark's interval types have a first and a last field, which decide how they print and cast. We
//! know those of the two that subtraction gives. Any other interval serves only to compute with.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DurationMicrosecondArray, DurationMillisecondArray,
    DurationSecondArray, IntervalYearMonthArray,
};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{
    DataType, DurationMicrosecondType, IntervalUnit, IntervalYearMonthType, TimeUnit, i256,
};
use wasmhost_core::{Result, types};

use crate::arithmetic::Operator::{self, Add, Divide, Multiply, Subtract};
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::cast::convert;
use crate::coercion::{self, integer};
use crate::expr::Expr;
use crate::per_row::{Date, Fallible, Micros, Months, Timestamp, per_row};
use crate::print::{Printer, each};
use crate::{Bound, Unfit, decimal};

pub(super) const YEAR_TO_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub(super) const DAY: DataType = DataType::Duration(TimeUnit::Second);
pub(super) const DAY_TO_SECOND: DataType = DataType::Duration(TimeUnit::Microsecond);

/// A unit of time, by its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Months(i64),
    Micros(i64),
}

impl Unit {
    /// Reads `hour` or `HOURS`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        Some(match name.strip_suffix('s').unwrap_or(&name) {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Micros(7 * MICROS_PER_DAY),
            "day" => Self::Micros(MICROS_PER_DAY),
            "hour" => Self::Micros(3600 * MICROS_PER_SECOND),
            "minute" => Self::Micros(60 * MICROS_PER_SECOND),
            "second" => Self::Micros(MICROS_PER_SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => return None,
        })
    }
}

/// The value of what follows `INTERVAL`: `1 day 2 hours`, or `1 02:30 DAY TO MINUTE`.
pub fn literal(text: &str) -> Option<ArrayRef> {
    let (mut months, mut micros, mut whole_days) = (None::<i64>, None::<i64>, true);
    for (amount, unit) in amounts(text)? {
        let (value, scale) = decimal::parse(&amount)?;
        let (total, size) = match unit {
            _ if scale > 0 && unit != Unit::Micros(MICROS_PER_SECOND) => return None,
            Unit::Months(size) => (&mut months, size),
            Unit::Micros(size) => (&mut micros, size),
        };
        let more = decimal::shift(value.checked_mul(i256::from(size))?, -scale)?.to_i128()?;
        *total = Some(total.unwrap_or(0).checked_add(more.try_into().ok()?)?);
        whole_days &= size % MICROS_PER_DAY == 0;
    }
    Some(match (months, micros) {
        (Some(months), None) => {
            Arc::new(IntervalYearMonthArray::from(vec![i32::try_from(months).ok()?]))
        }
        (None, Some(micros)) if whole_days => {
            Arc::new(DurationSecondArray::from(vec![micros / MICROS_PER_SECOND]))
        }
        (None, Some(micros)) if micros % 1000 == 0 => {
            Arc::new(DurationMillisecondArray::from(vec![micros / 1000]))
        }
        (None, Some(micros)) => Arc::new(DurationMicrosecondArray::from(vec![micros])),
        _ => return None,
    })
}

fn amounts(text: &str) -> Option<Vec<(String, Unit)>> {
    let words: Vec<&str> = text.split_whitespace().collect();
    if let [value @ .., first, to, last] = words.as_slice()
        && to.eq_ignore_ascii_case("to")
    {
        let fields = ["year", "month", "day", "hour", "minute", "second"].map(Unit::named);
        let place = |name| fields.iter().position(|field| *field == Unit::named(name));
        let (units, value) = (fields.get(place(first)?..=place(last)?)?, value.join(" "));
        let (sign, value) = value.strip_prefix('-').map_or(("", &*value), |rest| ("-", rest));
        let parts: Vec<_> =
            value.split([' ', ':', '-']).map(|part| format!("{sign}{part}")).collect();
        let is_whole = parts.len() == units.len();
        return is_whole.then(|| parts.into_iter().zip(units.iter().flatten().copied()).collect());
    }
    let (pairs, []) = words.as_chunks::<2>() else { return None };
    pairs.iter().map(|[amount, unit]| Some((amount.to_string(), Unit::named(unit)?))).collect()
}

/// For an interval whose fields are known, how many of Arrow's units make its last one.
pub fn last_field(of: &DataType) -> Option<i64> {
    match *of {
        DAY => Some(86_400),
        DAY_TO_SECOND => Some(MICROS_PER_SECOND),
        _ => None,
    }
}

pub(super) fn printer(array: &dyn Array) -> Result<Printer<'_>> {
    if *array.data_type() == YEAR_TO_MONTH {
        let print = |months, out: &mut Vec<u8>| _ = write!(out, "INTERVAL '{months}' MONTH");
        return Ok(each::<IntervalYearMonthType>(array, print));
    }
    let (values, only_days) = (arrow_cast(array, &DAY_TO_SECOND)?, *array.data_type() == DAY);
    Ok(Box::new(move |row, out| {
        let micros = values.as_primitive::<DurationMicrosecondType>().value(row);
        let (sign, days) = (if micros < 0 { "-" } else { "" }, (micros / MICROS_PER_DAY).abs());
        let [hour, minute, second, fraction] = calendar::time((micros % MICROS_PER_DAY).abs());
        let fraction = format!(".{fraction:06}");
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        let _ = match only_days {
            true => write!(out, "INTERVAL '{sign}{days}' DAY"),
            false => write!(
                out,
                "INTERVAL '{sign}{days} {hour:02}:{minute:02}:{second:02}{fraction}' DAY TO SECOND"
            ),
        };
    }))
}

/// A result, unless it is out of range.
pub(super) fn within<T: TryFrom<i64>>(result: Option<i64>) -> Fallible<T> {
    let result = result.and_then(|result| result.try_into().ok());
    result.ok_or_else(|| "arithmetic overflow: the date, time or interval is out of range".into())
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
        (Add | Subtract, Date32, Interval(_)) => {
            per_row(vec![a, b], move |Date(day), Months(by)| {
                within(calendar::add_months(day.into(), sign * i64::from(by))).map(Date)
            })
        }
        (Add | Subtract, Time(..), Interval(_)) => {
            per_row(vec![a, b], move |Timestamp(time), Months(by)| {
                within(calendar::add_months_to_time(time, sign * i64::from(by))).map(Timestamp)
            })
        }
        (Add | Subtract, Date32 | Time(..) | Utf8, Duration(_)) => {
            let sum = move |Timestamp(time), Micros(by)| within(plus(time, by)).map(Timestamp);
            let sum = per_row(vec![a, b], sum)?;
            if of_a == Utf8 || of_b == DAY { convert(sum, &of_a) } else { Ok(sum) }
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
        YEAR_TO_MONTH => {
            per_row(vec![interval], move |Months(n)| within(flip(n.into())).map(Months))
        }
        of => convert(per_row(vec![interval], move |Micros(n)| within(flip(n)).map(Micros))?, &of),
    }
}
