//! Numbers and values as text for people, and numbers from such text.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type, i256};
use wasmhost_core::types;

use super::at_least;
use super::conversions::or_null;
use super::encodings::base64;
use super::strings::{byte_at, length, text, value};
use super::times::date_format;
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::{integer, numeric};
use crate::decimal::{self, Digits, Rounding};
use crate::expr::Expr;
use crate::literal::constant_text;
use crate::number_pattern::NumberPattern;
use crate::per_row::{Compiled, Fallible, collect, per_row, room_for};
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// With commas between thousands, and so many places. Halves go to the even digit.
    "format_number(x, places)" => Scalar(format_number);
    /// Fills a constant pattern. It takes `%s`, `%d`, `%f`, `%x`, `%X`, `%n` and `%%`, with Java's
    /// position, width, precision and the flags `-`, `0`, `+` and `,`.
    "format_string(pattern, value, …)" or "printf" => Scalar(format_string);
    /// The DECIMAL that text stands for, by a constant pattern such as `S$9,999.99`. `9` is a digit,
    /// and a group that begins with `0` needs all its digits. `S` is a sign and `MI` a minus, at
    /// either end. `PR` at the end reads `<1>` as -1. `G` is `,` and `D` is `.`.
    "to_number(text, pattern)" => Scalar(to_number);
    /// The same, but NULL for text that does not fit.
    "try_to_number(text, pattern)" => Scalar(|args| or_null(args, to_number));
    /// A number as text, by a pattern of `to_number`. It is not rounded: if it has too many digits,
    /// each is `#`. For a date or a time this is `date_format`. BINARY takes `base64`, `hex` or `utf-8`.
    "to_char(value, pattern)" or "to_varchar" => Scalar(to_char);
};

/// Java writes no more places than this.
const MAX_PLACES: i32 = 340;

fn format_number(arguments: Vec<Expr>) -> Bound {
    let [number, places] = exactly(arguments)?;
    if !places.data_type.is_integer() {
        return Err(Unfit::Types);
    }
    let number = numeric(number)?;
    let is_double = number.data_type.is_floating();
    per_row(vec![printed(number)?, places], move |printed: &str, places: i32| {
        let places = (places >= 0).then_some(places.min(MAX_PLACES))?;
        let Some(mut number) = decimal::parse(printed) else {
            return Some(printed.replace("Infinity", "∞"));
        };
        if is_double && number.1 > places {
            // What prints as a half is in truth a little more or less.
            number =
                decimal::parse(&format!("{:.*}", places as usize, printed.parse::<f64>().ok()?))?;
        }
        let sign = if printed.starts_with('-') { "-" } else { "" };
        Some(sign.to_owned() + &fixed(number, places, Rounding::HalfEven, true))
    })
}

/// A number as text, in which a FLOAT has the digits of a DOUBLE.
fn printed(number: Expr) -> Bound {
    text(if number.data_type.is_floating() { convert(number, &DataType::Float64)? } else { number })
}

/// The digits of a number, with so many places after its point.
fn fixed((value, scale): (i256, i32), places: i32, rounding: Rounding, commas: bool) -> String {
    let digits = rounding.cut(value, (scale - places).max(0)).wrapping_abs().to_string();
    let digits = digits + &"0".repeat((places - scale).max(0) as usize);
    let digits = format!("{:0>1$}", digits.trim_start_matches('0'), places as usize + 1);
    let whole = digits.len() - places as usize;
    let mut out = String::new();
    for (at, digit) in digits.chars().enumerate() {
        let starts_thousands = commas && (1..whole).contains(&at) && (whole - at).is_multiple_of(3);
        out.extend((at == whole).then_some('.').or(starts_thousands.then_some(',')));
        out.push(digit);
    }
    out
}

/// The text of a pattern, or `None` for NULL.
fn constant_pattern(pattern: Expr) -> Bound<Option<String>> {
    let pattern = text(pattern)?;
    pattern.as_constant().ok_or_else(|| because("the pattern must be a constant"))?;
    Ok(constant_text(&pattern).map(str::to_owned))
}

fn to_number(arguments: Vec<Expr>) -> Bound {
    let [texts, pattern] = exactly(arguments)?;
    let texts = text(texts)?;
    let Some(pattern) = constant_pattern(pattern)? else {
        return Ok(Expr::null(&DataType::Decimal128(10, 0)));
    };
    let pattern = NumberPattern::compile(&pattern).map_err(Unfit::Because)?;
    let digits = pattern.digits().ok_or_else(|| because("a DECIMAL has at most 38 digits"))?;
    Ok(texts.map(digits.data_type(), move |texts, failures| {
        Ok(digits.array(failures.map(texts.as_string::<i32>(), |text| pattern.read(text))))
    }))
}

