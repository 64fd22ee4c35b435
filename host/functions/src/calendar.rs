//! Dates and times of day, in the Gregorian calendar and in UTC.

use chrono::{Datelike, Days, NaiveDate};

use crate::zone::Zone;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The calendar repeats after 400 years, which lets chrono answer for days beyond its range.
const DAYS_PER_ERA: i64 = 146_097;

/// The year, month and day that is `days` after the first of 1970.
pub(super) fn date(days: i64) -> [i64; 3] {
    let within = within_era(days);
    let year = i64::from(within.year()) + days.div_euclid(DAYS_PER_ERA) * 400;
    [year, within.month().into(), within.day().into()]
}

/// The day of the same name in the 400 years from 1970.
pub(super) fn within_era(days: i64) -> NaiveDate {
    NaiveDate::default() + Days::new(days.rem_euclid(DAYS_PER_ERA) as u64)
}

/// The days from the first of 1970 to a date, if there is such a date.
pub(super) fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let (month, day) = (month.try_into().ok()?, day.try_into().ok()?);
    let within = NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month, day)?;
    let eras = year.div_euclid(400).checked_mul(DAYS_PER_ERA)?;
    eras.checked_add((within - NaiveDate::default()).num_days())
}

/// The same day `months` later, or the last of that month if it is shorter.
pub(super) fn add_months(from: i64, months: i64) -> Option<i64> {
    let [year, month, day] = date(from);
    let all = (year * 12 + month - 1).checked_add(months)?;
    (day.min(28)..=day).rev().find_map(|day| days(all.div_euclid(12), all.rem_euclid(12) + 1, day))
}

/// [`add_months`] for a timestamp.
pub(super) fn add_months_to_time(micros: i64, months: i64) -> Option<i64> {
    timestamp(add_months(micros.div_euclid(MICROS_PER_DAY), months)?, time(micros))
}

/// From 1.
pub(super) fn day_of_year(days: i64) -> i64 {
    within_era(days).ordinal().into()
}

/// From 0 for Monday.
pub(super) fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// The timestamp of an hour, minute, second and microsecond on a day.
pub(super) fn timestamp(days: i64, [hour, minute, second, micros]: [i64; 4]) -> Option<i64> {
    let of_day = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros;
    days.checked_mul(MICROS_PER_DAY)?.checked_add(of_day)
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

/// The instant that [`parse_clock`] reads. Without a zone it is in UTC.
pub(super) fn parse_timestamp(text: &str) -> Option<i64> {
    let (local, zone) = parse_clock(text)?;
    zone.map_or(Some(local), |zone| zone.to_utc(local))
}

/// Reads a date, then as much of `13:45:30.250` as there is, then perhaps a time zone.
#[inline(always)]
pub(super) fn parse_clock(text: &str) -> Option<(i64, Option<Zone>)> {
    let mut scanner = Scanner(text);
    let date = scanner.date()?;
    let (mut parts, mut micros) = ([0; 3], 0);
    if scanner.skip(b' ') || scanner.skip(b'T') {
        for (index, part) in parts.iter_mut().enumerate() {
            if index == 0 || scanner.skip(b':') {
                *part = scanner.number(1, 2)?;
            } else if !scanner.0.is_empty() {
                return None;
            }
        }
        if scanner.skip(b'.') {
            let digits = scanner.digits().bytes().chain(std::iter::repeat(b'0')).take(6);
            micros = digits.fold(0, |micros, digit| micros * 10 + u32::from(digit - b'0'));
        }
    }
    let local =
        date.and_hms_micro_opt(parts[0], parts[1], parts[2], micros)?.and_utc().timestamp_micros();
    let zone = match scanner.0 {
        "" => None,
        "Z" => Some(Zone::UTC),
        name => Some(Zone::named(name.trim_start())?),
    };
    Some((local, zone))
}

/// The text that is still to be read.
pub(super) struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    /// Stops before a space or a `T`, or at the end.
    #[inline(always)]
    fn date(&mut self) -> Option<NaiveDate> {
        let sign = if !self.skip(b'+') && self.skip(b'-') { -1 } else { 1 };
        let year = sign * self.number(4, 7)? as i32;
        let mut parts = [1; 2];
        for part in &mut parts {
            if !self.0.is_empty() {
                *part = self.skip(b'-').then(|| self.number(1, 2))??;
            }
        }
        let ended = self.0.is_empty() || self.0.starts_with([' ', 'T']);
        if ended { NaiveDate::from_ymd_opt(year, parts[0], parts[1]) } else { None }
    }

    #[inline(always)]
    fn skip(&mut self, c: u8) -> bool {
        let is_next = self.0.as_bytes().first() == Some(&c);
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    #[inline(always)]
    pub fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    /// A number of `fewest` to `most` digits. Over nine would not fit.
    #[inline(always)]
    pub fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let (mut number, mut count) = (0, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.as_bytes().get(count) {
            if count == most {
                return None;
            }
            number = number * 10 + u32::from(digit - b'0');
            count += 1;
        }
        self.0 = &self.0[count..];
        (count >= fewest).then_some(number)
    }
}
