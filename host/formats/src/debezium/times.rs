//! Debezium's dates and timestamps, as the JSON strings that a reader of ordinary JSON takes.

use std::ops::Range;

use arrow::datatypes::DataType;
use arrow::temporal_conversions::{date32_to_datetime, timestamp_us_to_datetime};

/// What a number counts since 1970.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Days,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

/// The values of `timestampUnit`.
pub const UNITS: [(&str, Unit); 3] = [
    ("milliseconds", Unit::Milliseconds),
    ("microseconds", Unit::Microseconds),
    ("nanoseconds", Unit::Nanoseconds),
];

/// The years 1 to 9999, in seconds since 1970.
const CALENDAR: Range<i64> = -62_135_596_800..253_402_300_800;
/// The years 2000 to 2099, likewise.
const CENTURY: Range<i64> = 946_684_800..4_102_444_800;

/// PostgreSQL's `infinity` or `-infinity`, which becomes that end of the calendar.
struct Infinity {
    /// How Debezium writes it, in each of its modes.
    days: i64,
    counts: [i64; 2],
    texts: [&'static str; 3],
    /// What it becomes.
    date: &'static str,
    timestamp: &'static str,
}

const INFINITIES: [Infinity; 2] = [
    Infinity {
        days: 2_146_033_979,
        counts: [9_223_372_036_825_200_000, i64::MAX],
        texts: ["infinity", "+5877611-06-21Z", "+292278994-08-16T23:00:00Z"],
        date: "9999-12-31",
        timestamp: "9999-12-31 23:59:59.999999",
    },
    Infinity {
        days: -2_147_472_691,
        counts: [-9_223_372_036_832_400_000, i64::MIN],
        texts: ["-infinity", "-5877611-06-22Z", "-292275055-05-16T23:00:00Z"],
        date: "0001-01-01",
        timestamp: "0001-01-01 00:00:00",
    },
];

impl Unit {
    /// The time that `count` of these stand for.
    pub fn read(self, count: i64) -> Result<String, String> {
        let instant = |micros| Some(timestamp_us_to_datetime(micros)?.to_string());
        let day = |days| Some(date32_to_datetime(days)?.date().to_string());
        let text = self.infinity(count).map(String::from).or_else(|| match self {
            Self::Days => count.try_into().ok().and_then(day),
            Self::Milliseconds => count.checked_mul(1000).and_then(instant),
            Self::Microseconds => instant(count),
            Self::Nanoseconds => instant(count.div_euclid(1000)),
        });
        let text = text.ok_or_else(|| format!("{} is out of range", self.describe(count)))?;
        Ok(format!("\"{text}\""))
    }

    /// Refuses a `count` that shows this unit, which the user has chosen, to be the wrong one.
    pub fn check(self, count: i64) -> Result<Self, String> {
        let fits = |(_, unit): &(&str, Self)| CENTURY.contains(&unit.seconds(count));
        let likely = UNITS.into_iter().find(fits).filter(|(_, unit)| *unit != self);
        let problem = if self.infinity(count).is_some() {
            return Ok(self);
        } else if !CALENDAR.contains(&self.seconds(count)) {
            "out of range"
        } else if likely.is_some_and(|(_, unit)| unit.per_second() < self.per_second())
            // A time that really is in those weeks, such as a birth, is not given so finely.
            && count % self.per_second() != 0
        {
            "in the first weeks of 1970"
        } else {
            return Ok(self);
        };
        let advice = match likely {
            Some((name, _)) => format!("if it counts {name}, set timestampUnit = '{name}'"),
            None => "check timestampUnit".into(),
        };
        Err(format!("{} is {problem}; {advice}", self.describe(count)))
    }

    fn infinity(self, count: i64) -> Option<&'static str> {
        INFINITIES.iter().find_map(|it| match self {
            Self::Days => (it.days == count).then_some(it.date),
            _ => it.counts.contains(&count).then_some(it.timestamp),
        })
    }

    fn seconds(self, count: i64) -> i64 {
        count.div_euclid(self.per_second())
    }

    /// How many a second has, rounded up.
    fn per_second(self) -> i64 {
        match self {
            Self::Days => 1,
            Self::Milliseconds => 1_000,
            Self::Microseconds => 1_000_000,
            Self::Nanoseconds => 1_000_000_000,
        }
    }

    fn describe(self, count: i64) -> String {
        format!("{count} {self:?} since 1970").to_lowercase()
    }
}

/// A time that has come as `text`, unless that can be read as it is.
pub fn rewritten(text: &str, to: &DataType) -> Option<String> {
    let plain = match INFINITIES.iter().find(|it| it.texts.contains(&text)) {
        Some(infinity) if *to == DataType::Date32 => infinity.date,
        Some(infinity) => infinity.timestamp,
        // With time.precision.mode=isostring even a date has a zone.
        None if !text.contains(':') => text.strip_suffix('Z')?,
        None => return None,
    };
    Some(format!("\"{plain}\""))
}
