//! A row's values as one string of bytes: the form of keys, and of state in the checkpoint.
//!
//! Arrow's row format would serve, but it may change with any release and checkpoints may not.
//! This layout is part of the checkpoint's format. A value is the byte 0 for NULL, or 1 and then:
//!
//! | Type | Bytes |
//! |---|---|
//! | BOOLEAN | 0 or 1 |
//! | numbers, DATE, TIMESTAMP | Arrow's value, big-endian, with the top bit flipped |
//! | STRING | each byte of its UTF-8 plus one, then 0 |
//! | BINARY | a block of its bytes |
//! | STRUCT | a block of its fields |
//! | ARRAY | a block that holds a block for each item |
//!
//! A block is its length as four big-endian bytes, then its content. Strings and exact numbers
//! therefore sort as bytes the way that they sort as values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, StringArray,
    StructArray, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use crate::{Error, Result};

type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Packed rows, end to end.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packed {
    pub fn new(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let writers = writers(columns)?;
        let mut packed = Self { bytes: Vec::new(), ends: Vec::with_capacity(rows) };
        for row in 0..rows {
            packed.push(|bytes| writers.iter().for_each(|write| write(row, bytes)));
        }
        Ok(packed)
    }

    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, row: usize) -> &[u8] {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[row]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }
}

fn writers(columns: &[ArrayRef]) -> Result<Vec<Writer<'_>>> {
    columns.iter().map(|column| writer(column)).collect()
}

