//! New files for all of a table, or for some of its partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use delta_kernel::snapshot::SnapshotRef;
use serde::{Deserialize, Serialize};
use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Condition, Replacement, Staged};

use super::encoder::DeltaEncoder;
use super::publication::Publication;
use crate::delta::columns::Columns;
use crate::delta::files::LiveFile;
use crate::delta::log::Log;
use crate::partitions::{self, Partition};
use crate::rolling::{Aside, FilePart};

pub struct DeltaReplacement {
    pub files: Aside,
    pub log: Log,
    pub encoder: Arc<DeltaEncoder>,
    pub condition: Option<Arc<dyn Condition>>,
}

/// The files that a publication removes. It is stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replaced {
    All,
    /// By the physical names of their columns, and without NULLs.
    Partitions(BTreeSet<BTreeMap<String, String>>),
}

impl Replaced {
    pub fn files(&self, log: &Log, snapshot: &SnapshotRef) -> Result<Vec<LiveFile>> {
        let mut files = LiveFile::all(log, snapshot)?;
        if let Self::Partitions(partitions) = self {
            files.retain(|file| partitions.contains(&values(file)));
        }
        Ok(files)
    }
}

fn values(LiveFile { file, .. }: &LiveFile) -> BTreeMap<String, String> {
    let values = file.partition_values.iter();
    let values = values.filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    values.filter(|(_, value)| !value.is_empty()).collect()
}

/// The files of a version that meet `condition`.
pub fn old_files(
    log: &Log,
    snapshot: &SnapshotRef,
    condition: Option<&dyn Condition>,
) -> Result<Vec<(LiveFile, Partition)>> {
    let columns = Columns::of(snapshot);
    let names = snapshot.table_configuration().logical_partition_columns();
    let files = LiveFile::all(log, snapshot)?.into_iter().map(|file| {
        let mut values = values(&file);
        let value = |name: &String| {
            (name.clone(), columns.physical_name(name).and_then(|it| values.remove(it)))
        };
        (file, names.iter().map(value).collect())
    });
    partitions::select(files.collect(), names, condition)
}

impl Replacement<FilePart> for DeltaReplacement {
    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        self.files.write(batch, part)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let replaced = match self.condition.as_deref() {
            None => Replaced::All,
            condition => {
                let old = old_files(&self.log, &self.log.snapshot()?, condition)?;
                Replaced::Partitions(old.iter().map(|(file, _)| values(file)).collect())
            }
        };
        let by = Publication::of(self.files.finish(batch)?, &self.encoder)?;
        Publication::Replace(replaced, by.into()).staged()
    }
}
