//! Dates and times from and to text, numbers and time zones.

use arrow::datatypes::DataType;
use wasmhost_core::types::{self, TIMESTAMP_NTZ};

use super::conversions::or_null;
use super::dates::now;
use crate::builtins::{Builtin, builtins};
use crate::calendar::{self, MICROS_PER_SECOND};
use crate::cast::convert;
use crate::expr::Expr;
use crate::per_row::{Compiled, Date, Defaults, Fallible, Timestamp, constant, per_row};
use crate::time_arithmetic::within;
use crate::time_pattern::TimePattern;
use crate::zone::Zone;
use crate::{Bound, Unfit, coercion, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// The date that text stands for, by a [pattern](sql.md#date-patterns) or as a cast reads it.
    "to_date(text[, pattern])" => Scalar(|args| parse(args, &DataType::Date32));
    /// The same, but NULL for text that does not fit.
    "try_to_date(text[, pattern])" => Scalar(|args| or_null(args, |args| parse(args, &DataType::Date32)));
    /// The time that text stands for.
    "to_timestamp(text[, pattern])" => Scalar(|args| parse(args, &types::timestamp()));
    /// The same, but NULL for text that does not fit.
    "try_to_timestamp(text[, pattern])" => Scalar(|args| or_null(args, |args| parse(args, &types::timestamp())));
    /// The TIMESTAMP_NTZ that text stands for. A zone in the text is passed over.
    "to_timestamp_ntz(text[, pattern])" => Scalar(|args| parse(args, &TIMESTAMP_NTZ));
    /// As text, by a pattern.
    "date_format(time, pattern)" => Scalar(date_format);
    /// Seconds since 1970: of now, of a time, or of text such as `2024-02-29 13:45:30`.
    "unix_timestamp([time[, pattern]])" or "to_unix_timestamp" => Scalar(|args| {
        let args = if args.is_empty() { vec![now()] } else { args };
        let time = parse(args.or(1, PLAIN), &types::timestamp())?;
        per_row(vec![time], |Timestamp(time)| time / MICROS_PER_SECOND)
    });
    /// Seconds since 1970 as text.
    "from_unixtime(seconds[, pattern])" => Scalar(|args| per_row(args.or(1, PLAIN), |seconds: i64, pattern: &Writing| {
        within(seconds.checked_mul(MICROS_PER_SECOND)).map(|time| pattern.write(time))
    }));
    /// Days since 1970.
    "unix_date(date)" => Scalar(|args| per_row(args, |Date(day)| day));
    /// Seconds since 1970.
    "unix_seconds(time)" => Scalar(|args| count(args, MICROS_PER_SECOND));
    /// Milliseconds since 1970.
    "unix_millis(time)" => Scalar(|args| count(args, 1000));
    /// Microseconds since 1970.
    "unix_micros(time)" => Scalar(|args| count(args, 1));
    /// So many days after the first of 1970.
    "date_from_unix_date(days)" => Scalar(|args| per_row(args, Date));
    /// So many seconds after it.
    "timestamp_seconds(seconds)" => Scalar(|args| match exactly(args)? {
        [seconds] if seconds.data_type == DataType::Utf8 => Err(Unfit::Types),
        [seconds] => convert(coercion::numeric(seconds)?, &types::timestamp()),
    });
    /// So many milliseconds after it.
    "timestamp_millis(milliseconds)" => Scalar(|args| from_count(args, 1000));
    /// So many microseconds after it.
    "timestamp_micros(microseconds)" => Scalar(|args| from_count(args, 1));
    /// That date.
    "make_date(year, month, day)" => Scalar(|args| per_row(args, |year: i32, month: i32, day: i32| {
        within(Some(make_date(year, month, day)?)).map(Date)
    }));
    /// That time, in UTC or in a zone.
    "make_timestamp(year, month, day, hour, minute, second[, zone])" => Scalar(|args| per_row(args.or(6, "UTC"), make_timestamp));
    /// That time, as a TIMESTAMP_NTZ.
    "make_timestamp_ntz(year, month, day, hour, minute, second)" => Scalar(|args| {
        convert(per_row(Vec::from(exactly::<6>(args)?).or(6, "UTC"), make_timestamp)?, &TIMESTAMP_NTZ)
    });
    /// What the clocks of the zone `to` show when those of `from`, or UTC, show this. It gives a
    /// TIMESTAMP_NTZ.
    "convert_timezone([from, ]to, time)" => Scalar(convert_timezone);
    /// What the clocks of a zone, such as `Europe/Oslo` or `+02:00`, show at this time.
    "from_utc_timestamp(time, zone)" => Scalar(|args| per_row(args, |Timestamp(time), zone: &Zone| {
        within(zone.to_local(time)).map(Timestamp)
    }));
    /// The time at which the clocks of a zone show this.
    "to_utc_timestamp(time, zone)" => Scalar(|args| per_row(args, |Timestamp(time), zone: &Zone| {
        within(zone.to_utc(time)).map(Timestamp)
    }));
};

