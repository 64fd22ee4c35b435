//! Rows on their way through a query.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{FilterBuilder, interleave};
use arrow::datatypes::DataType;
use wasmhost_core::connector::Decoded;
use wasmhost_core::memory::size_in_bytes;
use wasmhost_core::texts::take;
use wasmhost_core::{Error, Result};

use crate::print::quote;

/// The number of a column within one query. Each is filled once, by the input or by one step.
pub type Slot = usize;

/// Columns by their slots, and for each row the number of the record that it came from.
///
/// Rows stay in the order of their records, so the rows of one record are always adjacent.
#[derive(Clone)]
pub struct Frame {
    columns: BTreeMap<Slot, ArrayRef>,
    records: UInt32Array,
    /// Those of its columns. Each step asks, and a job may have a step for each of thousands.
    bytes: usize,
}

impl Default for Frame {
    fn default() -> Self {
        Self::of([], Vec::new())
    }
}

impl Frame {
    /// Puts the columns of `rows` in the first slots, and makes each row a record.
    pub fn new(rows: &RecordBatch) -> Self {
        Self::of(rows.columns().iter().cloned().enumerate(), (0..rows.num_rows() as u32).collect())
    }

    /// The records of a chunk that could be parsed.
    pub fn parsed(Decoded { rows, failures }: &Decoded) -> Result<Self> {
        Self::new(rows).filter(&failures.survivors(rows.num_rows()))
    }

    /// A frame of `columns`, whose row `n` came from the record `records[n]`.
    pub fn of(columns: impl IntoIterator<Item = (Slot, ArrayRef)>, records: Vec<u32>) -> Self {
        Self::measured(columns.into_iter().collect(), records.into())
    }

    fn measured(columns: BTreeMap<Slot, ArrayRef>, records: UInt32Array) -> Self {
        Self { bytes: columns.values().map(|column| size_in_bytes(column)).sum(), columns, records }
    }

    /// With its first columns moved to `slots`.
    pub fn placed(&self, slots: &[Slot]) -> Self {
        let columns = slots.iter().copied().zip(self.columns.values().cloned()).collect();
        Self::measured(columns, self.records.clone())
    }

    /// The columns in `slots` of the rows of all `parts`, in the order of their records.
    pub fn merged(parts: &[Self], slots: &[Slot]) -> Result<Self> {
        if parts.is_empty() {
            return Ok(Self::default());
        }
        let rows = parts
            .iter()
            .enumerate()
            .flat_map(|(part, of)| (0..of.rows()).map(move |row| (part, row)));
        let mut picks = Vec::from_iter(rows);
        let record = |&(part, row): &(usize, usize)| parts[part].records()[row];
        picks.sort_by_key(record);
        let column = |slot: &Slot| {
            let columns = parts.iter().map(|part| part.column(*slot).map(AsRef::as_ref));
            Ok((*slot, interleave(&columns.collect::<Result<Vec<_>>>()?, &picks)?))
        };
        let columns = slots.iter().map(column).collect::<Result<Vec<_>>>()?;
        Ok(Self::of(columns, picks.iter().map(record).collect()))
    }

    /// The same columns, with `records[n]` as the record of row `n`.
    pub fn of_records(&self, records: Vec<u32>) -> Self {
        Self { columns: self.columns.clone(), records: records.into(), bytes: self.bytes }
    }

    /// The values of a row, for a message.
    pub fn describe(&self, row: usize) -> String {
        self.columns.values().map(|column| quote(column, row)).collect::<Vec<_>>().join(", ")
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.records.len()
    }

    /// For each row, the number of its record within the chunk.
    pub fn records(&self) -> &[u32] {
        self.records.values()
    }

    /// The column in `slot`. An empty slot is an error of the planner.
    pub fn column(&self, slot: Slot) -> Result<&ArrayRef> {
        self.columns.get(&slot).ok_or_else(|| Error::Internal(format!("slot {slot} is empty")))
    }

    /// The columns in `slots`, in that order.
    pub fn columns(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        slots.iter().map(|slot| self.column(*slot).cloned()).collect()
    }

    /// All columns, by their slots.
    pub fn into_columns(self) -> BTreeMap<Slot, ArrayRef> {
        self.columns
    }

