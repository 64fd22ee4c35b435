//! Intervals: their types, their literals and how they print.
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
    DataType, DurationMicrosecondType, IntervalMonthDayNanoType, IntervalUnit,
    IntervalYearMonthType, TimeUnit, i256,
};
use wasmhost_core::Result;

use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::calendar_interval::{CALENDAR, CalendarInterval};
use crate::decimal;
use crate::print::{Printer, each, put};

pub(super) const YEAR_TO_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub(super) const DAY: DataType = DataType::Duration(TimeUnit::Second);
pub(super) const DAY_TO_SECOND: DataType = DataType::Duration(TimeUnit::Microsecond);

/// A unit of time, by its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// So many months, whose length in days varies.
    Months(i64),
    /// So many microseconds.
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
    if *array.data_type() == CALENDAR {
        let print = |value, out: &mut Vec<u8>| put(out, &CalendarInterval::from(value).text());
        return Ok(each::<IntervalMonthDayNanoType>(array, print));
    }
    let (values, only_days) = (arrow_cast(array, &DAY_TO_SECOND)?, *array.data_type() == DAY);
    Ok(Box::new(move |row, out| {
        let micros = values.as_primitive::<DurationMicrosecondType>().value(row);
        let (sign, days) = (if micros < 0 { "-" } else { "" }, (micros / MICROS_PER_DAY).abs());
        let [hour, minute, second, rest] = calendar::time((micros % MICROS_PER_DAY).abs());
        let fraction = fraction(rest);
        let _ = match only_days {
            true => write!(out, "INTERVAL '{sign}{days}' DAY"),
            false => write!(
                out,
                "INTERVAL '{sign}{days} {hour:02}:{minute:02}:{second:02}{fraction}' DAY TO SECOND"
            ),
        };
    }))
}

/// What follows the whole seconds: `.25` for 250,000 microseconds, and nothing for 0.
pub(super) fn fraction(micros: i64) -> String {
    format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').into()
}
