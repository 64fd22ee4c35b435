//! From Arrow arrays to the memory that a loop takes its arguments from.

use arrow::array::{Array, AsArray};
use arrow::buffer::OffsetBuffer;

use super::BASE;
use super::layout::{self, Arguments, Prototype};
use crate::batch::Batch;
use crate::lists;
use crate::shape::Shape;

/// The rows, and after them all that they point to.
pub(super) fn image(prototype: &Prototype, batch: &Batch) -> Vec<u8> {
    let Arguments { stride, offsets } = prototype.arguments();
    let (mut image, mut offsets) = (Image(vec![0; batch.rows * stride]), offsets.into_iter());
    let rows = || (0..batch.rows).map(|row| row * stride);
    if let Some(runs) = &batch.runs {
        rows().for_each(|row| image.0[row] = 1);
        let (states, size) = (image.append(runs.shape, &runs.states), layout::size(runs.shape));
        let (mut row, offset) = (0, offsets.next().unwrap_or_default());
        for (state, length) in (states..).step_by(size).zip(&runs.lengths) {
            image.0[row] = 0;
            image.0.copy_within(state..state + size, row + offset);
            row += length * stride;
        }
    }
    for ((shape, argument), offset) in
        batch.routine.parameters.iter().zip(batch.arguments).zip(offsets)
    {
        image.write(shape, argument.array(), offset, stride);
        if argument.is_constant() {
            let first = offset..offset + layout::size(shape);
            rows().for_each(|row| image.0.copy_within(first.clone(), row + offset));
        }
    }
    image.reserve(0);
    image.0
}

struct Image(Vec<u8>);

impl Image {
    /// Adds room at the end, aligned for any value, and says where.
    fn reserve(&mut self, bytes: usize) -> usize {
        let start = self.0.len().next_multiple_of(8);
        self.0.resize(start + bytes, 0);
        start
    }

    /// Adds the values at the end, one after another, and says where.
    fn append(&mut self, shape: &Shape, array: &dyn Array) -> usize {
        let start = self.reserve(array.len() * layout::size(shape));
        self.write(shape, array, start, layout::size(shape));
        start
    }

    /// The values have passed the screen. Whatever lies under a NULL is written too, and never read.
    fn write(&mut self, shape: &Shape, array: &dyn Array, start: usize, stride: usize) {
        let (places, size) = ((start..).step_by(stride).take(array.len()), layout::size(shape));
        let text = |row| array.as_string::<i32>().value(row);
        let mut numbers = |number: &dyn Fn(usize) -> u32, size: usize| {
            for (row, place) in places.clone().enumerate() {
                self.0[place..][..size].copy_from_slice(&number(row).to_le_bytes()[..size]);
            }
        };
        match shape {
            Shape::Bool => numbers(&|row| array.as_boolean().value(row).into(), size),
            Shape::Char => {
                numbers(&|row| text(row).chars().next().unwrap_or_default().into(), size)
            }
            Shape::Enum(cases) => {
                let case = |row| cases.iter().position(|case| case == text(row));
                numbers(&|row| case(row).unwrap_or_default() as u32, size);
            }
            Shape::Option(value) => {
                numbers(&|row| array.is_valid(row).into(), 1);
                self.write(value, array, start + layout::alignment(value), stride);
            }
            Shape::String => {
                let strings = array.as_string::<i32>();
                self.bytes(places, strings.offsets(), strings.values());
            }
            Shape::Bytes => {
                let binaries = array.as_binary::<i32>();
                self.bytes(places, binaries.offsets(), binaries.values());
            }
            Shape::List(item) | Shape::Map(item) => {
                let (offsets, items) = lists::parts(array);
                let first = self.append(item, &items);
                self.point(places, &offsets, first, layout::size(item));
            }
            Shape::Record { fields, .. } | Shape::Tuple(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                for ((field, column), offset) in columns.zip(layout::offsets(fields)) {
                    self.write(field, column, start + offset, stride);
                }
            }
            // A number that is narrower than its array's is the first bytes of that.
            _ => {
                let (data, width) = (array.to_data(), array.data_type().primitive_width());
                for (place, number) in places.zip(data.buffers()[0].chunks(width.unwrap_or(size))) {
                    self.0[place..][..size].copy_from_slice(&number[..size]);
                }
            }
        }
    }

    fn bytes(
        &mut self,
        places: impl Iterator<Item = usize>,
        offsets: &OffsetBuffer<i32>,
        all: &[u8],
    ) {
        let first = self.0.len();
        self.0.extend_from_slice(&all[offsets.first() as usize..offsets.last() as usize]);
        self.point(places, offsets, first, 1);
    }

    /// Writes the address and length of each list, whose items of `size` begin at `first`.
    fn point(
        &mut self,
        places: impl Iterator<Item = usize>,
        offsets: &OffsetBuffer<i32>,
        first: usize,
        size: usize,
    ) {
        let mut address = BASE + first;
        for (place, length) in places.zip(offsets.lengths()) {
            let both = (length as u64) << 32 | u64::from(address as u32);
            self.0[place..][..8].copy_from_slice(&both.to_le_bytes());
            address += length * size;
        }
    }
}
