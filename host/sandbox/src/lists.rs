//! To a guest a MAP is a list of entries, so arrays of both are taken apart and assembled alike.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

/// The offsets of lists or maps, which need not begin at 0, and just the items that they span.
pub(crate) fn parts(array: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (offsets, items): (_, &dyn Array) = match array.as_map_opt() {
        Some(maps) => (maps.offsets(), maps.entries()),
        None => (array.as_list().offsets(), array.as_list::<i32>().values()),
    };
    let (first, last) = (offsets.first() as usize, offsets.last() as usize);
    (offsets.clone(), items.slice(first, last - first))
}

pub(crate) fn assemble(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    Ok(match data_type {
        DataType::List(item) => Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?),
        DataType::Map(entry, _) => {
            let entries = items.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
        }
        other => return Err(ArrowError::SchemaError(format!("{other} has no items"))),
    })
}
