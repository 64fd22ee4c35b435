//! Functions that take dates and times apart, and compute with them.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Int32Type,
    TimestampMicrosecondType,
};
use wasmhost_core::types;

use super::at_least;
use super::conversions::or_null;
use crate::arithmetic::Operator;
use crate::builtins::{Builtin, builtins};
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND, MONTHS, WEEKDAYS};
use crate::calendar_interval::CalendarInterval;
use crate::cast::convert;
use crate::coercion::{coerce, integer};
use crate::expr::{Expr, Node};
use crate::interval::{DAY_TO_SECOND, Unit};
use crate::literal::constant_text;
use crate::per_row::{
    Compiled, Date, Defaults, Fallible, Micros, Months, Timestamp, constant, per_row,
};
use crate::time_arithmetic::{out_of_range, time_like, within};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// When the batch began.
    "current_timestamp()" or "now" => Scalar(|args| exactly(args).map(|[]| now()));
    /// The same, as a TIMESTAMP_NTZ.
    "localtimestamp()" => Scalar(|args| exactly(args).and_then(|[]| convert(now(), &types::TIMESTAMP_NTZ)));
    /// The day on which the batch began.
    "current_date()" => Scalar(|args| exactly(args).and_then(|[]| convert(now(), &DataType::Date32)));
    /// `UTC`.
    "current_timezone()" => Scalar(|args| exactly(args).map(|[]| constant("UTC")));
    /// Its year.
    "year(date)" => Scalar(|args| part("year", args));
    /// Its quarter, from 1.
    "quarter(date)" => Scalar(|args| part("quarter", args));
    /// Its month, from 1.
    "month(date)" => Scalar(|args| part("month", args));
    /// Its ISO week, from 1.
    "weekofyear(date)" => Scalar(|args| part("week", args));
    /// Its day of the month.
    "day(date)" or "dayofmonth" => Scalar(|args| part("day", args));
    /// Its day of the year, from 1.
    "dayofyear(date)" => Scalar(|args| part("doy", args));
    /// Its day of the week, from 1 for Sunday.
    "dayofweek(date)" => Scalar(|args| part("dow", args));
    /// Its day of the week, from 0 for Monday.
    "weekday(date)" => Scalar(|args| of_day(args, calendar::weekday));
    /// Its hour.
    "hour(time)" => Scalar(of_clock::<0>);
    /// Its minute.
    "minute(time)" => Scalar(of_clock::<1>);
    /// Its whole second.
    "second(time)" => Scalar(of_clock::<2>);
    /// Its month, in three letters.
    "monthname(date)" => Scalar(|args| per_row(args, |Date(day)| &MONTHS[calendar::date(day.into())[1] as usize - 1][..3]));
    /// Its day of the week, in three letters.
    "dayname(date)" => Scalar(|args| per_row(args, |Date(day)| &WEEKDAYS[calendar::weekday(day.into()) as usize][..3]));
    /// Its `year`, `yearofweek`, `quarter`, `month`, `week`, `day`, `doy`, `dow`, `dow_iso`,
    /// `hour`, `minute` or `second`. `extract(field FROM time)` works too.
    "date_part(field, time)" or "datepart" => Scalar(|args| {
        let [field, time] = exactly(args)?;
        part(&constant_text(&field).ok_or_else(|| because("the field must be a constant"))?.to_lowercase(), vec![time])
    });
    /// So many days later.
    "date_add(date, days)" or "dateadd" => Scalar(|args| add_days(args, Operator::Add));
    /// So many days earlier.
    "date_sub(date, days)" => Scalar(|args| add_days(args, Operator::Subtract));
    /// So many months later, or the last day of that month.
    "add_months(date, months)" => Scalar(|args| per_row(args, |Date(day), months: i32| {
        within(calendar::add_months(day.into(), months.into())).map(Date)
    }));
    /// So many units later: from `MICROSECOND` to `YEAR`, without quotes.
    "timestampadd(unit, n, time)" => Scalar(|args| {
        let of = time_like(&args.last().ok_or(Unfit::Types)?.data_type);
        convert(per_row(args, |unit: &Unit, n: i64, Timestamp(time)| within(unit.add(n, time)).map(Timestamp))?, &of)
    });
    /// The days from `start` to `end`.
    "datediff(end, start)" or "date_diff" => Scalar(|args| per_row(args, |Date(end), Date(start)| end.wrapping_sub(start)));
    /// The whole units from `start` to `end`.
    "timestampdiff(unit, start, end)" => Scalar(|args| per_row(args, units_between));
    /// The months from `start` to `end`, counting 31 days to a part of one. To 8 places by default.
    "months_between(end, start[, rounded])" => Scalar(|args| per_row(args.or(2, true), months_between));
    /// The last day of its month.
    "last_day(date)" => Scalar(|args| per_row(args, |Date(day)| within(last_day(day.into())).map(Date)));
    /// The next date that is this day of the week.
    "next_day(date, weekday)" => Scalar(|args| per_row(args, next_day));
    /// The first day of its `year`, `quarter`, `month` or `week`.
    "trunc(date, unit)" => Scalar(|args| per_row(args, |Date(day), unit: &Truncation| {
        let unit = unit.0.filter(|unit| !matches!(*unit, Unit::Micros(..=MICROS_PER_DAY)))?;
        Some(within(first_day(day.into(), unit)).map(Date))
    }));
    /// The start of its unit: from `microsecond` to `year`.
    "date_trunc(unit, time)" => Scalar(|args| per_row(args, |unit: &Truncation, Timestamp(time)| {
        let start = match unit.0? {
            Unit::Micros(size @ ..=MICROS_PER_DAY) => time.checked_sub(time.rem_euclid(size)),
            unit => first_day(time.div_euclid(MICROS_PER_DAY), unit).and_then(|day| calendar::timestamp(day, [0; 4])),
        };
        Some(within(start).map(Timestamp))
    }));
    /// An interval that may mix months with days. It can be added to a date or a time, and cast to
    /// STRING, but not compared or scaled.
    "make_interval([years[, months[, weeks[, days[, hours[, minutes[, seconds]]]]]]])" => Scalar(make_interval);
    /// The same, but NULL if it overflows.
    "try_make_interval(years[, months[, …]])" => Scalar(|args| or_null(at_least(1, args)?, make_interval));
    /// An interval of so many days, hours, minutes and seconds.
    "make_dt_interval([days[, hours[, minutes[, seconds]]]])" => Scalar(|args| {
        per_row(args.or(0, 0).or(1, 0).or(2, 0).or(3, 0), |days: i32, hours: i32, minutes: i32, seconds: f64| {
            let minutes = (i128::from(days) * 24 + i128::from(hours)) * 60 + i128::from(minutes);
            within((minutes * 60_000_000 + i128::from((seconds * 1e6).round() as i64)).try_into().ok()).map(Micros)
        })
    });
    /// An interval of so many years and months.
    "make_ym_interval([years[, months]])" => Scalar(|args| per_row(args.or(0, 0).or(1, 0), |years: i32, months: i32| {
        within(Some(i64::from(years) * 12 + i64::from(months))).map(Months)
    }));
};

