//! Checksums of bytes, and Spark's hashes of any values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Result, types};

use super::at_least;
use super::encodings::hexadecimal;
use crate::builtins::{Builtin, builtins};
use crate::compare::canonical;
use crate::expr::Expr;
use crate::per_row::per_row;
use crate::{Bound, Unfit};

pub const ALL: &[Builtin] = builtins! {
    /// MD5, in hexadecimal.
    "md5(bytes)" => Scalar(|args| per_row(args, digest::<md5::Md5>));
    /// SHA-1, in hexadecimal.
    "sha1(bytes)" or "sha" => Scalar(|args| per_row(args, digest::<sha1::Sha1>));
    /// SHA-2 of 224, 256, 384 or 512 bits, in hexadecimal.
    "sha2(bytes, bits)" => Scalar(|args| per_row(args, |bytes: &[u8], bits: i32| match bits {
        224 => Some(digest::<Sha224>(bytes)),
        0 | 256 => Some(digest::<Sha256>(bytes)),
        384 => Some(digest::<Sha384>(bytes)),
        512 => Some(digest::<Sha512>(bytes)),
        _ => None,
    }));
    /// CRC-32, as a BIGINT.
    "crc32(bytes)" => Scalar(|args| per_row(args, |bytes: &[u8]| i64::from(crc32fast::hash(bytes))));
    /// Spark's Murmur3 hash of the values, as an INT.
    "hash(a, …)" => Scalar(|args| hashed(args, murmur3, DataType::Int32, |hashes| {
        Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(|hash| hash as i32)))
    }));
    /// Spark's xxHash of the values, as a BIGINT.
    "xxhash64(a, …)" => Scalar(xxhash64);
};

fn digest<D: Digest>(bytes: &[u8]) -> String {
    hexadecimal(&D::digest(bytes))
}

/// Hashes bytes with a seed, which is the hash of the values before them.
type Hash = fn(u64, &[u8]) -> u64;

/// Brings the value in a row into a hash.
type Hasher = Box<dyn Fn(u64, usize) -> u64>;

pub(crate) fn xxhash64(arguments: Vec<Expr>) -> Bound {
    hashed(arguments, twox_hash::XxHash64::oneshot, DataType::Int64, |hashes| {
        Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(|hash| hash as i64)))
    })
}

fn hashed(
    arguments: Vec<Expr>,
    hash: Hash,
    result: DataType,
    column: fn(Vec<u64>) -> ArrayRef,
) -> Bound {
    const SEED: u64 = 42;
    if arguments.iter().any(|argument| types::is_interval(&argument.data_type)) {
        return Err(Unfit::Types);
    }
    let inputs = at_least(1, arguments)?.into_iter().map(canonical).collect::<Bound<_>>()?;
    Ok(Expr::call(inputs, result, move |inputs, _| {
        let all = in_turn(&inputs.arrays()?, hash)?;
        Ok(column((0..inputs.rows).map(|row| all(SEED, row)).collect()))
    }))
}

fn in_turn(columns: &[ArrayRef], hash: Hash) -> Result<Hasher> {
    let hashers = columns.iter().map(|column| hasher(column, hash)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |seed, row| hashers.iter().fold(seed, |seed, hasher| hasher(seed, row))))
}

fn hasher(column: &ArrayRef, hash: Hash) -> Result<Hasher> {
    macro_rules! bytes_of {
        ($values:expr, $bytes:expr) => {{
            let values = $values.clone();
            Box::new(move |seed, row| hash(seed, $bytes(values.value(row)).as_ref()))
        }};
    }
    let present: Hasher = match column.data_type() {
        DataType::Utf8 | DataType::Binary => {
            bytes_of!(cast(column, &DataType::Binary)?.as_binary::<i32>(), std::convert::identity)
        }
        DataType::Float32 => bytes_of!(column.as_primitive::<Float32Type>(), f32::to_le_bytes),
        DataType::Float64 => bytes_of!(column.as_primitive::<Float64Type>(), f64::to_le_bytes),
        DataType::Int64 | DataType::Timestamp(..) => {
            bytes_of!(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>(), i64::to_le_bytes)
        }
        DataType::Decimal128(..=18, _) => {
            bytes_of!(column.as_primitive::<Decimal128Type>(), |n| (n as i64).to_le_bytes())
        }
        // As Java's BigInteger has it: big-endian, in the fewest bytes that leave a sign bit.
        DataType::Decimal128(..) => {
            bytes_of!(column.as_primitive::<Decimal128Type>(), |n: i128| {
                n.to_be_bytes()[(n.leading_zeros().max(n.leading_ones()) as usize - 1) / 8..]
                    .to_vec()
            })
        }
        DataType::Struct(_) => in_turn(column.as_struct().columns(), hash)?,
        DataType::List(_) => {
            let lists = Lists::of(column)?;
            let item = hasher(&lists.items, hash)?;
            Box::new(move |seed, row| lists.row(row).unwrap_or_default().fold(seed, &item))
        }
        _ => {
            bytes_of!(cast(column, &DataType::Int32)?.as_primitive::<Int32Type>(), i32::to_le_bytes)
        }
    };
    let Some(nulls) = column.logical_nulls() else { return Ok(present) };
    Ok(Box::new(move |seed, row| if nulls.is_null(row) { seed } else { present(seed, row) }))
}

/// Spark's own variant: each byte after the last whole four is mixed in like a word, with its sign.
fn murmur3(seed: u64, bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .chain(tail.iter().map(|byte| *byte as i8 as u32));
    let mixed = words.fold(seed as u32, |hash, word| {
        let word = word.wrapping_mul(0xCC9E_2D51).rotate_left(15).wrapping_mul(0x1B87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xE654_6B64)
    });
    let rounds = [(16, 0x85EB_CA6B), (13, 0xC2B2_AE35), (16, 1)];
    let finish =
        |hash: u32, (shift, factor): (u32, u32)| (hash ^ hash >> shift).wrapping_mul(factor);
    rounds.into_iter().fold(mixed ^ bytes.len() as u32, finish).into()
}
