//! Rows in the binary format of COPY.

use std::io::Write;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use wasmhost_core::{Error, Result};

use crate::postgres::catalog::equal_of;
use crate::postgres::database::Fault;

/// A signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The server takes in so much while the next rows are encoded.
const SENT_BYTES: usize = 64 << 10;
/// It counts time from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// Appends the value in one row.
type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub fn write(columns: &[ArrayRef], to: &mut impl Write) -> Result<(), Fault> {
    let fields = columns.iter().map(|column| field(column)).collect::<Result<Vec<_>>>()?;
    let mut out = HEADER.to_vec();
    for row in 0..columns.first().map_or(0, |column| column.len()) {
        out.extend((fields.len() as i16).to_be_bytes());
        fields.iter().for_each(|field| field(row, &mut out));
        if out.len() >= SENT_BYTES {
            to.write_all(&out).and_then(|()| to.flush())?;
            out.clear();
        }
    }
    out.extend((-1_i16).to_be_bytes());
    Ok(to.write_all(&out)?)
}

/// A value after its length, which is -1 for NULL.
fn field(column: &dyn Array) -> Result<Encoder<'_>> {
    let (value, nulls) = (value(column)?, column.nulls());
    Ok(Box::new(move |row, out| {
        out.extend((-1_i32).to_be_bytes());
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            let start = out.len();
            value(row, out);
            let length = (out.len() - start) as i32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }))
}

fn value(column: &dyn Array) -> Result<Encoder<'_>> {
    Ok(match column.data_type() {
        DataType::Boolean => Box::new(|row, out| out.push(column.as_boolean().value(row).into())),
        DataType::Int16 => fixed::<Int16Type, _>(column, i16::to_be_bytes),
        DataType::Int32 => fixed::<Int32Type, _>(column, i32::to_be_bytes),
        DataType::Int64 => fixed::<Int64Type, _>(column, i64::to_be_bytes),
        DataType::Float32 => fixed::<Float32Type, _>(column, f32::to_be_bytes),
        DataType::Float64 => fixed::<Float64Type, _>(column, f64::to_be_bytes),
        // The least number would mean `-infinity`. The next is out of range, as what saturates is.
        DataType::Date32 => fixed::<Date32Type, _>(column, |days| {
            days.saturating_sub(EPOCH_DAYS).max(i32::MIN + 1).to_be_bytes()
        }),
        DataType::Timestamp(..) => fixed::<TimestampMicrosecondType, _>(column, |micros| {
            micros.saturating_sub(EPOCH_MICROS).max(i64::MIN + 1).to_be_bytes()
        }),
        DataType::Decimal128(_, scale) => {
            let numbers = column.as_primitive::<Decimal128Type>();
            Box::new(move |row, out| numeric(numbers.value(row), scale.unsigned_abs(), out))
        }
        DataType::Utf8 => bytes(column.as_string::<i32>().clone().into()),
        DataType::Binary => bytes(column.as_binary().clone()),
        DataType::List(item) if let Some(of) = equal_of(item.data_type()) => {
            let lists = column.as_list::<i32>();
            let (item, offsets) = (field(lists.values())?, lists.value_offsets());
            Box::new(move |row, out| {
                // One dimension, flags, the type of the items, their count, and the number of the first.
                let head = [1, 0, of.oid() as i32, offsets[row + 1] - offsets[row], 1];
                out.extend(head.map(i32::to_be_bytes).as_flattened());
                (offsets[row]..offsets[row + 1]).for_each(|at| item(at as usize, out));
            })
        }
        other => return Err(Error::Internal(format!("COPY was given {other}"))),
    })
}

fn fixed<'a, T: ArrowPrimitiveType, const N: usize>(
    column: &'a dyn Array,
    encode: impl Fn(T::Native) -> [u8; N] + 'a,
) -> Encoder<'a> {
    let values = column.as_primitive::<T>().values();
    Box::new(move |row, out| out.extend(encode(values[row])))
}

fn bytes(values: BinaryArray) -> Encoder<'static> {
    Box::new(move |row, out| out.extend(values.value(row)))
}

/// Its digits are to the base 10,000, on both sides of the point.
fn numeric(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    let (mut digits, mut rest) = (Vec::with_capacity(12), unscaled.unsigned_abs());
    let odd = u32::from(scale % 4);
    if odd > 0 {
        digits.push((rest % 10_u128.pow(odd) * 10_u128.pow(4 - odd)) as i16);
        rest /= 10_u128.pow(odd);
    }
    while rest > 0 {
        digits.push((rest % 10_000) as i16);
        rest /= 10_000;
    }
    let (count, sign) = (digits.len() as i16, if unscaled < 0 { 0x4000 } else { 0 });
    let head = [count, count - 1 - i16::from(scale.div_ceil(4)), sign, scale.into()];
    head.iter().chain(digits.iter().rev()).for_each(|number| out.extend(number.to_be_bytes()));
}
