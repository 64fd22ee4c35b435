//! From Arrow arrays to the buffers that a guest receives.

use arrow::array::{Array, AsArray};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow::datatypes::DataType;
use wasmtime::component::{ComponentType, Lower};

use crate::lists;

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Argument<'a> {
    constant: bool,
    columns: Vec<Column<'a>>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Column<'a> {
    validity: &'a [u8],
    offsets: &'a [i32],
    data: &'a [u8],
    text: &'a str,
}

/// What an [`Argument`] borrows: an array's own buffers, cut down to its slice.
pub(super) struct Buffers {
    constant: bool,
    levels: Vec<Level>,
}

#[derive(Default)]
struct Level {
    validity: Buffer,
    offsets: Vec<i32>,
    data: Buffer,
    text: Buffer,
}

impl Buffers {
    pub(super) fn of(argument: &crate::Argument) -> Self {
        let mut levels = Vec::new();
        flatten(argument.array(), &mut levels);
        Self { constant: argument.is_constant(), levels }
    }

    #[allow(unsafe_code, reason = "checking the text again costs a third of a short call")]
    pub(super) fn as_argument(&self) -> Argument<'_> {
        let columns = self.levels.iter().map(|Level { validity, offsets, data, text }| {
            // SAFETY: `flatten` cuts it from a string array, between two of that array's offsets.
            Column { validity, offsets, data, text: unsafe { str::from_utf8_unchecked(text) } }
        });
        Argument { constant: self.constant, columns: columns.collect() }
    }
}

fn flatten(array: &dyn Array, levels: &mut Vec<Level>) {
    let mut level = Level::default();
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        level.validity = bitmap(nulls.inner());
    }
    let mut children = Vec::new();
    match array.data_type() {
        DataType::Boolean => level.data = bitmap(array.as_boolean().values()),
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            let (start, length) = level.rebase(strings.offsets());
            level.text = strings.values().slice_with_length(start, length);
        }
        DataType::Binary => {
            let binaries = array.as_binary::<i32>();
            let (start, length) = level.rebase(binaries.offsets());
            level.data = binaries.values().slice_with_length(start, length);
        }
        DataType::List(_) | DataType::Map(..) => {
            let (offsets, items) = lists::parts(array);
            level.rebase(&offsets);
            children.push(items);
        }
        DataType::Struct(_) => children.extend_from_slice(array.as_struct().columns()),
        // A sliced array of numbers has already sliced its one buffer.
        _ => level.data = array.to_data().buffers()[0].clone(),
    }
    levels.push(level);
    children.iter().for_each(|child| flatten(child, levels));
}

impl Level {
    /// Takes `offsets`, moved to begin at 0. Returns the start and length of what they span.
    fn rebase(&mut self, offsets: &OffsetBuffer<i32>) -> (usize, usize) {
        let start = offsets.first();
        self.offsets = offsets.iter().map(|offset| offset - start).collect();
        (start as usize, (offsets.last() - start) as usize)
    }
}

fn bitmap(bits: &BooleanBuffer) -> Buffer {
    bits.sliced().slice_with_length(0, bits.len().div_ceil(8))
}
