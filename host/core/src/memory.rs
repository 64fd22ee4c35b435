//! How much memory the values of one record may take.

use std::cell::Cell;
use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;

use crate::{Error, Result};

/// The most that one column of a frame may take, and so the most for one value.
pub const MAX_BYTES: usize = 256 << 20;
/// The most that all columns of one record may take, intermediate values included.
pub const MAX_RECORD_BYTES: usize = 512 << 20;

/// A step that would make more than this is given fewer records at a time.
pub const COMFORTABLE_BYTES: usize = 16 << 20;

thread_local! {
    static VALUE_LIMIT: Cell<usize> = const { Cell::new(MAX_BYTES) };
}

/// Fails with [`Error::TooLarge`] if a column of `bytes` bytes may not be made.
#[inline]
pub fn admit(bytes: usize) -> Result<()> {
    if bytes > VALUE_LIMIT.get() { Err(Error::TooLarge) } else { Ok(()) }
}

/// Runs `work` with `bytes` as the limit of [`admit`] on this thread.
pub fn with_value_limit<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let before = VALUE_LIMIT.replace(bytes.min(MAX_BYTES));
    let outcome = work();
    VALUE_LIMIT.set(before);
    outcome
}

/// About how many bytes a copy of `column` would take. It does not look at each row.
pub fn size_in_bytes(column: &dyn Array) -> usize {
    size_of_rows(column, 0..column.len())
}

/// As [`size_in_bytes`], for only these `rows` of `column`.
pub fn size_of_rows(column: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let held = match column.data_type() {
        DataType::Utf8 => within(column.as_string::<i32>().offsets()).len(),
        DataType::Binary => within(column.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            size_of_rows(lists.values(), within(lists.offsets()))
        }
        DataType::Map(..) => {
            size_of_rows(column.as_map().entries(), within(column.as_map().offsets()))
        }
        DataType::Struct(_) => {
            let fields = column.as_struct().columns().iter();
            return fields.map(|field| size_of_rows(field, rows.clone())).sum();
        }
        other => return rows.len() * other.primitive_width().unwrap_or(1),
    };
    held + rows.len() * size_of::<i32>()
}
