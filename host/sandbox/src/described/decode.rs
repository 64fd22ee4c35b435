//! From the buffers that a guest returns to Arrow arrays, trusting nothing in them.

use std::sync::Arc;
use std::vec::IntoIter;

use arrow::array::make_array;
use arrow::array::{ArrayData, ArrayRef, BinaryArray, BooleanArray, StringBuilder, StructArray};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use super::Buffers;
use crate::batch::{Setback, spread};
use crate::shape::Shape;
use crate::{Fault, Limits, lists};

pub(super) struct Reader {
    data: IntoIter<Vec<u8>>,
    text: IntoIter<String>,
    limits: Limits,
    /// What is left for values that are absent, which take a byte in the guest and more here.
    padding_bytes: usize,
}

impl Reader {
    pub(super) fn new(Buffers { data, text }: Buffers, limits: Limits) -> Self {
        let padding_bytes = limits.result_bytes();
        Self { data: data.into_iter(), text: text.into_iter(), limits, padding_bytes }
    }

    pub(super) fn finish(self) -> Result<(), Setback> {
        Setback::unless(self.data.len() + self.text.len() == 0, "there are too many buffers")
    }

    pub(super) fn array(&mut self, shape: &Shape, rows: usize) -> Result<ArrayRef, Setback> {
        self.typed(shape, &shape.data_type(), rows)
    }

    fn typed(&mut self, shape: &Shape, of: &DataType, rows: usize) -> Result<ArrayRef, Setback> {
        Ok(match (shape, of) {
            (Shape::Option(value), _) => match self.sized_or_empty(rows)? {
                flags if flags.is_empty() => self.typed(value, of, rows)?,
                flags => {
                    let present = bits(&flags);
                    self.pad(value, rows - present.count_set_bits())?;
                    spread(&self.typed(value, of, present.count_set_bits())?, &present)?
                }
            },
            (Shape::Bool, _) => Arc::new(BooleanArray::from(bits(&self.sized(rows)?))),
            (_, DataType::Utf8) => self.strings(rows)?,
            (Shape::Bytes, _) => {
                let offsets = self.offsets(rows)?;
                let bytes = Buffer::from_vec(self.sized(offsets.last() as usize)?);
                Arc::new(BinaryArray::try_new(offsets, bytes, None)?)
            }
            (
                Shape::List(item) | Shape::Map(item),
                DataType::List(field) | DataType::Map(field, _),
            ) => {
                let offsets = self.offsets(rows)?;
                let items = self.typed(item, field.data_type(), offsets.last() as usize)?;
                lists::assemble(of, offsets, items, None)?
            }
            (_, DataType::Struct(fields)) => self.records(shape.fields(), fields, rows)?,
            (_, number) => {
                let bytes = self.sized(rows * number.primitive_width().unwrap_or_default())?;
                let builder = ArrayData::builder(number.clone()).len(rows).align_buffers(true);
                make_array(builder.add_buffer(Buffer::from_vec(bytes)).build()?)
            }
        })
    }

    fn records(&mut self, shapes: &[Shape], of: &Fields, rows: usize) -> Result<ArrayRef, Setback> {
        let columns = shapes.iter().zip(of).map(|(it, of)| self.typed(it, of.data_type(), rows));
        Ok(Arc::new(StructArray::try_new(of.clone(), columns.collect::<Result<_, _>>()?, None)?))
    }

    fn strings(&mut self, rows: usize) -> Result<ArrayRef, Setback> {
        const RULE: &str = "`text` must have a NUL after each value";
        let inner = self.sized_or_empty(4 * rows)?;
        let text = self.text.next().ok_or_else(too_few)?;
        Setback::unless(rows <= text.len(), RULE)?;
        let mut strings = StringBuilder::with_capacity(rows, text.len() - rows);
        let (mut ends, mut start) = (memchr::memchr_iter(0, text.as_bytes()), 0);
        for skipped in numbers(&inner).chain(std::iter::repeat(0)).take(rows) {
            let end = ends.nth(skipped).ok_or_else(|| Setback::malformed(RULE))?;
            strings.append_value(&text[start..end]);
            start = end + 1;
        }
        Setback::unless(start == text.len(), RULE)?;
        Ok(Arc::new(strings.finish()))
    }

    fn offsets(&mut self, rows: usize) -> Result<OffsetBuffer<i32>, Setback> {
        let lengths = self.sized(4 * rows)?;
        let total = numbers(&lengths).fold(0, usize::saturating_add);
        Setback::unless(i32::try_from(total).is_ok(), "the lengths are too great")?;
        Ok(OffsetBuffer::from_lengths(numbers(&lengths)))
    }

    fn pad(&mut self, shape: &Shape, rows: usize) -> Result<(), Fault> {
        fn width(shape: &Shape) -> usize {
            match shape {
                Shape::Option(value) => width(value),
                other => 8 + other.fields().iter().map(width).sum::<usize>(),
            }
        }
        let left = self.padding_bytes.checked_sub(rows.saturating_mul(width(shape)));
        self.padding_bytes = left.ok_or(Fault::Memory(self.limits.memory))?;
        Ok(())
    }

