//! Functions between text, bytes and the digits of other bases.

use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::conditionals::case;
use crate::builtins::{Builtin, builtins};
use crate::compare::comparison;
use crate::expr::Expr;
use crate::per_row::{Compiled, Fallible, per_row};
use crate::{Bound, Unfit};

pub const ALL: &[Builtin] = builtins! {
    /// A number, or the bytes of a string, in hexadecimal.
    "hex(value)" => Scalar(|args| match args.first().is_some_and(|it| it.data_type.is_numeric()) {
        true => per_row(args, |n: i64| format!("{n:X}")),
        false => per_row(args, |bytes: &[u8]| hexadecimal(bytes).to_ascii_uppercase()),
    });
    /// The bytes that hexadecimal digits stand for, or NULL.
    "unhex(text)" => Scalar(|args| per_row(args, crate::literal::unhex));
    /// A number in binary.
    "bin(n)" => Scalar(|args| per_row(args, |n: i64| format!("{n:b}")));
    /// Digits of one base in another, without a sign unless `to` is negative.
    "conv(digits, from, to)" => Scalar(|args| per_row(args, conv));
    /// In Base64, with a line break after each 76 characters.
    "base64(bytes)" => Scalar(|args| per_row(args, base64));
    /// The bytes that Base64 stands for.
    "unbase64(text)" => Scalar(|args| per_row(args, unbase64));
    /// Its bytes in `UTF-8`, `UTF-16`, `UTF-16BE`, `UTF-16LE`, `ISO-8859-1` or `US-ASCII`.
    "encode(text, charset)" => Scalar(|args| per_row(args, |text: &str, charset: &Charset| {
        charset.encode(text).ok_or("the text has a character that its charset lacks".to_owned())
    }));
    /// The text of such bytes. With more arguments, the result beside the first match of a value.
    "decode(bytes, charset)" => Scalar(|args| match args.len() {
        3.. => choose(args),
        _ => per_row(args, |bytes: &[u8], charset: &Charset| {
            charset.decode(bytes).ok_or("the bytes are not text in their charset".to_owned())
        }),
    });
};

/// In lower case. The library's `encode` is several times slower.
pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    let mut digits = vec![0; 2 * bytes.len()];
    let encoded = hex::encode_to_slice(bytes, &mut digits).ok();
    encoded.and_then(|()| String::from_utf8(digits).ok()).unwrap_or_default()
}

pub(super) fn base64(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len() * 3 / 2 + 4);
    for line in bytes.chunks(57) {
        text += if text.is_empty() { "" } else { "\r\n" };
        BASE64_STANDARD.encode_string(line, &mut text);
    }
    text
}

fn conv(digits: &str, from: i32, to: i32) -> Fallible<Option<String>> {
    let (digits, radix, bases) = (digits.trim_matches(' '), to.unsigned_abs(), 2..=36);
    if digits.is_empty() || !bases.contains(&(from as u32)) || !bases.contains(&radix) {
        return Ok(None);
    }
    let unsigned = digits.strip_prefix('-');
    let mut known = unsigned.unwrap_or(digits).chars().map_while(|c| c.to_digit(from as u32));
    let size =
        known.try_fold(0_u64, |n, digit| n.checked_mul(from as u64)?.checked_add(digit.into()));
    let size = size.ok_or("arithmetic overflow: the digits are too many for 64 bits")?;
    let (is_negative, size) = match (unsigned.is_some(), to > 0) {
        (true, true) => (false, i64::try_from(size).map_or(u64::MAX, |size| -size as u64)),
        (false, true) => (false, size),
        (is_negative, false) => (is_negative || (size as i64) < 0, (size as i64).unsigned_abs()),
    };
    let quotients =
        std::iter::successors(Some(size), |n| Some(n / u64::from(radix)).filter(|n| *n > 0));
    let digits = quotients.filter_map(|n| char::from_digit((n % u64::from(radix)) as u32, radix));
    let backwards: String = digits.chain(is_negative.then_some('-')).collect();
    Ok(Some(backwards.to_uppercase().chars().rev().collect()))
}

/// As in MIME, whatever is not of its alphabet is passed over.
fn unbase64(text: &str) -> Fallible<Vec<u8>> {
    let letters: Vec<u8> =
        text.bytes().filter(|c| c.is_ascii_alphanumeric() || b"+/=".contains(c)).collect();
    let padding = match letters.contains(&b'=') {
        true => DecodePaddingMode::RequireCanonical,
        false => DecodePaddingMode::RequireNone,
    };
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let engine =
        GeneralPurpose::new(&base64::alphabet::STANDARD, config.with_decode_padding_mode(padding));
    engine.decode(letters).map_err(|_| format!("'{text:.80}' is not Base64"))
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// A byte for each character up to this one.
    Bytes(u8),
    Utf16 {
        little_endian: bool,
        marked: bool,
    },
}

impl Compiled for Charset {
    fn compile(name: &str) -> Fallible<Self> {
        Ok(match name.to_uppercase().as_str() {
            "UTF-8" => Self::Utf8,
            "US-ASCII" => Self::Bytes(0x7F),
            "ISO-8859-1" => Self::Bytes(0xFF),
            "UTF-16" => Self::Utf16 { little_endian: false, marked: true },
            "UTF-16BE" => Self::Utf16 { little_endian: false, marked: false },
            "UTF-16LE" => Self::Utf16 { little_endian: true, marked: false },
            _ => return Err(format!("the charset '{name:.80}' is not supported")),
        })
    }
}

impl Charset {
    fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Bytes(last) => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|c| *c <= last)).collect()
            }
            Self::Utf16 { little_endian, marked } => {
                let units = (marked && !text.is_empty())
                    .then_some(0xFEFF)
                    .into_iter()
                    .chain(text.encode_utf16());
                Some(
                    units
                        .flat_map(if little_endian { u16::to_le_bytes } else { u16::to_be_bytes })
                        .collect(),
                )
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Utf8 => String::from_utf8(bytes.into()).ok(),
            Self::Bytes(last) => {
                bytes.iter().map(|byte| (*byte <= last).then_some(char::from(*byte))).collect()
            }
            Self::Utf16 { little_endian, marked } => {
                let (little_endian, bytes) = match bytes {
                    [0xFE, 0xFF, rest @ ..] | [0xFF, 0xFE, rest @ ..] if marked => {
                        (bytes[0] == 0xFF, rest)
                    }
                    _ => (little_endian, bytes),
                };
                let (pairs, []) = bytes.as_chunks::<2>() else { return None };
                let unit = if little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
                char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect()
            }
        }
    }
}

/// `decode(value, match, result, …, otherwise)`.
fn choose(arguments: Vec<Expr>) -> Bound {
    let (value, rest) = arguments.split_first().ok_or(Unfit::Types)?;
    let (pairs, otherwise) = rest.as_chunks::<2>();
    let mut branches = Vec::new();
    for [wanted, result] in pairs {
        branches.extend([
            comparison(cmp::not_distinct, vec![value.clone(), wanted.clone()])?,
            result.clone(),
        ]);
    }
    branches.push(otherwise.first().cloned().unwrap_or(Expr::null(&DataType::Null)));
    case(branches)
}
