//! Dates and times of day, in the Gregorian calendar and in UTC.

use arrow::array::timezone::Tz;
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, TimeDelta, TimeZone};

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The calendar repeats after 400 years, which lets chrono answer for days beyond its range.
const DAYS_PER_ERA: i64 = 146_097;

/// The year, month and day that is `days` after the first of 1970.
pub(super) fn date(days: i64) -> [i64; 3] {
    let within = NaiveDate::default() + Days::new(days.rem_euclid(DAYS_PER_ERA) as u64);
    let year = i64::from(within.year()) + days.div_euclid(DAYS_PER_ERA) * 400;
    [year, within.month().into(), within.day().into()]
}

/// The hour, minute, second and microsecond of a timestamp.
pub(super) fn time(micros: i64) -> [i64; 4] {
    let seconds = micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
    [seconds / 3600, seconds / 60 % 60, seconds % 60, micros.rem_euclid(MICROS_PER_SECOND)]
}

/// Reads `2024`, `2024-2` or `2024-02-29`. A time may follow a whole date, and is ignored.
pub(super) fn parse_date(text: &str) -> Option<i32> {
    let date = Scanner(text).date()?;
    i32::try_from((date - NaiveDate::default()).num_days()).ok()
}

/// Reads a date, then as much of `13:45:30.250` as there is, then perhaps a time zone.
pub(super) fn parse_timestamp(text: &str) -> Option<i64> {
    let mut scanner = Scanner(text);
    let date = scanner.date()?;
    let (mut parts, mut micros) = ([0; 3], 0);
    if scanner.skip(' ') || scanner.skip('T') {
        for (index, part) in parts.iter_mut().enumerate() {
            if index == 0 || scanner.skip(':') {
                *part = scanner.number(1, 2)?;
            } else if !scanner.0.is_empty() {
                return None;
            }
        }
        if scanner.skip('.') {
            let digits = scanner.digits().bytes().chain(std::iter::repeat(b'0')).take(6);
            micros = digits.fold(0, |micros, digit| micros * 10 + u32::from(digit - b'0'));
        }
    }
    let local = date.and_hms_micro_opt(parts[0], parts[1], parts[2], micros)?;
    Some(to_utc(local, scanner.0.trim_start())?.and_utc().timestamp_micros())
}

fn to_utc(local: NaiveDateTime, zone: &str) -> Option<NaiveDateTime> {
    let offset = ["UTC", "GMT", "UT"].iter().find_map(|name| zone.strip_prefix(name));
    let offset = offset.unwrap_or(zone);
    let seconds = if zone == "Z" || offset.is_empty() {
        0
    } else if let Some(east) = offset.strip_prefix('+') {
        offset_seconds(east)?
    } else if let Some(west) = offset.strip_prefix('-') {
        -offset_seconds(west)?
    } else {
        // As in Java, a time that the clocks skipped counts by the offset before the change.
        let region: Tz = zone.parse().ok()?;
        let before = local.checked_sub_signed(TimeDelta::days(1))?;
        let known = [local, before].into_iter().find_map(|time| {
            Some(time - region.from_local_datetime(&time).earliest()?.naive_utc())
        });
        known?.num_seconds()
    };
    local.checked_sub_signed(TimeDelta::seconds(seconds))
}

/// Reads `2`, `02`, `2:30`, `0230` or `02:30:00`.
fn offset_seconds(text: &str) -> Option<i64> {
    let parts: Vec<&str> = match text.len() {
        4 | 6 if !text.contains(':') => {
            (0..text.len()).step_by(2).map(|at| text.get(at..at + 2)).collect::<Option<_>>()?
        }
        _ => text.split(':').collect(),
    };
    let mut seconds = 0;
    for (part, unit) in parts.iter().zip([3600, 60, 1]) {
        let mut scanner = Scanner(part);
        seconds += scanner.number(1, 2).filter(|n| *n < 60 && scanner.0.is_empty())? * unit;
    }
    (parts.len() <= 3 && seconds <= 18 * 3600).then_some(seconds.into())
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    /// Stops before a space or a `T`, or at the end.
    fn date(&mut self) -> Option<NaiveDate> {
        let sign = if !self.skip('+') && self.skip('-') { -1 } else { 1 };
        let year = sign * self.number(4, 7)? as i32;
        let mut parts = [1; 2];
        for part in &mut parts {
            if !self.0.is_empty() {
                *part = self.skip('-').then(|| self.number(1, 2))??;
            }
        }
        let ended = self.0.is_empty() || self.0.starts_with([' ', 'T']);
        NaiveDate::from_ymd_opt(year, parts[0], parts[1]).filter(|_| ended)
    }

    fn skip(&mut self, c: char) -> bool {
        self.0.strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        Some(self.digits()).filter(|digits| (fewest..=most).contains(&digits.len()))?.parse().ok()
    }
}
