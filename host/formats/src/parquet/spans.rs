//! Intervals, durations and times of day. No column can be declared as one, so they become text:
//! that of Spark's `CAST(… AS STRING)`, for an interval.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use wasmhost_core::{Failures, Result};

/// A field of an interval.
struct Part {
    name: &'static str,
    /// In months, or in nanoseconds.
    size: i128,
    /// What divides it from the one before.
    divider: char,
    digits: usize,
}

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

static YEAR_TO_MONTH: [Part; 2] = [
    Part { name: "YEAR", size: 12, divider: ' ', digits: 1 },
    Part { name: "MONTH", size: 1, divider: '-', digits: 1 },
];

static DAY_TO_SECOND: [Part; 4] = [
    Part { name: "DAY", size: DAY, divider: ' ', digits: 1 },
    Part { name: "HOUR", size: 3600 * SECOND, divider: ' ', digits: 2 },
    Part { name: "MINUTE", size: 60 * SECOND, divider: ':', digits: 2 },
    Part { name: "SECOND", size: SECOND, divider: ':', digits: 2 },
];

#[derive(Clone, Copy)]
pub enum Span {
    TimeOfDay(TimeUnit),
    Counted(Counted),
    /// Parquet's own INTERVAL: months, days and milliseconds. Only Arrow gives them signs.
    Parquet {
        is_signed: bool,
    },
}

/// An interval that is stored as one number.
#[derive(Clone, Copy)]
pub struct Counted {
    parts: &'static [Part],
    /// The size of what is counted.
    tick: i128,
}

impl Span {
    /// One of Arrow's, which Spark takes for an INTERVAL DAY TO SECOND.
    pub fn duration(unit: TimeUnit) -> Self {
        Self::Counted(Counted { parts: &DAY_TO_SECOND, tick: nanoseconds(unit) })
    }

    /// The type that Spark calls `interval hour`, `interval year to month` and so on.
    pub fn of_spark(name: &str) -> Option<Self> {
        let names = name.strip_prefix("interval ")?;
        let (first, last) = names.split_once(" to ").unwrap_or((names, names));
        let among = |all: &'static [Part], tick| {
            let place = |name| all.iter().position(|part| part.name.eq_ignore_ascii_case(name));
            Some(Self::Counted(Counted { parts: all.get(place(first)?..=place(last)?)?, tick }))
        };
        among(&YEAR_TO_MONTH, 1).or(among(&DAY_TO_SECOND, nanoseconds(TimeUnit::Microsecond)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TimeOfDay(_) => "a time of day",
            _ => "an interval or a duration",
        }
    }

    pub fn texts(self, values: &ArrayRef, failures: &mut Failures) -> Result<ArrayRef> {
        let texts: StringArray = match self {
            Self::Parquet { is_signed } => {
                let all = values.as_fixed_size_binary().iter();
                all.map(|bytes| Some(in_words(bytes?, is_signed))).collect()
            }
            Self::TimeOfDay(unit) => {
                let print = |count| time_of_day(i128::from(count) * nanoseconds(unit));
                failures.map(counts(values)?.as_primitive::<Int64Type>(), print)
            }
            Self::Counted(kind) => {
                let counts = counts(values)?;
                counts.as_primitive::<Int64Type>().iter().map(|it| Some(kind.text(it?))).collect()
            }
        };
        Ok(Arc::new(texts))
    }
}

fn counts(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(arrow_cast(values, &DataType::Int64)?)
}

fn nanoseconds(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

impl Counted {
    /// Such as `INTERVAL '1 02:03:04.5' DAY TO SECOND`.
    fn text(self, count: i64) -> String {
        let (amounts, rest) = amounts(i128::from(count).abs() * self.tick, self.parts);
        let sign = if count < 0 { "-" } else { "" };
        let fields = match self.parts {
            [first, .., last] => format!("{} TO {}", first.name, last.name),
            few => few.iter().map(|part| part.name).collect(),
        };
        format!("INTERVAL '{sign}{amounts}{}' {fields}", fraction(rest))
    }
}

/// How many of each of `parts` there are in `length`, and what is left of it.
fn amounts(mut length: i128, parts: &[Part]) -> (String, i128) {
    let mut text = String::new();
    for Part { size, divider, digits, .. } in parts {
        text.extend((!text.is_empty()).then_some(*divider));
        _ = write!(text, "{:0digits$}", length / size);
        length %= size;
    }
    (text, length)
}

/// A point and the digits of so many nanoseconds, if there are any.
fn fraction(nanos: i128) -> String {
    format!(".{nanos:09}").trim_end_matches('0').trim_end_matches('.').into()
}

/// Such as `13:45:30.250`.
fn time_of_day(nanos: i128) -> Result<String, String> {
    if !(0..=DAY).contains(&nanos) {
        return Err("its value is not a time of day".into());
    }
    let (clock, rest) = amounts(nanos, &DAY_TO_SECOND[1..]);
    let mut fraction = format!(".{rest:09}");
    fraction.truncate(fraction.trim_end_matches("000").trim_end_matches('.').len());
    Ok(clock + &fraction)
}

/// Such as `1 years 2 months 3 days 4.5 seconds`, as Spark prints one that mixes months and days.
fn in_words(bytes: &[u8], is_signed: bool) -> String {
    let mut numbers = bytes.as_chunks().0.iter().map(|word| match is_signed {
        true => i128::from(i32::from_le_bytes(*word)),
        false => i128::from(u32::from_le_bytes(*word)),
    });
    let [months, days, millis] = [(); 3].map(|()| numbers.next().unwrap_or(0));
    let whole = [
        (months / 12, "years"),
        (months % 12, "months"),
        (days, "days"),
        (millis / 3_600_000, "hours"),
        (millis / 60_000 % 60, "minutes"),
    ];
    let whole = whole.iter().filter(|(count, _)| *count != 0);
    let mut words = Vec::from_iter(whole.map(|(count, unit)| format!("{count} {unit}")));
    if millis % 60_000 != 0 || words.is_empty() {
        words.push(format!("{} seconds", (millis % 60_000) as f64 / 1000.0));
    }
    words.join(" ")
}