pub(super) fn now() -> Expr {
    Expr::leaf(Node::Now, types::timestamp())
}

fn part(field: &str, arguments: Vec<Expr>) -> Bound {
    use calendar::{date, day_of_year, thursday, weekday};
    match field {
        "year" | "y" | "years" | "yr" | "yrs" => of_day(arguments, |day| date(day)[0]),
        "yearofweek" => of_day(arguments, |day| date(thursday(day))[0]),
        "quarter" | "qtr" => of_day(arguments, |day| (date(day)[1] + 2) / 3),
        "month" | "mon" | "mons" | "months" => of_day(arguments, |day| date(day)[1]),
        "week" | "w" | "weeks" => of_day(arguments, |day| (day_of_year(thursday(day)) + 6) / 7),
        "day" | "d" | "days" => of_day(arguments, |day| date(day)[2]),
        "doy" => of_day(arguments, day_of_year),
        "dayofweek" | "dow" => of_day(arguments, |day| weekday(day + 1) + 1),
        "dayofweek_iso" | "dow_iso" => of_day(arguments, |day| weekday(day) + 1),
        "hour" | "h" | "hours" | "hr" | "hrs" => of_clock::<0>(arguments),
        "minute" | "m" | "min" | "mins" | "minutes" => of_clock::<1>(arguments),
        "second" | "s" | "sec" | "seconds" | "secs" => {
            let seconds = |Timestamp(time)| time.rem_euclid(60 * MICROS_PER_SECOND) as f64 / 1e6;
            convert(per_row(arguments, seconds)?, &DataType::Decimal128(8, 6))
        }
        _ => Err(because(format!("a date or time has no field `{field}`"))),
    }
}

fn of_day(arguments: Vec<Expr>, part: impl Fn(i64) -> i64 + Send + Sync + 'static) -> Bound {
    let [date] = exactly(arguments)?;
    Ok(coerce(date, &DataType::Date32)?.map(DataType::Int32, move |days, _| {
        let days = days.as_primitive::<Date32Type>();
        Ok(Arc::new(days.unary::<_, Int32Type>(|day| part(day.into()) as i32)))
    }))
}

fn of_clock<const PLACE: usize>(arguments: Vec<Expr>) -> Bound {
    let [time] = exactly(arguments)?;
    Ok(coerce(time, &types::timestamp())?.map(DataType::Int32, |times, _| {
        let times = times.as_primitive::<TimestampMicrosecondType>();
        Ok(Arc::new(times.unary::<_, Int32Type>(|time| calendar::time(time)[PLACE] as i32)))
    }))
}

fn add_days(arguments: Vec<Expr>, operator: Operator) -> Bound {
    let [date, days] = exactly(arguments)?;
    operator.bind(vec![coerce(date, &DataType::Date32)?, integer(days, &DataType::Int32)?])
}

