//! Dates and timestamps, in whatever unit and calendar they were written.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::cast::cast;

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The Julian day number of 1970-01-01, from which all other days here are counted.
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// 1582-10-15, and the first of March of the year 0 in the Julian calendar.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const JULIAN_ERA: i64 = -719_470;
/// Before 1900, the zones that Spark's legacy calendar went by are not those of today's database.
const FIRST_DAY_OF_1900: i64 = -25_567;

const NAMES_OF_UTC: [&str; 6] = ["UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"];

#[derive(Clone)]
pub enum Calendar {
    Gregorian,
    /// Spark's legacy one, which is Julian until October 1582. With the writer's time zone, unless
    /// that is UTC or unknown.
    Hybrid(Option<Arc<str>>),
}

/// How a timestamp is counted.
#[derive(Clone, Copy)]
pub enum Ticks {
    Of(TimeUnit),
    /// Twelve bytes: the nanoseconds of the day, and its Julian day number.
    Int96,
}

impl Calendar {
    pub fn hybrid(zone: Option<&str>) -> Self {
        Self::Hybrid(zone.filter(|zone| !NAMES_OF_UTC.contains(zone)).map(Arc::from))
    }

    /// How many days later the Gregorian calendar has the date that this one has on `day`. As in
    /// Spark, a leap day that it lacks becomes the first of March.
    fn shift(&self, day: i64) -> i64 {
        if matches!(self, Self::Gregorian) || day >= FIRST_GREGORIAN_DAY {
            return 0;
        }
        // Years begin in March here, so that a leap day is the last of its year.
        let year = (4 * (day - JULIAN_ERA) + 3).div_euclid(1461);
        2 - year.div_euclid(100) + year.div_euclid(400)
    }

    pub fn dates(&self, values: &ArrayRef) -> ArrayRef {
        let rebase = |day: i32| day + self.shift(day.into()) as i32;
        Arc::new(values.as_primitive::<Date32Type>().unary::<_, Date32Type>(rebase))
    }

    fn rebase(&self, micros: i64) -> Result<i64, String> {
        let day = micros.div_euclid(MICROS_PER_DAY);
        match self {
            Self::Hybrid(Some(zone)) if day < FIRST_DAY_OF_1900 => Err(format!(
                "a time before 1900 in Spark's legacy calendar and the zone {zone} is not \
                 supported; have Spark write the file again with the rebase mode CORRECTED"
            )),
            _ => Ok(micros + self.shift(day) * MICROS_PER_DAY),
        }
    }
}

/// Timestamps, with the nanoseconds that TIMESTAMP has no room for.
pub struct Instants {
    micros: ArrayRef,
    /// The rows that have any, in order, each with how many.
    nanos: Vec<(usize, i64)>,
}

impl Instants {
    pub fn read(
        values: &ArrayRef,
        ticks: Ticks,
        calendar: &Calendar,
        failures: &mut Failures,
    ) -> Result<Self> {
        let mut nanos = Vec::new();
        let mut split = |row: usize, count: i64| {
            nanos.extend(Some((row, count.rem_euclid(1000))).filter(|(_, rest)| *rest > 0));
            count.div_euclid(1000)
        };
        let rebase = |micros: Option<i64>| {
            calendar.rebase(micros.ok_or("its value is out of range for TIMESTAMP")?)
        };
        let micros: TimestampMicrosecondArray = match ticks {
            Ticks::Of(TimeUnit::Microsecond) if matches!(calendar, Calendar::Gregorian) => {
                arrow_cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().reinterpret_cast()
            }
            Ticks::Of(unit) => {
                let counts = arrow_cast(values, &DataType::Int64)?;
                let counts = counts.as_primitive::<Int64Type>().iter().enumerate();
                failures.map(counts.map(|(row, it)| Some((row, it?))), |(row, count)| {
                    rebase(match unit {
                        TimeUnit::Second => count.checked_mul(1_000_000),
                        TimeUnit::Millisecond => count.checked_mul(1000),
                        TimeUnit::Microsecond => Some(count),
                        TimeUnit::Nanosecond => Some(split(row, count)),
                    })
                })
            }
            Ticks::Int96 => {
                let all = values.as_fixed_size_binary().iter().enumerate();
                failures.map(all.map(|(row, it)| Some((row, it?))), |(row, bytes)| {
                    rebase(int96(bytes).and_then(|(day, of_day)| {
                        day.checked_mul(MICROS_PER_DAY)?.checked_add(split(row, of_day))
                    }))
                })
            }
        };
        Ok(Self { micros: Arc::new(micros.with_data_type(types::timestamp())), nanos })
    }

    /// As TIMESTAMP. Those with nanoseconds fail.
    pub fn into_timestamps(self, failures: &mut Failures) -> ArrayRef {
        for (row, _) in self.nanos {
            failures.push(
                row,
                "it has nanoseconds, which TIMESTAMP cannot hold; declare it as STRING, which a \
                 query may CAST to cut them off",
            );
        }
        self.micros
    }

    /// As STRING, with all their digits.
    pub fn into_texts(self, failures: &mut Failures) -> Result<ArrayRef> {
        let texts = cast(&self.micros, &DataType::Utf8, failures)?;
        let mut nanos = self.nanos.into_iter().peekable();
        let whole = texts.as_string::<i32>().iter().enumerate().map(|(row, text)| {
            let Some((_, nanos)) = nanos.next_if(|(at, _)| *at == row) else {
                return text.map(String::from);
            };
            let (seconds, micros) = text?.split_once('.').unwrap_or((text?, ""));
            Some(format!("{seconds}.{micros:0<6}{nanos:03}").trim_end_matches('0').into())
        });
        Ok(Arc::new(StringArray::from_iter(whole)))
    }
}

/// The day, and the nanoseconds of it.
fn int96(bytes: &[u8]) -> Option<(i64, i64)> {
    let day = i64::from(i32::from_le_bytes(*bytes.last_chunk()?));
    Some((day - JULIAN_DAY_OF_1970, i64::from_le_bytes(*bytes.first_chunk()?)))
}
