//! Arrays and maps, taken apart into their items and put together again.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field};

use crate::{Failures, Result, types};

/// A column of arrays, or of maps, whose items are then structs of a key and a value.
#[derive(Clone)]
pub struct Lists {
    /// Where the items of each row begin. A NULL has none.
    pub offsets: OffsetBuffer<i32>,
    /// The items of all rows, and no others.
    pub items: ArrayRef,
    /// The rows that are NULL.
    pub nulls: Option<NullBuffer>,
}

impl Lists {
    /// Takes apart a column of type ARRAY or MAP.
    pub fn of(column: &dyn Array) -> Result<Self> {
        let (offsets, items): (_, ArrayRef) = match column.as_map_opt() {
            Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
            None => (column.as_list::<i32>().offsets(), column.as_list::<i32>().values().clone()),
        };
        let all = Self { offsets: offsets.clone(), items, nulls: column.nulls().cloned() };
        if column.null_count() == 0 {
            let (first, last) = (offsets.first(), offsets.last());
            let offsets = OffsetBuffer::new(offsets.iter().map(|it| it - first).collect());
            let items = all.items.slice(first as usize, (last - first) as usize);
            return Ok(Self { offsets, items, nulls: None });
        }
        let held: usize = all.rows().flatten().map(|items| items.len()).sum();
        // A slice refers to more items than it holds, and so may a NULL.
        if held == all.items.len() { Ok(all) } else { Self::gather(&all.items, all.rows()) }
    }

    /// For each row, NULL or the `items` at these places.
    pub fn gather(
        items: &dyn Array,
        rows: impl IntoIterator<Item = Option<impl IntoIterator<Item = usize>>>,
    ) -> Result<Self> {
        let (mut places, mut offsets, mut present) = (Vec::new(), vec![0], Vec::new());
        for row in rows {
            present.push(row.is_some());
            places.extend(row.into_iter().flatten().map(|place| place as u32));
            offsets.push(places.len() as i32);
        }
        let items = take(items, &UInt32Array::from(places), None)?;
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), items, nulls: Some(present.into()) })
    }

    /// For each row, the items that `pick` chooses, given the row and the places of its items.
    pub fn pick<Places: IntoIterator<Item = usize>>(
        &self,
        mut pick: impl FnMut(usize, Range<usize>) -> Option<Places>,
    ) -> Result<Self> {
        Self::gather(&self.items, self.rows().enumerate().map(|(row, items)| pick(row, items?)))
    }

    /// The items of each of `parts`, one after the other. NULL where any of them is.
    pub fn joined(parts: &[Self]) -> Result<Self> {
        let items: Vec<_> = parts.iter().map(|part| part.items.as_ref()).collect();
        let rows = (0..parts[0].offsets.len() - 1).map(|row| {
            let mut start = 0;
            let ranges = parts.iter().map(|part| {
                let shift = start;
                start += part.items.len();
                part.row(row).map(|items| items.start + shift..items.end + shift)
            });
            Some(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten())
        });
        Self::gather(&concat(&items)?, rows)
    }

    /// For each item, its row.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        self.offsets.lengths().enumerate().flat_map(|(row, size)| std::iter::repeat_n(row, size))
    }

    /// The places of one row's items, unless it is NULL.
    #[inline]
    pub fn row(&self, row: usize) -> Option<Range<usize>> {
        let present = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        present.then(|| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    /// [`row`](Self::row) for each row.
    pub fn rows(&self) -> impl Iterator<Item = Option<Range<usize>>> + Clone {
        (0..self.offsets.len() - 1).map(|row| self.row(row))
    }

    /// With what `change` makes of the items. A row fails if one of its items does.
    pub fn map(
        self,
        failures: &mut Failures,
        change: impl FnOnce(&ArrayRef, &mut Failures) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let mut of_items = Failures::default();
        let items = change(&self.items, &mut of_items)?;
        failures.absorb(of_items, |item| owner_of(&self.offsets, item));
        Ok(Self { items, ..self })
    }

    /// As a column of the kind of `like`: ARRAY or MAP.
    pub fn into_column(self, like: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
        if matches!(like, DataType::Map(..)) {
            self.into_maps(failures)
        } else {
            self.into_arrays()
        }
    }

    /// As a column of type ARRAY.
    pub fn into_arrays(self) -> Result<ArrayRef> {
        let item = Field::new_list_field(self.items.data_type().clone(), true);
        Ok(Arc::new(ListArray::try_new(item.into(), self.offsets, self.items, self.nulls)?))
    }

    /// As a column of type MAP. A row fails if a key of it is NULL.
    pub fn into_maps(self, failures: &mut Failures) -> Result<ArrayRef> {
        let (entries, keys) = (self.items.as_struct(), self.items.as_struct().column(0));
        let absent = NullBuffer::union(entries.nulls(), keys.logical_nulls().as_ref());
        if let Some(absent) = absent.filter(|absent| absent.null_count() > 0) {
            let whole: Vec<_> = failures.map(self.rows(), |items| {
                let is_whole = items.clone().all(|item| absent.is_valid(item));
                is_whole.then_some(items).ok_or("a map cannot have NULL as a key".into())
            });
            return Self::gather(entries, whole)?.into_maps(failures);
        }
        let fields = types::entry_fields(keys.data_type(), entries.column(1).data_type());
        let entry = Field::new(types::ENTRIES, DataType::Struct(fields.clone()), false);
        let entries = StructArray::try_new(fields, entries.columns().to_vec(), None)?;
        Ok(Arc::new(MapArray::try_new(entry.into(), self.offsets, entries, self.nulls, false)?))
    }
}

/// Each of `keys` beside its value, as the items of maps.
pub fn entries(keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let fields = types::pair_fields(keys.data_type(), values.data_type());
    Ok(Arc::new(StructArray::try_new(fields, vec![keys, values], None)?))
}

/// The list that an item belongs to.
pub fn owner_of(offsets: &[i32], item: usize) -> usize {
    offsets.partition_point(|&start| start as usize <= item) - 1
}
