//! Packed rows to columns.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, StringArray, StructArray, make_array,
    new_null_array,
};
use arrow::buffer::{MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use memchr::memmem::Finder;

use super::{Packed, by_width, invert, width};
use crate::lists::Lists;
use crate::texts::{SHORT, put_part};
use crate::{Error, Failures, Result, types};

static BINARY_END: LazyLock<Finder> = LazyLock::new(|| Finder::new(&[0, 0]));

/// The columns of `fields`, from rows that were packed with those types.
pub fn unpack(mut rows: Vec<&[u8]>, fields: &Fields) -> Result<Vec<ArrayRef>> {
    fields.iter().map(|field| column(&mut rows, field.data_type())).collect()
}

/// Takes one value off the front of each row. A row that is used up gives NULL.
pub fn column(rows: &mut [&[u8]], of: &DataType) -> Result<ArrayRef> {
    match of {
        DataType::Utf8 => texts(rows),
        _ if of.is_primitive() => by_width!(width(of)?, numbers(rows, of)),
        _ => others(rows, of),
    }
}

/// Has `take` take each value that is not NULL off its row, whose number it is given too.
#[inline(always)]
fn each<'a>(
    rows: &mut [&'a [u8]],
    mut take: impl FnMut(usize, &mut &'a [u8]) -> Option<()>,
) -> Result<Option<NullBuffer>> {
    let mut is_valid = BooleanBufferBuilder::new(rows.len());
    is_valid.append_n(rows.len(), true);
    for (at, row) in rows.iter_mut().enumerate() {
        match row.split_off_first() {
            Some(1) => take(at, row).ok_or_else(cut_short)?,
            _ => is_valid.set_bit(at, false),
        }
    }
    Ok(Some(NullBuffer::new(is_valid.finish())).filter(|it| it.null_count() > 0))
}

fn numbers<const WIDTH: usize>(rows: &mut [&[u8]], of: &DataType) -> Result<ArrayRef> {
    let mut bytes = MutableBuffer::from_len_zeroed(rows.len() * WIDTH);
    let ((values, _), is_float) = (bytes.as_chunks_mut::<WIDTH>(), of.is_floating());
    let nulls = each(rows, |at, row| {
        let (packed, rest) = row.split_first_chunk::<WIDTH>()?;
        let mut value = *packed;
        value.reverse();
        values[at] = value;
        if is_float && packed[0] < 0x80 {
            invert(&mut values[at]);
        } else {
            values[at][WIDTH - 1] = packed[0] ^ 0x80;
        }
        *row = rest;
        Some(())
    })?;
    let data = ArrayData::builder(of.clone()).len(rows.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(bytes.into()).build()?))
}

fn texts(rows: &mut [&[u8]]) -> Result<ArrayRef> {
    let (mut bytes, mut lengths) = (Vec::new(), vec![0; rows.len()]);
    let nulls = each(rows, |at, row| {
        let length = memchr::memchr(0, row)?;
        put_part::<SHORT>(&mut bytes, row, 0..length);
        (lengths[at], *row) = (length, &row[length + 1..]);
        Some(())
    })?;
    bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_sub(1));
    let offsets = OffsetBuffer::try_from_lengths(lengths).map_err(|_| Error::TooLarge)?;
    Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?))
}

fn others(rows: &mut [&[u8]], of: &DataType) -> Result<ArrayRef> {
    let mut values = vec![&[][..]; rows.len()];
    let nulls = each(rows, |at, row| next_value(row, of).map(|value| values[at] = value))?;
    Ok(match of {
        DataType::Boolean => {
            Arc::new(BooleanArray::new(values.iter().map(|value| *value == [1]).collect(), nulls))
        }
        DataType::Binary => {
            let mut plain = Packed::default();
            for value in values {
                plain.push(|out| {
                    let (mut end, mut follows_zero) = (out.len(), false);
                    out.resize(end + value.len(), 0);
                    for byte in value {
                        out[end] = *byte;
                        end += usize::from(!std::mem::replace(&mut follows_zero, *byte == 0));
                    }
                    out.truncate(end);
                });
            }
            plain.into_column(nulls)?
        }
        DataType::Struct(fields) => {
            let columns = unpack(values, fields)?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows.len())?)
        }
        _ if let Some(item) = types::item(of) => {
            let (mut items, mut offsets) = (Vec::new(), vec![0]);
            for mut rest in values {
                while rest.split_off_first().is_some() {
                    items.push(rest);
                    skip(&mut rest, &item).ok_or_else(cut_short)?;
                }
                offsets.push(items.len() as i32);
            }
            let (offsets, items) = (OffsetBuffer::new(offsets.into()), column(&mut items, &item)?);
            Lists { offsets, items, nulls }.into_column(of, &mut Failures::default())?
        }
        _ => new_null_array(of, values.len()),
    })
}

/// Takes a value off the front of `row`, with the byte that says whether it is NULL.
fn skip(row: &mut &[u8], of: &DataType) -> Option<()> {
    if row.split_off_first() == Some(&1) { next_value(row, of).map(drop) } else { Some(()) }
}

/// Takes off a value that is not NULL, and gives its bytes without what ends them.
fn next_value<'a>(row: &mut &'a [u8], of: &DataType) -> Option<&'a [u8]> {
    let mut rest = *row;
    let (length, end) = match of {
        DataType::Boolean => (1, 0),
        DataType::Utf8 => (memchr::memchr(0, row)?, 1),
        DataType::Binary => (BINARY_END.find(row)?, 2),
        DataType::Struct(fields) => {
            fields.iter().try_for_each(|field| skip(&mut rest, field.data_type()))?;
            (row.len() - rest.len(), 0)
        }
        _ if let Some(item) = types::item(of) => {
            while let [1, more @ ..] = rest {
                rest = more;
                skip(&mut rest, &item)?;
            }
            (row.len() - rest.len(), 1)
        }
        other => (other.primitive_width()?, 0),
    };
    Some(&row.split_off(..length + end)?[..length])
}

fn cut_short() -> Error {
    Error::Damaged("stored state is cut short".into())
}