    fn sized(&mut self, bytes: usize) -> Result<Vec<u8>, Setback> {
        match self.data.next().ok_or_else(too_few)? {
            data if data.len() == bytes => Ok(data),
            data => Err(Setback::malformed(format!("{} bytes instead of {bytes}", data.len()))),
        }
    }

    fn sized_or_empty(&mut self, bytes: usize) -> Result<Vec<u8>, Setback> {
        let is_empty = self.data.as_slice().first().is_some_and(Vec::is_empty);
        self.sized(if is_empty { 0 } else { bytes })
    }
}

fn too_few() -> Setback {
    Setback::malformed("there are too few buffers")
}

fn bits(flags: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |row| flags[row] != 0)
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|number| u32::from_le_bytes(*number) as usize)
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;
    use fastrand::Rng;

    use super::*;

    fn any_shape(random: &mut Rng, depth: u8) -> Shape {
        let (choice, mut inner) =
            (random.u8(..if depth < 3 { 9 } else { 5 }), || any_shape(random, depth + 1));
        match choice {
            5 => Shape::Option(Box::new(Shape::Tuple(vec![inner()]))),
            6 => Shape::list(inner()),
            7 => Shape::Tuple(vec![inner(), inner()]),
            8 => Shape::list(Shape::record(
                crate::shape::ENTRY_FIELDS.map(String::from).into(),
                vec![Shape::String, inner()],
            )),
            flat => [Shape::Bool, Shape::String, Shape::Bytes, Shape::S64, Shape::Decimal]
                [flat as usize]
                .clone(),
        }
    }

    /// Adds the buffers of `rows` random values, laid out as they should be.
    fn sound(shape: &Shape, rows: usize, random: &mut Rng, buffers: &mut Buffers) {
        let counts = Vec::from_iter((0..rows).map(|_| random.usize(..2)));
        let (total, lengths) =
            (counts.iter().sum(), super::super::encode::lengths(counts.iter().copied()));
        let flags = counts.iter().map(|count| *count as u8).collect();
        match shape {
            Shape::Bool => buffers.data.push(flags),
            Shape::String => {
                let text = |nuls: &usize| format!("é{}\0", "\0a".repeat(*nuls));
                buffers.data.push(if total == 0 { Vec::new() } else { lengths });
                buffers.text.push(counts.iter().map(text).collect());
            }
            Shape::Bytes => buffers.data.extend([lengths, vec![7; total]]),
            Shape::Option(value) => {
                buffers.data.push(if total == rows { Vec::new() } else { flags });
                sound(value, total, random, buffers);
            }
            Shape::List(item) | Shape::Map(item) => {
                buffers.data.push(lengths);
                sound(item, total, random, buffers);
            }
            Shape::Record { fields, .. } | Shape::Tuple(fields) => {
                fields.iter().for_each(|field| sound(field, rows, random, buffers));
            }
            number => buffers
                .data
                .push(vec![random.u8(..); rows * number.data_type().primitive_width().unwrap()]),
        }
    }

    fn harm(Buffers { data, text }: &mut Buffers, random: &mut Rng) {
        let place = random.usize(..data.len());
        match random.u8(..5) {
            0 => data[place].iter_mut().for_each(|byte| *byte ^= random.u8(..) & random.u8(..)),
            1 => data[place].resize(random.usize(..40), 1),
            2 => data.swap(place, 0),
            3 => text.iter_mut().for_each(|text| _ = text.pop()),
            _ => drop(data.remove(place)),
        }
    }

    #[test]
    fn sound_buffers_come_back_as_they_were_and_changed_buffers_are_refused_or_valid() {
        let mut refused = 0;
        for seed in 0..if std::env::var_os("WASMHOST_SOAK").is_some() { 1_000_000 } else { 5000 } {
            let (random, mut buffers) = (&mut Rng::with_seed(seed), Buffers::default());
            let (shape, rows, is_harmed) =
                (any_shape(random, 0), random.usize(1..12), seed % 2 > 0);
            sound(&shape, rows, random, &mut buffers);
            let given = (buffers.data.clone(), buffers.text.clone());
            if is_harmed {
                harm(&mut buffers, random);
            }
            let Ok(array) = Reader::new(buffers, Limits::DEFAULT).array(&shape, rows) else {
                assert!(is_harmed, "seed {seed}");
                refused += 1;
                continue;
            };
            assert_eq!((array.data_type(), array.len()), (&shape.data_type(), rows));
            assert!(array.to_data().validate_full().is_ok(), "seed {seed}");
            let mut again = Buffers::default();
            again.push(&shape, &array).unwrap();
            assert!(is_harmed || (again.data, again.text) == given, "seed {seed}");
        }
        assert!(refused > 0);
    }
}
