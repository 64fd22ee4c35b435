//! Functions on numbers.

use std::f64::consts::{E, PI};
use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};

use super::conversions::or_null;
use super::{constant_number, volatile};
use crate::arithmetic::{Operator, narrow, negate, overflow};
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::{self, numeric};
use crate::decimal::{self, Digits, Rounding};
use crate::expr::Expr;
use crate::per_row::{Defaults, Micros, Months, constant, per_row};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// Without its sign.
    "abs(x)" => Scalar(|args| negate(args, true));
    /// `-x`.
    "negative(x)" => Scalar(|args| negate(args, false));
    /// `+x`.
    "positive(x)" => Scalar(|args| exactly(args).and_then(|[x]| numeric(x)));
    /// -1.0, 0.0 or 1.0.
    "sign(x)" or "signum" => Scalar(|args| per_row(args, |x: f64| if x == 0.0 { x } else { x.signum() }));
    /// To so many places, or 0. Halves go away from zero.
    "round(x[, places])" => Scalar(|args| round(args.or(1, 0), Rounding::HalfUp));
    /// The same, but halves go to the even digit.
    "bround(x[, places])" => Scalar(|args| round(args.or(1, 0), Rounding::HalfEven));
    /// The nearest whole DOUBLE. Halves go to the even one.
    "rint(x)" => Scalar(|args| per_row(args, f64::round_ties_even));
    /// Rounded up.
    "ceil(x[, places])" or "ceiling" => Scalar(|args| whole(args, Rounding::Ceiling, f64::ceil));
    /// Rounded down.
    "floor(x[, places])" => Scalar(|args| whole(args, Rounding::Floor, f64::floor));
    /// `a % b`.
    "mod(a, b)" => Scalar(|args| Operator::Remainder.bind(args));
    /// The remainder, made positive if `b` is.
    "pmod(a, b)" => Scalar(|args| Operator::Modulo.bind(args));
    /// `a + b`, or NULL where that would fail.
    "try_add(a, b)" => Scalar(|args| or_null(args, |args| Operator::Add.bind(args)));
    /// `a - b`, or NULL where that would fail.
    "try_subtract(a, b)" => Scalar(|args| or_null(args, |args| Operator::Subtract.bind(args)));
    /// `a * b`, or NULL where that would fail.
    "try_multiply(a, b)" => Scalar(|args| or_null(args, |args| Operator::Multiply.bind(args)));
    /// `a / b`, or NULL where that would fail.
    "try_divide(a, b)" => Scalar(|args| or_null(args, |args| Operator::Divide.bind(args)));
    /// `a % b`, or NULL where that would fail.
    "try_mod(a, b)" => Scalar(|args| or_null(args, |args| Operator::Remainder.bind(args)));
    /// `x` to the power `y`.
    "pow(x, y)" or "power" => Scalar(|args| per_row(args, |x: f64, y: f64| {
        if x.abs() == 1.0 && !y.is_finite() { f64::NAN } else { libm::pow(x, y) }
    }));
    /// The square root.
    "sqrt(x)" => Scalar(|args| per_row(args, f64::sqrt));
    /// The cube root.
    "cbrt(x)" => Scalar(|args| per_row(args, libm::cbrt));
    /// The square root of `x * x + y * y`.
    "hypot(x, y)" => Scalar(|args| per_row(args, libm::hypot));
    /// e to the power `x`.
    "exp(x)" => Scalar(|args| per_row(args, libm::exp));
    /// `exp(x) - 1`.
    "expm1(x)" => Scalar(|args| per_row(args, libm::expm1));
    /// The natural logarithm. Like the other logarithms, NULL unless `x` is positive.
    "ln(x)" => Scalar(|args| per_row(args, ln));
    /// The logarithm to this base, or e.
    "log([base, ]x)" => Scalar(|args| match args.len() {
        1 => per_row(args, ln),
        _ => per_row(args, |base: f64, x: f64| Some(ln(x)? / ln(base)?)),
    });
    /// The logarithm to base 10.
    "log10(x)" => Scalar(|args| per_row(args, |x: f64| ln(x).map(|_| x.log10())));
    /// The logarithm to base 2.
    "log2(x)" => Scalar(|args| per_row(args, |x: f64| Some(ln(x)? / ln(2.0)?)));
    /// `ln(1 + x)`.
    "log1p(x)" => Scalar(|args| per_row(args, |x: f64| (x > -1.0 || x.is_nan()).then(|| libm::log1p(x))));
    /// The product of 1 to `n`. NULL unless `n` is from 0 to 20.
    "factorial(n)" => Scalar(|args| per_row(args, |n: i32| (0..=20).contains(&n).then(|| (1..=n.into()).product::<i64>())));
    /// Which of `count` equal buckets from `start` to `end` it is in, from 1. Before them it is 0,
    /// and from `end` on `count + 1`. It takes three intervals too.
    "width_bucket(x, start, end, count)" => Scalar(width_bucket);
    /// The sine of an angle in radians.
    "sin(x)" => Scalar(|args| per_row(args, f64::sin));
    /// The cosine.
    "cos(x)" => Scalar(|args| per_row(args, f64::cos));
    /// The tangent.
    "tan(x)" => Scalar(|args| per_row(args, f64::tan));
    /// The angle whose sine is `x`.
    "asin(x)" => Scalar(|args| per_row(args, libm::asin));
    /// The angle whose cosine is `x`.
    "acos(x)" => Scalar(|args| per_row(args, libm::acos));
    /// The angle whose tangent is `x`.
    "atan(x)" => Scalar(|args| per_row(args, libm::atan));
    /// The angle of the point (x, y).
    "atan2(y, x)" => Scalar(|args| per_row(args, |y: f64, x: f64| libm::atan2(y + 0.0, x + 0.0)));
    /// The hyperbolic sine.
    "sinh(x)" => Scalar(|args| per_row(args, libm::sinh));
    /// The hyperbolic cosine.
    "cosh(x)" => Scalar(|args| per_row(args, libm::cosh));
    /// The hyperbolic tangent.
    "tanh(x)" => Scalar(|args| per_row(args, libm::tanh));
    /// Radians as degrees.
    "degrees(x)" => Scalar(|args| per_row(args, f64::to_degrees));
    /// Degrees as radians.
    "radians(x)" => Scalar(|args| per_row(args, f64::to_radians));
    /// π.
    "pi()" => Scalar(|args| exactly(args).map(|[]| constant(PI)));
    /// e.
    "e()" => Scalar(|args| exactly(args).map(|[]| constant(E)));
    /// `n << bits`.
    "shiftleft(n, bits)" => Scalar(shift_left);
    /// `n >> bits`.
    "shiftright(n, bits)" => Scalar(shift_right);
    /// The same, with zeros shifted in.
    "shiftrightunsigned(n, bits)" => Scalar(|args| shift(
        args,
        |n, bits| (n as u32).wrapping_shr(bits) as i32,
        |n, bits| (n as u64).wrapping_shr(bits) as i64,
    ));
    /// How many of its 64 bits are set.
    "bit_count(n)" => Scalar(|args| per_row(args, |n: i64| n.count_ones() as i32));
    /// A random DOUBLE from 0 up to 1. It takes no seed.
    "rand()" or "random" => Random(|args| exactly(args).map(|[]| {
        volatile().map(DataType::Float64, |rows, _| {
            Ok(Arc::new(Float64Array::from_iter_values((0..rows.len()).map(|_| fastrand::f64()))))
        })
    }));
};

