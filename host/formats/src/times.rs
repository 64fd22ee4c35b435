//! Dates and timestamps in CSV and JSON: the options `dateFormat`, `timestampFormat`,
//! `timestampNTZFormat` and `timeZone`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::cast::cast;
use wasmhost_functions::json::Notation;
use wasmhost_functions::time_pattern::{DefaultZone, TimePattern};

use crate::typed::trim;

const DATE_FORMAT: &str = "dateFormat";
const TIMESTAMP_FORMAT: &str = "timestampFormat";
const NTZ_FORMAT: &str = "timestampNTZFormat";

/// How the options of a sink want dates and timestamps written.
pub fn time_notation(options: &mut OptionReader) -> Notation {
    Notation {
        date: options.get(DATE_FORMAT, TimePattern::for_writing),
        timestamp: options.get(TIMESTAMP_FORMAT, TimePattern::for_writing),
        timestamp_ntz: options.get(NTZ_FORMAT, |it| TimePattern::for_writing(it)?.zoneless()),
        ..Notation::default()
    }
}

/// How dates and timestamps are read. Without a format they must begin with their year.
#[derive(Debug, Clone, Default)]
pub struct Times {
    date: Option<TimePattern>,
    timestamp: Option<TimestampFormat>,
    timestamp_ntz: Option<TimePattern>,
    zone: Option<DefaultZone>,
}

#[derive(Debug, Clone)]
enum TimestampFormat {
    Pattern(TimePattern),
    Epoch(Epoch),
}

/// A count of some unit since 1970.
#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    format: &'static str,
    unit: &'static str,
    /// How many more digits it has than a count of seconds.
    digits: usize,
}

impl Epoch {
    pub(crate) const SECONDS: Self = Self { format: "epochSeconds", unit: "seconds", digits: 0 };
    const ALL: [Self; 4] = [
        Self::SECONDS,
        Self { format: "epochMillis", unit: "milliseconds", digits: 3 },
        Self { format: "epochMicros", unit: "microseconds", digits: 6 },
        Self { format: "epochNanos", unit: "nanoseconds", digits: 9 },
    ];
    /// So many seconds are the year 5138. A larger number counts some smaller unit.
    const MAX_SECONDS: u128 = 100_000_000_000;

    /// The one that this value of `timestampFormat` names.
    pub fn named(format: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|epoch| epoch.format.eq_ignore_ascii_case(format))
    }

    /// In microseconds.
    pub fn read(self, text: &str) -> Result<i64, String> {
        let (text, unit) = (trim(text), self.unit);
        match self.nanos(text) {
            Some(nanos) if nanos.unsigned_abs() < Self::MAX_SECONDS * 1_000_000_000 => {
                Ok(nanos.div_euclid(1000) as i64)
            }
            Some(_) => {
                let advice = Self::advice(text).unwrap_or_default();
                Err(format!("{text:.40} is too large to count {unit} since 1970{advice}"))
            }
            None => Err(format!("'{text:.40}' is not a count of {unit} since 1970")),
        }
    }

    fn nanos(self, text: &str) -> Option<i128> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let (sign, places) = (if whole.starts_with('-') { -1 } else { 1 }, 9 - self.digits);
        let mut digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(places);
        digits
            .try_fold(i128::from(whole.parse::<i64>().ok()?), |nanos, digit| {
                Some(nanos * 10 + sign * i128::from(char::from(digit).to_digit(10)?))
            })
            .filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))
    }

    /// Names the unit in which a number would be a time of our days.
    fn advice(text: &str) -> Option<String> {
        let whole = text.split('.').next().filter(|it| it.bytes().all(|b| b.is_ascii_digit()))?;
        let fits = |epoch: &Self| [9, 10].contains(&whole.len().saturating_sub(epoch.digits));
        let Self { format, unit, .. } = Self::ALL.into_iter().find(fits)?;
        Some(format!("; if it counts {unit} since 1970, set {TIMESTAMP_FORMAT} = '{format}'"))
    }
}

impl Times {
    pub fn new(options: &mut OptionReader) -> Self {
        Self {
            date: options.get(DATE_FORMAT, TimePattern::for_reading),
            timestamp: options.get(TIMESTAMP_FORMAT, |format| match Epoch::named(format) {
                Some(epoch) => Ok(TimestampFormat::Epoch(epoch)),
                None => TimePattern::for_files(format).map(TimestampFormat::Pattern),
            }),
            timestamp_ntz: options.get(NTZ_FORMAT, |it| TimePattern::for_reading(it)?.zoneless()),
            zone: options.get("timeZone", DefaultZone::named),
        }
    }

    pub fn has_timestamp_format(&self) -> bool {
        self.timestamp.is_some()
    }

    pub fn dates(&self, texts: StringArray, failures: &mut Failures) -> Result<ArrayRef> {
        let Some(pattern) = &self.date else {
            return year_first(texts, &DataType::Date32, failures);
        };
        let read = |text| pattern.read_date(text).map_err(|why| format!("{DATE_FORMAT}: {why}"));
        Ok(Arc::new(failures.map::<_, _, Date32Array>(&texts, read)))
    }

