//! Time zones, by the names that Java knows them by.

use chrono::{DateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use super::calendar::{MICROS_PER_SECOND, Scanner};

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
                let instant = DateTime::from_timestamp_micros(micros)?.naive_utc();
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
                let local = DateTime::from_timestamp_micros(micros)?.naive_utc();
                let offset = |time| region.offset_from_local_datetime(&time).earliest();
                let day_before = || offset(local.checked_sub_signed(TimeDelta::days(1))?);
                offset(local).or_else(day_before)?.fix().local_minus_utc().into()
            }
        };
        micros.checked_sub(seconds * MICROS_PER_SECOND)
    }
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