const PLAIN: &str = "yyyy-MM-dd HH:mm:ss";

impl Compiled for TimePattern {
    fn compile(pattern: &str) -> Fallible<Self> {
        Self::for_reading(pattern)
    }
}

/// A pattern that need not be fit to read with.
struct Writing(TimePattern);

impl Compiled for Writing {
    fn compile(pattern: &str) -> Fallible<Self> {
        TimePattern::for_writing(pattern).map(Self)
    }
}

impl Writing {
    fn write(&self, time: i64) -> String {
        let mut out = Vec::with_capacity(32);
        self.0.write(time, &mut out);
        String::from_utf8(out).unwrap_or_default()
    }
}

pub(super) fn date_format(arguments: Vec<Expr>) -> Bound {
    per_row(arguments, |Timestamp(time), pattern: &Writing| pattern.write(time))
}

impl Compiled for Zone {
    fn compile(name: &str) -> Fallible<Self> {
        Self::named(name).ok_or_else(|| format!("there is no time zone '{name:.80}'"))
    }
}

/// What is a date or a time already needs no pattern.
fn parse(arguments: Vec<Expr>, to: &DataType) -> Bound {
    match arguments.as_slice() {
        [value] => convert(value.clone(), to),
        [value, _] if types::is_time(&value.data_type) => convert(value.clone(), to),
        _ => {
            let read =
                if *to == TIMESTAMP_NTZ { TimePattern::read_clock } else { TimePattern::read };
            let read = move |text: &str, pattern: &TimePattern| read(pattern, text).map(Timestamp);
            convert(per_row(arguments, read)?, to)
        }
    }
}

fn convert_timezone(mut arguments: Vec<Expr>) -> Bound {
    if arguments.len() == 2 {
        arguments.insert(0, constant("UTC"));
    }
    let [from, to, time] = exactly(arguments)?;
    let arguments = vec![from, to, coercion::coerce(time, &TIMESTAMP_NTZ)?];
    let shown = per_row(arguments, |from: &Zone, to: &Zone, Timestamp(time)| {
        within(from.to_utc(time).and_then(|instant| to.to_local(instant))).map(Timestamp)
    });
    convert(shown?, &TIMESTAMP_NTZ)
}

fn count(arguments: Vec<Expr>, micros: i64) -> Bound {
    per_row(arguments, move |Timestamp(time)| time.div_euclid(micros))
}

fn from_count(arguments: Vec<Expr>, micros: i64) -> Bound {
    let [count] = exactly(arguments)?;
    let time = move |count: i64| within(count.checked_mul(micros)).map(Timestamp);
    per_row(vec![coercion::integer(count, &DataType::Int64)?], time)
}

fn make_date(year: i32, month: i32, day: i32) -> Fallible<i64> {
    let days = calendar::days(year.into(), month.into(), day.into());
    days.ok_or_else(|| format!("there is no date {year}-{month}-{day}"))
}

fn make_timestamp(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: f64,
    zone: &Zone,
) -> Fallible<Timestamp> {
    if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0.0..=60.0).contains(&second) {
        return Err(format!("there is no time {hour}:{minute}:{second}"));
    }
    let clock = [hour.into(), minute.into(), 0, (second * 1e6).round() as i64];
    let local = calendar::timestamp(make_date(year, month, day)?, clock);
    within(local.and_then(|local| zone.to_utc(local))).map(Timestamp)
}
