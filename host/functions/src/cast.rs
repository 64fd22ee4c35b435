//! `CAST`, which fails row by row.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, BooleanBufferBuilder,
    PrimitiveArray, StringArray, StringBuilder, StructArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast as arrow_cast, nullif};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType, i256,
};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Error, Failures, Result, types};

use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::calendar_interval::CALENDAR;
use crate::decimal::{self, Digits};
use crate::expr::Expr;
use crate::print::{Style, printer, quote};
use crate::{Bound, Unfit, interval};

/// `CAST(value AS to)`.
pub fn convert(value: Expr, to: &DataType) -> Bound {
    if value.data_type == *to {
        return Ok(value);
    }
    check(&value.data_type, to)?;
    let target = to.clone();
    Ok(value.map(to.clone(), move |values, failures| cast(values, &target, failures)))
}

/// As [`convert`], with `what` ahead of the reason for each failure.
pub fn convert_for(value: Expr, to: &DataType, what: String) -> Bound {
    if value.data_type == *to {
        return Ok(value);
    }
    check(&value.data_type, to)?;
    let target = to.clone();
    Ok(value.map(to.clone(), move |values, failures| {
        let mut own = Failures::default();
        let converted = cast(values, &target, &mut own)?;
        failures.absorb(own.within(&what), |row| row);
        Ok(converted)
    }))
}

/// `TRY_CAST(value AS to)`: NULL where `CAST` would fail.
pub fn try_convert(value: Expr, to: &DataType) -> Bound {
    check(&value.data_type, to)?;
    let target = to.clone();
    Ok(value.map(to.clone(), move |values, _| cast(values, &target, &mut Failures::default())))
}

fn check(from: &DataType, to: &DataType) -> Bound<()> {
    use DataType::{Boolean, Duration, List, Null, Struct, Timestamp, Utf8};
    let possible = match (from, to) {
        _ if from == to => true,
        (Null, _) | (Duration(_), Duration(_)) | (&CALENDAR, Utf8) => true,
        _ if types::is_interval(from) || types::is_interval(to) => {
            interval::last_field(from).is_some() && (*to == Utf8 || to.is_integer())
        }
        (_, Utf8) => true,
        (Utf8, to) => !to.is_nested(),
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_)))
            if other.is_numeric() =>
        {
            true
        }
        (List(from), List(to)) => check(from.data_type(), to.data_type()).is_ok(),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(a, b)| check(a.data_type(), b.data_type()).is_ok())
        }
        _ if let Some((from, to)) = types::map_parts(from).zip(types::map_parts(to)) => {
            check(from.0, to.0).and(check(from.1, to.1)).is_ok()
        }
        _ => from.is_numeric() && to.is_numeric() || types::is_time(from) && types::is_time(to),
    };
    let refusal = || format!("{} cannot be cast to {}", types::name(from), types::name(to));
    if possible { Ok(()) } else { Err(Unfit::Because(refusal())) }
}

/// Converts `values` to the type `to`. One that does not convert gives NULL and a failure.
pub fn cast(values: &ArrayRef, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
    match (values.data_type(), to) {
        (from, _) if from == to => Ok(values.clone()),
        (DataType::Null, _) => Ok(new_null_array(to, values.len())),
        (DataType::List(_), DataType::List(item)) => {
            let each = |items: &_, failures: &mut _| cast(items, item.data_type(), failures);
            Lists::of(values)?.map(failures, each)?.into_arrays()
        }
        (DataType::Map(..), _) if let Some((key, value)) = types::map_parts(to) => {
            let entry = DataType::Struct(types::pair_fields(key, value));
            let each = |entries: &_, failures: &mut _| cast(entries, &entry, failures);
            Lists::of(values)?.map(failures, each)?.into_maps(failures)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let absent = arrow::compute::is_null(values)?;
            let columns = values.as_struct().columns().iter().zip(fields);
            let columns = columns
                .map(|(column, to)| cast(&nullif(column, &absent)?, to.data_type(), failures))
                .collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?))
        }
        (from, _) => {
            let values = &finite_if_needed(values, to)?;
            let converted = convert_or_null(values, to)?;
            if converted.null_count() > values.null_count() {
                let problem = match from {
                    DataType::Utf8 => format!("is not a valid {}", types::name(to)),
                    _ if *to == DataType::Utf8 => "is not UTF-8".into(),
                    _ => format!("is out of range for {}", types::name(to)),
                };
                for row in (0..values.len()).filter(|&i| converted.is_null(i) && values.is_valid(i))
                {
                    failures.push(row, format!("{} {problem}", quote(values, row)));
                }
            }
            Ok(converted)
        }
    }
}

/// Spark gives NULL, and no error, for NaN or an infinity as a DECIMAL.
fn finite_if_needed(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !values.data_type().is_floating() || !matches!(to, DataType::Decimal128(..)) {
        return Ok(values.clone());
    }
    let wide = arrow_cast(values, &DataType::Float64)?;
    Ok(nullif(
        values,
        &BooleanArray::from_unary(wide.as_primitive::<Float64Type>(), |x| !x.is_finite()),
    )?)
}

