//! Applies changes by key: the files that hold a changed key are written again without it, and each key's
//! last row is added unless that is a delete.
//!
//! Only the keys are held in memory. A file is read only if its statistics allow for one of them, and
//! rewritten only if it has one.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Fields};
use delta_kernel::snapshot::SnapshotRef;
use wasmhost_core::connector::CommitId;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Error, Result};
use wasmhost_formats::place_of;
use wasmhost_functions::compare::one_of_each;

use super::committer::Edit;
use super::encoder::IS_DELETE;
use super::rewrite::{Rewriter, Rewriting};
use super::skipping::Skipping;
use super::statistics::Described;
use crate::delta::columns::Columns;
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
    /// For each change, whether it is the last of its key and no delete.
    is_kept: BooleanBuffer,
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

    /// What applies the changes to the `live` files of this version.
    pub fn edit(&mut self, snapshot: &SnapshotRef, mut live: Vec<LiveFile>) -> Result<Edit> {
        let (log, columns) = (&self.rewriting.log, Columns::of(snapshot));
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
        live.retain(|file| done.examined.insert(file.identity()));
        let live = self.candidates(live, &done.keys, &columns)?;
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

    /// Shows `visit` the changes in order, with these `fields`, and whether each is a delete.
    fn each_change(
        &self,
        columns: &Columns,
        fields: Fields,
        mut visit: impl FnMut(RecordBatch, &BooleanArray) -> Result<()>,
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
            while let Some(mut rows) = reader.next_rows()? {
                let deletes = rows.remove_column(rows.num_columns() - 1);
                visit(rows, deletes.as_boolean())?;
            }
        }
        Ok(())
    }

    fn read_keys(&self, columns: &Columns) -> Result<Keys> {
        let lost = || Error::Failed(format!("{} has lost a column of the key", self.rewriting.log));
        let places =
            self.key.iter().map(|name| place_of(&columns.mapping.physical, name).ok_or_else(lost));
        let places = places.collect::<Result<Vec<_>>>()?;
        let (mut set, mut last, mut is_kept) =
            (KeySet::default(), Vec::new(), BooleanBufferBuilder::new(0));
        self.each_change(columns, fields_at(columns, &places), |rows, deletes| {
            let numbers = set.add_all(&packed(&rows)?);
            for (number, is_delete) in numbers.into_iter().zip(deletes.values()) {
                match last.get_mut(number) {
                    Some(last) => {
                        let earlier = std::mem::replace(last, is_kept.len());
                        is_kept.set_bit(earlier, false);
                    }
                    None => last.push(is_kept.len()),
                }
                is_kept.append(!is_delete);
            }
            Ok(())
        })?;
        Ok(Keys { places, set, is_kept: is_kept.finish() })
    }

    /// Those of `files` that may have a changed key.
    fn candidates(
        &self,
        files: Vec<LiveFile>,
        keys: &Keys,
        columns: &Columns,
    ) -> Result<Vec<LiveFile>> {
        if files.is_empty() {
            return Ok(files);
        }
        let mut all =
            Vec::from_iter(keys.places.iter().map(|at| Skipping::new(&files, columns, *at)));
        self.each_change(columns, fields_at(columns, &keys.places), |rows, _| {
            all.iter_mut()
                .zip(rows.columns())
                .try_for_each(|(skipping, values)| skipping.see(values))
        })?;
        let verdicts = Vec::from_iter(all.iter().map(Skipping::verdicts));
        let allowed =
            files.into_iter().enumerate().filter(|(at, _)| verdicts.iter().all(|it| it[*at]));
        Ok(allowed.map(|(_, file)| file).collect())
    }

    fn copy_last_changes(
        &self,
        keys: &Keys,
        columns: &Columns,
        rewriter: &mut Rewriter,
    ) -> Result<()> {
        let mut before = 0;
        self.each_change(columns, columns.mapping.logical.clone(), |rows, _| {
            let is_kept = keys.is_kept.slice(before, rows.num_rows());
            before += rows.num_rows();
            rewriter.write(&filter_record_batch(&rows, &is_kept.into())?)
        })
    }
}

/// Equal keys, such as the two zeros, get the same bytes.
fn packed(keys: &RecordBatch) -> Result<Packed> {
    Packed::new(
        &keys.columns().iter().map(one_of_each).collect::<Result<Vec<_>>>()?,
        keys.num_rows(),
    )
}

fn fields_at(columns: &Columns, places: &[usize]) -> Fields {
    places.iter().map(|at| columns.mapping.logical[*at].clone()).collect()
}

impl Keys {
    /// The number of each of `keys` that has changed.
    fn find(&self, keys: &RecordBatch) -> Result<Vec<Option<u32>>> {
        Ok(self.set.find_all(packed(keys)?.iter()))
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
