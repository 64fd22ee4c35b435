//! Applies changes by key: the files that hold a changed key are written again without it, and each key's
//! last row is added unless that is a delete.
//!
//! Only the keys are held in memory. A file is read only if its statistics allow for one of them, and
//! rewritten only if it has one.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use delta_kernel::snapshot::SnapshotRef;
use wasmhost_core::connector::CommitId;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Error, Failures, Result};
use wasmhost_formats::from_json;
use wasmhost_functions::cast::cast;

use super::committer::Edit;
use super::encoder::IS_DELETE;
use super::rewrite::{Rewriter, Rewriting};
use super::statistics::Described;
use crate::delta::columns::{Columns, place_of};
use crate::delta::files::LiveFile;
use crate::delta::scan::{Scan, Selection};

/// One publication, through all its attempts at a commit.
pub struct Upsert<'a> {
    rewriting: &'a Rewriting,
    batch: &'a CommitId,
    /// The physical names of the key's columns.
    key: &'a [String],
    changes: &'a [PathBuf],
    done: Option<Done>,
}

/// What the attempts so far have made. It holds for as long as the table has the `removed` files.
struct Done {
    keys: Keys,
    /// The identities of the files that were looked at.
    examined: HashSet<String>,
    removed: Vec<LiveFile>,
    added: Vec<Described>,
}

/// The keys that have changed.
struct Keys {
    /// The places of their columns in the table.
    places: Vec<usize>,
    set: KeySet,
    /// For each, the number of its last change.
    last: Vec<usize>,
    /// For each of their columns, the values that it has, in order.
    values: Vec<(Packed, Vec<u32>)>,
}

impl<'a> Upsert<'a> {
    pub fn new(
        rewriting: &'a Rewriting,
        batch: &'a CommitId,
        key: &'a [String],
        changes: &'a [PathBuf],
    ) -> Self {
        Self { rewriting, batch, key, changes, done: None }
    }

    /// What makes this version the table with the changes.
    pub fn edit(&mut self, snapshot: &SnapshotRef) -> Result<Edit> {
        let (log, columns) = (&self.rewriting.log, Columns::of(snapshot));
        let mut live = LiveFile::all(log, snapshot)?;
        let identities = HashSet::<_>::from_iter(live.iter().map(LiveFile::identity));
        let holds = |done: &Done| done.removed.iter().all(|it| identities.contains(&it.identity()));
        let earlier = self.done.take().filter(holds);
        let is_first = earlier.is_none();
        let mut done = match earlier {
            Some(done) => done,
            None => {
                let keys = self.read_keys(&columns)?;
                Done { keys, examined: HashSet::new(), removed: Vec::new(), added: Vec::new() }
            }
        };
        live.retain(|it| done.examined.insert(it.identity()) && done.keys.may_be_in(it, &columns));
        let mut rewriter = self.rewriting.begin(&columns, self.batch)?;
        let mut scan = Scan::of(log.clone(), columns.clone(), columns.mapping.logical.clone());
        for (at, file) in live.iter().enumerate() {
            scan.prefetch(live[at..].iter().map(|it| &it.file))?;
            if done.keys.are_in(file, &mut scan)? {
                done.keys.copy_others(file, &mut scan, &mut rewriter)?;
                done.removed.push(file.clone());
            }
        }
        if is_first {
            self.copy_last_changes(&done.keys, &columns, &mut rewriter)?;
        }
        done.added.extend(rewriter.finish()?);
        let Done { added, removed, .. } = self.done.insert(done);
        Ok(Edit { added: added.clone(), removed: removed.clone() })
    }

    /// Shows `visit` the changes in order, with these `fields` and then whether each is a delete.
    fn each_change(
        &self,
        columns: &Columns,
        fields: Fields,
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut columns = columns.clone();
        columns.mapping.is_by_id = false;
        columns.add(IS_DELETE, DataType::Boolean);
        let fields = fields.iter().chain(columns.mapping.logical.last()).cloned().collect();
        let scan = Scan::of(self.rewriting.log.clone(), columns, fields);
        for path in self.changes {
            let gone = |cause| Error::Damaged(format!("{}: {cause}", path.display()));
            let (file, all) =
                (File::open(path).map_err(gone)?, Selection { listed: vec![], is_inverse: true });
            let mut reader = scan.read(path.display().to_string(), Ok(file), Vec::new(), all, 0)?;
            while let Some(rows) = reader.next_rows()? {
                visit(rows)?;
            }
        }
        Ok(())
    }