fn ln(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then(|| libm::log(x))
}

fn width_bucket(arguments: Vec<Expr>) -> Bound {
    match arguments.first().map(|value| &value.data_type) {
        Some(DataType::Duration(_)) => {
            per_row(arguments, |Micros(x), Micros(start), Micros(end), count: i64| {
                bucket(x as f64, start as f64, end as f64, count)
            })
        }
        Some(DataType::Interval(_)) => {
            per_row(arguments, |Months(x), Months(start), Months(end), count: i64| {
                bucket(x.into(), start.into(), end.into(), count)
            })
        }
        _ => per_row(arguments, bucket),
    }
}

fn bucket(x: f64, start: f64, end: f64, count: i64) -> Option<i64> {
    let has_buckets =
        (1..i64::MAX).contains(&count) && start != end && start.is_finite() && end.is_finite();
    let (x, start, end) = if start < end { (x, start, end) } else { (-x, -start, -end) };
    (has_buckets && !x.is_nan()).then(|| match x {
        _ if x < start => 0,
        _ if x >= end => count + 1,
        _ => ((count as f64 * (x - start) / (end - start)) as i64).wrapping_add(1),
    })
}

/// A DOUBLE is rounded as it prints, so 1.005 gives 1.01.
fn round(arguments: Vec<Expr>, rounding: Rounding) -> Bound {
    let [value, places] = exactly(arguments)?;
    let value = numeric(value)?;
    let result = value.data_type.clone();
    let places = match constant_number(&places) {
        Some(places) => places.clamp(-400.0, 400.0) as i32,
        None if places.as_constant().is_some() => return Ok(Expr::null(&result)),
        None => return Err(because("the number of places must be a constant")),
    };
    if result.is_floating() {
        let round = move |x: f64| {
            round_unless_near_half(x, places).unwrap_or_else(|| round_digits(x, places, rounding))
        };
        return convert(per_row(vec![value], round)?, &result);
    }
    let rounded = round_exact(value, places, rounding)?;
    Ok(match result.is_integer() {
        true => rounded
            .map(result.clone(), move |exact, failures| narrow(exact.clone(), &result, failures)),
        false => rounded,
    })
}