/// Every conversion between plain values. Arrow's own is used where it gives Spark's answer.
fn convert_or_null(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::{Binary, Boolean, Date32, Decimal128, Float64, Int8, Int64, Timestamp, Utf8};
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => values.clone(),
        (Utf8, Binary) | (Binary, Utf8) => arrow_cast(values, to)?,
        _ if let Some(converted) = unchecked(values, to) => converted,
        (_, Utf8) => to_text(values)?,
        (Utf8, _) => from_text(values.as_string(), to)?,
        (from, _)
            if to.is_integer()
                && let Some(unit) = interval::last_field(from) =>
        {
            let ticks = arrow_cast(values, &Int64)?;
            arrow_cast(&ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(|n| n / unit), to)?
        }
        (Boolean, _) => convert_or_null(&arrow_cast(values, &Int8)?, to)?,
        (_, Boolean) => {
            let numbers = convert_or_null(values, &Float64)?;
            Arc::new(BooleanArray::from_unary(numbers.as_primitive::<Float64Type>(), |x| x != 0.0))
        }
        (Date32, _) => {
            let micros = |days| i64::from(days).checked_mul(MICROS_PER_DAY);
            timestamps(values.as_primitive::<Date32Type>().unary_opt(micros), to)
        }
        // A job runs in UTC, where both kinds count alike.
        (Timestamp(..), Timestamp(..)) => timestamps(values.as_primitive().clone(), to),
        (Timestamp(..), _) => from_timestamp(values.as_primitive(), to)?,
        (from, Timestamp(..)) if from.is_floating() => {
            let seconds = arrow_cast(values, &Float64)?;
            let micros = seconds.as_primitive::<Float64Type>().unary_opt(|seconds| {
                let micros = seconds * MICROS_PER_SECOND as f64;
                (micros.abs() < i64::MAX as f64).then_some(micros as i64)
            });
            timestamps(micros, to)
        }
        (from, Decimal128(..)) if from.is_floating() => {
            let (digits, numbers) = (digits(to)?, arrow_cast(values, &Float64)?);
            digits.array(numbers.as_primitive::<Float64Type>().unary_opt(|x| {
                decimal::from_double(x).and_then(|(value, scale)| digits.hold(value, scale))
            }))
        }
        // The largest BIGINT has no DOUBLE of its own, so Spark lets the next one stand for it.
        (from, Int64) if from.is_floating() => {
            let fits = |x: f64| (x.abs() <= i64::MAX as f64).then_some(x as i64);
            Arc::new(
                arrow_cast(values, &Float64)?
                    .as_primitive::<Float64Type>()
                    .unary_opt::<_, Int64Type>(fits),
            )
        }
        (Decimal128(..), _) => from_decimal(values, to)?,
        (_, Decimal128(..) | Timestamp(..)) => {
            let wide = arrow_cast(values, &Int64)?;
            let exact = wide.as_primitive::<Int64Type>().unary(i128::from);
            from_decimal(&Digits::bounded(20, 0).array(exact), to)?
        }
        _ => arrow_cast(values, to)?,
    })
}

/// The usual conversions of integers, if none can fail. Arrow's check each value as they go.
fn unchecked(values: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    use DataType::{Decimal128, Float64, Int32, Int64};
    let (ints, longs) =
        (values.as_primitive_opt::<Int32Type>(), values.as_primitive_opt::<Int64Type>());
    let fit_ints = |all: &[i64]| {
        all.iter().fold(0, |rest, it| rest | it.wrapping_add(1 << 31) as u64 >> 32) == 0
    };
    Some(match (values.data_type(), to) {
        (Int32, Int64) => Arc::new(ints?.unary::<_, Int64Type>(i64::from)),
        (Int32, Float64) => Arc::new(ints?.unary::<_, Float64Type>(f64::from)),
        (Int64, Float64) => Arc::new(longs?.unary::<_, Float64Type>(|it| it as f64)),
        (Int64, Int32) if fit_ints(longs?.values()) => {
            Arc::new(longs?.unary::<_, Int32Type>(|it| it as i32))
        }
        (Int32, Decimal128(10.., 0)) => Digits::of(to)?.array(ints?.unary(i128::from)),
        (Int64, Decimal128(19.., 0)) => Digits::of(to)?.array(longs?.unary(i128::from)),
        _ => return None,
    })
}

fn digits(of: &DataType) -> Result<Digits> {
    Digits::of(of).ok_or_else(|| Error::Internal(format!("{of} is not a decimal type")))
}

fn timestamps(micros: TimestampMicrosecondArray, of: &DataType) -> ArrayRef {
    Arc::new(micros.with_data_type(of.clone()))
}