    /// Puts `column`, which has a value for each row, in `slot`.
    pub fn set(&mut self, slot: Slot, column: ArrayRef) {
        self.remove(slot);
        self.bytes += size_in_bytes(&column);
        self.columns.insert(slot, column);
    }

    /// Lets go of the column in `slot`, if there is one.
    pub fn remove(&mut self, slot: Slot) {
        self.bytes -= self.columns.remove(&slot).map_or(0, |column| size_in_bytes(&column));
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Lets go of the columns that are not in the ascending `slots`, so that no later step copies
    /// them.
    pub fn retain(&mut self, slots: &[Slot]) {
        let dead = self.columns.extract_if(.., |slot, _| slots.binary_search(slot).is_err());
        self.bytes -= dead.map(|(_, column)| size_in_bytes(&column)).sum::<usize>();
    }

    /// The rows for which `keep` is true.
    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.rows() {
            return Ok(self);
        }
        let keep = FilterBuilder::new(keep).optimize().build();
        self.map(|column| Ok(keep.filter(column)?))
    }

    /// The rows at these places, each as often as it is named. They must ascend, unless no step follows.
    pub fn take(&self, places: &UInt32Array) -> Result<Self> {
        self.map(|column| take(column, places))
    }

    /// Two frames of whole records, unless this one has only a single record.
    pub fn halves(&self) -> Result<Option<[Self; 2]>> {
        let [first, .., last] = *self.records() else { return Ok(None) };
        if first == last {
            return Ok(None);
        }
        let cut = self.records().partition_point(|record| *record <= first.midpoint(last));
        Ok(Some([self.slice(0, cut)?, self.slice(cut, self.rows() - cut)?]))
    }

    /// The `rows` rows from `start` on, without a copy.
    pub fn slice(&self, start: usize, rows: usize) -> Result<Self> {
        self.map(|column| Ok(column.slice(start, rows)))
    }

    /// About how many bytes a copy of it would take.
    pub fn size_in_bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the rows come from more than one record, so that it has [halves](Self::halves).
    pub fn has_several_records(&self) -> bool {
        self.records().first() != self.records().last()
    }

    /// About how many bytes a copy of each row would take.
    pub fn sizes(&self) -> Vec<usize> {
        row_sizes(self.columns.values(), self.rows())
    }

    fn map(&self, change: impl Fn(&dyn Array) -> Result<ArrayRef>) -> Result<Self> {
        let columns = self.columns.iter().map(|(slot, column)| Ok((*slot, change(column)?)));
        let records = change(&self.records)?.as_primitive().clone();
        Ok(Self::measured(columns.collect::<Result<_>>()?, records))
    }
}

/// About how many bytes each of `rows` rows takes in `columns` together.
pub fn row_sizes<'a>(columns: impl Iterator<Item = &'a Arc<dyn Array>>, rows: usize) -> Vec<usize> {
    fn add(sizes: &mut [usize], more: impl IntoIterator<Item = usize>) {
        sizes.iter_mut().zip(more).for_each(|(size, more)| *size += size_of::<u32>() + more);
    }
    let mut sizes = vec![size_of::<u32>(); rows];
    for column in columns {
        let sizes = &mut sizes;
        match column.data_type() {
            DataType::Utf8 => add(sizes, column.as_string::<i32>().offsets().lengths()),
            DataType::Binary => add(sizes, column.as_binary::<i32>().offsets().lengths()),
            DataType::Struct(_) => add(sizes, row_sizes(column.as_struct().columns().iter(), rows)),
            DataType::List(_) => {
                let lists = column.as_list::<i32>();
                add(sizes, list_sizes(lists.value_offsets(), lists.values()));
            }
            DataType::Map(..) => {
                let maps = column.as_map();
                add(sizes, list_sizes(maps.value_offsets(), maps.entries()));
            }
            other => add(sizes, std::iter::repeat(other.primitive_width().unwrap_or(1))),
        }
    }
    sizes
}

fn list_sizes(offsets: &[i32], items: &dyn Array) -> Vec<usize> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let mut sizes =
        row_sizes([&items.slice(first, last - first)].into_iter(), last - first).into_iter();
    offsets.windows(2).map(|ends| sizes.by_ref().take((ends[1] - ends[0]) as usize).sum()).collect()
}
