//! From the memory that a loop returns to Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BooleanArray, Int32Array, Int64Array, StringArray,
    StructArray, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::layout;
use crate::batch::{Setback, spread};
use crate::lists;
use crate::shape::Shape;

/// Wasmtime has checked each value on its way into this memory. It is checked again all the same,
/// since a plugin could pass itself off as wrapped.
pub(super) struct Reader<'a> {
    pub(super) memory: &'a [u8],
    /// What the guest knows its first byte as.
    pub(super) address: usize,
}

impl Reader<'_> {
    /// The values at `places`.
    pub(super) fn array(&self, shape: &Shape, places: &[usize]) -> Result<ArrayRef, Setback> {
        self.typed(shape, &shape.data_type(), places)
    }

    fn typed(&self, shape: &Shape, of: &DataType, places: &[usize]) -> Result<ArrayRef, Setback> {
        let size = layout::size(shape);
        let numbers = |size| -> Result<Vec<u32>, Setback> {
            let number = |bytes: &[u8]| bytes.iter().rfold(0, |all, it| all << 8 | u32::from(*it));
            places.iter().map(|place| self.slice(*place, size).map(number)).collect()
        };
        let ints = |int: fn(u32) -> i32| -> Result<ArrayRef, Setback> {
            Ok(Arc::new(Int32Array::from_iter_values(numbers(size)?.into_iter().map(int))))
        };
        let flags =
            || numbers(1).map(|all| BooleanBuffer::from_iter(all.iter().map(|it| *it != 0)));
        Ok(match (shape, of) {
            (Shape::Option(value), _) => {
                let (present, offset) = (flags()?, layout::alignment(value));
                let places = Vec::from_iter(present.set_indices().map(|row| places[row] + offset));
                spread(&self.typed(value, of, &places)?, &present)?
            }
            (Shape::Bool, _) => Arc::new(BooleanArray::from(flags()?)),
            (Shape::S8, _) => ints(|number| (number as i8).into())?,
            (Shape::S16, _) => ints(|number| (number as i16).into())?,
            (Shape::U8 | Shape::U16, _) => ints(u32::cast_signed)?,
            (Shape::U32, _) => {
                Arc::new(Int64Array::from_iter_values(numbers(size)?.into_iter().map(i64::from)))
            }
            (Shape::Char, _) => {
                let text = |code| char::from_u32(code).map(String::from);
                Arc::new(StringArray::from_iter(numbers(size)?.into_iter().map(text)))
            }
            (Shape::Enum(cases), _) => {
                let name = |case: u32| cases.get(case as usize);
                Arc::new(StringArray::from_iter(numbers(size)?.into_iter().map(name)))
            }
            (Shape::String | Shape::Bytes, _) => {
                let (starts, offsets) = self.lists(places, 1)?;
                let mut bytes = Vec::with_capacity(offsets.last() as usize);
                for (start, length) in starts.into_iter().zip(offsets.lengths()) {
                    bytes.extend_from_slice(self.slice(start, length)?);
                }
                match shape {
                    Shape::String => Arc::new(StringArray::try_new(offsets, bytes.into(), None)?),
                    _ => Arc::new(BinaryArray::try_new(offsets, bytes.into(), None)?),
                }
            }
            (
                Shape::List(item) | Shape::Map(item),
                DataType::List(field) | DataType::Map(field, _),
            ) => {
                let size = layout::size(item);
                let (starts, offsets) = self.lists(places, size)?;
                let lists = starts.into_iter().zip(offsets.lengths());
                let places = lists.flat_map(|(start, length)| (start..).step_by(size).take(length));
                let items = self.typed(item, field.data_type(), &Vec::from_iter(places))?;
                lists::assemble(of, offsets, items, None)?
            }
            (_, DataType::Struct(fields)) => {
                let parts = shape.fields().iter().zip(fields).zip(layout::offsets(shape.fields()));
                let columns = parts.map(|((shape, field), offset)| {
                    let places = Vec::from_iter(places.iter().map(|place| place + offset));
                    self.typed(shape, field.data_type(), &places)
                });
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    columns.collect::<Result<_, _>>()?,
                    None,
                )?)
            }
            (_, number) => {
                let mut bytes = Vec::with_capacity(places.len() * size);
                for place in places {
                    bytes.extend_from_slice(self.slice(*place, size)?);
                }
                let builder = ArrayData::builder(number.clone()).len(places.len());
                make_array(builder.align_buffers(true).add_buffer(Buffer::from_vec(bytes)).build()?)
            }
        })
    }

    /// Where each list's items of `size` begin, and their offsets in an array.
    fn lists(
        &self,
        places: &[usize],
        size: usize,
    ) -> Result<(Vec<usize>, OffsetBuffer<i32>), Setback> {
        let (mut starts, mut lengths) =
            (Vec::with_capacity(places.len()), Vec::with_capacity(places.len()));
        for place in places {
            let halves = self.slice(*place, 8)?.as_chunks().0;
            let [address, length] = [0, 1].map(|half| u32::from_le_bytes(halves[half]) as usize);
            // An empty list may point anywhere.
            starts.push(if length == 0 {
                0
            } else {
                address.checked_sub(self.address).ok_or_else(outside)?
            });
            lengths.push(length);
        }
        let bytes = lengths.iter().sum::<usize>().saturating_mul(size);
        Setback::unless(bytes <= self.memory.len(), "its lists overlap")?;
        Ok((starts, OffsetBuffer::from_lengths(lengths)))
    }

    fn slice(&self, start: usize, length: usize) -> Result<&[u8], Setback> {
        self.memory.get(start..start + length).ok_or_else(outside)
    }
}

fn outside() -> Setback {
    Setback::malformed("a value lies outside them")
}