fn writer(array: &dyn Array) -> Result<Writer<'_>> {
    fn present<'a>(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
        let nulls = array.logical_nulls();
        Box::new(move |row, out| {
            let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            out.push(valid.into());
            if valid {
                write(row, out);
            }
        })
    }
    Ok(match array.data_type() {
        DataType::Null => present(array, |_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            present(array, |row, out| out.push(values.value(row).into()))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            present(array, |row, out| {
                out.extend(values.value(row).bytes().map(|byte| byte + 1));
                out.push(0);
            })
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            present(array, |row, out| block(out, |out| out.extend_from_slice(values.value(row))))
        }
        DataType::Struct(_) => {
            let fields = writers(array.as_struct().columns())?;
            present(array, move |row, out| {
                block(out, |out| fields.iter().for_each(|f| f(row, out)))
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (offsets, item) = (lists.value_offsets(), writer(lists.values())?);
            present(array, move |row, out| {
                let items = offsets[row] as usize..offsets[row + 1] as usize;
                block(out, |out| items.for_each(|at| block(out, |out| item(at, out))));
            })
        }
        other => {
            let (width, data) = (width(other)?, array.to_data());
            let values = data.buffers()[0].slice(data.offset() * width);
            present(array, move |row, out| {
                let start = out.len();
                out.extend(values[row * width..][..width].iter().rev());
                out[start] ^= 0x80;
            })
        }
    })
}

fn block(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    content(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn width(of: &DataType) -> Result<usize> {
    of.primitive_width()
        .ok_or_else(|| Error::Internal(format!("cannot store a value of type {of}")))
}

/// The columns of `fields`, from rows that were packed with those types.
pub fn unpack(mut rows: Vec<&[u8]>, fields: &Fields) -> Result<Vec<ArrayRef>> {
    fields.iter().map(|field| column(&mut rows, field.data_type())).collect()
}

/// Takes one value off the front of each row. A row that is used up gives NULL.
fn column(rows: &mut [&[u8]], of: &DataType) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(rows.len());
    for row in rows {
        let present = row.split_off_first() == Some(&1);
        values.push(present.then(|| next_value(row, of)).transpose()?);
    }
    let nulls = Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    let or_empty = values.iter().map(|value| value.unwrap_or_default());
    Ok(match of {
        DataType::Null => new_null_array(of, values.len()),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(or_empty.map(|value| value == [1]).collect(), nulls))
        }
        DataType::Utf8 => {
            let offsets = OffsetBuffer::from_lengths(or_empty.clone().map(<[u8]>::len));
            let bytes: Buffer = or_empty.flatten().map(|byte| byte - 1).collect();
            Arc::new(StringArray::try_new(offsets, bytes, nulls)?)
        }
        DataType::Binary => Arc::new(BinaryArray::from(values)),
        DataType::Struct(fields) => Arc::new(StructArray::try_new(
            fields.clone(),
            unpack(or_empty.collect(), fields)?,
            nulls,
        )?),
        DataType::List(item) => {
            let (mut items, mut offsets) = (Vec::new(), vec![0]);
            for mut blocks in or_empty {
                while !blocks.is_empty() {
                    items.push(next_value(&mut blocks, &DataType::Binary)?);
                }
                offsets.push(items.len() as i32);
            }
            let (offsets, items) =
                (OffsetBuffer::new(offsets.into()), column(&mut items, item.data_type())?);
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        other => {
            let width = width(other)?;
            let mut bytes = MutableBuffer::from_len_zeroed(values.len() * width);
            for (native, packed) in bytes.chunks_mut(width).zip(or_empty) {
                native.iter_mut().rev().zip(packed).for_each(|(native, packed)| *native = *packed);
                native[width - 1] ^= 0x80;
            }
            let data = ArrayData::builder(other.clone()).len(values.len()).nulls(nulls);
            make_array(data.add_buffer(bytes.into()).build()?)
        }
    })
}

fn next_value<'a>(row: &mut &'a [u8], of: &DataType) -> Result<&'a [u8]> {
    let value = match of {
        DataType::Boolean => row.split_off(..1),
        DataType::Utf8 => {
            let end = row.iter().position(|byte| *byte == 0);
            end.and_then(|end| Some(&row.split_off(..=end)?[..end]))
        }
        DataType::Binary | DataType::Struct(_) | DataType::List(_) => {
            let length = row.split_off(..4).and_then(|length| length.try_into().ok());
            length.and_then(|length| row.split_off(..u32::from_be_bytes(length) as usize))
        }
        other => row.split_off(..width(other)?),
    };
    value
        .ok_or_else(|| Error::Failed("the checkpoint is damaged: stored state is cut short".into()))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Decimal128Array, Float64Array, Int32Array};
    use arrow::datatypes::{Field, Int32Type};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packed(columns: &[ArrayRef]) -> Vec<Vec<u8>> {
        Packed::new(columns, columns[0].len()).unwrap().iter().map(<[u8]>::to_vec).collect()
    }

    #[test]
    fn the_stored_layout_does_not_change() {
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::from(vec!["ab"])),
            Arc::new(Int32Array::from(vec![258])),
            Arc::new(Float64Array::from(vec![None])),
            Arc::new(BinaryArray::from_vec(vec![b"\0"])),
        ];
        assert_eq!(packed(&columns)[0], b"\x01bc\0\x01\x80\0\x01\x02\0\x01\0\0\0\x01\0");
    }

    type Row = (Option<String>, Option<i32>, Option<bool>, Option<i64>, Option<Vec<Option<i32>>>);

    fn columns_of(rows: &[Row]) -> [ArrayRef; 6] {
        let texts: ArrayRef =
            Arc::new(rows.iter().map(|row| row.0.clone()).collect::<StringArray>());
        let inner = Fields::from(vec![Field::new("text", DataType::Utf8, true)]);
        let present = rows.iter().map(|row| row.2 != Some(false)).collect();
        [
            texts.clone(),
            Arc::new(rows.iter().map(|row| row.1).collect::<Date32Array>()),
            Arc::new(rows.iter().map(|row| row.2).collect::<BooleanArray>()),
            Arc::new(rows.iter().map(|row| row.3.map(i128::from)).collect::<Decimal128Array>()),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                rows.iter().map(|row| row.4.clone()),
            )),
            Arc::new(StructArray::new(inner, vec![texts], Some(present))),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1),  ..Default::default() })]

        #[test]
        fn what_is_packed_unpacks_the_same(rows in prop::collection::vec(any::<Row>(), 2..12)) {
            let columns = columns_of(&rows).map(|column| column.slice(1, rows.len() - 1));
            let fields = columns.iter().map(|c| Field::new("c", c.data_type().clone(), true));
            let packed = packed(&columns);
            let unpacked = unpack(packed.iter().map(Vec::as_slice).collect(), &fields.collect());
            prop_assert_eq!(unpacked.unwrap(), columns);
        }
    }
}
