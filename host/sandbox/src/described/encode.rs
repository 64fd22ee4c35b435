//! From Arrow arrays to the buffers that a guest receives.

use arrow::array::{Array, AsArray, BooleanArray, StringArray, UInt32Array};
use arrow::compute::{filter, take};
use arrow::error::ArrowError;

use super::Buffers;
use crate::batch::Batch;
use crate::lists;
use crate::shape::Shape;

/// Whether each parameter comes as a constant, and the buffers of them all.
pub(super) fn arguments(batch: &Batch) -> Result<(Vec<bool>, Buffers), ArrowError> {
    let (mut constants, mut buffers) = (Vec::new(), Buffers::default());
    if let Some(runs) = &batch.runs {
        buffers.push(runs.shape, &runs.states)?;
    }
    for (shape, argument) in batch.routine.parameters.iter().zip(batch.arguments) {
        let is_shared = argument.is_constant() && is_immutable(shape);
        constants.push(is_shared);
        if argument.is_constant() && !is_shared {
            let first = UInt32Array::from_value(0, batch.rows);
            buffers.push(shape, &take(argument.array(), &first, None)?)?;
        } else {
            buffers.push(shape, argument.array())?;
        }
    }
    Ok((constants, buffers))
}

/// Rows must not share a value that a function could change, in any language.
fn is_immutable(shape: &Shape) -> bool {
    match shape {
        Shape::Option(value) => is_immutable(value),
        Shape::Bytes | Shape::Date | Shape::Timestamp => false,
        Shape::List(_) | Shape::Map(_) | Shape::Record { .. } | Shape::Tuple(_) => false,
        _ => true,
    }
}

pub(super) fn lengths(all: impl Iterator<Item = usize>) -> Vec<u8> {
    all.flat_map(|length| (length as u32).to_le_bytes()).collect()
}

impl Buffers {
    /// The array has passed the screen, so only an option has NULLs.
    pub(super) fn push(&mut self, shape: &Shape, array: &dyn Array) -> Result<(), ArrowError> {
        match shape {
            Shape::Option(value) => match array.nulls().filter(|nulls| nulls.null_count() > 0) {
                Some(nulls) => {
                    self.data.push(nulls.iter().map(u8::from).collect());
                    let present = BooleanArray::from(nulls.inner().clone());
                    self.push(value, &filter(array, &present)?)?;
                }
                None => {
                    self.data.push(Vec::new());
                    self.push(value, array)?;
                }
            },
            Shape::Bool => {
                self.data.push(array.as_boolean().values().iter().map(u8::from).collect())
            }
            Shape::String | Shape::Char | Shape::Enum(_) => self.push_strings(array.as_string()),
            Shape::Bytes => {
                let (offsets, bytes) =
                    (array.as_binary::<i32>().offsets(), array.as_binary::<i32>());
                self.data.push(lengths(offsets.lengths()));
                self.data
                    .push(bytes.values()[offsets.first() as usize..offsets.last() as usize].into());
            }
            Shape::List(item) | Shape::Map(item) => {
                let (offsets, items) = lists::parts(array);
                self.data.push(lengths(offsets.lengths()));
                self.push(item, &items)?;
            }
            Shape::Record { fields, .. } | Shape::Tuple(fields) => {
                let mut columns = fields.iter().zip(array.as_struct().columns());
                columns.try_for_each(|(field, column)| self.push(field, column))?;
            }
            // A sliced array of numbers has already sliced its one buffer.
            _ => self.data.push(array.to_data().buffers()[0].to_vec()),
        }
        Ok(())
    }

    fn push_strings(&mut self, strings: &StringArray) {
        let span = strings.offsets().first() as usize..strings.offsets().last() as usize;
        let values = || (0..strings.len()).map(|row| strings.value(row));
        let mut text = String::with_capacity(span.len() + strings.len());
        for value in values() {
            text.push_str(value);
            text.push('\0');
        }
        self.text.push(text);
        self.data.push(match memchr::memchr(0, &strings.values()[span]) {
            Some(_) => lengths(values().map(|it| memchr::memchr_iter(0, it.as_bytes()).count())),
            None => Vec::new(),
        });
    }
}
