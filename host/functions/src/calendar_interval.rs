//! The interval that `make_interval` gives: months, days and a time, none of which carries into another.

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};

use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::interval::fraction;

/// Its third field counts microseconds here. Nanoseconds would have too short a range.
pub(super) const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct CalendarInterval {
    months: i32,
    days: i32,
    micros: i64,
}

impl From<IntervalMonthDayNano> for CalendarInterval {
    fn from(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Self {
        Self { months, days, micros: nanoseconds }
    }
}

impl From<CalendarInterval> for IntervalMonthDayNano {
    fn from(CalendarInterval { months, days, micros }: CalendarInterval) -> Self {
        Self::new(months, days, micros)
    }
}

impl CalendarInterval {
    /// `None` if a part is out of range.
    pub fn new(months: i64, days: i64, micros: i128) -> Option<Self> {
        Some(Self {
            months: months.try_into().ok()?,
            days: days.try_into().ok()?,
            micros: micros.try_into().ok()?,
        })
    }

    /// `self + sign * other`.
    pub fn plus(self, sign: i64, other: Self) -> Option<Self> {
        let plus = |a: i32, b: i32| i64::from(a) + sign * i64::from(b);
        let micros = i128::from(self.micros) + i128::from(sign) * i128::from(other.micros);
        Self::new(plus(self.months, other.months), plus(self.days, other.days), micros)
    }

    /// `time + sign * self`. The months go first, so the last of a month may be cut short.
    pub fn add_to_time(self, sign: i64, time: i64) -> Option<i64> {
        calendar::add_months_to_time(time, sign * i64::from(self.months))?
            .checked_add(i64::from(self.days).checked_mul(sign * MICROS_PER_DAY)?)?
            .checked_add(self.micros.checked_mul(sign)?)
    }

    /// `day + sign * self`, without its time.
    pub fn add_to_date(self, sign: i64, day: i32) -> Option<i64> {
        Some(
            calendar::add_months(day.into(), sign * i64::from(self.months))?
                + sign * i64::from(self.days),
        )
    }

    pub fn has_time(self) -> bool {
        self.micros != 0
    }

    /// Such as `1 years 2 days 0.5 seconds`.
    pub fn text(self) -> String {
        let seconds = self.micros / MICROS_PER_SECOND;
        let whole = [
            (i64::from(self.months / 12), "years"),
            (i64::from(self.months % 12), "months"),
            (self.days.into(), "days"),
            (seconds / 3600, "hours"),
            (seconds / 60 % 60, "minutes"),
        ];
        let present = whole.into_iter().filter(|(count, _)| *count != 0);
        let mut parts = Vec::from_iter(present.map(|(count, unit)| format!("{count} {unit}")));
        let rest = self.micros % (60 * MICROS_PER_SECOND);
        if rest != 0 || parts.is_empty() {
            let (sign, micros) = (if rest < 0 { "-" } else { "" }, rest.abs());
            let fraction = fraction(micros % MICROS_PER_SECOND);
            parts.push(format!("{sign}{}{fraction} seconds", micros / MICROS_PER_SECOND));
        }
        parts.join(" ")
    }
}
