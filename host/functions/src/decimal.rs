//! Exact decimal numbers: an integer, and a scale that says how many of its digits follow the
//! point.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::{DataType, i256};

const MAX_DIGITS: i32 = 38;
/// Any number of so many digits fits 64 bits, in which most of the work is done.
const SMALL_DIGITS: i32 = 18;

const POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let (mut powers, mut at) = ([1; _], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

/// The precision and scale of a DECIMAL.
#[derive(Debug, Clone, Copy)]
pub(super) struct Digits {
    pub precision: i32,
    pub scale: i32,
}

impl Digits {
    /// The DECIMAL that holds every value of an exact type.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (precision, scale) = match *data_type {
            DataType::Int8 => (3, 0),
            DataType::Int16 => (5, 0),
            DataType::Int32 => (10, 0),
            DataType::Int64 => (20, 0),
            DataType::Decimal128(precision, scale) => (precision.into(), scale.into()),
            _ => return None,
        };
        Some(Self { precision, scale })
    }

    /// The DECIMAL that Spark converts a number of any type to.
    pub fn nearest(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Float32 => Some(Self { precision: 14, scale: 7 }),
            DataType::Float64 => Some(Self { precision: 30, scale: 15 }),
            exact => Self::of(exact),
        }
    }

    /// Cuts each of the two to what a DECIMAL allows.
    pub fn bounded(precision: i32, scale: i32) -> Self {
        Self { precision: precision.min(MAX_DIGITS), scale: scale.min(MAX_DIGITS) }
    }

    /// Keeps the digits before the point, and gives up those after it down to `least_scale`.
    pub fn fitted(whole: i32, scale: i32, least_scale: i32) -> Self {
        let kept = scale.min((MAX_DIGITS - whole).max(least_scale));
        Self::bounded(whole + scale, kept)
    }

    /// The digits before the point.
    pub fn whole(self) -> i32 {
        self.precision - self.scale
    }

    pub fn wider(self, other: Self) -> Self {
        Self::fitted(self.whole().max(other.whole()), self.scale.max(other.scale), 0)
    }

    pub fn data_type(self) -> DataType {
        DataType::Decimal128(self.precision as u8, self.scale as i8)
    }

    pub fn array(self, values: Decimal128Array) -> ArrayRef {
        Arc::new(values.with_data_type(self.data_type()))
    }

    /// `value`, which has `scale`, in this type. `None` if it is too large.
    #[inline(always)]
    pub fn hold(self, value: i256, scale: i32) -> Option<i128> {
        self.admit(shift(value, self.scale - scale)?.to_i128()?)
    }

    /// The same for a `value` of its own scale.
    #[inline(always)]
    pub fn admit(self, value: i128) -> Option<i128> {
        (value.checked_abs()? < *POWERS.get(self.precision as usize)?).then_some(value)
    }

    /// `a / b` in this type, where `scale` is the scale of `a` less that of `b`.
    pub fn quotient(self, a: i256, b: i256, scale: i32) -> Option<i128> {
        let gain = self.scale - scale;
        let (a, b) = (shift(a, gain.max(0))?, shift(b, (-gain).max(0))?);
        self.hold(Rounding::HalfUp.divide(a, b), self.scale)
    }
}

/// Whether all have at most 63 bits besides their signs.
pub(super) fn are_small(values: &Decimal128Array) -> bool {
    let excess = |value: &i128| {
        (*value >> 64) as i64 ^ (*value as i64 >> 63) | i64::from(*value as i64 == i64::MIN)
    };
    values.values().iter().fold(0, |all, value| all | excess(value)) == 0
}

/// Ten to the power `places`, if that fits 64 bits.
pub(super) fn small_power(places: i32) -> Option<i64> {
    10_i64.checked_pow(places.try_into().ok()?)
}

#[inline]
fn small(value: i256) -> Option<i64> {
    value.to_i128()?.try_into().ok().filter(|it| *it > i64::MIN)
}

fn power(exponent: i32) -> Option<i256> {
    static ALL: LazyLock<Vec<i256>> = LazyLock::new(|| {
        std::iter::successors(Some(i256::ONE), |power| power.checked_mul(10.into())).collect()
    });
    ALL.get(usize::try_from(exponent).ok()?).copied()
}

#[inline(always)]
pub(super) fn product(a: i256, b: i256) -> i256 {
    let small = small(a).zip(small(b)).map(|(a, b)| i128::from(a) * i128::from(b));
    small.map_or_else(|| a * b, i256::from_i128)
}