fn round_digits(x: f64, places: i32, rounding: Rounding) -> f64 {
    match decimal::from_double(x) {
        Some((digits, scale)) if scale > places => {
            decimal::to_double(rounding.cut(digits, scale - places).as_i128(), places)
        }
        _ => x + 0.0,
    }
}

/// To the nearest, if the error of one multiplication cannot change which that is.
fn round_unless_near_half(x: f64, places: i32) -> Option<f64> {
    let scaled = x * decimal::small_power(places)? as f64;
    let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
    let is_sure = scaled.abs() < 1e11 && (scaled - nearest as f64).abs() < 0.499;
    is_sure.then(|| decimal::to_double(nearest.into(), places))
}

fn round_exact(value: Expr, places: i32, rounding: Rounding) -> Bound {
    let digits = Digits::of(&value.data_type).ok_or(Unfit::Types)?;
    let (kept, whole) = (digits.scale.min(places), (digits.whole() + 1).max(1 - places));
    let result = Digits::bounded(whole + kept.max(0), kept.max(0));
    Ok(convert(value, &digits.data_type())?.map(result.data_type(), move |values, failures| {
        let values = values.as_primitive::<Decimal128Type>();
        // The result has a digit to spare, so these cannot overflow.
        if let Some(unit) = decimal::small_power(digits.scale - kept)
            && kept >= 0
            && decimal::are_small(values)
        {
            return Ok(result.array(values.unary(|x| rounding.divide_small(x as i64, unit).into())));
        }
        Ok(result.array(failures.map(values, |x| {
            let rounded = rounding.cut(i256::from_i128(x), digits.scale - kept);
            result.hold(rounded, kept).ok_or_else(|| overflow(&result.data_type()))
        })))
    }))
}

/// `ceil` or `floor`.
fn whole(mut arguments: Vec<Expr>, rounding: Rounding, round_double: fn(f64) -> f64) -> Bound {
    if let [value, _] = arguments.as_mut_slice() {
        let number = numeric(value.clone())?;
        let exact = Digits::nearest(&number.data_type).ok_or(Unfit::Types)?.data_type();
        *value = convert(number, &exact)?;
        return round(arguments, rounding);
    }
    let [value] = exactly(arguments)?;
    let value = numeric(value)?;
    match value.data_type {
        DataType::Decimal128(_, 0) => Ok(value),
        DataType::Decimal128(..) => round_exact(value, 0, rounding),
        _ if value.data_type.is_integer() => convert(value, &DataType::Int64),
        _ => {
            let round = move |x: f64| if x.is_nan() { 0.0 } else { round_double(x) };
            convert(per_row(vec![value], round)?, &DataType::Int64)
        }
    }
}

pub(super) fn bitwise(arguments: Vec<Expr>, operation: fn(i64, i64) -> i64) -> Bound {
    match coercion::widen(arguments)? {
        (pair, common) if common.is_integer() => convert(per_row(pair, operation)?, &common),
        _ => Err(Unfit::Types),
    }
}

pub(super) fn shift_left(arguments: Vec<Expr>) -> Bound {
    shift(arguments, i32::wrapping_shl, i64::wrapping_shl)
}

pub(super) fn shift_right(arguments: Vec<Expr>) -> Bound {
    shift(arguments, i32::wrapping_shr, i64::wrapping_shr)
}

fn shift(arguments: Vec<Expr>, int: fn(i32, u32) -> i32, bigint: fn(i64, u32) -> i64) -> Bound {
    match arguments.first().map(|value| &value.data_type) {
        Some(DataType::Int64) => {
            per_row(arguments, move |n: i64, bits: i32| bigint(n, bits as u32))
        }
        _ => per_row(arguments, move |n: i32, bits: i32| int(n, bits as u32)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_by_multiplication_agrees_with_rounding_the_digits() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..50_000 {
            let digits = random.i64(..) >> random.u32(..64);
            let (x, places) = (digits as f64 / 10_f64.powi(random.i32(0..20)), random.i32(-1..20));
            let Some(quick) = round_unless_near_half(x, places) else { continue };
            for rounding in [Rounding::HalfUp, Rounding::HalfEven] {
                assert_eq!(quick.to_bits(), round_digits(x, places, rounding).to_bits(), "{x}");
            }
            taken += 1;
        }
        assert!(taken > 10_000);
    }
}
