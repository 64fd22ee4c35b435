//! New files for all of a sink's folder, or for some of its partitions.

use std::sync::Arc;

use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Condition, Replacement, Staged};

use super::destination::Destination;
use super::{is_of_a_sink, name_complete};
use crate::file::hive;
use crate::partitions::{self, Partition};
use crate::rolling::{Aside, FilePart};

pub struct FileReplacement {
    pub files: Aside,
    pub destination: Box<dyn Destination>,
    pub partition_by: Vec<String>,
    pub condition: Option<Arc<dyn Condition>>,
    pub is_complete: bool,
    pub changes_schema: bool,
}

/// The files that sinks have written to `destination`, and that meet `condition`.
pub fn old_files(
    destination: &dyn Destination,
    partition_by: &[String],
    condition: Option<&dyn Condition>,
) -> Result<Vec<(String, Partition)>> {
    let files = destination.files()?.into_iter().filter(|file| is_of_a_sink(file));
    let files = files.map(|file| (file.display().to_string(), hive::values(&file)));
    partitions::select(files.collect(), partition_by, condition)
}

impl Replacement<FilePart> for FileReplacement {
    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        self.files.write(batch, part)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let old = old_files(&*self.destination, &self.partition_by, self.condition.as_deref())?;
        let mut old = Vec::from_iter(old.into_iter().map(|(name, _)| name));
        let mut new = self.files.finish(batch)?;
        if let Some(table) = new.first_mut().filter(|_| self.is_complete) {
            name_complete(table);
            old.retain(|name| *name != table.target);
        }
        if self.changes_schema {
            // Until it is known which files stay, a start goes by the newest.
            self.destination.set_schema(Vec::new())?;
        }
        self.destination.stage(old, new, Vec::new())
    }
}
