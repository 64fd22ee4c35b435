//! The patterns of `to_number` and `to_char`, such as `S$9,999.00`.

use std::sync::LazyLock;

use regex::Regex;

use crate::decimal::{self, Digits};
use crate::per_row::{Compiled, Fallible};

static SYNTAX: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"^(S|MI)?(\$)?([09]+(?:[,G][09]+)*)?(?:([.D])([09]*))?(S|MI|PR)?$")
});

/// A pattern that has been checked.
pub(super) struct NumberPattern {
    written: String,
    leading: Option<Sign>,
    has_dollar: bool,
    /// Those before the point, from the left.
    groups: Vec<Group>,
    has_point: bool,
    scale: usize,
    trailing: Option<Sign>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    /// `S`: `+` or `-`.
    Either,
    /// `MI`: only `-`.
    Minus,
    /// `PR`: a negative number stands between `<` and `>`.
    Brackets,
}

/// The digits between two commas.
struct Group {
    width: usize,
    /// It begins with `0`, so all its digits must be there.
    is_full: bool,
}

impl Compiled for NumberPattern {
    fn compile(written: &str) -> Fallible<Self> {
        let refusal = || {
            format!(
                "'{written:.80}' is not a pattern for numbers, which has in this order: perhaps `S` \
                 or `MI`, perhaps `$`, digits such as `9,990.00`, and perhaps `S`, `MI` or `PR`"
            )
        };
        let (syntax, upper) =
            (SYNTAX.as_ref().map_err(|it| it.to_string())?, written.to_uppercase());
        let found = syntax.captures(&upper).ok_or_else(refusal)?;
        let part = |group| found.get(group).map_or("", |it| it.as_str());
        let sign = |group| match part(group) {
            "S" => Some(Sign::Either),
            "MI" => Some(Sign::Minus),
            "PR" => Some(Sign::Brackets),
            _ => None,
        };
        let group = |digits: &str| Group { width: digits.len(), is_full: digits.starts_with('0') };
        let pattern = Self {
            written: written.into(),
            leading: sign(1),
            has_dollar: !part(2).is_empty(),
            groups: part(3).split_terminator([',', 'G']).map(group).collect(),
            has_point: !part(4).is_empty(),
            scale: part(5).len(),
            trailing: sign(6),
        };
        let repeats_sign = pattern.leading.is_some() && pattern.leading == pattern.trailing;
        let has_digits = pattern.whole() + pattern.scale > 0;
        if has_digits && !repeats_sign { Ok(pattern) } else { Err(refusal()) }
    }
}

impl NumberPattern {
    /// How many digits it has before the point.
    fn whole(&self) -> usize {
        self.groups.iter().map(|group| group.width).sum()
    }

    /// The DECIMAL that it reads, if there is one so wide.
    pub fn digits(&self) -> Option<Digits> {
        let precision = i32::try_from(self.whole() + self.scale).ok()?;
        let digits = Digits::bounded(precision, self.scale as i32);
        (digits.precision == precision).then_some(digits)
    }

    /// The number that `text` stands for, without its point.
    pub fn read(&self, text: &str) -> Fallible<i128> {
        self.scan(text)
            .ok_or_else(|| format!("'{text:.80}' does not fit the pattern '{:.80}'", self.written))
    }

    fn scan(&self, text: &str) -> Option<i128> {
        let mut rest = Rest(text);
        let is_bracketed = self.trailing == Some(Sign::Brackets) && rest.skip('<');
        let mut is_negative = is_bracketed ^ rest.minus(self.leading);
        if self.has_dollar && !rest.skip('$') {
            return None;
        }
        let whole = if self.groups.is_empty() { String::new() } else { rest.digits() };
        let mut given = whole.rsplit(',');
        for group in self.groups.iter().rev() {
            let width = given.next().map_or(0, str::len);
            if width > group.width || group.is_full && width < group.width {
                return None;
            }
        }
        let has_point = self.has_point && rest.skip('.');
        let fraction = if has_point && self.scale > 0 { rest.digits() } else { String::new() };
        is_negative ^= rest.minus(self.trailing);
        let fits = (self.groups.is_empty() || given.next().is_none())
            && fraction.len() <= self.scale
            && !fraction.contains(',')
            && (!is_bracketed || rest.skip('>'))
            && rest.0.is_empty();
        if !fits {
            return None;
        }
        let (value, scale) = decimal::parse(&format!("{}.{fraction}", whole.replace(',', "")))?;
        self.digits()?.hold(if is_negative { -value } else { value }, scale)
    }

    /// Lays out a `number` that is printed as a DECIMAL is. One that does not fit has `#` for each
    /// digit, since Spark does not round it.
    pub fn write(&self, number: &str) -> String {
        let (is_negative, unsigned) = (number.starts_with('-'), number.trim_start_matches('-'));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let (whole, fraction) =
            match (self.whole().checked_sub(whole.len()), self.scale.checked_sub(fraction.len())) {
                (Some(before), Some(after)) => {
                    (" ".repeat(before) + whole, fraction.to_owned() + &"0".repeat(after))
                }
                _ => ("#".repeat(self.whole()), "#".repeat(self.scale)),
            };
        let sign = |sign: Sign| match (sign, is_negative) {
            (Sign::Brackets, true) => ">",
            (_, true) => "-",
            (Sign::Either, false) => "+",
            (Sign::Minus, false) => " ",
            (Sign::Brackets, false) => "  ",
        };

        let mut out = String::new();
        out.extend((is_negative && self.trailing == Some(Sign::Brackets)).then_some('<'));
        out.extend(self.leading.map(sign));
        out.extend(self.has_dollar.then_some('$'));
        self.write_whole(&whole, &mut out);
        if self.has_point {
            if out.ends_with(' ') {
                out.replace_range(out.len() - 1.., "0");
            }
            out.push(if fraction.is_empty() { ' ' } else { '.' });
            out += &fraction;
        }
        out.insert_str(out.trim_end().len(), self.trailing.map_or("", sign));
        out
    }

    /// `digits` has one character for each of the pattern's, with spaces in front.
    fn write_whole(&self, digits: &str, out: &mut String) {
        // A sign stays next to the digits.
        let pad = |out: &mut String| out.insert(out.trim_end_matches(['+', '-', '<']).len(), ' ');
        let mut digits = digits.chars();
        for (place, group) in self.groups.iter().enumerate() {
            match place {
                0 => {}
                _ if out.ends_with(|c: char| c.is_ascii_digit()) => out.push(','),
                _ => pad(out),
            }
            for digit in digits.by_ref().take(group.width) {
                match digit {
                    ' ' if group.is_full => out.push('0'),
                    ' ' => pad(out),
                    _ => out.push(digit),
                }
            }
        }
    }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn skip(&mut self, c: char) -> bool {
        self.0.strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    /// Passes over what `sign` allows, and says whether that was a minus.
    fn minus(&mut self, sign: Option<Sign>) -> bool {
        match sign {
            Some(Sign::Either) => !self.skip('+') && self.skip('-'),
            Some(Sign::Minus) => self.skip('-'),
            _ => false,
        }
    }

    /// The digits and commas that come next, without the white space among them.
    fn digits(&mut self) -> String {
        // To Java, a space that forbids a line break is no white space.
        let is_space = |c: char| c.is_whitespace() && !"\u{85}\u{a0}\u{2007}\u{202f}".contains(c);
        let rest =
            self.0.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || is_space(c));
        let digits = self.0[..self.0.len() - rest.len()].replace(is_space, "");
        self.0 = rest;
        digits
    }
}
