//! Time zones, by the names that Java knows them by.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use crate::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, Scanner};

/// Java's old names of three letters, where the zone database has none or means something else.
const SHORT_NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney \
    AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo AST=America/Anchorage \
    BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare CNT=America/St_Johns \
    CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris EST=-05:00 \
    HST=-10:00 IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia \
    MST=-07:00 NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix \
    PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";

#[derive(Debug, Clone, Copy)]
pub(super) enum Zone {
    /// This many seconds ahead of UTC.
    Fixed(i64),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads `Z`, `+02:00`, `GMT-8`, `PST` or `Europe/Oslo`.
    pub fn named(name: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
        match offset.unwrap_or(name).split_at_checked(1) {
            _ if name == "Z" || offset == Some("") => Some(Self::UTC),
            Some(("+", east)) => offset_seconds(east).map(Self::Fixed),
            Some(("-", west)) => offset_seconds(west).map(|seconds| Self::Fixed(-seconds)),
            _ => {
                let mut pairs = SHORT_NAMES.split(' ').filter_map(|pair| pair.split_once('='));
                match pairs.find(|(short, _)| *short == name) {
                    Some((_, full)) => Self::named(full),
                    None => name.parse().ok().map(Self::Region),
                }
            }
        }
    }

    /// What its clocks show at an instant.
    pub fn to_local(self, micros: i64) -> Option<i64> {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => {
                let instant = within_table(micros)?;
                region.offset_from_utc_datetime(&instant).fix().local_minus_utc().into()
            }
        };
        micros.checked_add(seconds * MICROS_PER_SECOND)
    }

    /// The first instant at which its clocks show a time. As in Java, a time that they skipped
    /// counts by the offset before the change.
    pub fn to_utc(self, micros: i64) -> Option<i64> {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => {
                let local = within_table(micros)?;
                let offset = |time| region.offset_from_local_datetime(&time).earliest();
                let day_before = || offset(local.checked_sub_signed(TimeDelta::days(1))?);
                offset(local).or_else(day_before)?.fix().local_minus_utc().into()
            }
        };
        micros.checked_sub(seconds * MICROS_PER_SECOND)
    }
}

/// The time itself, or if it is past chrono-tz's table, one in the table with the same offset.
///
/// The table ends with 2099, while in Java a zone's last rules hold for ever. They name days such
/// as the second Sunday of March, and none between New Year and March. So two years that begin
/// with March on the same weekday change their clocks on the same days.
fn within_table(micros: i64) -> Option<NaiveDateTime> {
    /// 2099-03-01.
    const LAST_MARCH: i64 = 47_176 * MICROS_PER_DAY;
    /// Dates and weekdays repeat after 400 years.
    const CYCLE: i64 = 146_097 * MICROS_PER_DAY;
    let time = |micros| Some(DateTime::from_timestamp_micros(micros)?.naive_utc());
    if micros < LAST_MARCH {
        return time(micros);
    }
    let time = time(LAST_MARCH + (micros - LAST_MARCH) % CYCLE)?;
    let march = |year| NaiveDate::from_ymd_opt(year, 3, 1);
    let own = march(time.year() - i32::from(time.month() < 3))?;
    // Until 2087, some zones have changes that follow no rule.
    let twin = (2088..2099).filter_map(march).find(|twin| twin.weekday() == own.weekday())?;
    Some(time - (own - twin))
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

#[cfg(test)]
mod tests {
    use chrono::Weekday;

    use super::*;

    const HOUR: i64 = 3600 * MICROS_PER_SECOND;

    #[test]
    fn clocks_go_on_changing_by_their_last_rules() {
        let zone = Zone::named("America/New_York").unwrap();
        for year in (2090..2510).chain([9999, 200_000]) {
            let sunday = |month, nth| {
                let day = NaiveDate::from_weekday_of_month_opt(year, month, Weekday::Sun, nth);
                day.unwrap().and_hms_opt(0, 0, 0).unwrap().and_utc().timestamp_micros()
            };
            let (spring, autumn) = (sunday(3, 2) + 7 * HOUR, sunday(11, 1) + 6 * HOUR);
            for (instant, behind) in [(spring - 1, 5), (spring, 4), (autumn - 1, 4), (autumn, 5)] {
                assert_eq!(zone.to_local(instant), Some(instant - behind * HOUR), "{year}");
            }
            // Half past two is skipped in spring, and half past one comes twice in autumn.
            assert_eq!(zone.to_utc(sunday(3, 2) + 5 * HOUR / 2), Some(spring + HOUR / 2));
            assert_eq!(zone.to_utc(sunday(11, 1) + 3 * HOUR / 2), Some(autumn - HOUR / 2));
        }
    }
}
