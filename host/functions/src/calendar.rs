//! Dates and times of day, in the Gregorian calendar and in UTC.

use chrono::NaiveDate;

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

/// The calendar repeats after 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// From 1 March of the year 0 to the first of 1970. Years that begin in March have their leap day last,
/// and their months have 153 days for each five.
const DAYS_TO_1970: i64 = 719_468;

/// The year, month and day that is `days` after the first of 1970.
#[inline]
pub(super) fn date(days: i64) -> [i64; 3] {
    let (era, of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
    let quarter_days = 4 * (of_era + DAYS_TO_1970) as u32 + 3;
    let (century, of_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
    let (year, of_year) = (100 * century + of_century / 1461, of_century % 1461 / 4);
    let from_march = (5 * of_year + 2) / 153;
    let (month, day) = ((from_march + 2) % 12 + 1, of_year - (153 * from_march + 2) / 5 + 1);
    [400 * era + i64::from(year) + i64::from(month < 3), month.into(), day.into()]
}

/// The days of a month, if there is such a month.
#[inline]
pub(super) fn month_length(year: i64, month: i64) -> Option<i64> {
    match month {
        2 => Some(28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))),
        4 | 6 | 9 | 11 => Some(30),
        1..=12 => Some(31),
        _ => None,
    }
}

/// The days from the first of 1970 to a date, if there is such a date.
#[inline]
pub(super) fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let last = month_length(year, month)?;
    let year = year.checked_sub((month < 3).into()).filter(|_| (1..=last).contains(&day))?;
    let (years, from_march) = (year.rem_euclid(400) as u32, (month as u32 + 9) % 12);
    let of_era = 365 * years + years / 4 - years / 100 + (153 * from_march + 2) / 5;
    let eras = year.div_euclid(400).checked_mul(DAYS_PER_ERA)?;
    eras.checked_add(i64::from(of_era) + day - 1 - DAYS_TO_1970)
}

/// The same day `months` later, or the last of that month if it is shorter.
pub(super) fn add_months(from: i64, months: i64) -> Option<i64> {
    let [year, month, day] = date(from);
    let all = (year * 12 + month - 1).checked_add(months)?;
    let (year, month) = (all.div_euclid(12), all.rem_euclid(12) + 1);
    days(year, month, day.min(month_length(year, month)?))
}

/// [`add_months`] for a timestamp.
pub(super) fn add_months_to_time(micros: i64, months: i64) -> Option<i64> {
    timestamp(add_months(micros.div_euclid(MICROS_PER_DAY), months)?, time(micros))
}

/// From 1.
#[inline]
pub(super) fn day_of_year(day: i64) -> i64 {
    days(date(day)[0], 1, 1).map_or(0, |first| day - first + 1)
}

/// That of the day's ISO week, which is in the year that the week belongs to.
#[inline]
pub(super) fn thursday(day: i64) -> i64 {
    day - weekday(day) + 3
}

/// From 0 for Monday.
pub(super) fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// The timestamp of an hour, minute, second and microsecond on a day.
#[inline]
pub(super) fn timestamp(days: i64, [hour, minute, second, micros]: [i64; 4]) -> Option<i64> {
    let of_day = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros;
    days.checked_mul(MICROS_PER_DAY)?.checked_add(of_day)
}

/// The hour, minute, second and microsecond of a timestamp.
#[inline]
pub(super) fn time(micros: i64) -> [i64; 4] {
    let seconds = micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
    [seconds / 3600, seconds / 60 % 60, seconds % 60, micros.rem_euclid(MICROS_PER_SECOND)]
}

