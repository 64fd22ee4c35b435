//! Data skipping: the files whose statistics or partitions allow for any of a stream of keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DurationMicrosecondArray, StringArray};
use arrow::compute::concat;
use arrow::compute::kernels::numeric::add;
use arrow::datatypes::{DataType, Field, FieldRef};
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result};
use wasmhost_formats::from_json;
use wasmhost_functions::cast::cast;

use crate::delta::columns::Columns;
use crate::delta::files::LiveFile;

/// Where the values of one column fall among the bounds of some files.
pub struct Skipping {
    /// Those of each file.
    bounds: Vec<Option<Packed>>,
    /// All of them, in order.
    points: Vec<Vec<u8>>,
    /// Whether a value was seen below the first point, at it, between it and the second, and so on.
    is_hit: Vec<bool>,
    /// Bounds say nothing of NULL.
    has_null: bool,
}

impl Skipping {
    /// For the table's column at `place`.
    pub fn new(files: &[LiveFile], columns: &Columns, place: usize) -> Self {
        let (column, is_partition) =
            (&columns.mapping.physical[place], columns.partitions.contains(&place));
        let bounds = Vec::from_iter(files.iter().map(|file| bounds(file, column, is_partition)));
        let mut points =
            Vec::from_iter(bounds.iter().flatten().flat_map(Packed::iter).map(Vec::from));
        points.sort_unstable();
        points.dedup();
        Self { is_hit: vec![false; 2 * points.len() + 1], bounds, points, has_null: false }
    }

    fn slot(&self, value: &[u8]) -> usize {
        self.points
            .binary_search_by(|point| point.as_slice().cmp(value))
            .map_or_else(|at| 2 * at, |at| 2 * at + 1)
    }

    pub fn see(&mut self, values: &ArrayRef) -> Result<()> {
        self.has_null |= values.null_count() > 0;
        for value in Packed::new(std::slice::from_ref(values), values.len())?.iter() {
            let slot = self.slot(value);
            self.is_hit[slot] = true;
        }
        Ok(())
    }

    /// For each file, whether it may have a value that was seen.
    pub fn verdicts(&self) -> Vec<bool> {
        let hits = Vec::from_iter((0..self.is_hit.len()).filter(|slot| self.is_hit[*slot]));
        let has_hit = |bounds: &Packed| {
            let [min, max] = [0, 1].map(|at| self.slot(bounds.get(at)));
            hits.get(hits.partition_point(|slot| *slot < min)).is_some_and(|slot| *slot <= max)
        };
        self.bounds
            .iter()
            .map(|bounds| self.has_null || bounds.as_ref().is_none_or(has_hit))
            .collect()
    }
}

/// The least and the greatest value that a column can have in a file, if those can be trusted. Writers
/// round the bounds of fractions, and cut those of timestamps and of long texts short.
fn bounds(file: &LiveFile, column: &FieldRef, is_partition: bool) -> Option<Packed> {
    let (of, mut failures) = (column.data_type(), Failures::default());
    let [min, max] = if is_partition && !of.is_floating() {
        let text = file
            .file
            .partition_values
            .get(column.name())?
            .as_deref()
            .filter(|it| !it.is_empty())?;
        let value =
            cast(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), of, &mut failures).ok()?;
        [value.clone(), value]
    } else if of.is_integer() || of.is_string() || of.is_temporal() {
        let parts = ["minValues", "maxValues"]
            .map(|name| Field::new_struct(name, vec![column.clone()], true));
        let both =
            from_json(file.statistics()?, &DataType::Struct(parts.to_vec().into()), &mut failures)
                .ok()?;
        [0, 1].map(|at| both.as_struct().column(at).as_struct().column(0).clone())
    } else {
        return None;
    };
    if !failures.is_empty() || min.is_null(0) || max.is_null(0) {
        return None;
    }
    let max = match of {
        DataType::Timestamp(..) => {
            let millisecond = DurationMicrosecondArray::new_scalar(1000);
            add(&max, &millisecond).ok()?
        }
        DataType::Utf8 => Arc::new(StringArray::from(vec![format!(
            "{}{}",
            max.as_string::<i32>().value(0),
            char::MAX
        )])),
        _ => max,
    };
    Packed::new(&[concat(&[&min, &max]).ok()?], 2).ok()
}
