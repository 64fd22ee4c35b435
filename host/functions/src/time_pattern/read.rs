//! Text as a timestamp, by the rules of Java's strict parser.

use std::ops::RangeInclusive;

use super::{DefaultZone, Part, TimePattern, no_offset};
use crate::calendar::{self, MICROS_PER_DAY, MONTHS, Scanner};
use crate::zone::Zone;

#[derive(Clone, Copy)]
enum Unit {
    Year,
    Month,
    Day,
    DayOfYear,
    Hour,
    /// From 0 to 11.
    HourOfHalf,
    /// 0 for AM and 1 for PM.
    Half,
    Minute,
    Second,
    Nanosecond,
}

/// What has been read so far, and the text that is left.
#[derive(Clone, Copy)]
struct Reading<'a> {
    rest: &'a str,
    values: [Option<i64>; 10],
    zone: Option<Zone>,
    /// As `z` has found it, or empty.
    zone_name: &'a str,
}

impl TimePattern {
    /// The timestamp that `text` stands for, in microseconds. What the pattern lacks is taken from
    /// the first instant of 1970.
    pub fn read(&self, text: &str) -> Result<i64, String> {
        self.read_in(text, DefaultZone::UTC)
    }

    /// As [`read`](Self::read), with the zone of a text that names none.
    pub fn read_in(&self, text: &str, default: DefaultZone) -> Result<i64, String> {
        let (local, reading) = self.clock(text)?;
        match reading.zone {
            Some(zone) => zone.to_utc(local).ok_or_else(|| self.misfit(text)),
            None => default.instant(local, reading.zone_name),
        }
    }

    /// As [`read`](Self::read), but it passes over any zone.
    pub fn read_clock(&self, text: &str) -> Result<i64, String> {
        Ok(self.clock(text)?.0)
    }

    /// As [`read`](Self::read), but in days.
    pub fn read_date(&self, text: &str) -> Result<i32, String> {
        Ok(self.read(text)?.div_euclid(MICROS_PER_DAY) as i32)
    }

    /// The time as a clock shows it, and all that has been read.
    fn clock<'a>(&self, text: &'a str) -> Result<(i64, Reading<'a>), String> {
        self.scan(text).and_then(|it| Some((it.local()?, it))).ok_or_else(|| self.misfit(text))
    }

    fn misfit(&self, text: &str) -> String {
        format!("'{text:.80}' does not fit the pattern '{}'", self.written)
    }

    fn scan<'a>(&self, text: &'a str) -> Option<Reading<'a>> {
        let mut reading =
            Some(Reading { rest: text, values: [None; 10], zone: None, zone_name: "" });
        let mut before_brackets = Vec::new();
        for (at, part) in self.parts.iter().enumerate() {
            match *part {
                Part::Open => before_brackets.push(reading),
                Part::Close => reading = reading.or(before_brackets.pop()?),
                Part::Literal(c) => _ = reading.take_if(|it| !it.skip(c.encode_utf8(&mut [0; 4]))),
                Part::Field(letter, count) => {
                    let reserved = self.parts[at + 1..].iter().map_while(fixed_width).sum();
                    reading.take_if(|it| it.field(letter, count, reserved).is_none());
                }
            }
        }
        // The end of the pattern closes the brackets that are still open.
        reading.or(before_brackets.into_iter().flatten().next_back())
    }
}

