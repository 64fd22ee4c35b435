//! The arithmetic operators. Overflow and division by zero fail the row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, i256};
use wasmhost_core::{Failures, Result, types};

use crate::cast::{cast, convert};
use crate::coercion::{self, wider};
use crate::decimal::{Digits, are_small, product, shift, small_power};
use crate::expr::{Expr, Node};
use crate::{Bound, Unfit, exactly, time_arithmetic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `pmod`
    Modulo,
    /// `DIV`
    WholeDivide,
}

use Operator::{Add, Divide, Modulo, Multiply, Remainder, Subtract, WholeDivide};

impl Operator {
    pub fn bind(self, arguments: Vec<Expr>) -> Bound {
        let [a, b] = exactly(arguments)?;
        if [&a, &b].iter().any(|operand| operand.data_type.is_temporal()) {
            return time_arithmetic::arithmetic(self, a, b);
        }
        let common = wider(&a.data_type, &b.data_type).ok_or(Unfit::Types)?;
        match common {
            DataType::Decimal128(..) => {
                self.on_decimals(as_decimal(a, &common)?, as_decimal(b, &common)?)
            }
            DataType::Null if self == WholeDivide => Ok(Expr::null(&DataType::Int64)),
            _ if self == WholeDivide && common.is_integer() => {
                self.on_integers(a, b, DataType::Int64)
            }
            _ if self == WholeDivide => Err(Unfit::Types),
            DataType::Null => Ok(Expr::null(&DataType::Float64)),
            _ if !common.is_numeric() => Err(Unfit::Types),
            _ if self == Divide => {
                self.on_floats(convert(a, &common)?, convert(b, &common)?, DataType::Float64)
            }
            _ if common.is_integer() => self.on_integers(a, b, common),
            _ => self.on_floats(a, b, common),
        }
    }

    fn on_integers(self, a: Expr, b: Expr, result: DataType) -> Bound {
        let inputs = vec![convert(a, &DataType::Int64)?, convert(b, &DataType::Int64)?];
        Ok(Expr::call(inputs, result.clone(), move |inputs, failures| {
            let (a, b) = (inputs.array(0)?, inputs.array(1)?);
            let operands = Operands::<Int64Type>::new([&a, &b], &result, self);
            let exact = match self {
                Add => operands.apply(failures, i64::checked_add),
                Subtract => operands.apply(failures, i64::checked_sub),
                Multiply => operands.apply(failures, i64::checked_mul),
                Remainder => operands.apply(failures, |a, b| Some(a.wrapping_rem(b))),
                Modulo => operands.apply(failures, |a, b| {
                    Some(positive(a.wrapping_rem(b), |r| r.wrapping_add(b).wrapping_rem(b)))
                }),
                Divide | WholeDivide => operands.apply(failures, i64::checked_div),
            };
            narrow(Arc::new(exact), &result, failures)
        }))
    }

    /// FLOAT is computed as DOUBLE and rounded, which gives the same for each of these operators.
    fn on_floats(self, a: Expr, b: Expr, result: DataType) -> Bound {
        let inputs = vec![convert(a, &DataType::Float64)?, convert(b, &DataType::Float64)?];
        Ok(Expr::call(inputs, result.clone(), move |inputs, failures| {
            let (a, b) = (inputs.array(0)?, inputs.array(1)?);
            let operands = Operands::<Float64Type>::new([&a, &b], &result, self);
            let wide = match self {
                Add => operands.apply(failures, |a, b| Some(a + b)),
                Subtract => operands.apply(failures, |a, b| Some(a - b)),
                Multiply => operands.apply(failures, |a, b| Some(a * b)),
                Remainder => operands.apply(failures, |a, b| Some(a % b)),
                Modulo => operands.apply(failures, |a, b| Some(positive(a % b, |r| (r + b) % b))),
                Divide | WholeDivide => operands.apply(failures, |a, b| Some(a / b)),
            };
            Ok(arrow_cast(&wide, &result)?)
        }))
    }