    /// As TIMESTAMP_NTZ. A text that names a zone fails, since dropping that would change its meaning.
    pub fn clocks(&self, texts: StringArray, failures: &mut Failures) -> Result<ArrayRef> {
        if let Some(pattern) = &self.timestamp_ntz {
            let read = |text| pattern.read(text).map_err(|why| format!("{NTZ_FORMAT}: {why}"));
            return Ok(Arc::new(failures.map::<_, _, TimestampMicrosecondArray>(&texts, read)));
        }
        let values = year_first(texts.clone(), &types::TIMESTAMP_NTZ, failures)?;
        let both = values.as_primitive::<TimestampMicrosecondType>().iter().zip(&texts);
        let zoneless = |(local, text)| match split_zone(text) {
            (_, "") => Ok(local),
            _ => Err(format!(
                "'{text:.40}' has a zone, and TIMESTAMP_NTZ has none; declare it as TIMESTAMP"
            )),
        };
        let both = both.map(|(local, text)| local.zip(text));
        Ok(Arc::new(failures.map::<_, _, TimestampMicrosecondArray>(both, zoneless)))
    }

    pub fn timestamps(&self, texts: StringArray, failures: &mut Failures) -> Result<ArrayRef> {
        let (to, zone) = (types::timestamp(), self.zone.unwrap_or(DefaultZone::UTC));
        let ends_in_word = |text: &str| matches!(text.as_bytes(), [.., b'A'..=b'Z', b'A'..=b'Z']);
        let micros: TimestampMicrosecondArray = match &self.timestamp {
            Some(TimestampFormat::Epoch(epoch)) => failures.map(&texts, |text| epoch.read(text)),
            Some(TimestampFormat::Pattern(pattern)) => failures.map(&texts, |text| {
                pattern.read_in(text, zone).map_err(|why| format!("{TIMESTAMP_FORMAT}: {why}"))
            }),
            None if self.zone.is_none() && !texts.iter().flatten().any(ends_in_word) => {
                return year_first(texts, &to, failures);
            }
            None => {
                let parts = texts.iter().map(|text| text.map(split_zone));
                let local =
                    year_first(parts.clone().map(|it| Some(it?.0)).collect(), &to, failures)?;
                let local = local.as_primitive::<TimestampMicrosecondType>().iter();
                let both = local.zip(parts).map(|(local, parts)| Some((local?, parts?.1)));
                failures.map(both, |(local, name)| zone.instant(local, name))
            }
        };
        Ok(Arc::new(micros.with_data_type(to)))
    }
}

/// A timestamp as its clock shows it, and the name of its zone, which may be empty.
fn split_zone(text: &str) -> (&str, &str) {
    let text = trim(text);
    let time = text.split_once([' ', 'T']).map_or("", |(_, time)| time);
    let zone = time.trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c));
    (&text[..text.len() - zone.len()], zone.trim_start())
}

/// Casts those that begin with a year. A cast alone would take a spreadsheet's count of days, such
/// as 45351, for one.
fn year_first(texts: StringArray, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let is_plain = |text| as_in_sql(text).is_some_and(|plain| std::ptr::eq(&*plain, text));
    let mut own = Failures::default();
    let plain = match texts.iter().flatten().all(is_plain) {
        true => texts.clone(),
        false => own.map(&texts, |text| {
            as_in_sql(text).ok_or_else(|| {
                format!("'{text:.40}' does not begin with a date such as 2024-02-29")
            })
        }),
    };
    let values = cast(&(Arc::new(plain) as ArrayRef), to, &mut own)?;
    for (row, reason) in own.into_sorted() {
        let text = if texts.is_valid(row) { trim(texts.value(row)) } else { "" };
        failures.push(row, reason + &advice(text, to).unwrap_or_default());
    }
    Ok(values)
}

#[inline]
fn as_in_sql(text: &str) -> Option<Cow<'_, str>> {
    let text = trim(text);
    match text.as_bytes() {
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', after, ..] => match after {
            b'-' => Some(text.into()),
            b'/' => Some(text.replacen('/', "-", 2).into()),
            _ => None,
        },
        [b'+' | b'-', rest @ ..] if rest.contains(&b'-') => Some(text.into()),
        _ => None,
    }
}

/// Names the option that would settle it. Only the user knows whether the day or the month is
/// first.
fn advice(text: &str, to: &DataType) -> Option<String> {
    let (option, time) = match *to {
        DataType::Date32 => (DATE_FORMAT, ""),
        types::TIMESTAMP_NTZ => (NTZ_FORMAT, " HH:mm"),
        _ => (TIMESTAMP_FORMAT, " HH:mm"),
    };
    let pattern = || {
        format!(
            "; set the option `{option}`, such as to 'dd/MM/yyyy{time}' if the day comes first, or \
             'MM/dd/yyyy{time}' if the month does"
        )
    };
    let epoch = if option == TIMESTAMP_FORMAT { Epoch::advice(text) } else { None };
    epoch.or_else(|| text.contains(|c: char| c.is_ascii_digit()).then(pattern))
}