fn make_interval(arguments: Vec<Expr>) -> Bound {
    let mut arguments = (0..7).fold(arguments, |arguments, place| arguments.or(place, 0));
    let seconds = coerce(arguments.pop().ok_or(Unfit::Types)?, &DataType::Decimal128(18, 6))?;
    arguments.push(seconds.map(DAY_TO_SECOND, |seconds, _| {
        let exact = seconds.as_primitive::<Decimal128Type>();
        Ok(Arc::new(exact.unary::<_, DurationMicrosecondType>(|micros| micros as i64)))
    }));
    per_row(
        arguments,
        |years: i32,
         months: i32,
         weeks: i32,
         days: i32,
         hours: i32,
         minutes: i32,
         Micros(micros)| {
            let total =
                |large: i32, size: i64, small: i32| i64::from(large) * size + i64::from(small);
            let micros = i128::from(total(hours, 60, minutes)) * 60_000_000 + i128::from(micros);
            CalendarInterval::new(total(years, 12, months), total(weeks, 7, days), micros)
                .ok_or_else(out_of_range)
        },
    )
}

impl Compiled for Unit {
    fn compile(name: &str) -> Fallible<Self> {
        Self::named(name).ok_or_else(|| format!("there is no unit of time `{name:.80}`"))
    }
}

impl Unit {
    /// The timestamp that is `count` of these after `time`.
    pub(super) fn add(self, count: i64, time: i64) -> Option<i64> {
        match self {
            Self::Months(size) => calendar::add_months_to_time(time, count.checked_mul(size)?),
            Self::Micros(size) => time.checked_add(count.checked_mul(size)?),
        }
    }
}

/// The unit to cut a time down to. One that Spark does not know gives NULL.
struct Truncation(Option<Unit>);

impl Compiled for Truncation {
    fn compile(name: &str) -> Fallible<Self> {
        Ok(Self(match name.to_lowercase().as_str() {
            "yyyy" | "yy" => Unit::named("year"),
            "mm" | "mon" => Unit::named("month"),
            "dd" => Unit::named("day"),
            plural if plural.ends_with('s') => None,
            name => Unit::named(name),
        }))
    }
}

/// Of a week, or of some months.
fn first_day(day: i64, unit: Unit) -> Option<i64> {
    let Unit::Months(size) = unit else { return Some(day - calendar::weekday(day)) };
    let [year, month, of_month] = calendar::date(day);
    match size {
        1 => Some(day - of_month + 1),
        _ => calendar::days(year, (month - 1) / size * size + 1, 1),
    }
}

fn last_day(day: i64) -> Option<i64> {
    let [year, month, of_month] = calendar::date(day);
    Some(day - of_month + calendar::month_length(year, month)?)
}

fn next_day(Date(day): Date, name: &str) -> Fallible<Date> {
    let is_it =
        |full: &&str| [&full[..2], &full[..3], full].iter().any(|it| it.eq_ignore_ascii_case(name));
    let wanted = WEEKDAYS
        .iter()
        .position(is_it)
        .ok_or_else(|| format!("'{name:.80}' is not a day of the week"))?;
    let next = i64::from(day) + 1;
    within(Some(next + (wanted as i64 - calendar::weekday(next)).rem_euclid(7))).map(Date)
}

/// A time as its month since the year 0, and the microseconds since that began.
fn by_month(time: i64) -> (i64, i64) {
    let [year, month, day] = calendar::date(time.div_euclid(MICROS_PER_DAY));
    (year * 12 + month, (day - 1) * MICROS_PER_DAY + time.rem_euclid(MICROS_PER_DAY))
}

fn units_between(
    unit: &Unit,
    Timestamp(start): Timestamp,
    Timestamp(end): Timestamp,
) -> Fallible<i64> {
    match *unit {
        Unit::Micros(size) => within(end.checked_sub(start).map(|micros| micros / size)),
        Unit::Months(size) => {
            let ((first, into_first), (last, into_last)) =
                (by_month(start.min(end)), by_month(start.max(end)));
            let whole = (last - first - i64::from(into_last < into_first)) / size;
            Ok(if start > end { -whole } else { whole })
        }
    }
}

fn months_between(Timestamp(end): Timestamp, Timestamp(start): Timestamp, rounded: bool) -> f64 {
    let ((last, into_last), (first, into_first)) = (by_month(end), by_month(start));
    let ends_month = |time: &i64| {
        last_day(time.div_euclid(MICROS_PER_DAY)) == Some(time.div_euclid(MICROS_PER_DAY))
    };
    if into_last / MICROS_PER_DAY == into_first / MICROS_PER_DAY
        || [start, end].iter().all(ends_month)
    {
        return (last - first) as f64;
    }
    let seconds = into_last / MICROS_PER_SECOND - into_first / MICROS_PER_SECOND;
    let months = (last - first) as f64 + seconds as f64 / (31.0 * 86_400.0);
    if rounded { (months * 1e8 + 0.5).floor() / 1e8 } else { months }
}