    fn read_keys(&self, columns: &Columns) -> Result<Keys> {
        let lost = || Error::Failed(format!("{} has lost a column of the key", self.rewriting.log));
        let places =
            self.key.iter().map(|name| place_of(&columns.mapping.physical, name).ok_or_else(lost));
        let places = places.collect::<Result<Vec<_>>>()?;
        let (mut set, mut last, mut count) = (KeySet::default(), Vec::new(), 0);
        let mut values = Vec::from_iter(places.iter().map(|_| Packed::default()));
        self.each_change(columns, fields_at(columns, &places), |rows| {
            let key = &rows.columns()[..places.len()];
            for number in set.add_all(&Packed::new(key, rows.num_rows())?) {
                last.resize(set.len(), 0);
                last[number] = count;
                count += 1;
            }
            for (all, column) in values.iter_mut().zip(key) {
                let more = Packed::new(std::slice::from_ref(column), rows.num_rows())?;
                more.iter().for_each(|value| all.push(|bytes| bytes.extend(value)));
            }
            Ok(())
        })?;
        let values = values.into_iter().map(|all| (all.sorted(&self.rewriting.pool), all));
        Ok(Keys { places, set, last, values: values.map(|(order, all)| (all, order)).collect() })
    }

    fn copy_last_changes(
        &self,
        keys: &Keys,
        columns: &Columns,
        rewriter: &mut Rewriter,
    ) -> Result<()> {
        let mut numbers = 0..;
        self.each_change(columns, columns.mapping.logical.clone(), |mut rows| {
            let deletes = rows.remove_column(rows.num_columns() - 1);
            let each =
                keys.find(&rows.project(&keys.places)?)?.into_iter().zip(deletes.as_boolean());
            let is_kept = each.zip(&mut numbers).map(|((key, is_delete), number)| {
                is_delete != Some(true) && key.is_some_and(|key| keys.last[key as usize] == number)
            });
            rewriter.write(&filter_record_batch(&rows, &BooleanArray::from_iter(is_kept))?)
        })
    }
}

fn fields_at(columns: &Columns, places: &[usize]) -> Fields {
    places.iter().map(|at| columns.mapping.logical[*at].clone()).collect()
}

impl Keys {
    /// The number of each of `keys` that has changed.
    fn find(&self, keys: &RecordBatch) -> Result<Vec<Option<u32>>> {
        Ok(self.set.find_all(&Packed::new(keys.columns(), keys.num_rows())?))
    }

    fn may_be_in(&self, file: &LiveFile, columns: &Columns) -> bool {
        self.places.iter().zip(&self.values).all(|(at, (values, order))| {
            let value = |place: usize| order.get(place).map(|it| values.get(*it as usize));
            let Some(bounds) =
                bounds(file, &columns.mapping.physical[*at], columns.partitions.contains(at))
            else {
                return true;
            };
            let first = order.partition_point(|it| values.get(*it as usize) < bounds.get(0));
            // NULL sorts first, and bounds say nothing of it.
            value(0) == Some(&[0]) || value(first).is_some_and(|it| it <= bounds.get(1))
        })
    }

    fn are_in(&self, file: &LiveFile, scan: &mut Scan) -> Result<bool> {
        // A key of no columns is that of the table's only row.
        if self.places.is_empty() {
            return Ok(true);
        }
        let of_keys = Arc::new(scan.schema.project(&self.places)?);
        let whole = std::mem::replace(&mut scan.schema, of_keys);
        let reader = scan.open(&file.file);
        scan.schema = whole;
        let mut reader = reader?;
        while let Some(keys) = reader.next_rows()? {
            if self.find(&keys)?.iter().any(Option::is_some) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn copy_others(&self, file: &LiveFile, scan: &mut Scan, rewriter: &mut Rewriter) -> Result<()> {
        let mut reader = scan.open(&file.file)?;
        while let Some(rows) = reader.next_rows()? {
            let is_kept =
                self.find(&rows.project(&self.places)?)?.into_iter().map(|it| it.is_none());
            rewriter.write(&filter_record_batch(&rows, &BooleanArray::from_iter(is_kept))?)?;
        }
        Ok(())
    }
}

/// The least and the greatest value that a column can have in a file, if those can be trusted. Writers
/// round the bounds of fractions, and cut those of timestamps and of long texts short.
fn bounds(file: &LiveFile, column: &FieldRef, is_partition: bool) -> Option<Packed> {
    let (of, mut failures) = (column.data_type(), Failures::default());
    let [min, max] = if is_partition {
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
            let millisecond = arrow::array::DurationMicrosecondArray::new_scalar(1000);
            arrow::compute::kernels::numeric::add(&max, &millisecond).ok()?
        }
        DataType::Utf8 => Arc::new(StringArray::from(vec![format!(
            "{}{}",
            max.as_string::<i32>().value(0),
            char::MAX
        )])),
        _ => max,
    };
    Packed::new(&[arrow::compute::concat(&[&min, &max]).ok()?], 2).ok()
}