/// Reads `2024`, `2024-2` or `2024-02-29`. A time may follow a whole date, and is ignored.
pub(super) fn parse_date(text: &str) -> Option<i32> {
    Scanner(text).date()?.try_into().ok()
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
    let ((date, parts), mut micros) = (scanner.usual_clock().or_else(|| scanner.clock())?, 0);
    if scanner.skip(b'.') {
        let digits = scanner.digits().as_bytes();
        let digit = |at: usize| digits.get(at).map_or(0, |digit| u32::from(digit - b'0'));
        micros = (0..6).fold(0, |micros, at| micros * 10 + digit(at));
    }
    let [hour, minute, second] = parts.map(i64::from);
    let is_time = hour < 24 && minute < 60 && second < 60;
    let local = timestamp(date, [hour, minute, second, micros.into()]).filter(|_| is_time)?;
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
    /// Most are written as `2024-02-29 13:45:30`, which takes no branch for each digit.
    #[inline(always)]
    fn usual_clock(&mut self) -> Option<(i64, [u32; 3])> {
        let (text, rest) = self.0.split_at_checked(19)?;
        let bytes: &[u8; 19] = text.as_bytes().try_into().ok()?;
        let mut largest = 0;
        let mut pair = |at: usize| {
            let (tens, ones) = (bytes[at].wrapping_sub(b'0'), bytes[at + 1].wrapping_sub(b'0'));
            largest = largest.max(tens).max(ones);
            u32::from(tens) * 10 + u32::from(ones)
        };
        let (year, month, day) = (pair(0) * 100 + pair(2), pair(5), pair(8));
        let time = [pair(11), pair(14), pair(17)];
        let marks = (bytes[4], bytes[7], bytes[10], bytes[13], bytes[16]);
        let is_usual = largest < 10
            && matches!(marks, (b'-', b'-', b' ' | b'T', b':', b':'))
            && !rest.as_bytes().first().is_some_and(u8::is_ascii_digit);
        let date = days(year.into(), month.into(), day.into()).filter(|_| is_usual)?;
        self.0 = rest;
        Some((date, time))
    }

    /// A date, and as much of an hour, a minute and a second as there is.
    fn clock(&mut self) -> Option<(i64, [u32; 3])> {
        let (date, mut parts) = (self.date()?, [0; 3]);
        if self.skip(b' ') || self.skip(b'T') {
            for (index, part) in parts.iter_mut().enumerate() {
                if index == 0 || self.skip(b':') {
                    *part = self.number(1, 2)?;
                } else if !self.0.is_empty() {
                    return None;
                }
            }
        }
        Some((date, parts))
    }

    /// Stops before a space or a `T`, or at the end.
    #[inline(always)]
    fn date(&mut self) -> Option<i64> {
        let sign = if !self.skip(b'+') && self.skip(b'-') { -1 } else { 1 };
        let year = sign * self.number(4, 7)? as i32;
        let mut parts = [1; 2];
        for part in &mut parts {
            if !self.0.is_empty() {
                *part = self.skip(b'-').then(|| self.number(1, 2))??;
            }
        }
        let ended = self.0.is_empty() || self.0.starts_with([' ', 'T']);
        let date = NaiveDate::from_ymd_opt(year, parts[0], parts[1]).filter(|_| ended)?;
        Some(date.to_epoch_days().into())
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

#[cfg(test)]
mod tests {
    use chrono::Datelike;

    use super::*;

    #[test]
    fn days_are_counted_as_chrono_counts_them() {
        let random = &mut fastrand::Rng::with_seed(1);
        let far = (0..10_000).map(|_| random.i32(-90_000_000..90_000_000));
        for count in (-1000..147_000).chain(far) {
            let theirs = NaiveDate::from_epoch_days(count).unwrap();
            let [year, month, day] = date(count.into());
            assert_eq!(
                NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32),
                Some(theirs)
            );
            assert_eq!(days(year, month, day), Some(count.into()));
            assert_eq!(days(year, month, day + 1).is_none(), theirs.succ_opt().unwrap().day() == 1);
            assert_eq!(day_of_year(count.into()), i64::from(theirs.ordinal()));
            assert_eq!(date(thursday(count.into()))[0], i64::from(theirs.iso_week().year()));
        }
    }

    #[test]
    fn the_usual_form_of_a_timestamp_is_read_as_any_other() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = *b"2024-02-29 13:45:30.25";
            (0..2).for_each(|_| text[random.usize(..22)] = b"0129-: T."[random.usize(..9)]);
            let [mut usual, mut any] = [(); 2].map(|()| Scanner(str::from_utf8(&text).unwrap()));
            if let Some(clock) = usual.usual_clock() {
                assert_eq!((any.clock(), any.0), (Some(clock), usual.0));
            }
        }
    }
}
