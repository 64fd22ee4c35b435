//! Decimals as Java stores them: a big-endian integer in two's complement, and a scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, StringArray};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, i256};
use wasmhost_core::{Failures, Result};

use super::conform;
use crate::exact::would_change;

/// The number as text, with `scale` of its digits after the point.
pub fn text(bytes: &[u8], scale: i8) -> Result<String, String> {
    let number = i256::from_be_bytes(widened(bytes)?).to_string();
    let (sign, digits) = number.split_at(number.starts_with('-').into());
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        return Ok(format!("{number}{}", "0".repeat(places)));
    }
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok(format!("{sign}{whole}.{fraction}"))
}

fn widened<const N: usize>(bytes: &[u8]) -> Result<[u8; N], String> {
    let sign = if bytes.first().ok_or("expected a number")? < &0x80 { 0 } else { 0xff };
    let (excess, kept) = bytes.split_at(bytes.len().saturating_sub(N));
    if excess.iter().any(|byte| *byte != sign) || (kept[0] ^ sign) >= 0x80 {
        return Err("it has too many digits".into());
    }
    let mut wide = [sign; N];
    wide[N - kept.len()..].copy_from_slice(kept);
    Ok(wide)
}

/// The `unscaled` digits at another scale and within a precision, unless that would change the number.
pub(crate) fn rescaled(unscaled: i128, scale: i64, (precision, to): (u8, i8)) -> Option<i128> {
    let shift = i64::from(to).checked_sub(scale)?;
    let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let digits = match shift {
        0.. => unscaled.checked_mul(factor)?,
        _ => (unscaled % factor == 0).then(|| unscaled / factor)?,
    };
    Decimal128Type::is_valid_decimal_precision(digits, precision).then_some(digits)
}

/// A column of the type `to`, from the bytes and the scale of each number.
pub(crate) fn column<'a>(
    numbers: impl IntoIterator<Item = Option<(&'a [u8], i64)>>,
    to: &DataType,
    failures: &mut Failures,
) -> Result<ArrayRef> {
    let DataType::Decimal128(precision, scale) = *to else {
        let texts: StringArray = failures.map(numbers, |(bytes, scale)| {
            text(bytes, scale.try_into().or(Err("its scale is out of range"))?)
        });
        return conform(Arc::new(texts), to, failures);
    };
    let decimals: Decimal128Array = failures.map(numbers, |(bytes, own_scale)| {
        let digits = i128::from_be_bytes(widened(bytes)?);
        rescaled(digits, own_scale, (precision, scale)).ok_or_else(|| would_change(to))
    });
    Ok(Arc::new(decimals.with_data_type(to.clone())))
}

/// The digits and the scale of a column of decimals or of whole numbers.
pub(crate) fn digits_of(column: &ArrayRef) -> Option<(Decimal128Array, i8)> {
    let digits = match column.data_type().is_integer() {
        true => arrow::compute::cast(column, &DataType::Decimal128(20, 0)).ok()?,
        false => column.clone(),
    };
    digits.as_primitive_opt::<Decimal128Type>().map(|it| (it.clone(), it.scale()))
}

/// The fewest bytes that hold `digits`, at the end of the array, and how many those are.
pub(crate) fn shortest(digits: i128) -> ([u8; 16], usize) {
    let bits = 129 - (digits ^ (digits >> 127)).leading_zeros();
    (digits.to_be_bytes(), bits.div_ceil(8) as usize)
}