    fn on_decimals(self, (a, x): (Expr, Digits), (b, y): (Expr, Digits)) -> Bound {
        let scale = x.scale.max(y.scale);
        let fitted = |whole, scale| Digits::fitted(whole, scale, 6);
        let result = match self {
            Add | Subtract => fitted(x.whole().max(y.whole()) + 1, scale),
            Multiply => fitted(x.whole() + y.whole() + 1, x.scale + y.scale),
            Divide => fitted(x.whole() + y.scale, (x.scale + y.precision + 1).max(6)),
            Remainder | Modulo => fitted(x.whole().min(y.whole()), scale),
            WholeDivide => Digits::bounded(38, 0),
        };
        let compute = move |a: i256, b: i256| {
            let aligned = || Some((shift(a, scale - x.scale)?, shift(b, scale - y.scale)?));
            match self {
                Add => aligned().and_then(|(a, b)| result.hold(a + b, scale)),
                Subtract => aligned().and_then(|(a, b)| result.hold(a - b, scale)),
                Multiply => result.hold(product(a, b), x.scale + y.scale),
                Divide => result.quotient(a, b, x.scale - y.scale),
                Remainder => aligned().and_then(|(a, b)| result.hold(a % b, scale)),
                Modulo => aligned()
                    .and_then(|(a, b)| result.hold(positive(a % b, |r| (r + b) % b), scale)),
                WholeDivide => aligned().and_then(|(a, b)| result.hold(a / b, 0)),
            }
        };
        let units = small_power(scale - x.scale).zip(small_power(scale - y.scale));
        let exact = Expr::call(vec![a, b], result.data_type(), move |inputs, failures| {
            let (a, b) = (inputs.array(0)?, inputs.array(1)?);
            let of = result.data_type();
            let operands = Operands::<Decimal128Type>::new([&a, &b], &of, self);
            let times = |a: i128, b: i128| i128::from(a as i64) * i128::from(b as i64);
            // Most operands fit 64 bits, and most results lose no digit.
            let values = match (self, units) {
                (Multiply, _) if result.scale == x.scale + y.scale && operands.are_small() => {
                    operands.apply(failures, |a, b| result.admit(times(a, b)))
                }
                (Add | Subtract, Some((one, other)))
                    if result.scale == scale && operands.are_small() =>
                {
                    let (one, other) =
                        (one.into(), if self == Add { other } else { -other }.into());
                    operands.apply(failures, |a, b| result.admit(times(a, one) + times(b, other)))
                }
                _ => {
                    operands.apply(failures, |a, b| compute(i256::from_i128(a), i256::from_i128(b)))
                }
            };
            Ok(result.array(values))
        });
        if self == WholeDivide { convert(exact, &DataType::Int64) } else { Ok(exact) }
    }
}

struct Operands<'a, T: ArrowPrimitiveType> {
    a: &'a PrimitiveArray<T>,
    b: &'a PrimitiveArray<T>,
    result: &'a DataType,
    divides: bool,
}

impl<'a, T: ArrowPrimitiveType> Operands<'a, T> {
    fn new(pair: [&'a ArrayRef; 2], result: &'a DataType, operator: Operator) -> Self {
        let [a, b] = pair.map(|operand| operand.as_primitive());
        Self { a, b, result, divides: !matches!(operator, Add | Subtract | Multiply) }
    }

    /// What `compute` gives for each pair, which is `None` if it is too large for the result. It never
    /// gets a divisor of zero, but does get whatever stands in for a NULL.
    #[inline]
    fn apply(
        &self,
        failures: &mut Failures,
        compute: impl Fn(T::Native, T::Native) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        let Self { a, b, result, divides } = *self;
        let is_by_zero = |b: &T::Native| divides && b.is_zero();
        let compute = |(a, b): (&_, &_)| if is_by_zero(b) { None } else { compute(*a, *b) };
        let (pairs, mut is_sound) = (a.values().iter().zip(b.values().iter()), true);
        // The failures are sought afterwards, so that this loop calls nothing.
        let mut values = vec![T::Native::default(); a.len()];
        for (out, value) in values.iter_mut().zip(pairs.clone().map(compute)) {
            (*out, is_sound) = (value.unwrap_or_default(), is_sound & value.is_some());
        }
        let nulls = NullBuffer::union(a.nulls(), b.nulls());
        if is_sound {
            return PrimitiveArray::new(values.into(), nulls);
        }
        let computed = NullBuffer::from_iter(pairs.map(|pair| compute(pair).is_some()));
        let unsound = !computed.inner();
        for row in unsound.set_indices().filter(|row| a.is_valid(*row) && b.is_valid(*row)) {
            let by_zero = is_by_zero(&b.value(row));
            failures.push(row, if by_zero { "division by zero".into() } else { overflow(result) });
        }
        PrimitiveArray::new(values.into(), NullBuffer::union(nulls.as_ref(), Some(&computed)))
    }
}

impl Operands<'_, Decimal128Type> {
    fn are_small(&self) -> bool {
        are_small(self.a) && are_small(self.b)
    }
}