fn to_text(values: &ArrayRef) -> Result<ArrayRef> {
    let print = printer(values, Style::Cast)?;
    let (mut texts, mut text) = (StringBuilder::new(), Vec::new());
    for row in 0..values.len() {
        text.clear();
        let printed = values.is_valid(row).then(|| print(row, &mut text));
        texts.append_option(printed.and_then(|()| str::from_utf8(&text).ok()));
    }
    Ok(Arc::new(texts.finish()))
}

fn from_text(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    Ok(match to {
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(texts.iter().map(|text| boolean(trim(text?)))))
        }
        DataType::Float32 => Arc::new(parsed::<Float32Type>(texts, float)),
        DataType::Float64 => Arc::new(parsed::<Float64Type>(texts, double)),
        DataType::Date32 => Arc::new(parsed::<Date32Type>(texts, calendar::parse_date)),
        &types::TIMESTAMP_NTZ => {
            timestamps(parsed(texts, |text| Some(calendar::parse_clock(text)?.0)), to)
        }
        DataType::Timestamp(..) => timestamps(parsed(texts, calendar::parse_timestamp), to),
        DataType::Decimal128(..) => {
            let digits = digits(to)?;
            digits.array(parsed(texts, |text| {
                decimal::parse(text).and_then(|(value, scale)| digits.hold(value, scale))
            }))
        }
        _ => arrow_cast(&parsed::<Int64Type>(texts, |text| text.parse().ok()), to)?,
    })
}

/// What `parse` makes of each text. It is a little quicker than collecting options.
fn parsed<T: ArrowPrimitiveType>(
    texts: &StringArray,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let mut is_valid = BooleanBufferBuilder::new(texts.len());
    is_valid.append_n(texts.len(), true);
    let values = Vec::from_iter((0..texts.len()).map(|row| {
        let value = texts.is_valid(row).then(|| parse(trim(texts.value(row)))).flatten();
        value.unwrap_or_else(|| {
            is_valid.set_bit(row, false);
            T::Native::default()
        })
    }));
    let nulls = Some(NullBuffer::new(is_valid.finish())).filter(|it| it.null_count() > 0);
    PrimitiveArray::new(values.into(), nulls)
}

#[inline]
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [(b'!'..), .., (b'!'..)] => text,
        _ => text.trim_matches(|c| c <= ' '),
    }
}

fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let truth = among(["true", "t", "yes", "y", "1"]);
    (truth || among(["false", "f", "no", "n", "0"])).then_some(truth)
}

/// Up to 15 digits make an exact DOUBLE, and most numbers are no more than that.
#[inline]
fn double(text: &str) -> Option<f64> {
    let digit =
        |number: u64, byte: u8| byte.is_ascii_digit().then(|| number * 10 + u64::from(byte - b'0'));
    let whole = (1..=15).contains(&text.len()).then(|| text.bytes().try_fold(0, digit)).flatten();
    whole.map_or_else(|| float(text), |whole| Some(whole as f64))
}

/// Java also takes a number with the suffix of a literal, as in `1.5d`.
fn float<T: FromStr>(text: &str) -> Option<T> {
    // It takes a signed NaN only as `NaN`, where Rust takes any letter case.
    if text
        .strip_prefix(['+', '-'])
        .is_some_and(|rest| rest != "NaN" && rest.eq_ignore_ascii_case("nan"))
    {
        return None;
    }
    text.parse().ok().or_else(|| {
        let number = text.strip_suffix(['d', 'D', 'f', 'F'])?;
        if number.ends_with(char::is_alphabetic) { None } else { number.parse().ok() }
    })
}

fn from_timestamp(micros: &TimestampMicrosecondArray, to: &DataType) -> Result<ArrayRef> {
    if *to == DataType::Date32 {
        let days = micros.unary::<_, Date32Type>(|micros| micros.div_euclid(MICROS_PER_DAY) as i32);
        Ok(Arc::new(days))
    } else if to.is_integer() {
        let seconds = micros.unary::<_, Int64Type>(|micros| micros.div_euclid(MICROS_PER_SECOND));
        Ok(arrow_cast(&seconds, to)?)
    } else {
        from_decimal(&Digits::bounded(20, 6).array(micros.unary(i128::from)), to)
    }
}

fn from_decimal(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let scale = digits(values.data_type())?.scale;
    let values = values.as_primitive::<Decimal128Type>();
    // Whole units, with the rest cut off.
    let units = |per_one: i64| {
        let one = 10_i128.pow(scale as u32);
        move |value: i128| i64::try_from(value.checked_mul(per_one.into())? / one).ok()
    };
    Ok(match to {
        DataType::Decimal128(..) => {
            let digits = digits(to)?;
            digits.array(values.unary_opt(|value| digits.hold(i256::from_i128(value), scale)))
        }
        DataType::Timestamp(..) => timestamps(
            values.unary_opt::<_, TimestampMicrosecondType>(units(MICROS_PER_SECOND)),
            to,
        ),
        _ if to.is_integer() => arrow_cast(&values.unary_opt::<_, Int64Type>(units(1)), to)?,
        _ => arrow_cast(&values.unary::<_, Float64Type>(|x| decimal::to_double(x, scale)), to)?,
    })
}
