//! A timestamp as text.

use super::{Part, TimePattern, no_offset};
use crate::calendar::{self, MICROS_PER_DAY, MONTHS, WEEKDAYS};
use crate::print::{padded, put};

impl TimePattern {
    /// Appends the timestamp that is `micros` after the first of 1970.
    pub fn write(&self, micros: i64, out: &mut Vec<u8>) {
        self.write_parts(micros.div_euclid(MICROS_PER_DAY), calendar::time(micros), out);
    }

    /// Appends the start of the day that is `days` after the first of 1970.
    pub fn write_date(&self, days: i32, out: &mut Vec<u8>) {
        self.write_parts(days.into(), [0; 4], out);
    }

    fn write_parts(&self, days: i64, [hour, minute, second, micros]: [i64; 4], out: &mut Vec<u8>) {
        let [year, month, day] = calendar::date(days);
        let quarter = (month + 2) / 3;
        for part in &self.parts {
            let (letter, count) = match *part {
                Part::Field(letter, count) => (letter, count),
                Part::Literal(c) if c.is_ascii() => {
                    out.push(c as u8);
                    continue;
                }
                Part::Literal(c) => {
                    put(out, c.encode_utf8(&mut [0; 4]));
                    continue;
                }
                Part::Open | Part::Close => continue,
            };
            let name = |full: &'static str| if count == 4 { full } else { &full[..3] };
            match (letter, count) {
                ('y', 2) => padded(year.abs() % 100, 2, out),
                ('y', _) => {
                    let exceeds = count >= 4 && year >= 10_i64.pow(count as u32);
                    out.extend((year < 0).then_some(b'-').or(exceeds.then_some(b'+')));
                    padded(year.abs(), count, out);
                }
                ('M' | 'L', 3..) => put(out, name(MONTHS[month as usize - 1])),
                ('M' | 'L', _) => padded(month, count, out),
                ('Q' | 'q', 4) => {
                    put(out, ["1st", "2nd", "3rd", "4th"][quarter as usize - 1]);
                    put(out, " quarter");
                }
                ('Q' | 'q', 3) => put(out, ["Q1", "Q2", "Q3", "Q4"][quarter as usize - 1]),
                ('Q' | 'q', _) => padded(quarter, count, out),
                ('d', _) => padded(day, count, out),
                ('D', _) => padded(calendar::day_of_year(days), count, out),
                ('E', _) => put(out, name(WEEKDAYS[calendar::weekday(days) as usize])),
                ('a', _) => put(out, if hour < 12 { "AM" } else { "PM" }),
                ('H', _) => padded(hour, count, out),
                ('k', _) => padded((hour + 23) % 24 + 1, count, out),
                ('K', _) => padded(hour % 12, count, out),
                ('h', _) => padded((hour + 11) % 12 + 1, count, out),
                ('m', _) => padded(minute, count, out),
                ('s', _) => padded(second, count, out),
                ('S', _) => padded(micros * 1000 / 10_i64.pow(9 - count as u32), count, out),
                ('z', 4) => put(out, "Coordinated Universal Time"),
                ('V' | 'z', _) => put(out, "UTC"),
                _ => put(out, no_offset(letter, count)),
            }
        }
    }
}
