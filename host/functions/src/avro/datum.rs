//! The bytes of one value. Each function that reads takes what it has read off the front of its input.

use prost_reflect::prost::encoding::{decode_varint, encode_varint};

use super::schema::{Kind, Schema, Type};
use crate::wire::MAX_DEPTH;

const CUT_SHORT: &str = "it is cut short, or was not written with this schema";

/// Reads an `int` or a `long`.
#[inline]
pub fn long(input: &mut &[u8]) -> Result<i64, &'static str> {
    let zigzag = decode_varint(input).or(Err(CUT_SHORT))?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline]
pub(super) fn fixed<'a>(input: &mut &'a [u8], size: usize) -> Result<&'a [u8], &'static str> {
    input.split_off(..size).ok_or(CUT_SHORT)
}

pub(super) fn array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], &'static str> {
    fixed(input, N)?.try_into().or(Err(CUT_SHORT))
}

/// Reads `bytes` or a `string`.
#[inline]
pub fn bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let size = long(input)?.try_into().or(Err(CUT_SHORT))?;
    fixed(input, size)
}

pub(super) fn text<'a>(input: &mut &'a [u8]) -> Result<&'a str, &'static str> {
    str::from_utf8(bytes(input)?).or(Err("it is not UTF-8"))
}

/// Reads the index of a symbol or a branch, and gives that one.
#[inline]
pub(super) fn choice<'c, T>(input: &mut &[u8], choices: &'c [T]) -> Result<&'c T, &'static str> {
    let chosen = usize::try_from(long(input)?).ok().and_then(|at| choices.get(at));
    chosen.ok_or("it has a branch or a symbol that its schema lacks")
}

/// Has `read` take each item of an array, or each entry of a map.
pub fn each_item<'a>(
    input: &mut &'a [u8],
    mut read: impl FnMut(&mut &'a [u8]) -> Result<(), &'static str>,
) -> Result<(), &'static str> {
    loop {
        let count = long(input)?;
        match count {
            0 => return Ok(()),
            // The size of the block follows.
            ..0 => _ = long(input)?,
            _ => {}
        }
        (0..count.unsigned_abs()).try_for_each(|_| read(input))?;
    }
}

/// Writes an `int` or a `long`.
#[inline]
pub fn put_long(number: i64, out: &mut Vec<u8>) {
    encode_varint(((number << 1) ^ (number >> 63)) as u64, out);
}

/// Writes `bytes` or a `string`.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

impl Schema {
    /// Reads one datum, which is checked to be whole.
    pub fn take<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
        let all = *input;
        self.root().pass(input, &mut Allowance { start: all.len(), values: 0 }, 0)?;
        Ok(&all[..all.len() - input.len()])
    }

    /// The same for one that must be all of `bytes`.
    pub fn whole<'a>(&self, mut bytes: &'a [u8]) -> Result<&'a [u8], &'static str> {
        let datum = self.take(&mut bytes)?;
        if bytes.is_empty() {
            Ok(datum)
        } else {
            Err("it has more bytes than its schema accounts for")
        }
    }
}

/// Nulls and records take no bytes, so a short datum could claim any number of them.
struct Allowance {
    /// How long the input was at first, and how many of those there have been.
    start: usize,
    values: usize,
}

impl Allowance {
    fn spend(&mut self, input: &[u8]) -> Result<(), &'static str> {
        self.values += 1;
        match self.values / 8 > (self.start - input.len()).max(128) {
            true => Err("it claims too many values that take no bytes"),
            false => Ok(()),
        }
    }
}

impl Type<'_> {
    /// Passes over a value within a datum that has been [taken](Schema::take).
    #[inline]
    pub(super) fn skip(self, input: &mut &[u8]) -> Result<(), &'static str> {
        self.pass(input, &mut Allowance { start: usize::MAX, values: 0 }, 0)
    }

    fn pass(
        self,
        input: &mut &[u8],
        allowance: &mut Allowance,
        depth: usize,
    ) -> Result<(), &'static str> {
        match self.kind() {
            Kind::Null | Kind::Fixed(0) => allowance.spend(input),
            Kind::Boolean => fixed(input, 1).map(drop),
            Kind::Int | Kind::Long => long(input).map(drop),
            Kind::Float => fixed(input, 4).map(drop),
            Kind::Double => fixed(input, 8).map(drop),
            Kind::Bytes | Kind::String => bytes(input).map(drop),
            Kind::Fixed(size) => fixed(input, *size).map(drop),
            Kind::Enum(symbols) => choice(input, symbols).map(drop),
            Kind::Union(branches) => {
                self.at(*choice(input, branches)?).pass(input, allowance, depth)
            }
            _ if depth == MAX_DEPTH => Err("it is nested too deeply"),
            Kind::Array(item) => {
                each_item(input, |input| self.at(*item).pass(input, allowance, depth + 1))
            }
            Kind::Map(value) => each_item(input, |input| {
                bytes(input).and_then(|_| self.at(*value).pass(input, allowance, depth + 1))
            }),
            Kind::Record(fields) => {
                allowance.spend(input)?;
                fields.iter().try_for_each(|it| self.at(it.of).pass(input, allowance, depth + 1))
            }
        }
    }
}