fn positive<T: Default + PartialOrd>(remainder: T, raise: impl Fn(T) -> T) -> T {
    if remainder < T::default() { raise(remainder) } else { remainder }
}

/// An operand beside a DECIMAL. A whole number that is written out has only the digits it needs.
fn as_decimal(operand: Expr, common: &DataType) -> Bound<(Expr, Digits)> {
    let written = match &operand.node {
        Node::Literal(value)
            if matches!(value.data_type(), DataType::Int16 | DataType::Int32 | DataType::Int64) =>
        {
            arrow_cast(value, &DataType::Int64).ok()
        }
        _ => None,
    };
    let digits = match written {
        Some(value) => {
            let size = value.as_primitive::<Int64Type>().value(0).unsigned_abs();
            Digits::bounded(size.checked_ilog10().unwrap_or(0) as i32 + 1, 0)
        }
        None => Digits::of(&operand.data_type).or(Digits::of(common)).ok_or(Unfit::Types)?,
    };
    Ok((convert(operand, &digits.data_type())?, digits))
}

/// Unary minus, and with `only_negatives` the absolute value.
pub(crate) fn negate(arguments: Vec<Expr>, only_negatives: bool) -> Bound {
    let [value] = exactly(arguments)?;
    if types::is_interval(&value.data_type) {
        return time_arithmetic::negate(value, only_negatives);
    }
    let value = coercion::numeric(value)?;
    let result = value.data_type.clone();
    Ok(value.map(result.clone(), move |values, failures| {
        if result.is_floating() {
            let wide = arrow_cast(values, &DataType::Float64)?;
            let flip = |x: f64| if only_negatives { x.abs() } else { -x };
            let flipped = wide.as_primitive::<Float64Type>().unary::<_, Float64Type>(flip);
            return Ok(arrow_cast(&flipped, &result)?);
        }
        if result.is_integer() {
            let wide = cast(values, &DataType::Int64, failures)?;
            let wide = wide.as_primitive::<Int64Type>();
            if wide.values().iter().fold(true, |fits, x| fits & (*x != i64::MIN)) {
                let flipped =
                    wide.unary::<_, Int64Type>(|x| if only_negatives { x.abs() } else { -x });
                return narrow(Arc::new(flipped), &result, failures);
            }
        }
        let digits = Digits::of(&result).unwrap_or(Digits::bounded(38, 0));
        let exact = cast(values, &digits.data_type(), failures)?;
        let flip = |x: i128| if only_negatives { x.wrapping_abs() } else { x.wrapping_neg() };
        narrow(digits.array(exact.as_primitive::<Decimal128Type>().unary(flip)), &result, failures)
    }))
}

/// Casts an exact result to the type that Spark gives it.
pub(super) fn narrow(exact: ArrayRef, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    let mut too_large = Failures::default();
    let result = cast(&exact, to, &mut too_large)?;
    failures.absorb(too_large.within("arithmetic overflow"), |row| row);
    Ok(result)
}

pub(super) fn overflow(of: &DataType) -> String {
    format!("arithmetic overflow: the result is out of range for {}", types::name(of))
}