fn to_char(arguments: Vec<Expr>) -> Bound {
    let [value, pattern] = exactly(arguments)?;
    if types::is_time(&value.data_type) {
        return date_format(vec![value, pattern]);
    }
    let written = constant_pattern(pattern.clone())?;
    let exact = match value.data_type {
        DataType::Binary => {
            return match written.unwrap_or_default().to_lowercase().as_str() {
                "base64" => per_row(vec![value], base64),
                "hex" => per_row(vec![value], |bytes: &[u8]| hex::encode_upper(bytes)),
                "utf-8" => text(value),
                _ => Err(because("the pattern for BINARY is 'base64', 'hex' or 'utf-8'")),
            };
        }
        DataType::Utf8 | DataType::Null => Digits::bounded(38, 18),
        ref of => Digits::nearest(of).ok_or(Unfit::Types)?,
    };
    let number = convert(value, &exact.data_type())?;
    per_row(vec![number, pattern], |number: &str, pattern: &NumberPattern| pattern.write(number))
}

/// A `%` of a pattern, and the text before it.
struct Directive {
    before: String,
    flags: String,
    width: usize,
    precision: Option<i32>,
    kind: char,
    /// For `%x`, the bits of the argument's type.
    bits: usize,
}

fn format_string(arguments: Vec<Expr>) -> Bound {
    let arguments = at_least(1, arguments)?;
    let pattern =
        constant_text(&arguments[0]).ok_or_else(|| because("the pattern must be a constant"))?;
    let syntax = regex::Regex::new(r"%(?:([1-9]\d{0,3})\$)?([-+0,]*)(\d{0,6})(?:\.(\d{1,2}))?(.?)");
    let syntax = syntax.map_err(|error| because(error.to_string()))?;
    let (mut directives, mut inputs) = (Vec::new(), Vec::new());
    let (mut before, mut done, mut next) = (String::new(), 0, 1..);
    for found in syntax.captures_iter(pattern) {
        let (whole, part) =
            (found.get_match(), |group| found.get(group).map_or("", |it| it.as_str()));
        before += &pattern[std::mem::replace(&mut done, whole.end())..whole.start()];
        let kind = part(5).chars().next().unwrap_or_default();
        if matches!(kind, '%' | 'n') {
            before.push(if kind == 'n' { '\n' } else { '%' });
            continue;
        }
        let refuse = |problem: &str| because(format!("`{}` {problem}", whole.as_str()));
        let place = part(1).parse().ok().or_else(|| next.next());
        let argument =
            place.and_then(|place| arguments.get(place)).ok_or_else(|| refuse("has no value"))?;
        let of = &argument.data_type;
        inputs.push(match kind {
            's' if !of.is_temporal() && !of.is_nested() && *of != DataType::Binary => {
                text(argument.clone())?
            }
            'd' | 'x' | 'X' if *of != DataType::Utf8 => {
                integer(argument.clone(), &DataType::Int64)?
            }
            'f' if of.is_floating() || of.is_null() => printed(argument.clone())?,
            's' | 'd' | 'x' | 'X' | 'f' => {
                return Err(refuse(&format!("cannot take {}", types::name(of))));
            }
            _ => return Err(refuse("is not supported")),
        });
        directives.push(Directive {
            before: std::mem::take(&mut before),
            flags: part(2).into(),
            width: part(3).parse().unwrap_or(0),
            precision: part(4).parse().ok(),
            kind,
            bits: of.primitive_width().unwrap_or(8) * 8,
        });
    }
    let end = before + &pattern[done..];
    Ok(Expr::call(inputs, DataType::Utf8, move |inputs, failures| {
        let columns = inputs.arrays()?;
        collect(inputs.rows, failures, &mut |row| {
            let mut out = String::new();
            directives.iter().zip(&columns).try_for_each(|(it, of)| it.write(of, row, &mut out))?;
            Ok(Some(out + &end))
        })
    }))
}

impl Directive {
    fn write(&self, column: &ArrayRef, row: usize, out: &mut String) -> Fallible<()> {
        let has = |flag| self.flags.contains(flag);
        let whole = || column.as_primitive::<Int64Type>().value(row);
        let signed = |is_negative, digits: String| {
            let sign = if is_negative {
                "-"
            } else if has('+') {
                "+"
            } else {
                ""
            };
            let zeros =
                if has('0') { self.width.saturating_sub(sign.len() + digits.len()) } else { 0 };
            [sign, &"0".repeat(zeros), &digits].concat()
        };
        let fixed = |number, places| fixed(number, places, Rounding::HalfUp, has(','));
        let body = match self.kind {
            _ if self.kind == 's' || column.is_null(row) => {
                let text = value(column, row).unwrap_or("null");
                text[..self.precision.map_or(text.len(), |most| byte_at(text, most as usize))]
                    .into()
            }
            'd' => signed(whole() < 0, fixed((whole().into(), 0), 0)),
            'x' => signed(false, format!("{:x}", whole() as u64 & u64::MAX >> (64 - self.bits))),
            'X' => signed(false, format!("{:X}", whole() as u64 & u64::MAX >> (64 - self.bits))),
            _ => {
                let printed = value(column, row).unwrap_or_default();
                decimal::parse(printed).map_or(printed.into(), |number| {
                    signed(printed.starts_with('-'), fixed(number, self.precision.unwrap_or(6)))
                })
            }
        };
        let spaces = " ".repeat(self.width.saturating_sub(length(&body) as usize));
        room_for(out.len() + body.len() + spaces.len())?;
        let [first, second] = if has('-') { [body, spaces] } else { [spaces, body] };
        out.extend([self.before.as_str(), &first, &second]);
        Ok(())
    }
}
