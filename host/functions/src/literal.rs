//! The types and values of literals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use wasmhost_core::{Diagnostic, Failures};

use crate::cast::cast;
use crate::decimal;
use crate::expr::Expr;

/// A number as it was written: `1` is an INT, `1.0` a DECIMAL and `1e0` a DOUBLE, unless a suffix
/// says otherwise.
pub fn number(written: &str) -> Result<ArrayRef, Diagnostic> {
    let digits = written.trim_end_matches(char::is_alphabetic);
    let data_type = match written[digits.len()..].to_ascii_uppercase().as_str() {
        "" if digits.parse::<i32>().is_ok() => Some(DataType::Int32),
        "" if digits.parse::<i64>().is_ok() => Some(DataType::Int64),
        "" if digits.contains(['e', 'E']) => Some(DataType::Float64),
        "" | "BD" => decimal::parse(digits).and_then(|(value, scale)| {
            let length = value.wrapping_abs().to_string().len() as i32;
            let precision = (length - scale.min(0)).max(scale);
            (precision <= 38).then(|| DataType::Decimal128(precision as u8, scale.max(0) as i8))
        }),
        "Y" => Some(DataType::Int8),
        "S" => Some(DataType::Int16),
        "L" => Some(DataType::Int64),
        "F" => Some(DataType::Float32),
        "D" => Some(DataType::Float64),
        _ => None,
    };
    typed(
        digits,
        &data_type.ok_or_else(|| Diagnostic::new(format!("`{written}` is not a number")))?,
    )
}

/// A literal such as `DATE '2024-02-29'`.
pub fn typed(text: &str, data_type: &DataType) -> Result<ArrayRef, Diagnostic> {
    let mut failures = Failures::default();
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = cast(&text, data_type, &mut failures);
    match failures.into_sorted().pop() {
        Some((_, reason)) => Err(Diagnostic::new(reason)),
        None => value.map_err(|error| Diagnostic::new(error.to_string())),
    }
}

/// The bytes that hexadecimal digits stand for. An odd number of them begins with half a byte.
pub fn unhex(digits: &str) -> Option<Vec<u8>> {
    hex::decode("0".repeat(digits.len() % 2) + digits).ok()
}

/// The value of a constant STRING.
pub fn constant_text(value: &Expr) -> Option<&str> {
    value.as_constant()?.as_string_opt::<i32>()?.iter().next()?
}
