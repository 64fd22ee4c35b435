//! Rows as the files of a table hold them: in its order and types, under its physical names, and apart by
//! partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringArray, StructArray,
    new_null_array,
};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Fields, Schema};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::cast::cast;

use super::DATA;
use crate::delta::columns::Columns;
use crate::file::hive;
use crate::rolling::{self, Routes};
use crate::store::{Room, Store};

pub struct Layout {
    pub columns: Columns,
    /// The places of those that go in the files.
    contents: Vec<usize>,
    room: Room,
}

impl Layout {
    pub fn new(columns: Columns, store: &Store) -> Self {
        let places = 0..columns.mapping.logical.len();
        let contents = places.filter(|at| !columns.partitions.contains(at)).collect();
        Self { columns, contents, room: store.room(rolling::longest_final_stem() + DATA.len()) }
    }

    /// All columns of the table, from those of `rows` that have their names. The others are NULL.
    pub fn conform(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<RecordBatch> {
        let (logical, physical) = (&self.columns.mapping.logical, &self.columns.mapping.physical);
        let mut columns = conform_fields(&rows.clone().into(), [logical, physical], failures)?;
        // A reader cannot tell an empty partition value from NULL, so neither may a key.
        for &at in &self.columns.partitions {
            if *columns[at].data_type() == DataType::Utf8 {
                columns[at] =
                    nullif(&columns[at], &eq(&columns[at], &StringArray::new_scalar(""))?)?;
            }
        }
        Ok(RecordBatch::try_new(Schema::new(physical.clone()).into(), columns)?)
    }

    /// The partitions of conformed `rows`. Folders have the logical names.
    pub fn routes(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Routes> {
        let Columns { mapping, partitions, .. } = &self.columns;
        if partitions.is_empty() {
            return Ok(Routes::new());
        }
        let keys =
            partitions.iter().map(|at| (mapping.logical[*at].name(), rows.column(*at).clone()));
        hive::routes(&RecordBatch::try_from_iter(keys)?, self.room, failures)
    }

    /// What the files hold of conformed `rows`.
    pub fn contents(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        Ok(rows.project(&self.contents)?)
    }
}

fn conform_fields(
    rows: &StructArray,
    [logical, physical]: [&Fields; 2],
    failures: &mut Failures,
) -> Result<Vec<ArrayRef>> {
    let named = rows.fields().iter().map(|field| field.name().to_lowercase()).zip(rows.columns());
    let named = HashMap::<_, _>::from_iter(named);
    let columns = logical.iter().zip(physical).map(|(logical, physical)| {
        match named.get(&logical.name().to_lowercase()) {
            Some(values) => conform(values, [logical.data_type(), physical.data_type()], failures),
            None => Ok(new_null_array(physical.data_type(), rows.len())),
        }
    });
    columns.collect()
}

/// `values` in the physical type, whose fields they name as the logical one does.
fn conform(values: &ArrayRef, types: [&DataType; 2], failures: &mut Failures) -> Result<ArrayRef> {
    use DataType::{List, Map, Null, Struct};
    let [logical, physical] = types;
    Ok(match (values.data_type(), logical, physical) {
        (own, ..) if own == logical && own == physical => values.clone(),
        (Null, ..) => new_null_array(physical, values.len()),
        (_, Struct(logical), Struct(physical)) => {
            let columns = conform_fields(values.as_struct(), [logical, physical], failures)?;
            let nulls = values.nulls().cloned();
            Arc::new(StructArray::try_new_with_length(
                physical.clone(),
                columns,
                nulls,
                values.len(),
            )?)
        }
        (_, List(logical), List(item)) => {
            let each = |items: &_, own: &mut _| {
                conform(items, [logical.data_type(), item.data_type()], own)
            };
            let Lists { offsets, items, nulls } = Lists::of(values)?.map(failures, each)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        (_, _, Map(entry, _))
            if let Some(((key, value), Struct(pair))) =
                types::map_parts(logical).zip(Some(entry.data_type())) =>
        {
            let each = |entries: &ArrayRef, own: &mut _| {
                let [keys, values] = [0, 1].map(|at| entries.as_struct().column(at));
                let keys = conform(keys, [key, pair[0].data_type()], own)?;
                let values = conform(values, [value, pair[1].data_type()], own)?;
                Ok(Arc::new(StructArray::try_new(pair.clone(), vec![keys, values], None)?) as _)
            };
            let Lists { offsets, items, nulls } = Lists::of(values)?.map(failures, each)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                items.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        _ => cast(values, physical, failures)?,
    })
}