/// `value` times ten to the power `places`, with halves rounded away from zero.
#[inline(always)]
pub(super) fn shift(value: i256, places: i32) -> Option<i256> {
    match places {
        _ if places == 0 || value == i256::ZERO => Some(value),
        1..=SMALL_DIGITS if let Some(value) = small(value) => {
            Some(i256::from_i128(i128::from(value) * POWERS[places as usize]))
        }
        1.. => value.checked_mul(power(places)?),
        _ => Some(Rounding::HalfUp.cut(value, -places)),
    }
}

/// Where a number goes when it loses digits.
#[derive(Debug, Clone, Copy)]
pub(super) enum Rounding {
    /// To the nearest, with halves away from zero.
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

impl Rounding {
    /// `value` without its last `digits` digits.
    #[inline]
    pub fn cut(self, value: i256, digits: i32) -> i256 {
        match small(value) {
            Some(value) if (0..=SMALL_DIGITS).contains(&digits) => {
                self.divide_small(value, POWERS[digits as usize] as i64).into()
            }
            _ => self.divide(value, power(digits).unwrap_or(i256::MAX)),
        }
    }

    /// `a / b`, where `b` is not zero.
    pub fn divide(self, a: i256, b: i256) -> i256 {
        if let Some((a, b)) = small(a).zip(small(b)) {
            return self.divide_small(a, b).into();
        }
        let (quotient, remainder) = (a / b, (a % b).wrapping_abs());
        let to_half = remainder.cmp(&(b.wrapping_abs() - remainder));
        let (is_odd, is_positive) =
            (quotient.as_i128() & 1 == 1, a.is_negative() == b.is_negative());
        let step =
            if remainder == i256::ZERO { 0 } else { self.step(to_half, is_odd, is_positive) };
        quotient + i256::from(step)
    }

    #[inline(always)]
    pub fn divide_small(self, a: i64, b: i64) -> i64 {
        let (quotient, remainder) = (a / b, (a % b).abs());
        let to_half = remainder.cmp(&(b.abs() - remainder));
        quotient
            + i64::from(remainder != 0) * self.step(to_half, quotient & 1 == 1, (a < 0) == (b < 0))
    }

    /// What is added to a quotient that was cut short, by how what it lost compares with a half.
    #[inline(always)]
    fn step(self, to_half: Ordering, is_odd: bool, is_positive: bool) -> i64 {
        let goes_out = match self {
            Self::HalfUp => to_half.is_ge(),
            Self::HalfEven => to_half.is_gt() || to_half.is_eq() && is_odd,
            Self::Ceiling => is_positive,
            Self::Floor => !is_positive,
        };
        i64::from(goes_out) * if is_positive { 1 } else { -1 }
    }
}

/// Reads a number such as `-12.50` or `1e3` as an integer and its scale.
pub(super) fn parse<'a>(text: &'a str) -> Option<(i256, i32)> {
    let cut = |text: &'a str, is_mark: fn(u8) -> bool| {
        text.bytes().position(is_mark).map(|at| (&text[..at], &text[at + 1..]))
    };
    let (number, exponent) = cut(text, |it| it | 0x20 == b'e').unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = cut(unsigned, |it| it == b'.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let mut scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let first = digits.by_ref().take(SMALL_DIGITS as usize);
    let first = first.fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    let (mut value, full) = (i256::from(first), power(70)?);
    for digit in digits {
        // Digits this far down cannot change how a DECIMAL's 38 are rounded.
        if value < full {
            value = value * i256::from(10) + i256::from(i32::from(digit - b'0'));
        } else {
            scale -= 1;
        }
    }
    Some((if number.starts_with('-') { -value } else { value }, scale.clamp(-999, 999) as i32))
}

/// The decimal number that a finite DOUBLE prints as.
pub(super) fn from_double(value: f64) -> Option<(i256, i32)> {
    parse(ryu::Buffer::new().format(value))
}

/// The DOUBLE nearest to a decimal number.
#[inline]
pub(super) fn to_double(value: i128, scale: i32) -> f64 {
    // Both operands are exact here, so the one division rounds correctly.
    if value.unsigned_abs() < 1 << 53 && (0..=18).contains(&scale) {
        return value as i64 as f64 / POWERS[scale as usize] as i64 as f64;
    }
    to_double_by_text(value, scale)
}

#[cold]
fn to_double_by_text(value: i128, scale: i32) -> f64 {
    format!("{value}e{}", -scale).parse().unwrap_or(f64::NAN)
}