/// The digits of a number that always has the same count of them.
fn fixed_width(part: &Part) -> Option<usize> {
    match *part {
        Part::Field('y' | 'M' | 'L' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', 2) => Some(2),
        Part::Field('D', 3) => Some(3),
        _ => None,
    }
}

impl Reading<'_> {
    /// Reads one field. It leaves `reserved` digits for the numbers that follow without a gap.
    fn field(&mut self, letter: char, count: usize, reserved: usize) -> Option<()> {
        let mut number = |range: RangeInclusive<i64>| {
            let width = match fixed_width(&Part::Field(letter, count)) {
                Some(width) => width,
                None => self.digits().saturating_sub(reserved).max(count),
            };
            self.number(width).filter(|number| range.contains(number))
        };
        let (unit, value) = match (letter, count) {
            ('y', 2) => (Unit::Year, 2000 + number(0..=99)?),
            ('y', _) => (Unit::Year, self.year(count, reserved)?),
            ('M' | 'L', 3) => (Unit::Month, 1 + self.choice(&MONTHS.map(|name| &name[..3]))?),
            ('M' | 'L', 4) => (Unit::Month, 1 + self.choice(&MONTHS)?),
            ('M' | 'L', _) => (Unit::Month, number(1..=12)?),
            ('d', _) => (Unit::Day, number(1..=31)?),
            ('D', _) => (Unit::DayOfYear, number(1..=366)?),
            ('a', _) => (Unit::Half, self.choice(&["AM", "PM"])?),
            ('H', _) => (Unit::Hour, number(0..=23)?),
            ('k', _) => (Unit::Hour, number(1..=24)? % 24),
            ('K', _) => (Unit::HourOfHalf, number(0..=11)?),
            ('h', _) => (Unit::HourOfHalf, number(1..=12)? % 12),
            ('m', _) => (Unit::Minute, number(0..=59)?),
            ('s', _) => (Unit::Second, number(0..=59)?),
            ('S', _) => {
                let width = self.digits().min(count);
                (Unit::Nanosecond, self.number(width)? * 10_i64.pow(9 - width as u32))
            }
            ('V', _) => return self.zone_id().map(|zone| self.zone = Some(zone)),
            ('z', _) => {
                let length = self.rest.find(|c: char| !c.is_alphanumeric() && !"/_+-:".contains(c));
                (self.zone_name, self.rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
                return (!self.zone_name.is_empty()).then_some(());
            }
            _ => return self.offset(letter, count).map(|zone| self.zone = Some(zone)),
        };
        (*self.values[unit as usize].get_or_insert(value) == value).then_some(())
    }

    /// From four letters on, a year with more digits than that needs a sign.
    fn year(&mut self, count: usize, reserved: usize) -> Option<i64> {
        let negative = self.skip("-");
        let positive = !negative && count >= 4 && self.skip("+");
        let width = self.digits().saturating_sub(reserved).max(count);
        let year = self.number(width)?;
        let fits = if negative { year > 0 } else { count < 4 || positive == (width > count) };
        fits.then_some(if negative { -year } else { year })
    }

    fn offset(&mut self, letter: char, count: usize) -> Option<Zone> {
        if no_offset(letter, count) == "Z" && self.skip("Z") {
            return Some(Zone::UTC);
        }
        let sign = [1, -1][self.choice(&["+", "-"])? as usize];
        let (divider, units) = match (letter, count) {
            ('Z', ..5) | (_, 2) => ("", 2..=2),
            (_, 1) => ("", 1..=2),
            (_, 3) => (":", 2..=2),
            (_, 4) => ("", 2..=3),
            _ => (":", 2..=3),
        };
        let mut seconds = self.number(2)? * 3600;
        for (place, unit) in (2..=*units.end()).zip([60, 1]) {
            let mut ahead = *self;
            match ahead.skip(divider).then(|| ahead.number(2)).flatten().filter(|n| *n < 60) {
                Some(number) => (*self, seconds) = (ahead, seconds + number * unit),
                None if place <= *units.start() => return None,
                None => break,
            }
        }
        (seconds <= 18 * 3600).then_some(Zone::Fixed(sign * seconds))
    }

    /// The longest name of a zone that the text begins with.
    fn zone_id(&mut self) -> Option<Zone> {
        let mut splits = (1..=40).rev().filter_map(|length| self.rest.split_at_checked(length));
        let (zone, rest) = splits.find_map(|(name, rest)| Some((Zone::named(name)?, rest)))?;
        self.rest = rest;
        Some(zone)
    }

    /// Passes over `word`, in any letter case, if it comes next.
    fn skip(&mut self, word: &str) -> bool {
        let split = self.rest.split_at_checked(word.len());
        let found = split.filter(|(head, _)| head.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn choice(&mut self, words: &[&str]) -> Option<i64> {
        words.iter().position(|word| self.skip(word)).map(|place| place as i64)
    }

    /// How many digits come next.
    fn digits(&self) -> usize {
        Scanner(self.rest).digits().len()
    }

    fn number(&mut self, width: usize) -> Option<i64> {
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(width)?;
        if digits.starts_with(|c: char| c.is_ascii_digit()) { digits.parse().ok() } else { None }
    }

    /// The time as a clock shows it.
    fn local(self) -> Option<i64> {
        let [year, month, day, day_of_year, hour, hour_of_half, half, minute, second, nanos] =
            self.values;
        let year = year.unwrap_or(1970);
        let days = match day_of_year {
            Some(day) => calendar::days(year, 1, 1)? + day - 1,
            None => calendar::days(year, month.unwrap_or(1), day.unwrap_or(1))?,
        };
        let of_day = hour.unwrap_or(hour_of_half.unwrap_or(0) + 12 * half.unwrap_or(0));
        let [its_year, its_month, its_day] = calendar::date(days);
        let claims = [
            (Some(year), its_year),
            (month, its_month),
            (day, its_day),
            (hour_of_half, of_day % 12),
            (half, of_day / 12),
        ];
        if !self.rest.is_empty() || claims.iter().any(|(read, is)| read.unwrap_or(*is) != *is) {
            return None;
        }
        let [minute, second, nanos] = [minute, second, nanos].map(|value| value.unwrap_or(0));
        calendar::timestamp(days, [of_day, minute, second, nanos / 1000])
    }
}
