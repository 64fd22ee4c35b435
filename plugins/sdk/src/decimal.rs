//! SQL's DECIMAL(38, 18).

use std::error::Error;
use std::fmt;
use std::str::FromStr;

use crate::bindings::wasmhost::plugin::types::Decimal as Halves;
use crate::glue::{FromPlain, ToPlain};

const SCALE: usize = Decimal::SCALE as usize;
const ONE: u128 = 10_u128.pow(Decimal::SCALE);
/// The least number of 39 digits.
const LIMIT: u128 = 10_u128.pow(38);

/// SQL's DECIMAL(38, 18): an exact number, with 20 digits before the point and 18 after it.
///
/// A result with more digits than that rejects its record.
///
/// ```
/// use wasmhost_sdk::Decimal;
///
/// let price: Decimal = "19.90".parse()?;
/// let total = Decimal { unscaled: price.unscaled * 3 };
/// assert_eq!(format!("{total} {total:.2} {total:.0}"), "59.7 59.70 60");
/// assert!(total > Decimal::from(59));
/// # Ok::<(), wasmhost_sdk::ParseDecimalError>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal {
    /// The value times 10^18.
    pub unscaled: i128,
}

impl Decimal {
    /// How many digits it has after the point.
    pub const SCALE: u32 = 18;
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self { unscaled: i128::from(whole) * ONE.cast_signed() }
    }
}

/// With no zeros at the end, or rounded half up, as SQL does, to a precision such as `{:.2}`.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = 10_u128.pow(SCALE.saturating_sub(f.precision().unwrap_or(SCALE)) as u32);
        let rounded = (self.unscaled.unsigned_abs() + step / 2) / step * step;
        let fraction = format!("{:0SCALE$}", rounded % ONE);
        let fraction = fraction.trim_end_matches('0');
        let digits = match f.precision().unwrap_or(fraction.len()) {
            0 => (rounded / ONE).to_string(),
            places => format!("{}.{fraction:0<places$}", rounded / ONE),
        };
        f.pad_integral(self.unscaled >= 0 || rounded == 0, "", &digits)
    }
}

/// Reads digits, with perhaps a sign and a point. It never rounds.
impl FromStr for Decimal {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
        if digits.peek().is_none() || !digits.all(|it| it.is_ascii_digit()) {
            return Err(ParseDecimalError::Malformed);
        }
        let fraction = fraction.trim_end_matches('0');
        match format!("{whole}{fraction:0<SCALE$}").parse::<u128>() {
            Ok(size) if size < LIMIT && fraction.len() <= SCALE => {
                let sign = if text.starts_with('-') { -1 } else { 1 };
                Ok(Self { unscaled: sign * size.cast_signed() })
            }
            _ => Err(ParseDecimalError::TooManyDigits),
        }
    }
}

/// Why a text is no [`Decimal`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParseDecimalError {
    /// It is not just digits, with perhaps a sign and a point.
    Malformed,
    /// It has over 20 digits before the point, or over 18 after it.
    TooManyDigits,
}

impl fmt::Display for ParseDecimalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "not a decimal number",
            Self::TooManyDigits => "too many digits for DECIMAL(38,18)",
        })
    }
}

impl Error for ParseDecimalError {}

impl FromPlain<'_, Halves> for Decimal {
    fn from_plain(plain: &Halves) -> Self {
        Self { unscaled: (i128::from(plain.unscaled_high) << 64) | i128::from(plain.unscaled_low) }
    }
}

impl ToPlain<Halves> for Decimal {
    fn to_plain(&self) -> Halves {
        Halves { unscaled_low: self.unscaled as u64, unscaled_high: (self.unscaled >> 64) as i64 }
    }
}

#[cfg(test)]
mod tests {
    use super::ParseDecimalError::{Malformed, TooManyDigits};
    use super::*;

    #[test]
    fn text_is_read_exactly_or_refused() {
        let largest = "-99999999999999999999.999999999999999999";
        for (text, shown) in [
            ("-0", Ok("0")),
            ("+.50", Ok("0.5")),
            ("007.", Ok("7")),
            ("-0.0000000000000000010", Ok("-0.000000000000000001")),
            (largest, Ok(largest)),
            ("100000000000000000000", Err(TooManyDigits)),
            ("0.0000000000000000001", Err(TooManyDigits)),
            ("", Err(Malformed)),
            ("-.", Err(Malformed)),
            ("-+1", Err(Malformed)),
            ("1.2.3", Err(Malformed)),
            ("1e3", Err(Malformed)),
        ] {
            let read = text.parse::<Decimal>().map(|it| it.to_string());
            assert_eq!(read, shown.map(String::from), "{text}");
        }
    }

    #[test]
    fn a_precision_rounds_half_up() -> Result<(), ParseDecimalError> {
        let (a, b): (Decimal, Decimal) = ("-9.995".parse()?, "-0.004".parse()?);
        assert_eq!(format!("{a:.2} {b:6.2} {b:.20}"), "-10.00   0.00 -0.00400000000000000000");
        Ok(())
    }
}
